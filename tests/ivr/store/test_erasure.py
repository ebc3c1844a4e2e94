"""What is left in SQLite's files. The store stays open throughout, as a running server's does."""

import os
import random
from contextlib import closing

import pytest

from ivr.demo.voices import ALICE, BOB
from ivr.speakers import Proof, StoreError
from ivr.store import Store, database, voices
from tests.support.answers import takes_of
from tests.support.stores import DAY_S, database_of, decide, enrol, erase, learn, sealed_of, traces, travel


@pytest.fixture
def database_url():
    return None


def expire(speakers, speaker):
    travel(speakers, 2 * 365 * DAY_S)
    assert decide(speakers, "kept", BOB) == "accept"
    travel(speakers, 4 * 365 * DAY_S)
    speakers.upkeep()


@pytest.mark.parametrize(
    "remove",
    [
        erase,
        lambda speakers, speaker: speakers.enrolments.opt_out(speaker, proof=Proof("api", speaker), actor="tests"),
        lambda speakers, speaker: enrol(speakers, speaker, BOB, act="replace"),
        expire,
    ],
    ids=["erased", "opted out", "replaced", "expired"],
)
def test_no_byte_of_a_removed_enrolment_is_left(open_node, tmp_path, remove):
    server = open_node()
    enrol(server, "kept", BOB)
    enrol(server, "1001")
    learn(server, "1001", "call-1")
    contents = sealed_of(server, "1001").values()
    assert decide(server, "1001") == "accept"
    assert traces(contents, tmp_path / "data") > 100

    remove(open_node(), "1001")
    assert traces(contents, tmp_path / "data") == 0
    assert decide(server, "1001") != "accept"
    assert decide(server, "kept", BOB) == "accept"


def test_no_byte_of_unlearned_speech_is_left(node, tmp_path):
    enrol(node, "1001")
    learn(node, "1001", "call-1")
    contents = [content for slot, content in sealed_of(node, "1001").items() if slot.startswith("learned")]
    assert traces(contents, tmp_path / "data") > 100
    node.learning.unlearn("1001", "tests")
    assert traces(contents, tmp_path / "data") == 0


def test_no_byte_of_a_voice_taken_off_the_watch_list_is_left(node, tmp_path):
    node.watch_list.add("fraudster", takes_of(ALICE, 3), reason="case 1", actor="tests")
    contents = sealed_of(node, "fraudster").values()
    node.watch_list.remove("fraudster", "tests")
    assert traces(contents, tmp_path / "data") == 0


def test_no_stale_copy_survives_from_when_sqlite_rebalanced_its_pages(tmp_path):
    store, draw, kept, erased = Store(tmp_path / "data", None, tmp_path / "key"), random.Random(1), [], []
    with closing(store.database), store.database.write() as connection:
        for number in range(1500):
            voice = voices.VoiceRow(f"{draw.random()}", "speakers", str(number), False, 1, 1, "", "", None, "", 0, 0)
            slots = {"speech": os.urandom(draw.randrange(50, 900))}
            voices.insert(connection, store.keys, store.keys.newest(), voice, slots)
            kept.append(voice)
        for voice in draw.sample(kept, 1200):
            erased += connection.exec_driver_sql("SELECT content FROM sealed WHERE voice_id = ?", (voice.id,)).scalars()
            voices.delete(connection, voice)
    store.database.scrub()
    assert traces(erased, tmp_path / "data") == 0
    store.database.close()


def test_an_erasure_that_a_long_read_keeps_in_the_log_is_not_reported_as_done(node, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_SCRUB_WAIT_S", 0)
    enrol(node, "1001")
    contents = sealed_of(node, "1001").values()
    with database_of(node).snapshot() as backup:
        voices.count(backup)
        with pytest.raises(StoreError, match="long read"):
            erase(node, "1001")
    node.upkeep()
    assert traces(contents, tmp_path / "data") == 0
