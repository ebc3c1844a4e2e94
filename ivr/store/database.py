"""Connections, transactions and the schema's upgrade: all that differs between SQLite and PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from engine.errors import InputError
from ivr.store import backup_staging, filesystem
from ivr.store.commit_guard import current_wait
from ivr.store.errors import StoreError
from ivr.store.tables import REVISION, SQLITE_PAGE_BYTES

SQLITE_FILE = "ivr.db"
_WAIT_S = 5
_SCRUB_WAIT_S = 10
_SCHEMA_LOCK = 0x697672


class Database:
    """Opening one creates or upgrades its tables. Any number of processes may do so at once."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self.is_sqlite = not url
        self.now = time.time
        # SQLite has one writer, and makes the others poll with ever longer sleeps. Our own threads queue here instead.
        self._writer = threading.Lock()
        # SQLite does not wait for another process that is turning on the write-ahead log of a new file: it fails.
        with filesystem.locked(folder):
            self._engine = _postgresql(url) if url else _sqlite(folder / SQLITE_FILE)
            try:
                self._upgrade()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement sees what was committed before that statement began."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.IntegrityError, sa.exc.ProgrammingError, sa.exc.DataError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            where = self._engine.url.database if self.is_sqlite else self._engine.url.set(query={})
            raise StoreError(f"the database {where} cannot be used: {cause}") from None

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """All statements see the same moment, and may take their time. Writers go on meanwhile."""
        with self.read() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
                lift_time_limits(connection)
            yield connection

    @contextmanager
    def write(self, *, cache: bool = False) -> Iterator[Connection]:
        """One transaction, on disk when the block ends.

        It is rolled back if whoever asked for it has stopped waiting, unless it only fills a `cache`.
        """
        if self.is_sqlite and not self._writer.acquire(timeout=_WAIT_S):
            raise StoreError("the database is busy")
        try:
            with self.read() as connection, connection.begin():
                if self.is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
                if not cache and (wait := current_wait.get()):
                    wait.before_commit()
        finally:
            if self.is_sqlite:
                self._writer.release()

    def scrub(self) -> None:
        """Remove the copies of what was deleted: a killed backup's, and the old pages in SQLite's write-ahead log."""
        backup_staging.discard_abandoned(self._folder)
        if not self.is_sqlite:
            return
        deadline = time.monotonic() + _SCRUB_WAIT_S
        while not self._truncate_log():
            if time.monotonic() > deadline:
                raise StoreError("deleted, but a long read (a backup?) keeps old pages in the database's log: repeat")
            time.sleep(0.05)

    def _truncate_log(self) -> bool:
        with self._writer, self.read() as connection:
            # Writers are shut out while a checkpoint waits for readers, so it waits only briefly.
            connection.exec_driver_sql("PRAGMA busy_timeout = 20")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {_WAIT_S * 1000}")

    def _upgrade(self) -> None:
        with self.read() as connection:
            if revision_of(connection) == REVISION:
                return
        with self.write() as connection:
            if not self.is_sqlite:
                lift_time_limits(connection)
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            migrate(connection, REVISION)


def migrate(connection: Connection, revision: str) -> None:
    """Create or upgrade the tables, within the connection's transaction."""
    from alembic import command, config, util  # noqa: PLC0415 (slow to load, and few commands need it)

    scripts = config.Config(attributes={"connection": connection})
    scripts.set_main_option("script_location", "ivr.store:migrations")
    try:
        command.upgrade(scripts, revision)
    except util.CommandError:
        found = revision_of(connection) or revision
        raise InputError(f"the store has schema {found}, from a later ivr-verify: upgrade this one") from None


def upsert(connection: Connection, table: sa.Table, *changed: str) -> sa.Insert:
    """Insert a row, or else set the `changed` columns (by default all) of the row with its key."""
    return _upsert(connection.dialect.name, table, changed)


def insert_of(dialect: str, table: sa.Table) -> Any:
    """The database's own insert, which has `excluded` and `on_conflict_do_update`."""
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table)


@cache
def _upsert(dialect: str, table: sa.Table, changed: tuple[str, ...]) -> sa.Insert:
    insert = insert_of(dialect, table)
    values = {name: insert.excluded[name] for name in changed or [c.name for c in table.c if not c.primary_key]}
    statement: sa.Insert = insert.on_conflict_do_update(index_elements=table.primary_key, set_=values)
    return statement


def delete_before(connection: Connection, moment: sa.Column[Any], before: float, limit: int) -> int:
    """Delete up to `limit` rows of `moment`'s table, so that no transaction is long. Returns how many."""
    (key,) = moment.table.primary_key
    old = sa.select(key).where(moment < before).limit(limit)
    return connection.execute(sa.delete(moment.table).where(key.in_(old))).rowcount


def lift_time_limits(connection: Connection) -> None:
    """Let the rest of this transaction take its time. The limits are there for calls, and no call waits for it."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")


def revision_of(connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _sqlite(path: Path) -> sa.Engine:
    if not path.exists():
        path.touch(mode=0o600)

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=_WAIT_S, isolation_level=None, check_same_thread=False)
        connection.executescript(
            f"PRAGMA page_size = {SQLITE_PAGE_BYTES}; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
        )
        return connection

    return _pooled(sa.URL.create("sqlite", database=str(path)), creator=connect)


def _postgresql(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError("IVR_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME; unset it for SQLite")
    # A call must soon learn that the database is gone, and a frozen node must not hold a speaker's row for long.
    limits = {
        "connect_timeout": "3",
        "tcp_user_timeout": str(_WAIT_S * 1000),
        "keepalives_idle": str(_WAIT_S),
        "keepalives_interval": "1",
        "options": f"-c statement_timeout={_WAIT_S}s -c idle_in_transaction_session_timeout=30s",
    }
    try:
        return _pooled(url.set(drivername="postgresql+psycopg", query={**limits, **url.query}), pool_pre_ping=True)
    except ModuleNotFoundError:
        raise InputError("IVR_DATABASE_URL needs the driver: pip install 'ivr-verify[postgres]'") from None


def _pooled(url: sa.URL, **options: Any) -> sa.Engine:
    # Parameters hold sealed data and callers' text, and an error's message ends up in the log.
    return sa.create_engine(
        url, hide_parameters=True, pool_size=8, max_overflow=4, pool_timeout=_WAIT_S, pool_use_lifo=True, **options
    )
