import numpy as np
import pytest

from benchmarks.prompts import heard_digits, mistakes, over_telephone, request_audio
from engine.asr.lexicon import DIGIT_NAMES
from engine.audio import RATE, read_audio
from ivr.prompts import SHIPPED, file_name


def shipped(sentence):
    return read_audio(SHIPPED / file_name(sentence))


def level_db(samples):
    return 20 * np.log10(over_telephone(samples).std() + 1e-9)


def test_over_a_telephone_every_digit_is_about_as_loud_as_the_request():
    levels = [level_db(shipped(word)) for word in DIGIT_NAMES]
    assert max(levels) - min(levels) < 1
    assert abs(levels[0] - level_db(shipped("Please say these digits."))) < 3


def test_the_measured_audio_is_the_request_and_then_its_digits():
    audio = request_audio("20481").tobytes()
    parts = ("Please say these digits.", "two", "zero", "four", "eight", "one")
    starts = [audio.index(shipped(part).tobytes()) for part in parts]
    assert starts == sorted(starts)


@pytest.mark.parametrize(("hz", "passes"), [(220, False), (400, True), (3300, True), (3600, False)])
def test_the_line_passes_only_the_telephone_band(hz, passes):
    tone = 8000 * np.hanning(RATE) * np.sin(2 * np.pi * hz / RATE * np.arange(RATE))
    assert over_telephone(tone).std() / tone.std() == pytest.approx(float(passes), abs=0.02)


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("Please say these digits. 20-48.", []),
        ("Two, zero, 4, eight", []),
        ("To zero four eight", [("2", "to")]),
        ("2, Siri, 4, 8", [("0", "siri")]),
        ("0 4 8", [("2", "")]),
        ("2 0 0 4 8", [("", "0")]),
        ("Please say these digits.", [(digit, "") for digit in "2048"]),
    ],
)
def test_a_digit_that_is_changed_lost_or_added_is_one_mistake(text, wrong):
    assert mistakes("2048", heard_digits(text)) == wrong
