"""The commands that use the store, run in this process through the real entry point."""

import csv
import errno
import re
import zipfile
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import soxr

from engine.audio import RATE
from ivr.backend import Backend
from ivr.demo.voices import ALICE, BOB
from ivr.settings import Settings
from ivr.speakers import bulk
from ivr.speakers.authorization import Codes
from tests.support.signals import silence
from tests.support.stores import DIGITS, answer_of, learn, wav


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audio")
    for voice in (ALICE, BOB):
        (folder / f"{voice.name}.wav").write_bytes(wav(answer_of(voice)))
        for number, said in enumerate(voice.enrolment()[:3]):
            (folder / f"{voice.name}{number}.wav").write_bytes(wav(said.samples))
    (folder / "silence.wav").write_bytes(wav(silence(5)))
    (folder / "empty.wav").touch()
    return folder


@pytest.fixture(autouse=True)
def beside_the_audio(audio, monkeypatch):
    monkeypatch.chdir(audio)


ENROL = "enrol 007 alice0.wav alice1.wav alice2.wav --consent form-7"


def test_verify_exits_0_for_accept_and_1_for_any_other_decision(ivr):
    assert ivr(ENROL).out.startswith("Enrolled 007 from")
    runs = [
        ivr(f"verify {arguments} --json")
        for arguments in (f"007 alice.wav --text {DIGITS}", "007 bob.wav", "007 silence.wav", "7 alice.wav")
    ]
    decisions = [(run.status, run.json()["decision"]) for run in runs]
    assert decisions == [(0, "accept"), (1, "reject"), (1, "not_enough_speech"), (1, "not_enrolled")]
    assert runs[0].json()["score"] > runs[1].json()["score"]


FORMS = [
    ("wav", "ULAW", 8000),
    ("wav", "ALAW", 8000),
    ("wav", "GSM610", 8000),
    ("wav", "PCM_24", 16_000),
    ("wav", "FLOAT", 48_000),
    ("flac", "PCM_16", 44_100),
    ("mp3", "MPEG_LAYER_III", 44_100),
    ("ogg", "VORBIS", 48_000),
]


def test_the_same_speech_gets_the_same_decision_in_every_form(ivr, tmp_path):
    ivr(ENROL)
    for ending, subtype, rate in FORMS:
        path, decisions = tmp_path / f"answer.{ending}", []
        for voice in (ALICE, BOB):
            soundfile.write(path, soxr.resample(answer_of(voice) / 32768, RATE, rate), rate, subtype)
            decisions.append(ivr(f"verify --json --text {DIGITS} 007", path).json()["decision"])
        assert decisions == ["accept", "reject"], subtype


def test_an_operator_trying_recordings_does_not_lock_the_customer_out(ivr):
    ivr(ENROL)
    assert {ivr("verify 007 bob.wav --json").json()["decision"] for _ in range(6)} == {"reject"}
    assert ivr("speakers status 007").out == "enrolled\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("enrol 1 empty.wav --consent x", "empty.wav"),
        ("enrol 1 silence.wav --consent x", "silence.wav: 0.0 s of speech"),
        ("enrol 1 alice0.wav alice1.wav --consent x --add", "not enrolled"),
        ("enrol ../1 alice0.wav --consent x", "speaker's id"),
        ("verify 1 absent.wav", "absent.wav"),
        ("verify 1 alice.wav --false-accept-rate 0.000001", "false-accept rate"),
        ("identify alice.wav", "nobody is enrolled"),
        ("speakers erase 1", "not enrolled"),
        ("keys create pbx --scope everything", "scopes are"),
        ("order verify 1001", "NAME=VALUE"),
        ("result nothing", "no result"),
        ("restore .", "not a backup"),
    ],
)
def test_bad_input_is_one_line_and_status_2(ivr, command, cause):
    ivr("code 9")
    run = ivr(command)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert cause in run.err


@pytest.mark.parametrize("command", ["speakers opt-out 007", "speakers erase 007", "keys revoke pbx", "backup copy"])
def test_a_mistyped_data_directory_is_not_taken_for_an_empty_store(ivr, tmp_path, command):
    run = ivr(command, "--data", tmp_path)
    assert (run.status, "nothing is stored there" in run.err, list(tmp_path.iterdir())) == (2, True, [])


