"""What a voiceprint learns from calls, and how that is undone."""

import io
import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from engine import Engine, Policy, Take
from engine.audio import RATE, read_audio
from ivr.backend import Backend
from ivr.demo.voices import ALICE, BOB
from ivr.speakers import ConflictError, NotFoundError, Proof, lessons, takes_from
from ivr.speakers.recordings import speech_s_in
from ivr.store import tables
from tests.support.answers import answer, takes_of
from tests.support.stores import (
    accepted,
    begin,
    database_of,
    decide,
    enrol,
    erase,
    learn,
    sealed_of,
    settings_in,
    speak,
)

PIN = Proof("lookup", "1001")


def exported(node):
    archive = zipfile.ZipFile(io.BytesIO(node.directory.export("1001", "tests")))
    return archive, json.loads(archive.read("speaker.json"))


def calls_held(node):
    return [entry["call_id"] for entry in exported(node)[1]["learned"]]


def speech_s_used(node):
    """The seconds of speech in the voiceprint that the next call would be judged on."""
    return speech_s_in(begin(node, "1001", shadow=True).voiceprint)


def test_a_call_adds_to_the_voiceprint_on_every_node_and_is_audited(open_node):
    node, other = open_node(), open_node()
    enrolled, before = enrol(node, "1001"), sealed_of(node, "1001")
    assert learn(node, "1001", "call-1")
    assert sealed_of(node, "1001").items() > before.items()
    assert speech_s_used(other) > enrolled.speech_s + 1
    assert (decide(other, "1001"), decide(other, "1001", BOB)) == ("accept", "reject")
    (entry,) = node.audit.entries("1001", "learned")
    enrolment = node.directory.account("1001").enrolment
    assert (entry.actor, entry.detail["proof"], entry.detail["dropped"]) == ("call:call-1", "lookup", [])
    assert entry.detail["speech_s"] == enrolment.learned_s > 2
    assert (enrolment.takes, enrolment.speech_s) == (enrolled.takes, enrolled.speech_s)


def test_the_next_call_does_not_have_to_build_the_voiceprint(node, monkeypatch):
    enrolled = enrol(node, "1001")
    learn(node, "1001", "call-1")
    monkeypatch.delattr(Engine, "enrol")
    assert speech_s_used(node) > enrolled.speech_s


@pytest.mark.parametrize(
    ("lengths_s", "kept"),
    [
        ([4, 5], [(4, "1"), (5, "1")]),
        ([30], [(10, None)]),
        ([6, 6, 6], [(6, "1"), (4, None)]),
        ([9.5, 6], [(9.5, "1")]),
    ],
)
def test_one_call_teaches_ten_seconds_at_most(lengths_s, kept):
    takes = [Take(np.zeros(round(length_s * RATE), np.int16), "1") for length_s in lengths_s]
    assert [(len(take.speech) / RATE, take.text) for take in lessons.opening_of(takes)] == kept


def test_the_oldest_calls_make_way_and_the_first_takes_stay(node, monkeypatch):
    enrol(node, "1001")
    speech = sealed_of(node, "1001")["speech"]
    learn(node, "1001", "call-1")
    monkeypatch.setattr(lessons, "MOST_IN_ALL_S", 2.5 * node.directory.account("1001").enrolment.learned_s)
    assert [learn(node, "1001", call) for call in ("call-2", "call-2", "call-3")] == [True, False, True]
    assert calls_held(node) == ["call-2", "call-3"]
    assert node.audit.entries("1001", "learned")[0].detail["dropped"] == ["call-1"]
    assert sealed_of(node, "1001")["speech"] == speech


@pytest.mark.parametrize("case", ["rejected", "shadow", "free", "watched call", "watched enrolment"])
def test_nothing_is_learned_from_an_attempt_that_proves_too_little(node, case):
    enrol(node, "1001")
    if case == "watched enrolment":
        with database_of(node).write() as connection:  # Version 0.1.0 enrolled such a voice, and marked it.
            connection.execute(tables.voices.update().values(watched="fraudster"))
    policy = Policy("free" if case == "free" else "digits", trials=1)
    attempt = node.attempts.begin("1001", policy, actor="call:1", shadow=case == "shadow")
    verdict = speak(attempt, BOB if case == "rejected" else ALICE)
    ruling = node.attempts.finish(attempt, replace(verdict, watched="fraudster" if case == "watched call" else None))
    assert ruling.decision == ("reject" if case in ("rejected", "watched call") else "accept")
    assert not node.learning.learn(attempt, ruling, proof=PIN, call_id="1")
    assert "learned" not in sealed_of(node, "1001")


@pytest.mark.parametrize(
    "proof",
    [Proof("voice", "1001"), Proof("lookup", "1002"), Proof("code", "1001", "00"), Proof("site_secret", "1001")],
)
def test_learning_needs_a_second_factor_of_the_same_speaker(node, proof):
    enrol(node, "1001")
    with pytest.raises(ConflictError):
        node.learning.learn(*accepted(node, "1001"), proof=proof, call_id="1")
    assert calls_held(node) == []


def test_a_code_that_is_the_second_factor_is_used_up(node):
    enrol(node, "1001")
    code = node.codes.issue("1001", "tests").code
    assert node.learning.learn(*accepted(node, "1001"), proof=node.codes.check("1001", code, "tests"), call_id="1")
    assert node.codes.check("1001", code, "tests") is None


