import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engine.audio import read_audio
from engine.errors import EnrolmentError, InputError
from ivr.demo.voices import ALICE, BOB
from ivr.prompts import SHIPPED
from ivr.speakers import ConflictError, NotFoundError, Proof, takes_from
from tests.support.answers import takes_of
from tests.support.signals import silence
from tests.support.stores import DAY_S, answer_of, decide, enrol, erase, travel


def test_enrolling_adding_and_replacing_are_separate_acts(node):
    with pytest.raises(NotFoundError):
        enrol(node, "1001", act="replace")
    enrol(node, "1001")
    with pytest.raises(ConflictError, match="enrolled already"):
        enrol(node, "1001", BOB)
    with pytest.raises(EnrolmentError, match="take 1 is not the enrolled voice"):
        enrol(node, "1001", takes=takes_of(BOB, 1), act="add")
    assert enrol(node, "1001", takes=takes_of(ALICE, 4)[3:], act="add").takes == 4
    assert decide(node, "1001") == "accept"
    assert enrol(node, "1001", BOB, act="replace").takes == 3
    assert (decide(node, "1001"), decide(node, "1001", BOB)) == ("reject", "accept")
    changes = [entry for entry in node.audit.entries("1001") if entry.action != "verified"]
    assert [entry.action for entry in changes] == ["enrolment_replaced", "enrolment_added", "enrolled"]
    assert {(entry.detail["consent"], entry.model_id) for entry in changes} == {("form 7", node.engine.model_id)}


def test_our_own_prompts_are_not_enrolled_added_or_watched(node):
    prompts = takes_from([np.concatenate([read_audio(path) for path in sorted(SHIPPED.glob("please-*.wav"))])])
    enrol(node, "1002")
    for act in (
        lambda: enrol(node, "1001", takes=prompts),
        lambda: enrol(node, "1002", takes=prompts, act="add"),
        lambda: node.watch_list.add("fraudster", prompts, reason="case 1", actor="tests"),
    ):
        with pytest.raises(EnrolmentError) as raised:
            act()
        assert raised.value.reason == "prompt_voice"


def test_nobody_is_enrolled_without_consent_and_proof_of_their_own(node):
    for options in (
        {"consent": " "},
        {"proof": Proof("api", "1002")},
        {"proof": Proof("lookup", "1001")},
        {"proof": Proof("voice", "1001")},
    ):
        with pytest.raises(InputError, match=r"consent|proof"):
            enrol(node, "1001", **options)
    with pytest.raises(ConflictError):
        enrol(node, "1001", proof=Proof("code", "1001", "00"))
    assert node.status("1001") == "not_enrolled"


def test_the_sites_own_secret_is_proof_for_a_first_enrolment_only(node):
    secret = Proof("site_secret", "1001")
    enrol(node, "1001", proof=secret)
    assert next(iter(node.audit.entries("1001"))).detail["proof"] == "site_secret"
    for act in (
        lambda: enrol(node, "1001", BOB, act="replace", proof=secret),
        lambda: enrol(node, "1001", takes=takes_of(ALICE, 4)[3:], act="add", proof=secret),
        lambda: node.enrolments.erase("1001", proof=secret, actor="tests"),
        lambda: node.enrolments.opt_out("1001", proof=secret, actor="tests"),
    ):
        with pytest.raises(ConflictError, match="first enrolment only"):
            act()
    assert decide(node, "1001") == "accept"
    node.enrolments.opt_out("1001", proof=Proof("api", "1001"), actor="tests")
    with pytest.raises(ConflictError, match="opted out"):
        enrol(node, "1001", proof=secret)


@pytest.mark.parametrize("act", ["add", "replace"])
def test_the_voice_is_no_proof_for_changing_an_enrolment(node, act):
    enrol(node, "1001")
    with pytest.raises(ConflictError, match="other than the voice"):
        enrol(node, "1001", act=act, proof=Proof("voice", "1001"))


def test_a_code_survives_a_bad_line_and_is_spent_by_the_enrolment(node):
    code = node.codes.issue("1001", "key:crm").code
    assert node.codes.check("1002", code, "tests") is None
    with pytest.raises(EnrolmentError):
        enrol(node, "1001", takes=takes_from([silence(5)]), proof=node.codes.check("1001", code, "tests"))
    proof = node.codes.check("1001", code, "tests")
    enrol(node, "1001", proof=proof)
    assert node.directory.account("1001").enrolment.proof == "code from key:crm"
    assert node.codes.check("1001", code, "tests") is None
    with pytest.raises(ConflictError, match="was used"):
        node.enrolments.erase("1001", proof=proof, actor="tests")


def test_parallel_guesses_void_a_code_at_the_fifth(node):
    code = node.codes.issue("1001", "tests").code
    for _ in range(4):
        node.codes.check("1001", "wrong", "tests")
    assert node.codes.check("1001", code, "tests")
    code = node.codes.issue("1001", "tests").code
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda guess: node.codes.check("1001", str(guess), "tests"), range(5)))
    assert node.codes.check("1001", code, "tests") is None


