import numpy as np
import pytest
from scipy.stats import norm

from engine.audio import RATE
from engine.frontend.gmm import Mixture
from engine.scorers.pitch import STRAY_DENSITY, Pitch, log_pitch, mean_log_likelihoods, pitch_model
from tests.support.arrays import floats, utterance

EVERYBODY = Mixture(floats(1), floats([5]), floats([0.1]))


def one_second(samples):
    return utterance([1] * 50, samples=samples)


@pytest.mark.parametrize("hz", [80, 125, 210, 330])
def test_pitch_is_found_when_the_line_has_cut_the_fundamental(hz):
    harmonics = np.arange(np.ceil(350 / hz), 3400 // hz)
    vowel = (6000 / harmonics) @ np.sin(2 * np.pi * hz * np.outer(harmonics, np.arange(RATE) / RATE))
    found = np.exp(log_pitch(one_second(vowel)))
    assert len(found) > 40
    assert found == pytest.approx(np.full(len(found), hz), rel=0.03)


def test_noise_has_no_pitch():
    assert len(log_pitch(one_second(np.random.default_rng(0).normal(0, 2000, RATE)))) <= 2


def test_a_model_is_drawn_towards_the_usual_mean_and_variance_by_four_frames():
    # The mean is 5 + 4 * 0.4 / (4 + 4), and the variance (2 * 0.1^2 + 2 * 0.3^2 + 4 * 0.2^2) / (4 + 4).
    assert pitch_model(floats(5.3, 5.3, 5.5, 5.5), EVERYBODY) == pytest.approx([5.2, 0.045], abs=1e-5)


def test_an_octave_error_costs_no_more_than_the_stray_density():
    expected = (np.log(norm.pdf(5.1, 5, 0.1) + STRAY_DENSITY) + np.log(STRAY_DENSITY)) / 2
    assert mean_log_likelihoods(floats(5.1, 5.7), floats([5, 0.01])) == pytest.approx([expected], abs=1e-3)


def test_the_score_is_the_odds_against_the_cohort():
    cohort, pitches = floats([5, 0.04], [5, 0.04]), floats(5.1)
    observation = pitches, mean_log_likelihoods(pitches, cohort)
    assert Pitch(EVERYBODY, cohort).score(observation, cohort[:1]) == pytest.approx([np.log(1 / 2)], abs=1e-5)
