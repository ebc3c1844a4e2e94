"""The page of `ivr evaluate --report`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from engine.evaluation.summary import decision_figures
from engine.evaluation.trials import Evaluation, TrialOutcome, scores_of, targets_of
from ivr.report import charts
from ivr.report.page import Headline, PageSection, Table, write_page
from ivr.report.rates import ErrorRates, Rate, error_rates

_DURATION_EDGES_S = (0, 1, 1.5, 2, 2.5, 3, 4, 6, 10, np.inf)
_MAX_SPEAKER_ROWS = 500


def write_evaluation(path: Path, title: str, evaluation: Evaluation, summary: Mapping[str, Any]) -> None:
    """`summary` is from `engine.summary.summarise`. The trials must be of both kinds, target and nontarget."""
    trials, threshold = evaluation.trials, summary["threshold"]
    ways = {"One trial": trials} | ({"Whole call": evaluation.calls} if evaluation.calls else {})
    rates = {name: error_rates(outcomes) for name, outcomes in ways.items()}
    speakers = _by_speaker(trials)
    subtitle = (
        f"{len(trials):,} trials of {len(speakers):,} speakers. Model {summary['model']}, set to let in "
        f"{100 * summary['false_accept_rate']:g}% of impostors' calls. "
        "Ranges are 90% intervals from resampling the claimed speakers."
    )
    sections = [
        PageSection(
            title="Scores",
            parts=[charts.det_curves(ways, rates), charts.histograms(trials, threshold)],
            text="A score is the natural-log likelihood ratio of the claimed speaker against anybody else. "
            "A decision also needs enough speech and, where there is a text, the right words.",
        ),
        _one_or_two(ways, rates),
        _durations(trials),
        _speakers(speakers),
        _calibration(trials, threshold),
    ]
    write_page(path, f"Evaluation of {title}", subtitle, _headlines(summary, rates), sections)


def _headlines(summary: Mapping[str, Any], rates: Mapping[str, ErrorRates]) -> list[Headline]:
    headlines = [
        Headline(
            label="Equal error rate",
            value=f"{summary['eer']:.2f}%",
            note=f"{summary['eer_low']:.2f} to {summary['eer_high']:.2f}%",
        )
    ]
    way, (turned_away, let_in) = list(rates.items())[-1]
    for label, rate in (("Genuine callers turned away", turned_away), ("Impostors let in", let_in)):
        if rate.total:
            headlines.append(
                Headline(label=label, value=f"{rate.percent:.2f}%", note=f"{way}: {_counts(rate)}; {_interval(rate)}")
            )
    if "cllr" in summary:
        headlines.append(
            Headline(label="Cllr", value=f"{summary['cllr']:.3f}", note="bits; 0 is perfect, 1 is no information")
        )
    return headlines


def _counts(rate: Rate) -> str:
    return f"{rate.errors:,} of {rate.total:,}"


def _interval(rate: Rate) -> str:
    # Resampling data that has no error gives 0 to 0, which would claim far too much.
    return f"{rate.low:.2f} to {rate.high:.2f}%" if 0 < rate.errors < rate.total else "no interval"


def _cell(rate: Rate) -> str:
    return f"{rate.percent:.1f}% ({_counts(rate)})" if rate.total else "none"


def _one_or_two(ways: Mapping[str, Sequence[TrialOutcome]], rates: Mapping[str, ErrorRates]) -> PageSection:
    figures = [decision_figures(outcomes) for outcomes in ways.values()]
    rows = [
        ["Genuine callers turned away", *(_cell(rate.turned_away) for rate in rates.values())],
        ["Impostors let in", *(_cell(rate.let_in) for rate in rates.values())],
    ]
    for label, name in (
        ("Trials until accepted", "mean_trials"),
        ("Seconds of speech until accepted", "mean_speech_s"),
    ):
        rows.append([label, *(f"{figure[name]:.2f}" if name in figure else "none" for figure in figures)])
    text = (
        "A whole call has up to two answers, decided together: rows that share speaker and audio, two at a time. "
        "Every outcome but accept turns a caller away."
    )
    if len(ways) == 1:
        text += " This list has no such pairs, so only single trials are shown."
    chart = charts.error_bars(rates, "", "Decisions under the policy.")
    return PageSection(
        title="One trial against two",
        parts=[chart, Table(columns=["", *ways], rows=rows, caption="The last two are means.")],
        text=text,
    )


def _durations(trials: Sequence[TrialOutcome]) -> PageSection:
    rates = {}
    for low, high in pairwise(_DURATION_EDGES_S):
        if within := [outcome for outcome in trials if low <= outcome.verdict.speech_s < high]:
            rates[f"{low:g}-{high:g}" if high < np.inf else f"{low:g}+"] = error_rates(within)
    chart = charts.error_bars(rates, "Seconds of speech", "Single trials, by the speech that was scored.")
    rows = [[name, *map(_cell, rate)] for name, rate in rates.items()]
    table = Table(["Seconds of speech", "Turned away", "Let in"], rows)
    text = "A trial under the minimum duration is never accepted. In a call, the caller would be asked for more."
    return PageSection(title="Errors by duration", parts=[chart, table], text=text)


def _by_speaker(trials: Sequence[TrialOutcome]) -> dict[str, list[TrialOutcome]]:
    speakers = defaultdict(list)
    for outcome in trials:
        speakers[outcome.trial.speaker].append(outcome)
    return speakers


def _speakers(speakers: Mapping[str, Sequence[TrialOutcome]]) -> PageSection:
    rates = {name: error_rates(outcomes, intervals=False) for name, outcomes in speakers.items()}
    worst = sorted(rates, key=lambda name: (-rates[name].let_in.errors, -rates[name].turned_away.errors, name))
    rows = [[name, *map(_cell, rates[name])] for name in worst[:_MAX_SPEAKER_ROWS]]
    table = Table(
        columns=["Claimed speaker", "Turned away", "Let in"],
        rows=rows,
        caption=f"{len(rows)} of {len(worst)}, most let in first.",
    )
    text = "Errors are seldom spread evenly. A speaker with many may need to enrol again."
    return PageSection(title="Errors by speaker", parts=[charts.speaker_errors(list(rates.values())), table], text=text)


def _calibration(trials: Sequence[TrialOutcome], threshold: float) -> PageSection:
    scores, targets = scores_of(trials), targets_of(trials)
    text = f"The threshold is {threshold:.2f}. If the points lie far from the diagonal, refit with ivr calibrate."
    parts = [charts.reliability(scores, targets), charts.errors_by_threshold(scores, targets, threshold)]
    return PageSection(title="Calibration", parts=parts, text=text)
