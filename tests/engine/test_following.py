"""Listening on after a verdict keeps the error rates, and its memory stays bounded."""

import gc
from itertools import pairwise

import numpy as np
import pytest

from engine import Policy
from engine.asr.utterance import Utterance
from engine.asr.utterance_stream import hear
from engine.deciding.alpha_spending import AlphaSpendingSchedule, first_rate, threshold_for
from engine.deciding.speaker_change import ContinuousVerifier
from engine.listener import speech_of
from ivr.demo.voices import ALICE, BOB
from tests.support.answers import engine, takes_of


@pytest.fixture(scope="module")
def windows():
    speech = {voice: speech_of(np.concatenate([one.samples for one in voice.sentences()])) for voice in (ALICE, BOB)}
    return {voice: [hear(said[at : at + 24000]) for at in (0, 24000, 48000)] for voice, said in speech.items()}


def following_alice(rate=0.01, **options):
    policy = Policy("free", rate)
    claim = engine().session(engine().enrol(takes_of(ALICE, sentences=True)), policy).claim
    return ContinuousVerifier(
        engine().fusion, policy, claim=claim, watch_list=None, alarms=AlphaSpendingSchedule(), **options
    )


def verdicts(following, windows):
    return [verdict for window in windows if (verdict := following.hear(window))]


@pytest.mark.parametrize("rate", [0.001, 0.0011, 0.01, 0.1])
def test_all_chances_together_stay_within_the_rate_and_each_is_stricter(rate):
    calibration, shares = engine().fusion.calibration, AlphaSpendingSchedule()
    first = first_rate(calibration, rate)
    later = [(rate - first) * shares.take() for _ in range(1000)]
    levels = [threshold_for(calibration, one) for one in (first, *later) if one]
    assert first + sum(later) <= rate
    assert all(one < other for one, other in pairwise(levels))


def test_a_long_talk_in_one_voice_gets_two_trials_and_holds_few_windows(windows):
    def held():
        gc.collect()
        return sum(isinstance(one, Utterance) for one in gc.get_objects())

    following, before = following_alice(spent_rate=0.008), held()
    assert len(verdicts(following, (one.part(0, 150) for one in windows[BOB] * 30))) == 2
    assert held() - before <= 8  # Four windows, and each of them in noise.


def test_one_odd_window_takes_no_accept_away_and_a_second_voice_does(windows):
    following, alice, bob = following_alice(accepted=True), windows[ALICE], windows[BOB]
    assert not any(one.decision for one in verdicts(following, [*alice, bob[0], *alice, bob[1], *alice]))
    assert verdicts(following, bob)[0].decision == "reject"


def test_no_later_voice_is_accepted_if_the_first_verdict_had_all_of_the_rate(windows):
    said = windows[BOB] + windows[ALICE] * 2
    spare, spent = (verdicts(following_alice(0.1, spent_rate=rate), said) for rate in (0.02, 0.1))
    assert ([one.decision for one in spare if one.decision], any(one.decision for one in spent)) == (["accept"], False)
