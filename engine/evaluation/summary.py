"""An evaluation's headline figures. Rates are in percent."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.asr.lexicon import pronunciations, words_of
from engine.evaluation.metrics import cllr, equal_error_interval, equal_error_rate
from engine.evaluation.trials import Evaluation, TrialOutcome, accepted, scores_of, targets_of
from engine.policy import Policy
from engine.verifier import Engine


def decision_figures(outcomes: Sequence[TrialOutcome]) -> dict[str, float]:
    """Every outcome but `accept` turns a caller away. Trials and speech are those of the accepted genuine callers."""
    targets, passed = targets_of(outcomes), accepted(outcomes)
    figures: dict[str, float] = {"genuine": int(targets.sum()), "impostors": int((~targets).sum())}
    if targets.any():
        figures["turned_away"] = float(100 * (~passed[targets]).mean())
    if not targets.all():
        figures["let_in"] = float(100 * passed[~targets].mean())
    if served := [outcome.verdict for outcome, kept in zip(outcomes, targets & passed, strict=True) if kept]:
        figures["mean_trials"] = float(np.mean([verdict.trials for verdict in served]))
        figures["mean_speech_s"] = float(np.mean([verdict.speech_s for verdict in served]))
    return figures


def score_figures(outcomes: Sequence[TrialOutcome]) -> dict[str, float]:
    """Nothing, unless there are both target and nontarget trials."""
    scores, targets = scores_of(outcomes), targets_of(outcomes)
    if targets.all() or not targets.any():
        return {}
    low, high = equal_error_interval(scores, targets, [outcome.trial.speaker for outcome in outcomes])
    figures = {"eer": 100 * equal_error_rate(scores, targets), "eer_low": 100 * low, "eer_high": 100 * high}
    scored = np.isfinite(scores)
    return figures | ({"cllr": cllr(scores[scored], targets[scored])} if len(set(targets[scored])) == 2 else {})


def summarise(evaluation: Evaluation, engine: Engine, policy: Policy) -> dict[str, Any]:
    trials = evaluation.trials
    summary: dict[str, Any] = {
        "model": engine.model_id,
        "false_accept_rate": policy.false_accept_rate,
        "threshold": engine.fusion.calibration.threshold(policy.false_accept_rate),
        "decisions": Counter(outcome.verdict.decision for outcome in trials),
    }
    words = {word for text in {outcome.trial.text for outcome in trials} for word in words_of(text or "")}
    if unknown := sorted(word for word in words if not pronunciations(word)):
        summary["unchecked_words"] = unknown
    if trials[0].trial.target is not None:
        summary |= score_figures(trials) | {"trials": decision_figures(trials)}
        if evaluation.calls:
            summary["calls"] = decision_figures(evaluation.calls)
    return summary
