"""Every voice's sketch, in blocks, so that a node reads a whole site in a few hundred rows and then only what changed.

A voice's block is named by the start of its random id. A block has a key of its own, which the master key wraps. Each
sketch is sealed by itself, so one can be cut out with no key at hand. Like voiceprints, sketches are a cache for one
model: one that is damaged counts as missing. Whoever changes a block holds the site's row.
"""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
import structlog
from sqlalchemy import Connection

from ivr.store.database import upsert
from ivr.store.encryption import KEY_BYTES, KeyFile, master_id, seal, unseal
from ivr.store.encryption_contexts import format_sketch_block_context
from ivr.store.errors import DataIntegrityError
from ivr.store.tables import filler_column, metadata, voices

log = structlog.get_logger()

Block = tuple[str, str]
"""A roster, and the start of its voices' ids."""
_PREFIX_LENGTH = 2

table = sa.Table(
    "sketches",
    metadata,
    sa.Column("roster", sa.Text, primary_key=True),
    sa.Column("prefix", sa.Text, primary_key=True),
    sa.Column("model_id", sa.Text, primary_key=True),
    # Random, and new at each change.
    sa.Column("version", sa.Text, nullable=False),
    filler_column(),
    sa.Column("wrapped_key", sa.LargeBinary, nullable=False),
    # The voices' ids with spaces between them, and their sealed sketches in the same order, all of one length.
    sa.Column("voice_ids", sa.Text, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

_BLOCK = table.c.roster == sa.bindparam("of_roster"), table.c.prefix == sa.bindparam("of_prefix")
_MODEL = table.c.model_id == sa.bindparam("of_model")
_ALL_MODELS = sa.select(*(column for column in table.c if column.name != "filler")).where(*_BLOCK)
_ONE_MODEL = _ALL_MODELS.where(_MODEL)
_VERSIONS = sa.select(table.c.roster, table.c.prefix, table.c.version).where(_MODEL)
_VOICE_PREFIX = sa.func.substr(voices.c.id, sa.literal_column("1"), sa.literal_column(str(_PREFIX_LENGTH)))


def block_of(roster: str, voice_id: str) -> Block:
    return roster, voice_id[:_PREFIX_LENGTH]


def versions(connection: Connection, model_id: str) -> dict[Block, str]:
    rows = connection.execute(_VERSIONS, {"of_model": model_id}).all()
    return {(roster, prefix): version for roster, prefix, version in rows}


def read(connection: Connection, keys: KeyFile, block: Block, model_id: str) -> dict[str, bytes]:
    """The block's sketches, by their voices' ids."""
    row = connection.execute(_ONE_MODEL, _where(block, model_id)).first()
    if row is None or (key := _key_of(row, keys)) is None:
        return {}
    found = {}
    for voice_id, content in _entries(row).items():
        try:
            found[voice_id] = unseal(key, content, voice_id)
        except DataIntegrityError:
            log.error("damaged sketch set aside", voice=voice_id)
    return found


def put(
    connection: Connection, keys: KeyFile, key_id: str, block: Block, model_id: str, sketches: Mapping[str, bytes]
) -> None:
    row = connection.execute(_ONE_MODEL, _where(block, model_id)).first()
    if row and (key := _key_of(row, keys)):
        entries = _entries(row)
    else:
        key, entries = os.urandom(KEY_BYTES), {}
    added = {voice_id: seal(key, sketch, voice_id) for voice_id, sketch in sketches.items()}
    length = len(next(iter(added.values())))
    whole = {voice_id: content for voice_id, content in entries.items() if len(content) == length}
    _save(
        connection,
        block,
        model_id,
        keys.wrap(key_id, key, format_sketch_block_context(*block, model_id)),
        whole | added,
    )


def remove(connection: Connection, roster: str, voice_id: str) -> None:
    """Cut a voice out, under every model."""
    block = block_of(roster, voice_id)
    for row in connection.execute(_ALL_MODELS, _where(block)).all():
        entries = _entries(row)
        if entries.pop(voice_id, None) is not None:
            _save(connection, block, row.model_id, row.wrapped_key, entries)


def rewrap(connection: Connection, keys: KeyFile, key_id: str, blocks: Collection[Block]) -> None:
    for block in blocks:
        for row in connection.execute(_ALL_MODELS, _where(block)).all():
            if master_id(row.wrapped_key) != key_id and (key := _key_of(row, keys)):
                wrapped = keys.wrap(key_id, key, format_sketch_block_context(*block, row.model_id))
                change = table.update().where(*_BLOCK, _MODEL).values(wrapped_key=wrapped)
                connection.execute(change, _where(block, row.model_id))


def drop_others(connection: Connection, model_id: str) -> None:
    connection.execute(table.delete().where(table.c.model_id != model_id))


def voices_by_block(connection: Connection) -> dict[Block, int]:
    """How many voices belong in each block, whether or not it has their sketches."""
    query = sa.select(voices.c.roster, _VOICE_PREFIX, sa.func.count()).group_by(voices.c.roster, _VOICE_PREFIX)
    return {(roster, prefix): count for roster, prefix, count in connection.execute(query)}


def voices_of(connection: Connection, block: Block, count: int) -> list[str]:
    """The ids of the `count` voices that belong in a block."""
    roster, prefix = block
    query = sa.select(voices.c.id).where(voices.c.roster == roster, voices.c.id >= prefix, _VOICE_PREFIX.in_([prefix]))
    return list(connection.execute(query.order_by(voices.c.id).limit(count)).scalars())


def _where(block: Block, model_id: str | None = None) -> dict[str, str | None]:
    return {"of_roster": block[0], "of_prefix": block[1], "of_model": model_id}


def _key_of(row: sa.Row[Any], keys: KeyFile) -> bytes | None:
    with suppress(DataIntegrityError):
        return keys.unwrap(row.wrapped_key, format_sketch_block_context(row.roster, row.prefix, row.model_id))
    log.error("damaged sketches set aside", roster=row.roster, block=row.prefix)
    return None


def _entries(row: sa.Row[Any]) -> dict[str, bytes]:
    ids, content = row.voice_ids.split(" "), row.content
    length = len(content) // len(ids)
    return {voice_id: content[place * length : (place + 1) * length] for place, voice_id in enumerate(ids)}


def _save(connection: Connection, block: Block, model_id: str, wrapped: bytes, entries: Mapping[str, bytes]) -> None:
    if not entries:
        connection.execute(table.delete().where(*_BLOCK, _MODEL), _where(block, model_id))
        return
    named = {"roster": block[0], "prefix": block[1], "model_id": model_id, "version": os.urandom(8).hex()}
    held = {"wrapped_key": wrapped, "voice_ids": " ".join(entries), "content": b"".join(entries.values())}
    connection.execute(upsert(connection, table), named | held)
