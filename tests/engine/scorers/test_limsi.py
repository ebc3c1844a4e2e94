from dataclasses import replace

import numpy as np
import pytest

from engine.asr.graphs import STATES, template_graph
from engine.asr.phones import CEPSTRA, phone_models
from engine.frontend.features import BANDS
from engine.frontend.gmm import Mixture
from engine.scorers.adaptation import stacked
from engine.scorers.limsi import MOST_FRAMES, Limsi, LimsiObservation, log_posterior_odds
from engine.scorers.limsi_lattice import Lattice, less_line, phone_lattice
from engine.scorers.loading import scorer
from tests.support.arrays import floats, ints, utterance


def gaussians(*means):
    return stacked([Mixture(floats(1), floats([mean]), floats([1])) for mean in means])


def one_state(frames):
    """Under a unit Gaussian at 0, a speaker shifted by `d` gains `d x - d^2 / 2` on a frame `x`."""
    every = np.ones(len(frames), bool)
    path = np.zeros(len(frames), np.int32)
    return LimsiObservation(
        Lattice.of(gaussians(0), floats(*frames)[:, None], template_graph(1), path, every[:, None], every)
    )


def speakers(*shifts):
    return floats(*shifts).reshape(-1, 1, 1)


def system(*cohort, **options):
    return Limsi(one_state, speakers(*cohort), (), **options)


def said(text):
    bands = np.random.default_rng(0).normal(10, 1, (22, BANDS))
    return utterance([0, 0, 1, 2, 3, 0, 7, 8, 9, 0, 0], bands=bands, text=text)


def test_the_odds_are_those_of_the_posterior_with_its_exponent():
    # With g = 1/2, likelihoods of 16, 4 and 1 count as 4, 2 and 1.
    odds = np.exp(log_posterior_odds(np.log(floats(16)), np.log(floats(4, 1)), 0.5))
    assert odds / (1 + odds) == pytest.approx([4 / 7])


def test_a_score_sums_over_the_cohorts_short_list():
    # On frames 1 and 3 a shift d gains 4 d - d^2: the claimed 2 gains 4, and the cohort 3, 0 and -5.
    score = system(1, 0, -1, kept=2).score(one_state([1, 3]), speakers(2))
    assert score == pytest.approx([0.02 * 4 - np.log(np.exp(0.02 * 3) + 1)], abs=1e-5)


def test_talking_for_longer_than_the_limit_gains_nothing():
    half, full, double = (system(0).score(one_state([1] * int(n * MOST_FRAMES)), speakers(1))[0] for n in (0.5, 1, 2))
    assert (2 * half, double) == pytest.approx((full, full), rel=1e-4)


def test_the_short_list_is_the_best_few_in_order():
    places, totals = system(kept=2).short_list(one_state([1, 3]), speakers(-1, 1, 0, 2))
    assert places.tolist() == [3, 1]
    assert totals == pytest.approx([4, 3], abs=1e-4)


@pytest.mark.parametrize(("beam", "winner"), [(99, 0), (101, 1)])
def test_a_speaker_who_falls_outside_the_beam_is_not_followed_further(beam, winner):
    # After half a second the shift -1 trails by 2 * 50, though it would win in the end.
    places, _ = system(kept=1, beam=beam).short_list(one_state([1] * 50 + [-1] * 100), speakers(1, -1))
    assert places.tolist() == [winner]


def test_each_speaker_is_decoded_along_their_own_best_path():
    # States 1 and 2 have means 0 and 4. The middle frame, 1.5, is aligned to the first, and costs 1.5^2 / 2 there.
    # A speaker whose second mean is 2 takes it there for 0.5^2 / 2, and pays 2^2 / 2 for the last frame.
    graph = replace(template_graph(2), column=ints(1, 2))
    tried = np.tile([False, True, True], (3, 1))
    lattice = Lattice.of(gaussians(50, 0, 4), floats([0], [1.5], [4]), graph, ints(1, 1, 2), tried, np.ones(3, bool))
    assert lattice.decode(floats([[0], [0], [0]], [[0], [0], [-2]])) == pytest.approx([0, 1.125 - 0.125 - 2], abs=1e-4)


@pytest.mark.parametrize("text", ["any", None])
def test_all_speakers_share_the_silence_model(text):
    limsi, heard = scorer("limsi"), said(text)
    observation = limsi.observe(replace(heard, speech=np.ones_like(heard.speech)))
    by_state = limsi.enrol([observation]).reshape(STATES, -1)
    assert np.flatnonzero(by_state.any(1)).tolist() == [1, 2, 3, 7, 8, 9]
    odd_silence = by_state.copy()
    odd_silence[0] = 1
    one, other = limsi.score(observation, np.array([by_state, odd_silence]).reshape(2, *limsi.cohort.shape[1:]))
    assert one == other


def test_a_text_gives_its_states_in_order_and_no_text_gives_the_phone_loop():
    states = phone_models().states
    assert phone_lattice(states, said("any")).graph.column.tolist() == [0, 1, 2, 3, 0, 7, 8, 9, 0]
    assert phone_lattice(states, said(None)).graph is phone_models().loop


def test_frames_outside_the_prompted_words_are_no_evidence():
    heard = said("any")
    lattice = phone_lattice(phone_models().states, replace(heard, speech=heard.speech & (heard.states < 7)))
    assert set(lattice.places // STATES) == set(range(4, 10))


def test_the_line_is_what_the_states_said_do_not_explain():
    means = np.multiply.outer(floats(0, 2, 6), np.ones((1, 2 * CEPSTRA), np.float32))
    states = Mixture(np.ones((3, 1), np.float32), means, np.ones_like(means))
    frames = np.multiply.outer(floats(50, 3, 9), np.ones(2 * CEPSTRA, np.float32))
    cleaned = less_line(frames, states, ints(0, 1, 2), np.array([False, True, True]))
    assert cleaned[:, 0].tolist() == [48, 1, 7]  # the speech is 1 and 3 above its states
    assert cleaned[:, -1].tolist() == [50, 3, 9]  # a line does not move a slope


def test_the_baseline_has_32_gaussians():
    baseline = scorer("baseline")
    assert baseline.enrol([baseline.observe(said(None))]).shape == (32, 2 * CEPSTRA)
