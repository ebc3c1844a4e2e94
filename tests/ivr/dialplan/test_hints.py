"""What a caller who cannot be heard well is told, in plans that have the words for it and plans that do not."""

from dataclasses import replace
from typing import get_args

import pytest
import soundfile

from engine import Engine
from engine.audio import RATE
from engine.frontend.quality import Hint
from ivr.demo.voices import ALICE, BOB
from ivr.dialplan.built_in import BUILT_IN, HINTS, OPTIONAL_HINTS
from ivr.dialplan.wording import PromptRenderer
from ivr.media.speech_sinks import ScoringSink
from ivr.speakers import Proof

VERIFY_PROMPTS = ("say_passphrase", "more", "new_words", "second_trial", "no_input", *HINTS)


def plan_with(top="", step='verify: {speaker: "{account}", mode: phrase}'):
    return f"""
        inputs: [account]
        {top}
        steps:
          proof: {{prove: "{{account}}", next: {{else: end, done: voice}}}}
          voice: {{{step}, next: {{else: end}}}}
          end: hangup
    """


def recorded(language, *names):
    own = ", ".join(f"{name}: {{audio: own.wav, text: own {name}}}" for name in names)
    return f"language: {language}\n        prompts: {{{language}: {{{own}}}}}"


def second_prompt(desk, monkeypatch, plan, hint):
    """What follows a first answer on which the engine gives this hint."""
    verdict = ScoringSink.verdict

    async def hinted(scoring):
        return replace(await verdict(scoring), hint=hint)

    monkeypatch.setattr(ScoringSink, "verdict", hinted)
    soundfile.write(desk.folder / "own.wav", BOB.digits("1"), RATE)
    assert desk.findings(plan) == []
    return desk.call(plan, account="nobody", proof=Proof("api", "nobody")).prompts[1]


def test_every_hint_of_the_engine_has_its_words():
    assert {*HINTS, *OPTIONAL_HINTS} == set(get_args(Hint)) <= BUILT_IN.keys()


@pytest.mark.parametrize("hint", OPTIONAL_HINTS)
def test_a_hint_is_spoken_before_the_next_answer_of_a_verification(desk, monkeypatch, hint):
    assert BUILT_IN[hint] in second_prompt(desk, monkeypatch, plan_with(), hint)


@pytest.mark.parametrize("hint", OPTIONAL_HINTS)
def test_a_hint_is_spoken_before_the_next_answer_of_an_enrolment(desk, monkeypatch, hint):
    async def script(phone):
        await phone.enter("1")
        await phone.caller.wait_for_prompt()
        await phone.say(ALICE.digits(phone.words, "enrol"))

    inspect = Engine.inspect
    monkeypatch.setattr(Engine, "inspect", lambda engine, take: replace(inspect(engine, take), hint=hint))
    phone = desk.call(plan_with(step='enrol: "{account}"'), script, account="new", proof=Proof("api", "new"))
    assert phone.prompts[2].startswith(BUILT_IN[hint])


@pytest.mark.parametrize("language", ["fr", "en"])
def test_a_plan_with_its_own_hints_that_lacks_these_has_no_finding_and_leaves_them_out(desk, monkeypatch, language):
    plan = plan_with(recorded(language, *VERIFY_PROMPTS))
    assert second_prompt(desk, monkeypatch, plan, "speakerphone") == "own no_input own say_passphrase"


def test_a_plan_in_another_language_can_word_them(desk, monkeypatch):
    plan = plan_with(recorded("fr", *VERIFY_PROMPTS, "speakerphone"))
    assert second_prompt(desk, monkeypatch, plan, "speakerphone") == "own no_input own speakerphone own say_passphrase"


def test_a_voice_that_has_no_audio_for_them_leaves_them_out_rather_than_play_a_tone(desk):
    wording = PromptRenderer(desk.prompts, desk.folder, {}, {"en": "en_US-john-medium"})
    wording.prepare_optional("compressed", "en", render=True)
    assert wording.leaves_out("compressed", "en")
