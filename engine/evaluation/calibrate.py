"""Fits a calibration to decision points: its weights, and the threshold for each false-accept rate (FAR)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from engine.errors import InputError
from engine.evaluation.metrics import Labels, Numbers
from engine.evaluation.score_collection import DecisionPoints
from engine.policy import HIGHEST_RATE, LOWEST_RATE
from engine.voices.calibration import (
    Calibration,
    CalibrationFeatures,
    EncoderScale,
    ScoreWeights,
    Thresholds,
    Values,
    apply_weights,
)

RATES = (LOWEST_RATE, 0.002, 0.005, 0.01, 0.02, 0.05, HIGHEST_RATE)
_DEFAULT_RATE = 0.01
_ALARM_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03)
MIN_TARGET_TRIALS, MIN_NONTARGET_TRIALS = 30, 300
WORST_SET_RATE_FRACTION, SINGLE_SET_RATE_FRACTION = 0.9, 0.5
"""A threshold is set at this fraction of the stated rate. The worst of many sets and sites needs less margin for other
callers than a single sample does."""
MINORITY_RATE_FACTOR = 1.5
"""The FAR of a minority of a site's callers may be this multiple of the stated rate."""
_TARGET_PRIOR = 0.1
_TAIL_QUANTILE, _SHARPNESS = 0.01, 2.0
_MAX_ROWS = 6000
"""From each set, for the regressions."""
_MAX_OFFSET = 60.0

GetScore = Callable[[CalibrationFeatures], Values]


class SiteIndices(NamedTuple):
    """The indices of the site configurations that the decision points were collected for."""

    typical: Sequence[int] = (0,)
    """The claimed speaker is among many similar voices. The first has the whole set and no other speaker."""
    small: Sequence[int] = ()
    """The site has only a few speakers, all from the claimed speaker's group."""
    minority: Sequence[int] = ()
    no_cohort: int = 0


class _Rows(NamedTuple):
    scores: Numbers
    quality_measures: Numbers
    targets: Labels
    weights: Numbers


