import numpy as np
import pytest

from engine.deciding.verdict import Verdict
from engine.evaluation.summary import score_figures
from engine.evaluation.trials import Evaluation, Trial, TrialOutcome
from ivr.report.evaluation import write_evaluation
from ivr.report.rates import error_rates
from tests.support.browser import chromium

HOSTILE = '<img src=x onerror="document.title=1">$\\frac'


def outcome(speaker, target, score, speech_s=2.7):
    decision = "not_enough_speech" if score is None else "accept" if score > 2 else "reject"
    return TrialOutcome(
        Trial(speaker, 0, 0, bytes, target=target), Verdict(decision, score=score, speech_s=speech_s, trials=1)
    )


def write(path, trials, calls=()):
    summary = {"model": "m", "false_accept_rate": 0.01, "threshold": 2.0} | score_figures(trials)
    write_evaluation(path, HOSTILE, Evaluation(trials, list(calls)), summary)


def test_errors_that_cluster_in_one_speaker_get_a_wider_interval():
    clustered = [outcome(f"s{i // 10}", True, -1 if i < 10 else 5) for i in range(100)]
    spread = [outcome(f"s{i % 10}", True, -1 if i < 10 else 5) for i in range(100)]
    wide, narrow = error_rates(clustered).turned_away, error_rates(spread).turned_away
    assert wide.percent == narrow.percent == narrow.low == narrow.high == 10
    assert (wide.low, wide.high) == (0, pytest.approx(30, abs=10))


def test_the_page_shows_every_chart_and_the_right_counts_with_nothing_from_elsewhere(tmp_path):
    rng = np.random.default_rng(0)
    trials = [outcome(f"s{i % 8}", True, rng.uniform(3, 9)) for i in range(38)]
    trials += [outcome(f"s{i % 8}", False, rng.uniform(-9, 1)) for i in range(99)]
    trials += [outcome("s1", True, 0.5), outcome("s1", True, None, 0), outcome(HOSTILE, False, 4.0)]
    write(tmp_path / "report.html", trials, trials[1::2])
    with chromium(tmp_path) as page:
        browser = page.driver
        browser.get((tmp_path / "report.html").as_uri())
        images = browser.execute_script("return [...document.images].map(i => [i.src.slice(0, 5), i.naturalWidth > 0])")
        rows = browser.execute_script("return [...document.querySelectorAll('tr')].map(r => r.innerText.split('\\t'))")
        assert browser.title == f"Evaluation of {HOSTILE}"
    assert images == [["data:", True]] * 7
    assert ["Genuine callers turned away", "5.0% (2 of 40)", "5.0% (1 of 20)"] in rows
    assert ["Impostors let in", "1.0% (1 of 100)", "2.0% (1 of 50)"] in rows
    assert ["0-1", "100.0% (1 of 1)", "none"] in rows
    assert [HOSTILE, "none", "100.0% (1 of 1)"] in rows


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scores", [(5.0, -5.0), (None, None)])
def test_the_least_of_lists_still_gets_a_page_that_claims_no_interval(tmp_path, scores):
    write(tmp_path / "report.html", [outcome("a", True, scores[0]), outcome("a", False, scores[1])])
    page = (tmp_path / "report.html").read_text()
    assert "no such pairs" in page
    assert "0 of 1; no interval" in page
    assert "nan%" not in page
