import numpy as np
import pytest
from scipy.stats import norm

from engine.frontend.features import BANDS, SETTLING, CausalMean, with_deltas
from engine.frontend.gmm import Mixture, map_shift
from engine.scorers.gmm import RELEVANCE, Gmm


def floats(*rows):
    return np.array(rows, np.float32)


TWO = Mixture(floats(0.25, 0.75), floats([0], [10]), floats([1], [4]))


def test_the_likelihood_is_the_weighted_sum_of_the_gaussians():
    expected = np.log(0.25 * norm.pdf([1, 4], 0, 1) + 0.75 * norm.pdf([1, 4], 10, 2))
    assert TWO.log_likelihoods(floats([1], [4])) == pytest.approx(expected, abs=1e-4)


def test_map_moves_a_mean_by_its_share_of_the_evidence():
    # Both frames belong to the first Gaussian, and sum to -3: it moves by -3 / (2 + 4), and the second stays.
    assert map_shift(*TWO.statistics(floats([-1], [-2])), 4).ravel() == pytest.approx([-0.5, 0], abs=1e-4)


def test_the_supervector_scales_each_shift_by_its_weight_and_spread():
    vector = Gmm(TWO, floats()).supervector(floats(2, 6), floats([3], [8]))
    assert vector == pytest.approx([3 / (2 + RELEVANCE) * 0.25**0.5, 8 / (6 + RELEVANCE) * 0.75**0.5 / 2])


def test_the_delta_of_a_ramp_is_its_slope():
    assert with_deltas(3 * np.arange(9, dtype=np.float32)[:, None])[2:-2, 1] == pytest.approx([3] * 5)


def test_the_causal_mean_is_shared_at_first_then_follows_the_sound_and_never_digital_silence():
    bands = np.repeat(floats(20, 22, np.log(100), 10), SETTLING // 2)[:, None].repeat(BANDS, 1)
    means = CausalMean().follow(bands)[:, 0]
    assert means[: 3 * SETTLING // 2] == pytest.approx([21.1] * (3 * SETTLING // 2), abs=0.1)
    assert means[-1] < 18
