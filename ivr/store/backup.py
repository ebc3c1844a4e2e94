"""A backup is a data directory on SQLite, whichever database it came from. So it can be restored to either."""

import shutil
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from engine.errors import InputError
from ivr.store import Store, backup_staging, checksums, tables, voices
from ivr.store.database import SQLITE_FILE, Database, lift_time_limits

# A code or a token that was spent after the backup must not come back to life with it.
_LEFT_OUT = (tables.codes.name, tables.orders.name, "alembic_version")
_ROWS_AT_ONCE = 100


def back_up(store: Store, folder: Path, target: Path) -> int:
    """Copy the store as it is at one moment, while servers run. Returns the number of voices."""
    if target.exists():
        raise InputError(f"{target}: exists already; name a new folder for the backup")
    if target.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{target}: a backup must be outside the data directory, where erasure leaves nothing behind")
    target.parent.mkdir(parents=True, exist_ok=True)
    with backup_staging.draft_of(target, folder) as draft:
        copy_files(folder, draft)
        with closing(Database(draft)) as copy, store.database.snapshot() as reading, copy.write() as writing:
            store.revocations.catch_up(reading)
            copy_rows(reading, writing, tables.metadata.sorted_tables)
            count = voices.count(writing)
        checksums.write(draft)
    return count


def copy_rows(reading: Connection, writing: Connection, schema: Iterable[sa.Table]) -> None:
    lift_time_limits(writing)
    for table in (table for table in schema if table.name not in _LEFT_OUT):
        query = sa.select(*(column for column in table.c if column.name != tables.sealed.c.filler.name))
        for rows in reading.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)).mappings().partitions():
            writing.execute(table.insert(), [dict(row) for row in rows])
    if writing.dialect.name == "postgresql":
        writing.exec_driver_sql("SELECT setval(pg_get_serial_sequence('audit', 'id'), max(id)) FROM audit")


def copy_files(source: Path, target: Path) -> None:
    """The encoders, and whatever else is beside the database."""
    mode = target.stat().st_mode
    left_out = shutil.ignore_patterns(f"{SQLITE_FILE}*", f"{backup_staging.PREFIX}*", checksums.FILE)
    shutil.copytree(source, target, ignore=left_out, dirs_exist_ok=True)
    target.chmod(mode)
