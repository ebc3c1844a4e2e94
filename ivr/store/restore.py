"""Fills a new store from a backup. It is one transaction and makes no other copy, so an interruption leaves nothing."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from engine.errors import InputError
from ivr.store import checksums, revocations_of, site_state, tables, voices
from ivr.store.backup import copy_files, copy_rows
from ivr.store.database import SQLITE_FILE, Database, migrate, revision_of
from ivr.store.encryption import KeyFile
from ivr.store.errors import StoreError


@dataclass(frozen=True, slots=True)
class Restored:
    voices: int
    revocations: int | None
    """How many of those made since the backup were repeated, or None if their file was not found."""
    revocations_file: Path


def restore(source: Path, folder: Path, url: str | None, key_file: Path, revocations_folder: Path | None) -> Restored:
    if not (source / SQLITE_FILE).is_file():
        raise InputError(f"{source}: not a backup; it has no {SQLITE_FILE}")
    keys = KeyFile(key_file)
    with closing(Database(folder, url)) as database:
        with database.read() as connection:
            _require_unused(connection)
        if has_checksums := (source / checksums.FILE).exists():
            _check_files(source)
        with _opened(source) as reading, database.write() as writing:
            _require_unused(writing)
            _fill(reading, writing)
            if not site_state.exists(writing):
                raise InputError(f"{source}: the backup is empty")
            try:
                revocations = revocations_of(
                    site_state.secret(site_state.state(writing), keys), keys, revocations_folder
                )
                if not has_checksums:
                    _check_contents(source, reading, writing, keys)
            except StoreError as error:
                raise _damaged(source, error) from None
            repeated = revocations.repeat(writing) if revocations.path.exists() else None
            copy_files(source, folder)
            restored = Restored(voices.count(writing), repeated, revocations.path)
        database.scrub()
    return restored


def _require_unused(connection: Connection) -> None:
    if site_state.exists(connection) or voices.count(connection):
        raise InputError("the store is in use already: restore into a new data directory or an empty database")


def _damaged(source: Path, cause: object) -> InputError:
    return InputError(f"{source}: the backup is damaged, so nothing was restored ({cause}); use another copy")


def _check_files(source: Path) -> None:
    for path, checksum in ({source / SQLITE_FILE: ""} | checksums.listed(source)).items():
        if not path.is_file() or checksums.of(path) != checksum:
            raise _damaged(source, f"{path.name!r} is missing or does not match {checksums.FILE}")


def _check_contents(source: Path, reading: Connection, writing: Connection, keys: KeyFile) -> None:
    """Version 0.1.0 wrote no checksums, but sealed data is authenticated and an encoder is named by its SHA-256."""
    if (finding := reading.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()) != "ok":
        raise StoreError(finding.splitlines()[-1])
    slots = writing.execute(sa.select(tables.sealed.c.slot).distinct()).scalars().all()
    for voice_id in writing.execute(sa.select(tables.voices.c.id)).scalars().all():
        try:
            voices.open_ids(writing, keys, [voice_id], slots)
        except InputError:  # The store's own master keys were found, so a voice that names another is damaged.
            raise StoreError(f"the key of voice {voice_id} is unreadable") from None
    for encoder in source.glob("encoders/*.onnx"):
        if checksums.of(encoder) != encoder.stem:
            raise StoreError(f"the encoder {encoder.name} was altered")


@contextmanager
def _opened(source: Path) -> Iterator[Connection]:
    """The backup may be on a medium that cannot be written to, and reading must not change it."""
    path = (source / SQLITE_FILE).resolve()
    mode = "mode=ro" if path.with_name(f"{SQLITE_FILE}-wal").exists() else "immutable=1"
    engine = sa.create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True), poolclass=sa.NullPool
    )

    @sa.event.listens_for(engine, "handle_error")
    def report_damage(context: sa.engine.ExceptionContext) -> None:
        if isinstance(context.original_exception, Exception):
            raise _damaged(source, str(context.original_exception)[:100]) from None

    try:
        with engine.connect() as connection:
            yield connection
    except sa.exc.IntegrityError, sa.exc.DataError, json.JSONDecodeError:
        raise _damaged(source, "a row is not as it was written") from None


def _fill(reading: Connection, writing: Connection) -> None:
    """Go back to the backup's schema, copy its rows, and upgrade them as any store's are."""
    tables.metadata.drop_all(writing)
    writing.exec_driver_sql("DROP TABLE alembic_version")
    migrate(writing, revision_of(reading) or tables.REVISION)
    copy_rows(reading, writing, _schema_of(reading))
    migrate(writing, tables.REVISION)


def _schema_of(connection: Connection) -> list[sa.Table]:
    schema = sa.MetaData()

    @sa.event.listens_for(schema, "column_reflect")
    def suit_either_database(_inspector: object, _table: object, column: dict[str, Any]) -> None:
        column["type"] = column["type"].as_generic()
        if isinstance(column["type"], sa.JSON):
            column["type"] = sa.JSON(none_as_null=True)

    schema.reflect(connection)
    for table in [table for table in schema.tables.values() if tables.sealed.c.filler.name in table.c]:
        sa.Table(table.name, schema, tables.filler_column(), extend_existing=True)
    return schema.sorted_tables
