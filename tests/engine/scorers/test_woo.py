from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from engine.errors import InputError
from engine.frontend.features import BANDS, cepstra
from engine.frontend.gmm import Mixture
from engine.scorers.adaptation import stacked
from engine.scorers.woo import CEPSTRA_CHOICES, RELEVANCE, Background, PhoneAdaptive, phone_adaptive, woo
from engine.scorers.woo_observations import OBSERVATIONS, frames, landmarks, phone_spans, region_means, segments
from tests.support.arrays import floats, ints, utterance

C0_OF_ONES = cepstra(np.ones((1, BANDS), np.float32), 1)[0, 0]


def with_energy(states, energy):
    """c0 is `energy` for each 10 ms."""
    return utterance(states, bands=np.outer(energy, np.ones(BANDS)) / C0_OF_ONES)


STEP_UP = with_energy([1, 1, 2, 3, 3, 4, 4, 5, 6, 6], [-1] * 10 + [1] * 10)


def noisy(seed):
    return utterance([1, 2, 3, 4, 5, 6] * 3, bands=np.random.default_rng(seed).normal(10, 1, (36, BANDS)))


def test_a_region_may_cut_frames_and_pass_the_ends():
    means = region_means(floats([1], [3], [8]), np.array([[-2, 0.5, 2, 5]]))
    assert means.ravel() == pytest.approx([1, (0.5 * 1 + 3) / 1.5, 8])


def test_a_phone_said_twice_is_two_segments_and_silence_is_none():
    starts, ends, phones = phone_spans(utterance([0, 1, 2, 3, 1, 3, 0, 4, 6]))
    assert (starts.tolist(), ends.tolist(), phones.tolist()) == ([2, 8, 14], [8, 12, 18], [0, 0, 1])


def test_a_phone_outside_the_prompted_words_is_no_segment():
    assert phone_spans(replace(STEP_UP, speech=STEP_UP.states > 3))[2].tolist() == [1]


def test_frames_come_every_5_ms_with_four_regions():
    vectors, _ = frames(STEP_UP, 1)
    assert vectors.shape == (40, 4)
    assert vectors[19] == pytest.approx([-1, -1, (-0.5 + 1) / 1.5, 1], abs=1e-4)


def test_a_segment_has_three_averages_two_slopes_and_a_duration():
    vectors, phones = segments(STEP_UP, 1)
    assert vectors == pytest.approx(floats([-1, -1, -1, 0, 2, np.log(10)], [1, 1, 1, 2, 0, np.log(10)]), abs=1e-4)
    assert phones.tolist() == [0, 1]


def test_a_landmark_has_eight_regions_around_each_boundary():
    vectors, phones = landmarks(STEP_UP, 1)
    assert vectors == pytest.approx(floats([-1] * 8, [-1] * 4 + [1] * 4, [1] * 8), abs=1e-4)
    assert phones.tolist() == [0, 1, 1]


@pytest.mark.parametrize(("tau", "mixed"), [(5, 0.75 * 8 + 0.25 * 4), (0, 8), (np.inf, 4)])
def test_the_phone_adaptive_score_trusts_a_phone_by_how_often_it_was_seen(tau, mixed):
    # The first phone was seen 15 times. The second never was, and falls back on the global ratio whatever tau is.
    score = phone_adaptive(floats([8, 100]), floats([4, 0.5]), floats([15, 0]), tau)
    assert score == pytest.approx([(np.log(mixed) + np.log(0.5)) / 2])


def test_a_speakers_global_mixture_is_their_phones_merged():
    phones = stacked([Mixture(floats(1), floats([mean, 0]), floats([1, 1])) for mean in (0, 3)])
    scorer = PhoneAdaptive("segments", 1, Background(floats(), floats(), phones, floats(0.25, 0.75)), tau=2)
    # Two observations of the first phone move its mean to 1, and give it w = 2 / (2 + 2).
    model = scorer.enrol([scorer.weigh(floats([(2 + RELEVANCE) / 2, 0]), ints(0))] * 2)
    by_phone = norm.pdf(2, 1) / norm.pdf(2, 0)
    overall = (0.25 * norm.pdf(2, 1) + 0.75 * norm.pdf(2, 3)) / (0.25 * norm.pdf(2, 0) + 0.75 * norm.pdf(2, 3))
    score = scorer.score(scorer.weigh(floats([2, 0]), ints(0)), model[None])
    assert score == pytest.approx([np.log((by_phone + overall) / 2)], abs=1e-5)


def score_by(system):
    return system.score(system.observe(noisy(1)), system.enrol([system.observe(noisy(0))])[None])[0]


def test_the_final_system_is_six_tenths_segments_and_four_tenths_landmarks():
    by_segments, by_landmarks = score_by(woo({"segments": 1})), score_by(woo({"landmarks": 1}))
    assert by_segments != pytest.approx(by_landmarks)
    assert score_by(woo()) == pytest.approx(0.6 * by_segments + 0.4 * by_landmarks, abs=1e-5)


@pytest.mark.parametrize("count", CEPSTRA_CHOICES)
def test_every_kind_is_reduced_to_50_dimensions(count):
    for part in woo(dict.fromkeys(OBSERVATIONS, 1), cepstra=count).parts:
        assert part.reduced(noisy(0))[0].shape[1] == 50


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"cepstra": 13}, "not for 13"), ({"tau": -1}, "tau is -1"), ({"weights": {"words": 1}}, "landmarks")],
)
def test_an_option_that_cannot_work_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        woo(**options)
