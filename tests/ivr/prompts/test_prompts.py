import os

import numpy as np
import pytest
import soundfile
from huggingface_hub import try_to_load_from_cache

from engine.errors import InputError
from engine.listener import speech_of
from ivr.frames import SILENCE
from ivr.prompts import SHIPPED, Prompts, file_name, in_groups, sentences, synthesis
from scripts.render_prompts import texts
from tests.support.signals import tone

VOICE = try_to_load_from_cache("rhasspy/piper-voices", "en/en_US/john/medium/en_US-john-medium.onnx")
needs_piper = pytest.mark.skipif(
    not (synthesis.is_installed() and isinstance(VOICE, str)), reason="Piper or its voice en_US-john-medium is absent"
)


@pytest.fixture
def prompts(tmp_path):
    return Prompts(tmp_path / "cache")


@pytest.fixture
def without_piper(monkeypatch):
    monkeypatch.setattr(synthesis, "is_installed", lambda: False)


def samples_of(frames):
    return np.frombuffer(b"".join(frame.pcm for frame in frames), np.int16)


def test_the_shipped_audio_is_just_what_the_shipped_plans_and_built_in_prompts_say(prompts, without_piper):
    wanted = {file_name(sentence) for text in texts() for sentence in sentences(text)}
    assert {path.name for path in SHIPPED.glob("*.wav")} == wanted, "run: python -m scripts.render_prompts"
    for text in filter(sentences, texts()):
        said = samples_of(prompts.text(text))
        assert len(speech_of(said)) > 0.7 * len(said), text


def test_shipped_sentences_can_be_put_together_anew_whatever_their_case(prompts, without_piper):
    thanks, goodbye = prompts.text("Thank you."), prompts.text("Goodbye.")
    both = prompts.text("thank  you!\nGOODBYE", "en-GB")
    assert both[: len(thanks)] == thanks
    assert both[-len(goodbye) :] == goodbye
    assert set(both[len(thanks) : -len(goodbye)]) == {SILENCE}
    assert both[0] is thanks[0]


def test_a_digit_is_its_word_and_punctuation_is_nothing(prompts, without_piper):
    assert prompts.text("7") == prompts.text("seven") != prompts.text("8")
    assert prompts.text(". ") == ()


def test_digits_are_read_with_a_longer_pause_between_groups(prompts):
    digits = [prompts.text(digit) for digit in "1234567"]
    pieces = in_groups(digits, 3)
    assert list(pieces[1::2]) == digits
    gaps = [len(gap) for gap in pieces[2::2]]
    assert gaps[2] == gaps[5] > 4 * max(gaps[:2] + gaps[3:5])


@pytest.mark.parametrize(
    ("text", "language", "advice"),
    [
        ("Thank you. We sell pianos.", "en", r"ivr-verify\[tts\]"),
        ("7", "de", "give a recording or a Piper voice"),
        ("Thank you. " * 200, "en", "limit of 2000"),
    ],
)
def test_text_with_no_audio_is_refused_with_what_to_do(prompts, without_piper, text, language, advice):
    for ask in (prompts.require_audio, prompts.text, prompts.value):
        with pytest.raises(InputError, match=advice):
            ask(text, language)


def test_a_recording_is_encoded_once_and_again_when_it_changes(prompts, tmp_path):
    path = tmp_path / "hello.flac"
    soundfile.write(path, tone([440], 2), 16000)
    assert len(prompts.file(path)) == 50
    assert prompts.file(path) is prompts.file(path)
    soundfile.write(path, tone([440], 1), 16000)
    os.utime(path, (1, 1))
    assert len(prompts.file(path)) == 25
    path.unlink()
    with pytest.raises(InputError, match="no such file"):
        prompts.file(path)


@needs_piper
def test_new_text_is_rendered_once_and_then_needs_no_piper(prompts, tmp_path, monkeypatch):
    frames = prompts.text("We sell pianos.", voice=VOICE)
    assert len(speech_of(samples_of(frames))) > 4000
    monkeypatch.setattr(synthesis, "is_installed", lambda: False)
    assert Prompts(tmp_path / "cache").text("We sell pianos.", voice=VOICE) == frames


@needs_piper
def test_a_variables_value_is_not_kept(prompts, tmp_path):
    assert len(prompts.value("Mrs Smith", voice=VOICE)) > 20
    assert not (tmp_path / "cache").exists()


@needs_piper
def test_a_voice_that_is_not_one_is_named(prompts, tmp_path):
    with pytest.raises(InputError, match=r"gone\.onnx: not a Piper voice"):
        prompts.text("Hallo.", "de", str(tmp_path / "gone.onnx"))