def test_a_code_expires_and_a_new_one_replaces_it(node):
    old, new = (node.codes.issue("1001", "tests").code for _ in range(2))
    assert (node.codes.check("1001", old, "tests"), bool(node.codes.check("1001", new, "tests"))) == (None, True)
    travel(node, DAY_S + 1)
    assert node.codes.check("1001", new, "tests") is None


def test_of_two_enrolments_at_once_one_wins(open_node):
    def outcome(speakers, voice):
        try:
            return enrol(speakers, "1001", voice) and "accept"
        except ConflictError:
            return "reject"

    nodes = open_node(), open_node()
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(outcome, nodes, (ALICE, BOB)))
    assert outcomes == [decide(nodes[0], "1001", voice) for voice in (ALICE, BOB)]
    assert sorted(outcomes) == ["accept", "reject"]


def test_an_opt_out_outlasts_an_erasure_and_ends_only_by_opting_in(node):
    enrol(node, "1001")
    assert node.enrolments.opt_out("1001", proof=Proof("voice", "1001"), actor="tests")
    assert not erase(node, "1001")
    assert (node.status("1001"), decide(node, "1001")) == ("opted_out", "opted_out")
    with pytest.raises(ConflictError, match="opted out"):
        enrol(node, "1001")
    node.enrolments.opt_in("1001", "tests")
    enrol(node, "1001")
    assert decide(node, "1001") == "accept"


def test_an_export_holds_the_very_speech_that_was_enrolled(node):
    enrol(node, "1001")
    archive = zipfile.ZipFile(io.BytesIO(node.directory.export("1001", "tests")))
    record = json.loads(archive.read("speaker.json"))
    assert (record["enrolment"]["consent"], record["audit"][0]["action"]) == ("form 7", "enrolled")
    for entry, take in zip(record["takes"], takes_of(ALICE, 3), strict=True):
        assert np.array_equal(read_audio(archive.read(entry["file"])), take.speech)
    assert node.audit.entries("1001")[0].action == "exported"


def test_ids_are_kept_exactly_and_cannot_reach_sql_or_a_path(node, tmp_path):
    ids = ["007", "7", "x'); DROP TABLE voices;--", "%", "..\\..\\x", "=1+1", "Zoë <b>", "zoë <b>"]
    for speaker in ids:
        enrol(node, speaker, takes=takes_of(ALICE, 2))
    erase(node, "%")
    assert sorted(entry.speaker for entry in node.directory.page()) == sorted(set(ids) - {"%"})
    ours = {"master.key", "data", "ivr.db", "ivr.db-wal", "ivr.db-shm", node._store.revocations.path.name}
    assert {path.name for path in tmp_path.rglob("*")} <= ours
    for speaker in ("", " 7", "a\nlevel=error", "a\0", "\x1b[2J", "../x", "..", "\udc80", "9" * 129):
        with pytest.raises(InputError, match="speaker's id") as raised:
            enrol(node, speaker)
        assert str(raised.value).isprintable()


def test_identification_ranks_the_speakers_whatever_the_size_of_a_lot(node, monkeypatch):
    enrol(node, "alice", ALICE)
    enrol(node, "bob", BOB)
    together = node.search.identify(answer_of(BOB), 5, "tests")
    monkeypatch.setattr("ivr.speakers.search._OPENED_AT_ONCE", 1)
    assert [match.speaker for match in together] == ["bob", "alice"]
    (best,) = node.search.identify(answer_of(BOB), 1, "tests")
    assert (best.speaker, best.score) == ("bob", pytest.approx(together[0].score, abs=1e-3))


def test_every_node_follows_the_watch_list_in_verifying_and_enrolling(open_node, node):
    def watched(voice):
        return node.attempts.verify("1001", answer_of(voice), actor="tests").watched

    enrol(node, "1001")
    assert watched(BOB) is None
    office = open_node()
    office.watch_list.add("fraudster", takes_of(BOB, 6), reason="case 12", actor="tests")
    assert (watched(BOB), watched(ALICE)) == ("fraudster", None)
    with pytest.raises(ConflictError, match="matches fraudster"):
        enrol(node, "1002", BOB)
    enrol(node, "1003", ALICE)
    assert (node.status("1002"), node.status("1003")) == ("not_enrolled", "enrolled")
    events = sorted(
        (event["speaker"], event.get("during")) for event in (json.loads(w.body) for w in node.outbox.claim(9, 9))
    )
    assert events == [("1001", "verification"), ("1002", "enrolment"), ("1003", None)]
    assert node.status("fraudster") == "not_enrolled"
    office.watch_list.remove("fraudster", "tests")
    assert watched(BOB) is None
