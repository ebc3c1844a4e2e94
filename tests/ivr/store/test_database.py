import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

import ivr.store
from engine.errors import InputError
from ivr.backend import Backend
from ivr.result import Result
from ivr.speakers import StoreError
from ivr.store import Store, tables
from ivr.store.database import Database
from tests.support.stores import begin, database_of, decide, enrol, settings_in


def test_the_migrations_build_exactly_the_tables_that_the_code_uses(tmp_path, database_url):
    with closing(Database(tmp_path, database_url)) as database, database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    assert ScriptDirectory(f"{ivr.store.__path__[0]}/migrations").get_current_head() == tables.REVISION


def test_workers_that_start_together_share_one_schema_and_one_key(tmp_path, database_url):
    code = (
        "import sys, pathlib, alembic.command; from ivr.store import Store; print(flush=True); input();"
        "from ivr.store.encryption_contexts import DigestPurpose;"
        "store = Store(pathlib.Path(sys.argv[1]), sys.argv[2] or None, pathlib.Path(sys.argv[3]));"
        "print(store.digest(DigestPurpose.CONSOLE_SESSION_KEY).hex())"
    )
    # On PostgreSQL each is a machine of its own, with no folder in common to lock.
    folders = [tmp_path / f"data{n if database_url else ''}" for n in range(3)]
    commands = [[sys.executable, "-c", code, folder, database_url or "", tmp_path / "key"] for folder in folders]
    workers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for command in commands]
    for worker in workers:
        worker.stdout.readline()
    with ThreadPoolExecutor() as pool:
        digests = set(pool.map(lambda worker: worker.communicate(b"\n")[0], workers))
    assert [worker.returncode for worker in workers] == [0, 0, 0]
    assert len(digests) == 1


def test_a_store_from_a_later_version_is_refused(open_node):
    with database_of(open_node()).write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="schema 9999, from a later"):
        open_node()


def test_a_new_store_and_its_key_are_closed_to_other_users(tmp_path):
    with Backend.open(settings_in(tmp_path)) as speakers:
        speakers.calls.save(Result("a"))
        paths = [tmp_path / "master.key", tmp_path / "data", *(tmp_path / "data").iterdir()]
        assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_a_file_that_is_not_a_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/ivr.db").write_bytes(b"not a database" * 500)
    with pytest.raises(InputError, match=r"ivr\.db cannot be used: file is not a database"):
        Backend.open(settings_in(tmp_path))
    assert (tmp_path / "data/ivr.db").read_bytes() == b"not a database" * 500
    assert not (tmp_path / "master.key").exists()


@pytest.mark.parametrize("url", ["mysql://me:hunter2@127.0.0.1/x", "hunter2", "postgresql://me:hunter2@127.0.0.1:x/y"])
def test_a_bad_database_url_is_refused_without_showing_its_password(tmp_path, url):
    with pytest.raises(InputError, match="IVR_DATABASE_URL") as raised:
        Store(tmp_path / "data", url, tmp_path / "key")
    assert "hunter2" not in str(raised.value)


def test_with_the_database_down_nothing_is_accepted_and_service_resumes(tmp_path, postgres):
    url = postgres.new_database().replace("@", ":hunter2@")
    with Backend.open(settings_in(tmp_path, database_url=url)) as speakers:
        enrol(speakers, "1001")
        under_way = begin(speakers, "1001")
        postgres.stop()
        try:
            assert not speakers.ping()
            for act in (lambda: begin(speakers, "1001"), lambda: speakers.attempts.finish(under_way, "hangup")):
                with pytest.raises(StoreError) as raised:
                    act()
                assert "hunter2" not in str(raised.value)
        finally:
            postgres.start()
        assert decide(speakers, "1001") == "accept"
