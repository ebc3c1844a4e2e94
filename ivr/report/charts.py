"""The charts of an evaluation. Blue is always genuine callers, and orange impostors."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.ticker import FormatStrFormatter
from scipy.special import expit, ndtri

from engine.evaluation.metrics import Labels, Numbers, error_curves
from engine.evaluation.trials import TrialOutcome, scores_of, targets_of
from ivr.report.page import BLUE, GREEN, GREY, ORANGE, Chart, new_axes
from ivr.report.rates import ErrorRates

_TURNED_AWAY, _LET_IN = "Genuine callers turned away", "Impostors let in"
_DET_TICKS = np.array([0.01, 0.1, 1, 5, 20, 50, 80])
_RELIABILITY_EDGES = np.linspace(0, 1, 11)


def _deviate(percent: Numbers | float) -> Numbers:
    """On a normal scale a DET curve is nearly straight (Martin et al., 1997). 0 and 100% go to the edge."""
    return np.asarray(ndtri(np.clip(percent, _DET_TICKS[0], _DET_TICKS[-1]) / 100))


def det_curves(ways: Mapping[str, Sequence[TrialOutcome]], rates: Mapping[str, ErrorRates]) -> Chart:
    axes = new_axes(f"{_LET_IN} (%)", f"{_TURNED_AWAY} (%)")
    ticks = _deviate(_DET_TICKS)
    axes.plot(ticks, ticks, ":", color=GREY, linewidth=1)
    for (name, outcomes), colour in zip(ways.items(), ("black", GREEN), strict=False):
        targets = targets_of(outcomes)
        if targets.any() and not targets.all():
            _, rejects, accepts = error_curves(scores_of(outcomes), targets)
            axes.plot(_deviate(100 * accepts), _deviate(100 * rejects), color=colour, label=name, clip_on=False)
            turned_away, let_in = (_deviate(rate.percent) for rate in rates[name])
            axes.plot(let_in, turned_away, "o", color=colour, markersize=8, clip_on=False, label=f"{name}: as decided")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in _DET_TICKS])
    axes.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]])
    caption = "DET curves of the scores, and the policy's operating points. Rates off the scale are drawn at its edge."
    return Chart(axes, caption)


def histograms(trials: Sequence[TrialOutcome], threshold: float) -> Chart:
    axes = new_axes("Score", "Share of that kind's trials (%)")
    scores, targets = scores_of(trials), targets_of(trials)
    scored = np.isfinite(scores)
    edges = np.histogram_bin_edges(np.append(scores[scored], threshold), 50)
    for label, kind, colour in (("Genuine", targets, BLUE), ("Impostor", ~targets, ORANGE)):
        shares = 100 * np.histogram(scores[kind & scored], edges)[0] / kind.sum()
        axes.stairs(shares, edges, fill=True, alpha=0.6, color=colour, label=label)
    axes.axvline(threshold, color="black", linestyle="--", label="Threshold")
    unscored = f" {(~scored).sum():,} had no score and are left out." if not scored.all() else ""
    return Chart(axes, f"The scores of single trials.{unscored}")


def error_bars(groups: Mapping[str, ErrorRates], x_label: str, caption: str) -> Chart:
    axes = new_axes(x_label, "Errors (%)")
    places = np.arange(len(groups))
    for rates, label, shift in zip(
        zip(*groups.values(), strict=True), (_TURNED_AWAY, _LET_IN), (-0.2, 0.2), strict=True
    ):
        axes.bar(places + shift, [rate.percent for rate in rates], 0.38, label=label)
        axes.vlines(places + shift, [rate.low for rate in rates], [rate.high for rate in rates], color="black")
    axes.set_xticks(places, list(groups))
    axes.set_ylim(bottom=0)
    axes.grid(axis="x", visible=False)
    return Chart(axes, f"{caption} Lines are 90% intervals.")


def speaker_errors(speakers: Sequence[ErrorRates]) -> Chart:
    axes = new_axes("Speakers, worst first (%)", "Errors (%)")
    for rates, label in zip(zip(*speakers, strict=True), (_TURNED_AWAY, _LET_IN), strict=True):
        percents = sorted((rate.percent for rate in rates if rate.total), reverse=True)
        axes.stairs(percents, np.linspace(0, 100, len(percents) + 1), baseline=None, linewidth=2, label=label)
    return Chart(axes, "Each speaker's errors in single trials. The two lines are sorted separately.")


def reliability(scores: Numbers, targets: Labels) -> Chart:
    axes = new_axes("Chance of genuine that the score claims (%)", "Share that was genuine (%)")
    claimed = expit(scores)
    # A likelihood ratio is the odds only when the two kinds are equally common.
    weights = np.where(targets, 1 / targets.sum(), 1 / (~targets).sum()) * np.isfinite(scores)
    total, genuine, claims = (
        np.histogram(claimed, _RELIABILITY_EDGES, weights=weights * part)[0] for part in (1, targets, claimed)
    )
    filled = total > 1e-12
    counts = np.histogram(claimed[np.isfinite(scores)], _RELIABILITY_EDGES)[0][filled]
    axes.plot([0, 100], [0, 100], ":", color=GREY)
    x, y = (100 * sums[filled] / total[filled] for sums in (claims, genuine))
    axes.scatter(x, y, 12 + 16 * np.log2(counts), color="black", alpha=0.7)
    return Chart(axes, "Both kinds of trial are weighted equally. A larger point has more trials.")


def errors_by_threshold(scores: Numbers, targets: Labels, threshold: float) -> Chart:
    axes = new_axes("Threshold", "Errors of single trials' scores (%)")
    levels, rejects, accepts = error_curves(scores, targets)
    for rates, label in ((rejects, _TURNED_AWAY), (accepts, _LET_IN)):
        axes.step(levels, 100 * rates, label=label)
    axes.axvline(threshold, color="black", linestyle="--", label="Threshold")
    axes.set(ylim=(_DET_TICKS[0], 120))
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    return Chart(axes, "What another threshold would do. Move it with --false-accept-rate.")
