"""An encoder runs only where it can change a decision, and once for the same speech."""

from dataclasses import replace

import numpy as np
import pytest

from engine import Engine, Policy
from engine.scorers.embedding import Cosine, unit
from engine.verifier import hear_recording
from engine.voices.encoder_gate import EncoderGate
from ivr.demo.voices import ALICE, BOB
from tests.support.answers import answer, engine, made_up, takes_of

DIGITS = "48207156"


class Site:
    """Its encoder is the network's own embedding, worked out afresh and counted."""

    def __init__(self):
        self.runs = 0
        fusion = replace(engine().fusion, encoder=Cosine(self.embed), encoder_share=0.5)
        self.engine = Engine(fusion, engine().model_id)
        self.alice = self.engine.enrol(takes_of(ALICE), check=False)
        self.cohort = self.engine.cohort(made_up(20, self.alice))

    def embed(self, heard):
        self.runs += 1
        return unit(heard.summary.taught)

    def runs_for(self, voice, threshold=None, **options):
        session = self.engine.session(self.alice, Policy(trials=1), cohort=self.cohort, **options)
        session.threshold, self.runs = threshold or session.threshold, 0
        verdict = answer(session, np.pad(voice.digits(DIGITS), (0, 8000)), DIGITS, self.engine)
        return self.runs, verdict


@pytest.fixture(scope="module")
def site():
    return Site()


def test_a_plain_accept_and_a_plain_reject_never_run_it(site):
    outcomes = [site.runs_for(voice) for voice in (ALICE, BOB)]
    assert [(runs, verdict.decision) for runs, verdict in outcomes] == [(0, "accept"), (0, "reject")]


def test_an_answer_in_doubt_runs_it_once_for_its_pause_and_its_end(site):
    built_in = site.runs_for(BOB)[1].score
    runs, verdict = site.runs_for(BOB, threshold=built_in + 5.5)
    assert (runs, verdict.decision) == (1, "reject")
    assert verdict.score != pytest.approx(built_in, abs=0.01)


def test_a_watch_list_runs_it_only_for_a_voice_that_may_be_on_it(site):
    watch_list = site.engine.gallery({"watched": site.engine.enrol(takes_of(BOB), check=False)})
    outcomes = [site.runs_for(voice, watch_list=watch_list) for voice in (ALICE, BOB)]
    assert [(runs, verdict.watched) for runs, verdict in outcomes] == [(0, None), (1, "watched")]


def test_gate_never_changes_decision(site):
    claim = site.engine.session(site.alice, Policy(), cohort=site.cohort).claim
    for voice in (ALICE, BOB):
        utterance = hear_recording(voice.digits(DIGITS))
        llr = claim.compute_llr(utterance)[1]
        for threshold in np.arange(-40, 40, 0.25):
            gated = claim.compute_llr(utterance, EncoderGate.from_threshold(threshold))[1]
            assert (gated >= threshold) == (llr >= threshold)
