import numpy as np
import pytest

from engine.audio import RATE
from engine.frontend.features import BIN_HZ
from engine.multistyle import STYLES, Multistyle, Style, at_power, filtered
from tests.support.arrays import floats, utterance


def tone(hz):
    return (3000 * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE)).astype(np.float32)


class Keeper:
    """A scorer whose model is the utterances that it was given."""

    def observe(self, heard):
        return heard

    def enrol(self, observations):
        return observations


def test_20_db_down_is_a_tenth_of_the_amplitude():
    assert at_power(floats(1, -1), floats(50, 50), 20) == pytest.approx([5, -5])


def test_a_filter_scales_each_frequency_by_its_gain():
    passed = filtered(tone(500) + tone(3000), np.where(BIN_HZ < 2000, 0.5, 0))
    assert passed == pytest.approx(tone(500) / 2, abs=0.1)


def test_a_style_with_10_db_less_snr_adds_ten_times_the_noise():
    def noise_share(snr_db):
        power = np.abs(np.fft.rfft(Style(snr_db).played(tone(1000), np.random.default_rng(0)))) ** 2
        return np.delete(power, 1000).sum() / power[1000]

    assert noise_share(10) / noise_share(20) == pytest.approx(10, rel=0.05)


def test_one_take_is_enrolled_with_a_copy_in_each_style_the_same_every_time():
    take, scorer = utterance([0] * 10 + [1] * 40, samples=tone(1000)), Multistyle(Keeper())
    (original, *copies), again = (scorer.enrol([scorer.observe(take)]) for _ in range(2))
    assert original is take
    assert len({copy.frames.bands.tobytes() for copy in copies}) == len(STYLES)
    assert all(np.array_equal(copy.states, take.states) for copy in copies)
    assert all(np.array_equal(a.frames.bands, b.frames.bands) for a, b in zip(copies, again[1:], strict=True))
