"""Normalises a similarity against a set of cohort voices."""

import numpy as np

from engine.frontend.features import Floats
from engine.voices.calibration import Values

_MIN_DEVIATION = 0.05
_RIDGE_PENALTY = 2.0
_AS_NORM_WEIGHT, _SIMILARITY_WEIGHT = 0.05, 0.7


class CohortNormaliser:
    """The normalised score is a weighted sum of three terms.

    The first is adaptive s-norm (AS-norm; Cumani et al., 2011) over the nearer half of the cohort voices. The second is
    the partial correlation of the voiceprint and the utterance given the cohort voices, by ridge regression, which
    discounts the directions in which this group varies. The third is the similarity itself, which lowers the variance.
    """

    def __init__(self, to_claim: Floats, pairwise: Floats) -> None:
        """`to_claim` has each cohort voice's similarity to the claimed voiceprint, and `pairwise` to each other."""
        self._self_similarity = float(pairwise[0, 0])
        penalty = _RIDGE_PENALTY * self._self_similarity * np.eye(len(to_claim), dtype=np.float32)
        self._inverse = np.linalg.inv(pairwise + penalty)
        self._coefficients = self._inverse @ to_claim
        self._claim_residual = self._self_similarity - float(to_claim @ self._coefficients)
        self._claim_mean, self._claim_deviation = _compute_upper_half_moments(to_claim)

    def normalise_similarity(self, similarity: Values, to_utterance: Floats) -> Values:
        """The last axis of `to_utterance` has an utterance's similarity to each cohort voice."""
        mean, deviation = _compute_upper_half_moments(to_utterance)
        as_norm = (similarity - self._claim_mean) / self._claim_deviation + (similarity - mean) / deviation
        utterance_residual = self._self_similarity - np.vecdot(to_utterance @ self._inverse, to_utterance)
        variance = np.maximum(self._claim_residual * utterance_residual, 0.01 * self._self_similarity**2)
        correlation = (similarity - to_utterance @ self._coefficients) / np.sqrt(variance)
        score: Values = _AS_NORM_WEIGHT * as_norm + correlation + _SIMILARITY_WEIGHT * similarity
        return score


def _compute_upper_half_moments(scores: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the regularised standard deviation of the higher half along the last axis."""
    upper = np.sort(scores)[..., scores.shape[-1] // 2 :]
    mean = upper.sum(-1) / upper.shape[-1]
    return mean, np.sqrt(np.vecdot(upper, upper) / upper.shape[-1] - mean**2 + _MIN_DEVIATION**2)
