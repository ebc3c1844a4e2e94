import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ivr.demo.voices import ALICE, BOB
from tests.support.real_speech import EVAL, SHARED, needs_real_speech
from tests.support.signals import silence
from tests.support.stores import wav

DIGITS = "48207156"
TRIALS = f"""speaker,audio,start,end,text,label
007,alice.wav,,,{DIGITS},target
007,alice.wav,,,93170462,nontarget
007,bob.wav,,,,nontarget
007,alice.wav,0,1,,target
007,silence.wav,,,,target
7,alice.wav,,,,nontarget
"""


@pytest.fixture(autouse=True)
def lists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    takes = [said.samples for said in ALICE.enrolment()]
    sounds = {"alice": ALICE.digits(DIGITS), "bob": BOB.digits(DIGITS), "silence": silence(3)} | dict(enumerate(takes))
    for name, samples in sounds.items():
        Path(f"{name}.wav").write_bytes(wav(samples))
    Path("enrol.csv").write_text("speaker,audio\n" + "".join(f"007,{take}.wav\n" for take in range(len(takes))))
    Path("trials.csv").write_text(TRIALS)


def scores():
    with Path("scores.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_every_trial_gets_a_decision_and_every_one_with_speech_a_score(ivr):
    assert ivr("evaluate enrol.csv trials.csv --scores scores.csv").status == 0
    rows = scores()
    assert list(rows[0]) == ["speaker", "audio", "start", "end", "text", "label", "score", "decision"]
    decisions = ["accept", "reject", "reject", "not_enough_speech", "not_enough_speech", "not_enrolled"]
    assert [row["decision"] for row in rows] == decisions
    assert [bool(row["score"]) for row in rows] == [True] * 4 + [False] * 2


def test_evaluate_and_verify_give_the_same_score(ivr):
    ivr("evaluate enrol.csv trials.csv --scores scores.csv")
    ivr("enrol 007 0.wav 1.wav 2.wav 3.wav 4.wav 5.wav --consent form")
    assert ivr("verify 007 bob.wav --json").json()["score"] == pytest.approx(float(scores()[2]["score"]), abs=1e-2)


def test_a_list_without_labels_is_only_scored(ivr):
    Path("trials.csv").write_text("speaker,audio\n007,alice.wav\n")
    assert [row["decision"] for row in ivr("evaluate enrol.csv trials.csv --json").json()] == ["accept"]


def test_the_report_is_one_page_with_the_figures_that_were_printed(ivr):
    summary = ivr("evaluate enrol.csv trials.csv --report report.html --json").json()
    page = Path("report.html").read_text("utf-8")
    assert f"<dt>Equal error rate</dt><dd><strong>{summary['eer']:.2f}%" in page
    assert "6 trials of 2 speakers" in page
    assert set(re.findall(r'(?:src|href)="([^;"]*)', page)) == {"data:image/svg+xml"}


def test_a_report_needs_both_kinds_of_trial(ivr):
    Path("trials.csv").write_text("speaker,audio,label\n007,alice.wav,target\n")
    ran = ivr("evaluate enrol.csv trials.csv --report report.html")
    assert (ran.status, "both target and nontarget" in ran.err, Path("report.html").exists()) == (2, True, False)


def test_evaluating_stores_nothing(ivr):
    before = set(Path().iterdir())
    assert [ivr("evaluate enrol.csv trials.csv --data", folder).status for folder in ("new", ".")] == [0, 0]
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--scores trials.csv", "one of the lists"),
        ("--scores nowhere/scores.csv", "no folder"),
        ("--system nonesuch", "nonesuch"),
        ("--false-accept-rate 0.000001", "cannot support"),
    ],
)
def test_bad_usage_is_one_line_and_loses_nothing(ivr, arguments, cause):
    ran = ivr(f"evaluate enrol.csv trials.csv {arguments}")
    assert (ran.status, ran.err.count("\n"), Path("trials.csv").read_text()) == (2, 1, TRIALS)
    assert cause in ran.err


@needs_real_speech
@pytest.mark.parametrize("name", ["calls", "calls-shifted", "passphrase", "other-day", "sentences", "prompted"])
def test_real_speech_keeps_the_false_accept_rate_and_an_outside_scorer_agrees(ivr, name):
    summary = ivr("evaluate --json --scores scores.csv", EVAL / name / "enrol.csv", EVAL / name / "trials.csv").json()
    outside = subprocess.check_output([sys.executable, SHARED / "bench/score.py", "scores.csv"], text=True)
    assert summary["eer"] == pytest.approx(float(re.match(r"eer=(\S+)", outside)[1]), abs=0.006)
    assert summary["trials" if name == "prompted" else "calls"]["let_in"] <= 1


@needs_real_speech
def test_real_callers_pass_with_the_right_digits_and_not_with_others(ivr):
    trials = ivr("evaluate --json", EVAL / "replayed/enrol.csv", EVAL / "replayed/trials.csv").json()["trials"]
    assert trials["let_in"] <= 0.5
    assert trials["turned_away"] <= 10