def test_calls_that_learn_at_once_all_count_and_a_verification_under_way_is_accepted(open_node):
    nodes, calls = [open_node() for _ in range(3)], ["call-1", "call-2", "call-3"]
    enrolled = enrol(nodes[0], "1001")
    under_way, finished = begin(nodes[0], "1001"), [accepted(node, "1001") for node in nodes]
    together = threading.Barrier(3)

    def learn_from(node, attempt_and_ruling, call):
        together.wait()
        return node.learning.learn(*attempt_and_ruling, proof=PIN, call_id=call)

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(learn_from, nodes, finished, calls))
    assert sorted(calls_held(nodes[0])) == calls
    taught = [take for attempt, _ in finished for take in attempt.session.takes]
    whole = speech_s_in(nodes[0].engine.enrol(takes_of(ALICE, 3), check=False, learned=taught))
    assert speech_s_used(nodes[0]) == whole > enrolled.speech_s
    assert nodes[0].attempts.finish(under_way, speak(under_way, ALICE)).decision == "accept"


def test_a_voiceprint_that_a_later_call_has_overtaken_is_not_stored(node, monkeypatch):
    enrol(node, "1001")
    first, second, build = accepted(node, "1001"), accepted(node, "1001"), Engine.enrol
    sizes = []

    def overtaken(*arguments, **options):
        monkeypatch.setattr(Engine, "enrol", build)
        node.learning.learn(*second, proof=PIN, call_id="call-2")
        sizes.append(speech_s_used(node))
        return build(*arguments, **options)

    monkeypatch.setattr(Engine, "enrol", overtaken)
    node.learning.learn(*first, proof=PIN, call_id="call-1")
    assert sizes == [speech_s_used(node)]


@pytest.mark.parametrize("change", [erase, lambda node, speaker: enrol(node, speaker, BOB, act="replace")])
def test_nothing_is_learned_into_an_enrolment_that_has_changed_since_the_accept(node, change):
    enrol(node, "1001")
    finished = accepted(node, "1001")
    change(node, "1001")
    assert not node.learning.learn(*finished, proof=PIN, call_id="1")
    assert "learned" not in sealed_of(node, "1001")


def test_learned_speech_survives_added_takes_and_a_new_model_but_not_a_replacement(open_node):
    node, other = open_node(), open_node(system="gmm")
    enrol(node, "1001")
    learn(node, "1001", "call-1")
    added = enrol(node, "1001", takes=takes_of(ALICE, 4)[3:], act="add")
    assert (added.takes, calls_held(node)) == (4, ["call-1"])
    assert speech_s_used(node) > added.speech_s + 1

    other.rebuild()
    prints = {f"{kind}:{other.engine.model_id}" for kind in ("voiceprint", "learned-voiceprint")}
    assert set(sealed_of(other, "1001")) == {"key", "speech", "learned", *prints}
    assert speech_s_used(other) > added.speech_s + 1

    replaced = enrol(node, "1001", BOB, act="replace")
    assert (calls_held(node), speech_s_used(node)) == ([], replaced.speech_s)
    assert node.directory.account("1001").enrolment.learned_s == 0


def test_a_passphrase_learns_the_voice_and_keeps_its_templates(node):
    enrol(node, "1001", takes=takes_from(ALICE.passphrases("enrol")[:3]), passphrase=True)
    attempt = node.attempts.begin("1001", Policy("phrase"), actor="call:1")
    ruling = node.attempts.finish(attempt, answer(attempt.session, ALICE.passphrases()[0], using=attempt.engine))
    assert node.learning.learn(attempt, ruling, proof=PIN, call_id="1")
    assert len(begin(node, "1001", shadow=True).voiceprint.templates) == 3
    node.learning.unlearn("1001", "tests")
    assert node.attempts.verify("1001", ALICE.passphrases()[0], actor="tests").reason == "repeated_audio"


def test_an_export_and_a_backup_hold_the_very_speech_that_was_learned(node, tmp_path):
    enrol(node, "1001")
    attempt, ruling = accepted(node, "1001")
    node.learning.learn(attempt, ruling, proof=PIN, call_id="call-1")
    node.back_up(tmp_path / "backup", "tests")
    settings = settings_in(tmp_path, data=tmp_path / "new")
    Backend.restore(settings, tmp_path / "backup", "tests")
    with Backend.open(settings) as restored:
        archive, record = exported(restored)
        assert speech_s_used(restored) == speech_s_used(node)
    for entry, take in zip(record["learned"], attempt.session.takes, strict=True):
        assert (entry["call_id"], entry["text"]) == ("call-1", take.text)
        assert np.array_equal(read_audio(archive.read(entry["file"])), take.speech)


def test_one_call_or_all_of_them_can_be_unlearned(open_node):
    server, office = open_node(), open_node()
    enrolled, sizes = enrol(server, "1001"), []
    for call in ("call-1", "call-2", "call-3"):
        learn(server, "1001", call)
        sizes.append(speech_s_used(server))
    assert office.learning.unlearn("1001", "cli:jo", "call-2").calls == ["call-2"]
    assert (calls_held(server), speech_s_used(server)) == (["call-1", "call-3"], sizes[1])
    for speaker, call in (("1001", "call-2"), ("1001", ""), ("1002", None)):
        with pytest.raises(NotFoundError):
            office.learning.unlearn(speaker, "cli:jo", call)
    assert office.learning.unlearn("1001", "cli:jo").learned_s == 0
    assert (calls_held(server), speech_s_used(server), decide(server, "1001")) == ([], enrolled.speech_s, "accept")
    undone = [(entry.actor, entry.detail["calls"]) for entry in server.audit.entries("1001", "unlearned")]
    assert undone == [("cli:jo", ["call-1", "call-3"]), ("cli:jo", ["call-2"])]


def test_a_call_under_way_is_not_accepted_on_speech_that_has_been_unlearned(node):
    enrol(node, "1001")
    learn(node, "1001", "call-1")
    under_way = begin(node, "1001")
    node.learning.unlearn("1001", "tests")
    assert node.attempts.finish(under_way, speak(under_way, ALICE)).reason == "changed_during_call"
