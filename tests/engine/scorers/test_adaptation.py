import numpy as np
import pytest
from scipy.stats import norm

from engine.frontend.gmm import Mixture
from engine.scorers.adaptation import GaussianPosteriors, adapt, packed, stacked, unpacked
from tests.support.arrays import floats, ints

STATES = stacked(
    [
        Mixture(floats(0.25, 0.75), floats([0], [2]), floats([1], [4])),
        Mixture(floats(0.5, 0.5), floats([10], [100]), floats([4], [1])),
    ]
)


def test_a_ratio_is_the_moved_mixtures_likelihood_over_the_shared_ones():
    evidence = GaussianPosteriors.of(STATES, floats([1]), ints(0), ints(0), kept=2)
    shared = 0.25 * norm.pdf(1, 0, 1) + 0.75 * norm.pdf(1, 2, 2)
    # Shifts are in deviations: the means move to 0 + 1 * 1 and 2 - 0.25 * 2.
    moved = 0.25 * norm.pdf(1, 1, 1) + 0.75 * norm.pdf(1, 1.5, 2)
    speakers = floats([[1], [-0.25], [9], [9]], [[0]] * 4)
    assert evidence.ratios(speakers).ravel() == pytest.approx([moved / shared, 1])
    assert evidence.log_likelihoods == pytest.approx([np.log(shared)])


def test_segmental_map_moves_only_the_state_that_a_frame_is_aligned_to():
    # 2 lies on a mean of the first state, but is aligned to the second: (2 - 10) / 2 + (12 - 10) / 2 = -3 deviations.
    takes = [GaussianPosteriors.of(STATES, floats([x]), ints(0), ints(1), kept=1) for x in (2, 12)]
    assert adapt(takes, 4, relevance=4).ravel() == pytest.approx([0, 0, -3 / (2 + 4), 0])


def test_a_frame_far_from_every_mean_still_has_a_finite_log_ratio():
    evidence = GaussianPosteriors.of(STATES, floats([1e4]), ints(0), ints(0), kept=2)
    assert np.isfinite(np.log(evidence.ratios(floats([[5]] * 4, [[-5]] * 4)))).all()


def test_packing_rounds_and_saturates():
    assert unpacked(packed(floats(0.26, -1, 50))).tolist() == [0.25, -1, 127 / 16]
