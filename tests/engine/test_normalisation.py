import numpy as np
import pytest

from engine.frontend.features import BANDS
from engine.frontend.gmm import Mixture
from engine.normalisation import TNorm, ZNorm, microphone_of, response_of
from tests.support.arrays import floats, utterance


class Product:
    """An utterance is its length, a model is the sum of its takes, and a score is their product."""

    files = ()

    def observe(self, heard):
        return len(heard.speech)

    def enrol(self, observations):
        return floats(sum(observations))

    def score(self, observation, models):
        return models[:, 0] * observation


def heard(length, tilt=0, level=0):
    return utterance([1] * length, bands=np.tile(level + tilt * np.linspace(-1, 1, BANDS), (2 * length, 1)))


MICROPHONES = Mixture(
    floats(0.5, 0.5), np.vstack([response_of(heard(1, tilt)) for tilt in (-2, 2)]), np.ones((2, 6), np.float32)
)


def scores(scorer, answer, *enrolments):
    return scorer.score(scorer.observe(answer), np.array([scorer.enrol([scorer.observe(take)]) for take in enrolments]))


def test_z_norm_standardises_by_the_cohorts_speech_against_the_model():
    # The model 2 gives the cohort 2 and 6, with mean 4 and deviation 2, and gives the answer 10.
    assert scores(ZNorm(Product(), [[1, 3]]), heard(5), heard(2)) == pytest.approx([(10 - 4) / 2])


@pytest.mark.parametrize(("tilt", "expected"), [(-1, (10 - 4) / 2), (1, (10 - 12) / 4)])
def test_h_norm_uses_the_cohort_of_the_answers_microphone(tilt, expected):
    scorer = ZNorm(Product(), [[1, 3], [4, 8]], MICROPHONES)
    assert scores(scorer, heard(5, tilt), heard(2, -tilt)) == pytest.approx([expected])


def test_t_norm_standardises_by_the_answer_against_the_cohorts_models():
    # The answer 5 gets 5 and 25 from the cohort, with mean 15 and deviation 10.
    scorer = TNorm(Product(), floats([1], [5]))
    assert scores(scorer, heard(5), heard(2), heard(7)) == pytest.approx([(10 - 15) / 10, (35 - 15) / 10])


def test_a_cohort_that_agrees_exactly_gives_a_finite_score():
    assert scores(TNorm(Product(), floats([2], [2])), heard(5), heard(2)) == [0]


def test_a_microphone_is_known_by_its_response_and_not_by_the_level():
    assert [microphone_of(heard(3, tilt, level), MICROPHONES) for tilt in (-1, 1) for level in (0, 20)] == [0, 0, 1, 1]
