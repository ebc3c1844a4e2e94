"""A claim among the site's other voices."""

from functools import cache

import numpy as np
import pytest

from engine import Policy, Take, Voiceprint
from engine.evaluation.trials import enrol_all
from engine.verifier import hear_recording
from engine.voices.calibration import MAX_LLR_BONUS, MAX_SITE_OFFSET
from engine.voices.claim_scorer import ClaimScorer
from engine.voices.cohort import MAX_COHORT_SIZE, MIN_COHORT_SIZE
from ivr.demo.voices import ALICE, BOB
from ivr.files.trial_lists import read_speech
from tests.support.answers import engine, made_up, voiceprint
from tests.support.real_speech import EVAL, needs_real_speech

DIGITS = "48207156"


def score(claimed, samples, others=None):
    return engine().verify(claimed, samples, Policy("free"), cohort=others and engine().cohort(others)).score


def test_too_few_voices_change_nothing():
    claimed, said = voiceprint(ALICE), ALICE.digits(DIGITS)
    assert score(claimed, said, made_up(MIN_COHORT_SIZE - 1, share=0.6)) == score(claimed, said)


def test_minority_voice_gets_no_bonus():
    majority = made_up(60, made_up(61)["made up 60"], share=0.3)
    for voice in (ALICE, BOB):
        claimed, said = voiceprint(ALICE), voice.digits(DIGITS)
        assert score(claimed, said, majority) <= score(claimed, said) + 1e-4


def test_site_offset_falls_with_impostor_tail_and_has_upper_bound():
    low, high = (engine().cohort(made_up(40, share=0.1, segment_share=share)).site_offset for share in (0, 0.7))
    assert low == pytest.approx(MAX_SITE_OFFSET * engine().fusion.calibration.scale)
    assert high < 0
    assert engine().cohort(made_up(MIN_COHORT_SIZE)).site_offset == 0


def test_stored_voiceprints_give_same_site_offset():
    site = made_up(20, share=0.1, segment_share=0.7)
    stored = {name: Voiceprint.from_bytes(one.to_bytes()) for name, one in site.items()}
    assert engine().cohort(stored).site_offset == engine().cohort(site).site_offset != 0


def test_one_voice_on_many_accounts_counts_once_and_not_against_itself():
    site = {f"{voice.name} {place}": voiceprint(voice) for voice in (ALICE, BOB) for place in range(20)}
    assert len(engine().cohort(site)) == 2
    claimed, said, others = voiceprint(ALICE), ALICE.digits(DIGITS), made_up(20, share=0.1)
    assert score(claimed, said, others | {"again": claimed}) == pytest.approx(score(claimed, said, others), abs=1e-3)


def test_a_cohort_has_a_largest_size_and_leaves_out_whom_it_is_told_to():
    cohort = engine().cohort(made_up(MAX_COHORT_SIZE + 5))
    assert (len(cohort), len(cohort.without("made up 0", "nobody"))) == (MAX_COHORT_SIZE, MAX_COHORT_SIZE - 1)


def test_a_group_of_voices_that_are_much_alike_is_held_to_a_higher_bar():
    claimed, said = voiceprint(BOB), BOB.digits(DIGITS)
    assert score(claimed, said, made_up(20, claimed, share=0.6)) < score(claimed, said) - 1


@cache
def readers():
    trial_set = read_speech(EVAL / "other-day")
    genuine = [trial for trial in trial_set.trials if trial.target][::8]
    return enrol_all(engine(), trial_set.enrolment), [(one.speaker, hear_recording(one.read())) for one in genuine]


def readers_scores(site):
    prints, answers = readers()
    cohort = engine().cohort(site)
    return np.array(
        [ClaimScorer(engine().fusion, prints[s], cohort.without(s)).compute_llr(heard)[1] for s, heard in answers]
    )


@needs_real_speech
def test_a_site_of_like_voices_lets_more_callers_in_on_another_day_but_only_down_to_the_floor():
    alone, at_home, calibration = readers_scores({}), readers_scores(readers()[0]), engine().fusion.calibration
    assert np.mean(at_home >= calibration.threshold(0.01)) > np.mean(alone >= calibration.threshold(0.01))
    assert (at_home - alone).max() <= MAX_LLR_BONUS * calibration.scale + 1e-4


@needs_real_speech
def test_ten_odd_enrolments_do_not_raise_the_bar_for_everybody_else():
    before, after = readers_scores(readers()[0]), readers_scores(readers()[0] | made_up(10, share=0.8))
    threshold = engine().fusion.calibration.threshold(0.01)
    assert np.sum(after >= threshold) >= np.sum(before >= threshold) - 1


@needs_real_speech
def test_two_more_accounts_in_one_voice_cost_under_five_percent_of_accepts():
    """The extra accounts are from the session of the answers, which is the worst case."""
    (voiceprints, answers), threshold = readers(), engine().fusion.calibration.threshold(0.01)
    trials, site = read_speech(EVAL / "sentences").trials, dict(voiceprints)
    for speaker in {speaker for speaker, _ in answers}:
        clips = [Take.of_recording(trial.read()) for trial in trials if trial.target and trial.speaker == speaker]
        for index, takes in enumerate(filter(None, (clips[:3], clips[3:6]))):
            site[f"{speaker}/{index}"] = engine().enrol(takes, check=False)
    assert np.sum(readers_scores(site) >= threshold) >= 0.95 * np.sum(readers_scores(voiceprints) >= threshold)
