"""Error rates from scores and labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Labels = NDArray[np.bool_]
"""True for a target trial. Both kinds must occur."""

_RESAMPLES = 200


def _curves(ranks: NDArray[np.intp], targets: Labels, weights: Numbers) -> tuple[Numbers, Numbers]:
    genuine, impostors = (np.append(0, np.bincount(ranks, weights * kind).cumsum()) for kind in (targets, ~targets))
    return genuine / genuine[-1], 1 - impostors / impostors[-1]


def error_curves(scores: Numbers, targets: Labels) -> tuple[Numbers, Numbers, Numbers]:
    """Each threshold in rising order, with its false-reject and false-accept rates. No score is -inf."""
    levels, ranks = np.unique(scores, return_inverse=True)
    return np.append(levels, np.inf), *_curves(ranks, targets, np.ones(len(scores)))


def _crossing(rejects: Numbers, accepts: Numbers) -> float:
    return float(np.interp(0, rejects - accepts, rejects))


def equal_error_rate(scores: Numbers, targets: Labels) -> float:
    return _crossing(*error_curves(scores, targets)[1:])


def speaker_draws(speakers: Sequence[str]) -> list[Numbers]:
    """Weights for the trials, as if the speakers were drawn again: one speaker's trials are not independent."""
    names, places = np.unique(speakers, return_inverse=True)
    rng = np.random.default_rng(0)
    draws = (np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names)) for _ in range(_RESAMPLES))
    return [draw[places].astype(float) for draw in draws]


def equal_error_interval(scores: Numbers, targets: Labels, speakers: Sequence[str]) -> tuple[float, float]:
    """The central 90% of the equal error rate over resampled speakers."""
    ranks = np.unique(scores, return_inverse=True)[1]
    draws = (draw for draw in speaker_draws(speakers) if draw[targets].any() and draw[~targets].any())
    low, high = np.percentile([_crossing(*_curves(ranks, targets, draw)) for draw in draws], [5, 95])
    return float(low), float(high)


def cllr(scores: Numbers, targets: Labels) -> float:
    """The cost of log likelihood ratios in bits (Brümmer and du Preez, 2006): 1 is no better than no system."""
    return float((np.logaddexp(0, -scores[targets]).mean() + np.logaddexp(0, scores[~targets]).mean()) / np.log(4))
