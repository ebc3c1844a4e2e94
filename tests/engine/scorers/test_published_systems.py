"""The published systems whole, with their shipped models and calibrations."""

import re
from pathlib import Path

import numpy as np
import pytest

from engine import Policy
from engine.asr.text_verification import check_text
from engine.asr.utterance import Utterance
from engine.asr.utterance_stream import hear
from engine.audio import RATE
from engine.listener import speech_of
from engine.scorers.loading import scorer
from engine.scorers.systems import SYSTEMS
from ivr.demo.voices import ALICE, BOB
from tests.support.answers import answer, engine, voiceprint

PUBLISHED = [system for system in SYSTEMS if system.startswith(("limsi", "woo"))]
SCORERS = ["limsi", "baseline", "pitch", "woo", "woo_znorm", "woo_hnorm", "woo_tnorm", "woo_multistyle"]
DIGITS = "40718352"


@pytest.mark.parametrize("system", PUBLISHED)
def test_a_call_accepts_the_speaker_and_not_another_or_an_unknown_account(system):
    def decision(claimed, voice):
        session = engine(system).session(claimed, Policy(trials=1))
        return answer(session, voice.digits(DIGITS), DIGITS, engine(system)).decision

    alice = voiceprint(ALICE, system)
    assert [decision(alice, ALICE), decision(alice, BOB), decision(None, ALICE)] == ["accept", "reject", "reject"]


@pytest.mark.parametrize("system", PUBLISHED)
def test_free_speech_is_identified_with_the_same_score_whoever_else_is_enrolled(system):
    own, said = engine(system), BOB.sentences()[0].samples
    both = own.identify(said, own.gallery({voice.name: voiceprint(voice, system) for voice in (ALICE, BOB)}))
    alone = own.identify(said, own.gallery({"bob": voiceprint(BOB, system)}))
    assert [name for name, _ in both] == ["bob", "alice"]
    assert both[0][1] == pytest.approx(alone[0][1], abs=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SCORERS)
def test_scraps_of_sound_enrol_and_score_finitely(name):
    noise = np.random.default_rng(0).normal(0, 1000, 2 * RATE).astype(np.int16)
    sounds = [noise, noise[:160], noise[:500], np.zeros(RATE, np.int16), speech_of(ALICE.digits("6"))]
    scraps = [Utterance(heard.frames, np.ones_like(heard.speech)) for heard in map(hear, sounds)]
    scraps.append(Utterance(scraps[-1].frames, np.arange(len(scraps[-1].speech)) == 0))
    one = scorer(name)
    observations = [one.observe(scrap) for scrap in scraps]
    models = np.array([one.enrol([observation]) for observation in observations])
    assert models.dtype == np.float32
    assert np.isfinite([one.score(observation, models) for observation in observations]).all()


@pytest.mark.parametrize("name", ["limsi", "woo"])
def test_any_prompted_text_is_scored_after_an_enrolment_of_other_words(name):
    def observed(said):
        heard = check_text(hear(speech_of(said.samples)), said.text).said
        assert heard.text == said.text
        return one.observe(heard)

    one = scorer(name)
    models = np.array([one.enrol([observed(said) for said in voice.sentences("enrol")]) for voice in (ALICE, BOB)])
    assert [one.score(observed(voice.sentences()[0]), models).argmax() for voice in (ALICE, BOB)] == [0, 1]


def test_the_pages_example_prints_what_it_says(capsys):
    page = (Path(__file__).parents[3] / "docs/published-systems.md").read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})
    assert capsys.readouterr().out == "alice\n"
