"""Maps a claim's features to a log likelihood ratio (LLR), and a false-accept rate (FAR) to a threshold."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from engine.errors import InputError
from engine.frontend.features import Floats

Values = float | NDArray[Any]
Thresholds = Sequence[tuple[float, float]]
"""Pairs of a FAR per call and its threshold, in ascending order of FAR."""

WATCH_ALARM_RATE = 0.01
"""The fraction of innocent calls that may match the watch list, whatever its length."""
MAX_LLR_BONUS = 3.0
"""The cohort never raises an LLR above the global LLR by more than this."""
SITE_OFFSET_WEIGHT, MAX_SITE_OFFSET = 0.35, 1.5
"""The fraction of a site's measured impostor tail that is corrected, and the most that the correction may add."""
MAX_ENCODER_INCREASE, MAX_ENCODER_DECREASE = 6.0, 2.0
"""The most that an encoder may change the built-in LLR, so that it need not run far from the threshold."""

_BONUS_COHORT_SIZES = (12, 32)
_SITE_OFFSET_COHORT_SIZES = (8, 16)
"""The bonus and the site offset each rise linearly from 0 to their full value between these cohort sizes."""
_SMALL_COHORT_PENALTY, _FULL_COHORT_SIZE = 0.4, 40
"""A smaller cohort has fewer voices near an impostor's, so its normalised scores are higher."""
_BONUS_NEIGHBOUR_RANKS = (0.3, 0.5)
"""The bonus falls linearly from its full value to 0 between these values of `neighbour_rank`."""


class CalibrationFeatures(NamedTuple):
    """The features of one claim or, as arrays that broadcast, of many. A feature that was not computed is NaN."""

    similarity: Values
    """Of the utterance to the claimed voiceprint, by the built-in scorers."""
    quality_measures: Floats
    """Along the last axis: see `compute_quality_measures`."""
    normalised_score: Values = np.nan
    """The similarity, normalised against the nearest cohort voices."""
    tail_score: Values = np.nan
    """The mean of the highest normalised scores among the site's own impostor trials."""
    tail_quality_measures: Floats | float = np.nan
    """The mean quality measures of those trials."""
    cohort_size: Values = 0
    """The number of cohort voices in the normalisation."""
    neighbour_rank: Values = np.nan
    """About 0.25 for a voice that is typical of the site, and over 0.5 for a minority: see `NearestCohort`."""
    fused_similarity: Values = np.nan
    fused_normalised_score: Values = np.nan
    fused_tail_score: Values = np.nan
    """The same three scores, with the encoder's cosine fused into the similarity."""

    def select_fused(self) -> CalibrationFeatures:
        """Return the features with the three fused scores in place of the built-in ones."""
        return self._replace(
            similarity=self.fused_similarity,
            normalised_score=self.fused_normalised_score,
            tail_score=self.fused_tail_score,
        )


def apply_weights(weights: Sequence[float], score: Values, quality_measures: Floats | float) -> Values:
    """Return the linear combination of `score`, each quality measure and 1 with `weights`."""
    result: Values = weights[0] * score + (quality_measures * np.array(weights[1:-1])).sum(-1) + weights[-1]
    return result


def _interpolate(value: Values, limits: tuple[float, float]) -> Values:
    return np.minimum(np.maximum((value - limits[0]) / (limits[1] - limits[0]), 0), 1)


