"""Scores, decisions and their moments depend on the audio alone."""

from functools import cache
from itertools import cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine import Policy
from engine.listener import speech_of
from engine.verifier import hear_recording
from ivr.demo.voices import ALICE, BOB
from tests.support.answers import engine, voiceprint

DIGITS = "48207156"
CASES = [(voice, mode) for voice in (ALICE, BOB) for mode in ("free", "digits")]
quick = settings(max_examples=12, derandomize=True, deadline=None)


@cache
def speech(voice):
    return speech_of(voice.digits(DIGITS)).tobytes()


class Recorded:
    """A session that notes each look: its moment, how much it had heard, and the score."""

    def __init__(self, voice, mode, **options):
        self.session = session = engine().session(voiceprint(ALICE), Policy(mode), **options)
        self.left, self.looks = speech(voice), []
        judge = session.judge

        def noting(look):
            judge(look)
            self.looks.append((look.moment, len(look.heard.speech), session.score))

        session.judge = noting
        session.begin_answer(DIGITS if mode == "digits" else None)

    def feed(self, size):
        chunk, self.left = self.left[:size], self.left[size:]
        self.session.feed(chunk)
        if chunk and not self.left:
            self.session.end_answer()


def run(calls, sizes, every=1):
    for turn, size in enumerate(cycle(sizes)):
        for place, call in enumerate(calls):
            call.feed(2 * size * (1 + place % 2))
        if turn % every == 0:
            engine().advance([call.session for call in calls])
        if all(call.session.verdict for call in calls):
            return


@cache
def alone(case):
    call = Recorded(*case)
    run([call], [160])
    assert call.looks
    return call


def assert_same(call, reference):
    assert [look[:2] for look in call.looks] == [look[:2] for look in reference.looks]
    assert [look[2] for look in call.looks] == pytest.approx([look[2] for look in reference.looks], abs=2e-3)
    mine, theirs = call.session.verdict, reference.session.verdict
    assert (mine.decision, mine.ask, mine.speech_s) == (theirs.decision, theirs.ask, theirs.speech_s)


@quick
@given(st.sampled_from(CASES), st.lists(st.integers(37, 20_000), min_size=1, max_size=6), st.integers(1, 40))
def test_chunks_and_a_late_engine_change_nothing(case, sizes, every):
    call = Recorded(*case)
    run([call], sizes, every)
    assert_same(call, alone(case))


@quick
@given(st.lists(st.sampled_from(CASES), min_size=2, max_size=20), st.integers(160, 8000))
def test_other_sessions_change_nothing(cases, size):
    calls = [Recorded(*case) for case in cases]
    run(calls, [size])
    for call, case in zip(calls, cases, strict=True):
        assert_same(call, alone(case))


@quick
@given(st.sampled_from(CASES), st.lists(st.sampled_from([ALICE, BOB]), max_size=30), st.integers(0, 30))
def test_who_else_is_enrolled_or_watched_changes_nothing(case, others, place):
    voices = [*others[:place], ALICE, *others[place:]]
    gallery = engine().gallery({str(index): voiceprint(voice) for index, voice in enumerate(voices)})
    call = Recorded(*case, watch_list=gallery)
    run([call], [160])
    assert_same(call, alone(case))
    samples = case[0].digits(DIGITS)
    among = engine().fusion.compute_global_llrs(hear_recording(samples), gallery.models)[min(place, len(others))]
    assert among == pytest.approx(engine().verify(voiceprint(ALICE), samples, Policy("free")).score, abs=2e-3)


def test_a_call_and_its_recording_get_the_same_score():
    recorded = engine().verify(voiceprint(ALICE), BOB.digits(DIGITS), Policy(), text=DIGITS)
    assert alone((BOB, "digits")).session.score == pytest.approx(recorded.score, abs=2e-3)
