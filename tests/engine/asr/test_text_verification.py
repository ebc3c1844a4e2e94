import pytest

from engine.asr.text_verification import check_text
from engine.verifier import hear_recording
from ivr.demo.voices import ALICE, BOB
from tests.support import signals
from tests.support.answers import joined

DIGITS = "48207156"
both_voices = pytest.mark.parametrize("voice", [ALICE, BOB], ids=lambda voice: voice.name)


def passes(samples, text=DIGITS):
    return check_text(hear_recording(samples), text).said is not None


@both_voices
@pytest.mark.parametrize("pause_s", [0, 0.4, 2])
def test_digits_pass_at_any_pace(voice, pause_s):
    assert passes(voice.digits(DIGITS, pause_s=pause_s))


@both_voices
def test_a_false_start_is_forgiven_and_not_scored(voice):
    whole = voice.digits(DIGITS)
    heard = hear_recording(joined(voice.digits("49"), signals.silence(0.3), whole))
    assert check_text(heard, DIGITS).said.speech_s == pytest.approx(hear_recording(whole).speech_s, abs=0.4)


@both_voices
@pytest.mark.parametrize("said", ["48207", "65170284", "48933156", "93170462", "4826"])
def test_other_digits_fail(voice, said):
    assert not passes(voice.digits(said))


@both_voices
def test_a_sentence_passes_for_its_own_text_only(voice):
    sentences = voice.sentences()
    verdicts = [[passes(said.samples, asked.text) for asked in sentences] for said in sentences]
    assert verdicts == [[said is asked for asked in sentences] for said in sentences]
    assert not any(passes(said.samples) for said in sentences)