def test_one_voice_on_two_accounts_is_told_and_listed(ivr):
    ivr(ENROL)
    assert ivr("speakers similar 007").out.startswith("No other account")
    assert "the voice of 007" in ivr("enrol 8 alice0.wav alice1.wav --consent x").out
    assert [one["speaker"] for one in ivr("speakers similar 007 --json").json()] == ["8"]
    assert ivr("speakers show 8 --json").json()["same_voice"] == ["007"]
    assert "the voice of 007, 8" in ivr("watch add f1 alice1.wav alice2.wav --reason case-12").out
    assert "f1" in ivr("speakers similar 8").out
    assert ivr("speakers similar 9").status == 2


def test_a_speaker_is_identified_watched_exported_opted_out_and_erased(ivr, tmp_path):
    ivr(ENROL)
    assert ivr("watch add f1 bob0.wav bob1.wav bob2.wav --reason case-12").status == 0
    assert "matches f1" in ivr("enrol 8 bob0.wav bob1.wav --consent x").err
    assert ivr("watch clear f1 8").status == ivr("enrol 8 bob0.wav bob1.wav --consent x").status == 0
    assert [ivr("watch clear f1 8 --undo").status for _ in range(2)] == [0, 2]
    assert [match["speaker"] for match in ivr("identify bob.wav --json").json()] == ["8", "007"]
    assert ivr("watch list --json").json()[0]["reason"] == "case-12"
    assert ivr("speakers export 007", tmp_path / "a.zip").status == 0
    assert "take-3.wav" in zipfile.ZipFile(tmp_path / "a.zip").namelist()
    assert ivr("speakers show 007 --json").json()["enrolment"]["consent"] == "form-7"
    for command in ("watch remove f1", "speakers unlock 8", "speakers opt-out 8", "speakers opt-in 8", "code 8"):
        assert ivr(command).status == 0
    assert ivr("speakers erase 007").status == 0
    assert ivr("speakers list --json").json() == []
    assert [entry["speaker"] for entry in ivr("audit --action erased --json").json()] == ["007", "8"]


def test_what_was_learned_is_shown_and_undone(ivr):
    ivr(ENROL)
    with Backend.open(Settings.load()) as speakers:
        assert all(learn(speakers, "007", call) for call in ("a", "b", "c"))
    assert ivr("speakers list --json").json()[0]["learned_s"] > 6
    assert ivr("speakers unlearn 007 --call b --json").json()["calls"] == ["b"]
    assert ivr("speakers unlearn 007 --call b").status == 2
    assert ivr("speakers unlearn 007").out == "Erased what 007 learned from 2 calls; 0.0 s is left.\n"


@pytest.mark.parametrize("start_s", [0, 30])
def test_a_refusal_names_the_seconds_of_the_second_voice_in_the_file(ivr, tmp_path, start_s):
    first = np.concatenate([silence(40), *(said.samples for said in ALICE.enrolment()[:4])])
    second = np.concatenate([said.samples for said in BOB.enrolment()[:2]])
    (tmp_path / "both.wav").write_bytes(wav(np.concatenate([first, second]).astype(np.int16)))
    run = ivr(f"enrol 007 --consent x --start {start_s}", tmp_path / "both.wav")
    assert (run.status, run.err.count("\n"), "both.wav" in run.err) == (2, 1, True)
    named_s = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", run.err.partition("take ")[2])]
    assert ("counting from 30 s" in run.err) == bool(start_s)
    assert len(first) / RATE < start_s + max(named_s) <= (len(first) + len(second)) / RATE + 1, run.err


