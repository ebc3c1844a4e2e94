import io
import json
import zipfile

import numpy as np
import pytest
import soundfile

from engine import Take
from engine.audio import RATE
from engine.listener import speech_of
from ivr.backend import Backend
from ivr.cdr import recordings
from ivr.cdr.builder import MOST_SPEECH_S
from ivr.cdr.labelled_trials import marked_trials
from ivr.cdr.queries import Filter
from ivr.demo.voices import ALICE, BOB
from ivr.speakers import NotFoundError, Proof
from ivr.store import tables
from tests.support.answers import takes_of
from tests.support.records import CALLER, answer, begin_call, end_call, whole_call
from tests.support.stores import DAY_S, answer_of, decide, enrol, erase, rows_of, settings_in, traces, travel


@pytest.fixture
def node(open_node):
    return open_node(evidence_retention_days=30)


def heard(node, call_id, **options):
    return soundfile.read(io.BytesIO(node.evidence.hear(call_id, "key:analyst", **options)), dtype="int16")[0]


def kept(node):
    return sorted(row.call_id for row in rows_of(node, tables.evidence))


def opt_out(node, speaker):
    node.enrolments.opt_out(speaker, proof=Proof("operator", speaker), actor="tests")


def call_in(node, call_id, takes, speaker="1001", outcome="reject"):
    record = begin_call(node, call_id)
    for take in takes:
        answer(record, speaker, outcome=outcome, take=take)
    end_call(node, record, speaker, outcome)


def test_nothing_is_kept_by_default(open_node):
    whole_call(node := open_node(), "call-1", voice=ALICE)
    assert kept(node) == []
    with pytest.raises(NotFoundError, match="no speech is kept"):
        heard(node, "call-1")


def test_an_answer_is_kept_sealed_and_hearing_it_is_audited(node, tmp_path):
    whole_call(node, "call-1", voice=ALICE)
    speech = speech_of(answer_of(ALICE))
    assert np.array_equal(heard(node, "call-1"), speech)
    assert speech[RATE : RATE + 16].tobytes() not in rows_of(node, tables.evidence)[0].speech
    (entry,) = node.audit.entries("1001")
    assert (entry.actor, entry.action, entry.detail["call_id"]) == ("key:analyst", "call_heard", "call-1")


def test_a_phrase_and_the_speech_of_one_who_opted_out_or_was_erased_meanwhile_are_never_kept(node):
    record = begin_call(node, "phrase")
    answer(record, voice=BOB, mode="phrase")
    answer(record, voice=ALICE)
    end_call(node, record)
    assert np.array_equal(heard(node, "phrase"), speech_of(answer_of(ALICE)))
    with pytest.raises(NotFoundError, match="answer 1"):
        heard(node, "phrase", answer=1)
    opt_out(node, "1002")
    whole_call(node, "opted out", "1002", "opted_out", ALICE)
    record = begin_call(node, "named later")
    answer(record, None, ALICE)
    node.calls.name_speaker("named later", "1002", "key:desk")
    end_call(node, record, None, None)
    answer(record := begin_call(node, "erased meanwhile"), "1003", ALICE)
    erase(node, "1003")
    end_call(node, record, "1003")
    assert kept(node) == ["phrase"]


def test_a_long_call_keeps_the_speech_of_its_beginning_and_its_end(node):
    call_in(node, "call-1", [Take(np.full(8 * RATE, number, np.int16)) for number in range(1, 21)])
    assert [number for number, it in enumerate(node.history.record("call-1").answers, 1) if it.kept] == [
        1,
        *range(15, 21),
    ]
    assert np.count_nonzero(heard(node, "call-1")) <= MOST_SPEECH_S * RATE
    assert set(heard(node, "call-1", answer=16)) == {16}


@pytest.mark.parametrize("end", [erase, opt_out, lambda node, _: (travel(node, 31 * DAY_S), node.upkeep())])
def test_erasure_opt_out_and_expiry_leave_no_trace(node, tmp_path, end):
    whole_call(node, "call-1", voice=ALICE)
    contents = [part for row in rows_of(node, tables.evidence) for part in (row.wrapped_key, row.speech)]
    assert traces(contents, tmp_path) or node._settings.database_url
    end(node, "1001")
    assert (kept(node), traces(contents, tmp_path)) == ([], 0)