@dataclass(frozen=True, kw_only=True)
class ScoreWeights:
    """Computes `min(global LLR + bonus, cohort LLR + site offset)`, or the global LLR if there is no cohort.

    The global LLR keeps the FAR for each group of callers in the calibration data, whoever else is enrolled. The cohort
    LLR is more accurate where the site has voices like the claimed one, but too high for a minority, whose impostors
    differ from the site as much as the speaker does. The bonus is therefore 0 for a minority and for a small site.
    """

    global_weights: Sequence[float]
    """For `apply_weights`, on the similarity."""
    cohort_weights: Sequence[float] = ()
    """For `apply_weights`, on the normalised score. Empty for a system that takes no cohort."""
    tail_llr: float = 0.0
    """The mean cohort LLR of the impostor tail on the sites of the calibration data."""

    def compute_site_offset(self, tail_score: Values, quality_measures: Floats | float, cohort_size: Values) -> Values:
        """Return the site's self-calibration: negative if its impostors score higher than the calibration data's."""
        if not self.cohort_weights:
            return 0.0
        site_tail_llr = apply_weights(self.cohort_weights, tail_score, quality_measures)
        offset = np.minimum(SITE_OFFSET_WEIGHT * (self.tail_llr - site_tail_llr), MAX_SITE_OFFSET)
        penalty = _SMALL_COHORT_PENALTY * np.maximum(_FULL_COHORT_SIZE / np.maximum(cohort_size, 1) - 1, 0)
        return (np.where(np.isnan(offset), 0, offset) - penalty) * _interpolate(cohort_size, _SITE_OFFSET_COHORT_SIZES)

    def compute_llr(self, features: CalibrationFeatures) -> Values:
        global_llr = apply_weights(self.global_weights, features.similarity, features.quality_measures)
        if not self.cohort_weights:
            return global_llr
        cohort_llr = apply_weights(self.cohort_weights, features.normalised_score, features.quality_measures)
        typicality = 1 - _interpolate(features.neighbour_rank, _BONUS_NEIGHBOUR_RANKS)
        bonus = MAX_LLR_BONUS * typicality * _interpolate(features.cohort_size, _BONUS_COHORT_SIZES)
        offset = self.compute_site_offset(features.tail_score, features.tail_quality_measures, features.cohort_size)
        llr = np.minimum(global_llr + bonus, cohort_llr + offset)
        return np.where(np.isnan(llr), global_llr, llr)


class EncoderScale(NamedTuple):
    """Maps an encoder's cosines linearly to the scale of the built-in similarity."""

    slope: float
    offset: Values


@dataclass(frozen=True, kw_only=True)
class Calibration:
    builtin_weights: ScoreWeights
    fused_weights: ScoreWeights | None = None
    """For the fused scores of the encoder that they were fitted with. Other encoders use `builtin_weights`."""
    encoder_scale: EncoderScale | None = None
    """Of that encoder. The scale of any other encoder is estimated from the cohort."""
    encoder_signature: Sequence[float] = ()
    """Identifies that encoder: see `Encoder.signature`."""
    scale: float = 1.0
    offset: float = 0.0
    thresholds: Thresholds
    alarms: Thresholds = ()
    """For the global LLR before `scale` and `offset`: pairs of a rate and the LLR that one stranger exceeds at it."""

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        fields = json.loads(text)
        fields["builtin_weights"] = ScoreWeights(**fields["builtin_weights"])
        if fields["fused_weights"]:
            fields["fused_weights"] = ScoreWeights(**fields["fused_weights"])
            fields["encoder_scale"] = EncoderScale(*fields["encoder_scale"])
        return cls(**fields)

    def compute_llr(self, features: CalibrationFeatures) -> Values:
        """Return the fused LLR where `features` has a fused similarity, and the built-in LLR elsewhere."""
        llr = self.scale * self.builtin_weights.compute_llr(features) + self.offset
        if (is_builtin := np.isnan(features.fused_similarity)).all():
            return llr
        fused_llr = (self.fused_weights or self.builtin_weights).compute_llr(features.select_fused())
        fused_llr = np.clip(
            self.scale * fused_llr + self.offset, llr - MAX_ENCODER_DECREASE, llr + MAX_ENCODER_INCREASE
        )
        return np.where(is_builtin, llr, fused_llr)

    def threshold(self, rate: float) -> float:
        rates, thresholds = zip(*self.thresholds, strict=True)
        if rate < rates[0]:
            raise InputError(f"the site's calibration supports false-accept rates down to {rates[0]:g}, not {rate:g}")
        return float(np.interp(np.log(rate), np.log(rates), thresholds))

    def watch_threshold(self, voices: int) -> float:
        """Each voice gets its share of the alarms. Below the measured rates the tail is taken to be exponential."""
        rates, levels = zip(*self.alarms, strict=True)
        rate = WATCH_ALARM_RATE / voices
        slope = (levels[0] - levels[-1]) / np.log(rates[-1] / rates[0])
        level = np.interp(np.log(rate), np.log(rates), levels) + slope * max(np.log(rates[0] / rate), 0)
        return float(self.scale * level + self.offset)