def test_a_full_disk_is_one_line_and_status_2(ivr, monkeypatch):
    monkeypatch.setattr(Codes, "issue", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    run = ivr("code 1")
    assert (run.status, run.err) == (2, "ivr: [Errno 28] No space left on device\n")


def test_an_order_carries_its_plan_inputs_and_proof_to_the_call_that_claims_it(ivr):
    ivr("code 9")
    token = ivr("order enrol account=007 note=a=b --switch-id pbx-1 --proven 007").out.strip()
    with Backend.open(Settings.load()) as speakers:
        order = speakers.calls.claim(token)
    assert (order.plan, order.switch_id, order.proof.speaker) == ("enrol", "pbx-1", "007")
    assert order.variables == {"account": "007", "note": "a=b"}


def test_keys_are_created_listed_without_their_secret_and_revoked(ivr):
    key = ivr("keys create pbx --scope calls,results").out.strip()
    assert ivr("keys create pbx --scope calls").status == 2
    assert ivr("keys list --json").json()[0]["scopes"] == ["calls", "results"]
    assert key not in ivr("keys list").out + ivr("audit --json").out
    assert (ivr("keys revoke pbx").status, ivr("keys list --json").json()) == (0, [])


def test_a_backup_made_before_a_rotation_still_restores(ivr, tmp_path):
    ivr(ENROL)
    assert ivr("backup --json", tmp_path / "backup").json()["voices"] == 1
    assert ivr("rotate-key --json").json()["voices"] == 1
    assert ivr("restore", tmp_path / "backup", "--data", tmp_path / "new").status == 0
    assert ivr("verify 007 alice.wav --data", tmp_path / "new").status == 0


def list_of(path, audio, rows):
    path.write_text("speaker,audio,consent\n" + "".join(f"{a},{audio / b},{c}\n" for a, b, c in rows))
    return path


def test_bulk_enrolment_goes_on_past_a_bad_file_and_takes_it_up_once_mended(ivr, audio, tmp_path):
    rows = [("=1+1", "alice0.wav", "a"), ("2", "bob0.wav", "b"), ("2", "empty.wav", "b"), ("=1+1", "alice1.wav", "")]
    rows += [("3", "bob0.wav", ""), ("4", "bob0.wav", "d"), ("4", "bob1.wav", "d")]
    ivr("code 4")
    ivr("speakers opt-out 4")
    first = ivr("bulk-enrol --json", list_of(tmp_path / "list.csv", audio, rows), "--out", tmp_path / "out.csv")
    assert (first.status, first.json()) == (1, {"enrolled": 1, "already_enrolled": 0, "opted_out": 1, "failed": 2})
    assert "list.csv:4:" in first.err
    assert "list.csv:6: consent is empty" in first.err
    with (tmp_path / "out.csv").open() as out:
        assert next(csv.DictReader(out))["speaker"] == "'=1+1"

    rows[2], rows[4] = ("2", "bob1.wav", "b"), rows[3]
    second = ivr("bulk-enrol --json", list_of(tmp_path / "list.csv", audio, rows))
    assert (second.status, second.json()) == (0, {"enrolled": 1, "already_enrolled": 1, "opted_out": 1, "failed": 0})


@pytest.mark.parametrize("out", ["list.csv", "nowhere/out.csv"])
def test_bulk_enrolment_does_not_start_if_its_outcomes_would_be_lost_or_replace_the_list(ivr, audio, tmp_path, out):
    source = list_of(tmp_path / "list.csv", audio, [("1", "alice0.wav", "a"), ("1", "alice1.wav", "a")])
    before = source.read_text()
    assert ivr("bulk-enrol", source, "--out", tmp_path / out).status == 2
    assert (source.read_text(), ivr("verify 1 alice.wav --json").json()["decision"]) == (before, "not_enrolled")


def test_bulk_enrolment_resumes_after_an_interruption_and_everybody_joins_the_cohort(ivr, audio, tmp_path, monkeypatch):
    rows = [(speaker, f"alice{take}.wav", "") for speaker in range(8) for take in range(2)]
    source, read = list_of(tmp_path / "list.csv", audio, rows), bulk.takes_from
    assert "no consent is given" in ivr("bulk-enrol", source).err
    with monkeypatch.context() as patch:
        turns = iter([read, read, read, Mock(side_effect=KeyboardInterrupt)])
        patch.setattr(bulk, "takes_from", lambda *arguments: next(turns)(*arguments))
        assert ivr("bulk-enrol --consent campaign", source).status != 0
    assert ivr("bulk-enrol --consent campaign --json", source).json().items() >= {"enrolled": 5}.items()
    assert ivr("verify 7 alice.wav").status == 0
    assert ivr("audit --action verified --json").json()[0]["detail"]["cohort_version"] == 8