def test_evidence_goes_when_the_enrolment_expires_or_the_retention_is_shortened(node, open_node):
    enrol(node, "1001")
    whole_call(node, "enrolled", voice=ALICE)
    whole_call(node, "unknown", "1002", voice=ALICE)
    for settings, left in (({"enrolment_retention_days": 1}, ["unknown"]), ({"evidence_retention_days": 1}, [])):
        travel(other := open_node(**settings), 2 * DAY_S)
        other.upkeep()
        assert kept(node) == left


def test_it_outlives_a_rotation_and_a_restore_but_not_an_erasure_since_the_backup(node, tmp_path, request):
    whole_call(node, "stays", "1001", voice=ALICE)
    whole_call(node, "goes", "1002", voice=BOB)
    node.rotate_master_key("tests")
    key_file = tmp_path / "master.key"
    key_file.write_text(key_file.read_text().splitlines()[-1])
    node.back_up(tmp_path / "backup", "tests")
    erase(node, "1002")
    url = node._settings.database_url and request.getfixturevalue("postgres").new_database()
    Backend.restore(
        settings := settings_in(tmp_path, data=tmp_path / "new", database_url=url), tmp_path / "backup", "t"
    )
    with Backend.open(settings) as restored:
        assert np.array_equal(heard(restored, "stays"), speech_of(answer_of(ALICE)))
        assert [call.call_id for call in restored.history.search(Filter(caller=CALLER))] == kept(restored) == ["stays"]
        assert restored.overviews.of().total.calls == 2


def test_watching_a_call_that_changed_hands_watches_the_second_voice(node):
    enrol(node, "1001")
    record = begin_call(node, "call-1")
    for voice, outcome in ((ALICE, "accept"), (BOB, "reject")):
        for take in takes_of(voice, 3):
            answer(record, outcome=outcome, take=take)
    end_call(node, record, decision="reject")
    node.evidence.watch("call-1", "case-7", reason="case 7", actor="key:analyst")
    assert node.attempts.verify("1001", answer_of(BOB), actor="tests").watched == "case-7"
    assert decide(node, "1001") == "accept"


def test_a_search_finds_the_voices_other_calls_and_says_what_it_left_out(node, monkeypatch):
    monkeypatch.setattr(recordings, "_BUILT_AT_ONCE", 1)
    call_in(node, "again", takes_of(BOB, 4)[2:], "1002")
    call_in(node, "stranger", takes_of(ALICE, 2))
    call_in(node, "fraud", takes_of(BOB, 4)[:2])
    first = node.evidence.similar("fraud", "key:analyst")
    assert (first.matches, first.searched, first.pending) == ([], 1, 1)
    node.upkeep()
    found = node.evidence.similar("fraud", "key:analyst")
    assert ([(it.call.call_id, it.call.speaker) for it in found.matches], found.searched) == ([("again", "1002")], 2)
    monkeypatch.setattr(recordings, "MOST_SEARCHED", 2)
    bounded = node.evidence.similar("fraud", "key:analyst")
    assert (bounded.searched, bool(bounded.reached)) == (1, True)


def test_marked_calls_become_trials(node):
    enrol(node, "1001", ALICE)
    enrol(node, "1002", BOB)
    for call_id, speaker, voice in (
        ("a", "1001", ALICE),
        ("b", "1002", ALICE),
        ("c", "1001", ALICE),
        ("d", "9", ALICE),
    ):
        whole_call(node, call_id, speaker, voice=voice)
    for call_id, mark in (("a", "genuine"), ("b", "fraud"), ("c", "fraud"), ("c", None), ("d", "fraud")):
        node.evidence.mark(call_id, mark, "key:analyst")
    trials = [(it.recording, it.speaker, it.target) for it in marked_trials(node.evidence).trials]
    assert trials == [("a", "1001", True), ("a", "1002", False), ("b", "1002", False)]


def test_an_export_has_the_speakers_calls_and_no_strangers_number_or_speech(node):
    whole_call(node, "own", voice=ALICE)
    whole_call(node, "refused", decision="reject", voice=BOB, caller="666")
    whole_call(node, "fraud", voice=BOB, caller="666")
    node.evidence.mark("fraud", "fraud", "key:analyst")
    archive = zipfile.ZipFile(io.BytesIO(node.directory.export("1001", "tests")))
    calls = json.loads(archive.read("speaker.json"))["calls"]
    assert [(call["call_id"], call.get("caller")) for call in calls] == [
        ("own", CALLER),
        ("refused", None),
        ("fraud", None),
    ]
    assert archive.namelist() == ["speaker.json", "call-1-1.wav"]
    assert b"score" not in archive.read("speaker.json")