def _sample_rows(sets: Sequence[DecisionPoints], get_score: GetScore, sites: Sequence[int]) -> _Rows:
    """Each set has the same total weight, and within it the target trials have their prior."""
    parts = []
    for points in sets:
        scores, targets = np.asarray(get_score(points.features))[:, sites], points.targets[points.trial_indices]
        # Checkpoints with a margin rarely decide, and have no fused scores.
        is_usable = np.isfinite(scores) & (points.margins == 0)[:, None]
        for target, prior in ((True, _TARGET_PRIOR), (False, 1 - _TARGET_PRIOR)):
            rows, columns = np.nonzero((targets == target)[:, None] & is_usable)
            sample = np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS]
            rows, columns = rows[sample], columns[sample]
            weights = np.full(len(rows), prior / max(len(rows), 1) / len(sets))
            quality_measures = points.features.quality_measures[rows, 0]
            parts.append((scores[rows, columns].astype(float), quality_measures.astype(float), targets[rows], weights))
    return _Rows(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_logistic(scores: Numbers, rows: _Rows) -> tuple[float, float]:
    """Return the scale and the offset that make `scores` an LLR."""
    # Standardised, and with a slight penalty, so that trials that separate perfectly still give a finite scale.
    mean, deviation = scores.mean(), scores.std()
    fitted = LogisticRegression(alpha=5e-5).fit(((scores - mean) / deviation)[:, None], rows.targets, rows.weights)
    scale = float(fitted.coef_[0, 0] / deviation)
    return scale, float(fitted.intercept_[0] - scale * mean - np.log(_TARGET_PRIOR / (1 - _TARGET_PRIOR)))


def _fit_tail_slopes(scores: Numbers, quality_measures: Numbers, weights: Numbers) -> Numbers:
    """Return how each quality measure shifts the impostors' 99th percentile, by smoothed quantile regression."""
    deviations = quality_measures.std(0) + 0.01
    columns = np.column_stack([(quality_measures - quality_measures.mean(0)) / deviations, np.ones(len(scores))])
    weights = weights / _TAIL_QUANTILE

    def compute_loss(slopes: Numbers) -> tuple[float, Numbers]:
        excess = scores - columns @ slopes
        pinball = np.logaddexp(0, _SHARPNESS * excess) / _SHARPNESS - _TAIL_QUANTILE * excess
        return float(weights @ pinball), -columns.T @ (weights * (expit(_SHARPNESS * excess) - _TAIL_QUANTILE))

    slopes: Numbers = minimize(compute_loss, np.zeros(columns.shape[1]), jac=True).x[:-1] / deviations
    return slopes


def _fit_linear_weights(sets: Sequence[DecisionPoints], get_score: GetScore, sites: Sequence[int]) -> list[float]:
    """Return the weights of the score and the quality measures, so that one threshold has one FAR in all conditions.

    The weighted sum has the scale of an LLR, and lacks its constant.
    """
    rows = _sample_rows(sets, get_score, sites)
    impostors, (initial_scale, _) = ~rows.targets, _fit_logistic(rows.scores, rows)
    impostor_rows = initial_scale * rows.scores[impostors], rows.quality_measures[impostors], rows.weights[impostors]
    slopes = -_fit_tail_slopes(*impostor_rows) / initial_scale
    scale, _ = _fit_logistic(rows.scores + rows.quality_measures @ slopes, rows)
    return [round(float(weight), 4) for weight in (scale, *scale * slopes)]


def _compute_thresholds(
    sets: Sequence[DecisionPoints], calibration: Calibration, sites: Sequence[int], rates: Numbers
) -> Numbers:
    """Return, for each of `rates`, the lowest threshold that keeps it on every set and site."""
    thresholds = []
    for points in sets:
        if (impostors := ~points.targets & points.is_scored).any():
            features = CalibrationFeatures(*(np.asarray(column)[:, sites] for column in points.features))
            max_thresholds = points.compute_max_thresholds(np.asarray(calibration.compute_llr(features)))
            thresholds.append(np.quantile(max_thresholds[impostors], 1 - rates, axis=0).max(1))
    highest: Numbers = np.max(thresholds, 0)
    return highest


def _fit_score_weights(
    sets: Sequence[DecisionPoints],
    sites: SiteIndices,
    select_scores: Callable[[CalibrationFeatures], CalibrationFeatures],
    create_calibration: Callable[[ScoreWeights], Calibration],
) -> ScoreWeights:
    """Fit the global weights and then the cohort weights. Their constants put the threshold for a FAR of 1% at 0."""

    def solve_constant(create_weights: Callable[[float], ScoreWeights], indices: Sequence[int]) -> ScoreWeights:
        def compute_threshold(constant: float) -> float:
            calibration = create_calibration(create_weights(constant))
            rates = np.array([WORST_SET_RATE_FRACTION * _DEFAULT_RATE])
            return float(_compute_thresholds(sets, calibration, indices, rates)[0])

        return create_weights(round(brentq(compute_threshold, -_MAX_OFFSET, _MAX_OFFSET, xtol=1e-3), 3))

    global_slopes = _fit_linear_weights(sets, lambda one: select_scores(one).similarity, [sites.no_cohort])
    weights = solve_constant(
        lambda constant: ScoreWeights(global_weights=[*global_slopes, constant]), [sites.no_cohort]
    )
    if not sites.minority:
        return weights
    slopes = _fit_linear_weights(sets, lambda one: select_scores(one).normalised_score, sites.typical[:1])
    all_features = (select_scores(points.features) for points in sets)
    tails = (apply_weights([*slopes, 0], one.tail_score, one.tail_quality_measures) for one in all_features)
    tail_llr = float(np.mean([np.nanmean(np.asarray(tail)[:, sites.typical[0]]) for tail in tails]))
    return solve_constant(
        lambda constant: replace(weights, cohort_weights=[*slopes, constant], tail_llr=round(tail_llr + constant, 3)),
        sites.typical,
    )


def fit_thresholds(
    calibration: Calibration, sets: Sequence[DecisionPoints], sites: SiteIndices, rate_fraction: float
) -> Calibration:
    """Refit the scale, the offset and the thresholds. The worst set gets `rate_fraction` of each stated rate."""
    scored = [points.targets[points.is_scored] for points in sets]
    target_count, nontarget_count = (
        max((int(np.sum(targets == label)) for targets in scored), default=0) for label in (True, False)
    )
    if target_count < MIN_TARGET_TRIALS or nontarget_count < MIN_NONTARGET_TRIALS:
        raise InputError(
            f"calibration needs {MIN_TARGET_TRIALS} target and {MIN_NONTARGET_TRIALS} nontarget trials with enough "
            f"speech, and these have {target_count} and {nontarget_count}"
        )
    rows = _sample_rows(sets, replace(calibration, scale=1, offset=0).compute_llr, sites.typical)
    scale, offset = _fit_logistic(rows.scores, rows)
    calibration = replace(calibration, scale=round(scale, 4), offset=round(offset, 4))
    # No error in n trials shows a rate under 3/n (the rule of three), and nothing lower.
    rates = np.array([rate for rate in RATES if rate >= 3 / nontarget_count])
    thresholds = _compute_thresholds(
        sets, calibration, [*sites.typical, *sites.small, sites.no_cohort], rate_fraction * rates
    )
    if sites.minority:
        minority_rates = MINORITY_RATE_FACTOR * rate_fraction * rates
        thresholds = np.maximum(thresholds, _compute_thresholds(sets, calibration, sites.minority, minority_rates))
    return replace(calibration, thresholds=list(zip(rates.tolist(), thresholds.round(3).tolist(), strict=True)))


def _fit_alarms(sets: Sequence[DecisionPoints], calibration: Calibration, site: int) -> Thresholds:
    """The sets are pooled: a watch list needs rates too low for one set to show, and holds voices of all groups."""
    llrs = np.concatenate(
        [
            one.compute_max_thresholds(np.asarray(calibration.compute_llr(one.features)))[~one.targets, site]
            for one in sets
        ]
    )
    rates = [rate for rate in _ALARM_RATES if rate >= 3 / len(llrs)]
    return [(rate, round(float(np.quantile(llrs, 1 - rate)), 3)) for rate in rates]


def remove_fused_scores(points: DecisionPoints) -> DecisionPoints:
    """Return the points as they would be with no encoder."""
    missing = np.full_like(points.features.similarity, np.nan)
    return replace(points, features=points.features._replace(fused_similarity=missing))


def fit_calibration(
    sets: Sequence[DecisionPoints], sites: SiteIndices, encoder_scale: EncoderScale | None = None
) -> Calibration:
    """With `encoder_scale`, fit the calibration for the encoder whose fused scores `sets` have at that scale."""
    builtin_sets = [remove_fused_scores(points) for points in sets]

    def create_builtin(weights: ScoreWeights) -> Calibration:
        return Calibration(builtin_weights=weights, thresholds=())

    calibration = builtin = create_builtin(_fit_score_weights(builtin_sets, sites, lambda one: one, create_builtin))

    def create_fused(weights: ScoreWeights) -> Calibration:
        return replace(builtin, fused_weights=weights, encoder_scale=encoder_scale)

    if encoder_scale:
        calibration = create_fused(_fit_score_weights(sets, sites, CalibrationFeatures.select_fused, create_fused))
    else:
        sets = builtin_sets
    calibration = replace(calibration, alarms=_fit_alarms(sets, calibration, sites.no_cohort))
    rate_fraction = WORST_SET_RATE_FRACTION if sites.minority else SINGLE_SET_RATE_FRACTION
    return fit_thresholds(calibration, sets, sites, rate_fraction)
