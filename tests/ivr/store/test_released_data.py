"""Data directories that released versions made (`scripts/write_store_fixture.py`). Never make one again: migrate."""

import io
import json
import tarfile
import time
from pathlib import Path

import pytest
import soundfile
import sqlalchemy as sa
from alembic import command, config

from engine.audio import RATE
from ivr.backend import Backend
from ivr.cdr.queries import Filter
from ivr.demo.voices import ALICE, BOB
from ivr.result import Result
from ivr.store import tables
from tests.support.stores import answer_of, begin, decide, learn, rows_of, settings_in, travel

pytestmark = pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])


@pytest.fixture
def kept(tmp_path, version):
    """Unpacks the data directory. Gives its schema's revision and its tables' rows, as that version left them."""
    with tarfile.open(Path(__file__).parent / f"released_data/{version}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    with sa.create_engine(f"sqlite:///{tmp_path}/data/ivr.db", poolclass=sa.NullPool).connect() as connection:
        rows = {table.name: connection.execute(table.select()).mappings().all() for table in tables_in(connection)}
    return rows.pop("alembic_version")[0]["version_num"], rows


def tables_in(connection):
    metadata = sa.MetaData()
    metadata.reflect(connection)
    return metadata.sorted_tables


def as_that_version_on_postgresql(url, revision, rows):
    with sa.create_engine(url.replace("://", "+psycopg://"), poolclass=sa.NullPool).begin() as connection:
        scripts = config.Config(attributes={"connection": connection})
        scripts.set_main_option("script_location", "ivr.store:migrations")
        command.upgrade(scripts, revision)
        for table in tables_in(connection):
            if rows.get(table.name):
                connection.execute(table.insert(), [dict(row) for row in rows[table.name]])
        connection.exec_driver_sql("SELECT setval(pg_get_serial_sequence('audit', 'id'), max(id)) FROM audit")


def assert_whole(speakers, rows, *, but=()):
    """Every row is there, with every value in a column that still exists."""
    for name in tables.metadata.tables.keys() & rows.keys() - {*but}:
        table = tables.metadata.tables[name]
        shared = [
            column.name
            for column in table.c
            if column.name != "filler" and all(column.name in row for row in rows[name])
        ]
        found = [[row._mapping[column] for column in shared] for row in rows_of(speakers, table)]
        assert [row for row in rows[name] if [row[column] for column in shared] not in found] == [], name


def assert_recorded_call_opens(backend):
    (call,) = backend.history.search(Filter(caller="+15550100111"))
    assert (call.call_id, call.caller, call.mark) == ("call-3", "+15550100111", "fraud")
    samples, _ = soundfile.read(io.BytesIO(backend.evidence.hear("call-3", "tests")), dtype="int16")
    assert len(samples) > 2 * RATE
    assert backend.inspect("007").same_voice == ["008"]
    assert backend.inspect("007").enrolment.learned_s > 0


def assert_calls_are_listed(speakers, version):
    (call,) = speakers.history.search(Filter(speaker="007", decision="accept", flag="watch_list", since="1h"))
    assert (call.call_id, call.state, call.caller, speakers.history.record("pbx-1").steps) == (
        "call-1",
        "ended",
        None,
        [],
    )
    decisions = {"accept": 1} if version == "0.1.0" else {"accept": 1, "reject": 1}
    for since in ("1d", "30d"):
        total = speakers.overviews.of(since).total
        assert (total.decisions, total.watch_list) == (decisions, 1)
    if version != "0.1.0":
        assert_recorded_call_opens(speakers)


def assert_speakers_verify(speakers):
    assert (decide(speakers, "guessed"), decide(speakers, "gone")) == ("locked", "opted_out")
    assert (decide(speakers, "007"), decide(speakers, "007", BOB)) == ("accept", "reject")
    assert speakers.attempts.verify("007", answer_of(BOB), actor="tests").watched == "fraudster"
    assert speakers.attempts.verify("phrase", ALICE.passphrases()[1], actor="tests").decision == "accept"
    assert len(begin(speakers, "nobody", shadow=True).cohort) > 0
    assert learn(speakers, "007", "call-2")


@pytest.mark.parametrize("system", ["default", "gmm"])
def test_all_that_an_earlier_version_stored_still_works_under_any_model(tmp_path, kept, database_url, system, version):
    if database_url:
        as_that_version_on_postgresql(database_url, *kept)
    facts = json.loads((tmp_path / "facts.json").read_text())
    with Backend.open(settings_in(tmp_path, system=system, database_url=database_url)) as speakers:
        assert_whole(speakers, kept[1])
        travel(speakers, facts["made_at"] - time.time())
        assert speakers.calls.claim(facts["token"]).variables == {"account": "007"}
        assert speakers.calls.result("pbx-1") == Result("call-1", "pbx-1", "007", "accept", flags=("watch_list",))
        assert speakers.keys.find(facts["key"]).scopes == ["results"]
        assert speakers.codes.check("new", facts["code"], "tests")
        assert len(speakers.outbox.claim(10, 10)) == len(kept[1]["outbox"]) > 0
        assert speakers.audit.entries("007", "enrolled")[0].detail["consent"] == "form 7"
        assert_calls_are_listed(speakers, version)
        if version != "0.1.0":
            assert speakers.links.live(facts["link"]).decision == "reject"
        assert_speakers_verify(speakers)


def test_an_earlier_versions_backup_restores_whole_and_is_left_as_it_was(tmp_path, kept, database_url, version):
    """A backup of 0.1.0 is a data directory on SQLite, so its fixture has no separate one."""
    source = tmp_path / ("data" if version == "0.1.0" else "backup")
    backup = (source / "ivr.db").read_bytes()
    settings = settings_in(tmp_path, data=tmp_path / "new", database_url=database_url)
    assert Backend.restore(settings, source, "tests").voices == len(kept[1]["voices"])
    assert (source / "ivr.db").read_bytes() == backup
    with Backend.open(settings) as speakers:
        # The store's audit also records the backup, which cannot hold its own entry.
        rows = kept[1] | {"audit": [row for row in kept[1]["audit"] if row["action"] != "backed_up"]}
        assert_whole(speakers, rows, but=("codes", "orders"))
        travel(speakers, json.loads((tmp_path / "facts.json").read_text())["made_at"] - time.time())
        assert_calls_are_listed(speakers, version)
        assert_speakers_verify(speakers)
