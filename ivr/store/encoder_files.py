"""Keeps the site's encoder file in the database, from which any node fetches it by its SHA-256."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from engine.scorers.encoder_file import EncoderFile
from ivr.store.database import Database, upsert
from ivr.store.tables import encoder_chunks

_CHUNK_BYTES = 1 << 20
"""Each chunk has its own transaction, so that no call waits for the whole file."""


def save_file(database: Database, sha256: str, path: Path) -> None:
    with path.open("rb") as file:
        for index, content in enumerate(iter(partial(file.read, _CHUNK_BYTES), b"")):
            with database.write() as connection:
                row = {"sha256": sha256, "chunk_index": index, "content": content}
                connection.execute(upsert(connection, encoder_chunks), row)


def iterate_chunks(database: Database, sha256: str) -> Iterator[bytes]:
    """Yield the file's content in order, or nothing if the database lacks it."""
    query = sa.select(encoder_chunks.c.content).where(encoder_chunks.c.sha256 == sha256)
    for index in count():
        with database.read() as connection:
            content = connection.execute(query.where(encoder_chunks.c.chunk_index == index)).scalar()
        if content is None:
            return
        yield content


def delete_others(connection: Connection, retained: EncoderFile | None) -> None:
    connection.execute(encoder_chunks.delete().where(encoder_chunks.c.sha256 != (retained.sha256 if retained else "")))
