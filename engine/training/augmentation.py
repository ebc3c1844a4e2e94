"""Simulated rooms, codecs and noise, and sounds that are not speech."""

from collections.abc import Sequence
from functools import cache
from io import BytesIO

import numpy as np
import scipy.fft
import soundfile
from numpy.random import Generator
from numpy.typing import NDArray

from engine.audio import RATE, Samples
from engine.frontend.channel_simulation import colour
from engine.frontend.features import BIN_HZ, Floats, spectra

Spectra = NDArray[np.complex64]

_ENVELOPE_TERMS = 18
_MP3_DELAY = 1105
"""Samples. The smallest MP3 frames have no room for the tag that tells a decoder to drop them."""


def pick[T](rng: Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def room(rng: Generator, far: bool = False) -> Floats:
    """An impulse response: the direct sound, a few reflections and a decaying tail, which is as strong from `far`."""
    decay_s, direct_db = (
        (rng.uniform(0.3, 0.8), rng.uniform(-5, 3)) if far else (rng.uniform(0.08, 0.6), rng.uniform(6, 20))
    )
    response = rng.standard_normal(round(decay_s * RATE)) * 10 ** (
        -3 * np.arange(round(decay_s * RATE)) / RATE / decay_s
    )
    response[rng.integers(8, 160, 5)] *= 6
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response.astype(np.float32)


def suppression(rng: Generator, heard: Spectra) -> Floats:
    """The gains of a mobile phone's noise suppressor, which takes the weak consonants with the noise."""
    power = np.square(np.abs(heard))
    weight = rng.uniform(0.5, 1)
    local = weight * power.mean(1, keepdims=True) + (1 - weight) * power
    return np.asarray(0.03 + local / (local + np.float32(10 ** (-rng.uniform(10, 28) / 10))), np.float32)


def through_poor_codec(rng: Generator, samples: Floats) -> Floats:
    """MP3 or Opus at or near its lowest rate, as a recorder that saves space or a congested link leaves speech."""
    container, codec = ("MP3", "MPEG_LAYER_III") if rng.random() < 0.65 else ("OGG", "OPUS")
    settings = (
        {"compression_level": 0.99, "bitrate_mode": "CONSTANT"} if container == "MP3" else {"compression_level": 1}
    )
    encoded = BytesIO()
    soundfile.write(encoded, samples / (2 * np.abs(samples).max() + 1), RATE, codec, format=container, **settings)
    encoded.seek(0)
    decoded: Floats = soundfile.read(encoded, dtype="float32")[0]
    delay = _MP3_DELAY if len(decoded) > len(samples) else 0
    return decoded[delay : delay + len(samples)]


@cache
def _pitch_map(percent: int) -> Floats:
    places = np.arange(len(BIN_HZ)) / (len(BIN_HZ) - 1)
    terms = np.arange(len(BIN_HZ))[:, None]
    basis = np.cos(np.pi * terms * places)
    moved = np.where(terms < _ENVELOPE_TERMS, basis, np.cos(np.pi * terms * places / (1 + percent / 100)))
    mapping: Floats = (np.linalg.inv(basis) @ moved).astype(np.float32)
    return mapping


def shift_pitch(magnitudes: Floats, percent: int) -> Floats:
    """Move the harmonics and leave the formants, by stretching the fine part of the log spectrum."""
    shifted: Floats = np.exp(np.log(magnitudes + 1e-3 * magnitudes.mean() + 1e-9) @ _pitch_map(percent))
    return shifted


def music(rng: Generator, seconds: int) -> Floats:
    """Tunes, chords and bare tones on made-up instruments."""
    sound = np.zeros((seconds + 2) * RATE)
    for begin in range(0, seconds * RATE, 2 * RATE):
        for _ in range(rng.integers(1, 4)):
            length = round(rng.uniform(0.12, 1.0) * RATE)
            clock_s = np.arange(length) / RATE
            depth, vibrato_hz = rng.choice([0, 0.008, rng.uniform(0.01, 0.06)]), rng.uniform(4, 7.5)
            phase = 2 * np.pi * clock_s + depth * np.sin(2 * np.pi * vibrato_hz * clock_s) / vibrato_hz
            partials = np.arange(1, rng.choice([2, 4, 8, 16, 24]))
            strengths = rng.uniform(0.2, 1, len(partials)) / partials ** rng.uniform(0.5, 2)
            envelope = np.exp(-rng.choice([0, 3, 8]) * clock_s) * np.minimum(1, clock_s / rng.uniform(0.005, 0.08))
            base_hz = 110 * 2 ** rng.uniform(0, 3)
            for start in range(begin, begin + 2 * RATE, length + rng.choice([0, 0, length // 2])):
                note_hz = base_hz * 2 ** (rng.integers(12) / 12) * partials
                sound[start : start + length] += envelope * (
                    strengths * (note_hz < RATE / 2) @ np.sin(note_hz[:, None] * phase)
                )
    return sound[: seconds * RATE].astype(np.float32)


class Noises:
    """Stretches of noise as spectra of unit power."""

    def __init__(self, rng: Generator, recorded: Sequence[Samples], talk: Sequence[Samples]) -> None:
        white = rng.standard_normal(60 * RATE).astype(np.float32)
        slopes = (np.maximum(scipy.fft.rfftfreq(len(white), 1 / RATE), 50) ** -slope for slope in (0, 0.5, 0.5, 1))
        steady = [scipy.fft.irfft(scipy.fft.rfft(white) * slope).astype(np.float32) for slope in slopes]
        knocks = white * np.convolve(rng.random(len(white)) < 2 / RATE, np.exp(-np.arange(1600) / 250), "same")
        babble = np.concatenate(talk)[: 6 * len(white)].reshape(6, -1).sum(0, dtype=np.float32)
        self.steady = [spectra(sound) for sound in steady]
        self.other = [spectra(np.asarray(sound, np.float32)) for sound in (*recorded, knocks)]
        self.music = spectra(music(rng, 400))
        self.babble = spectra(babble)

    @staticmethod
    def _stretch(rng: Generator, sources: Sequence[Spectra], frames: int) -> Spectra:
        source = pick(rng, sources)
        start = rng.integers(len(source) - frames)
        stretch = source[start : start + frames] * colour(rng, 5)
        scaled: Spectra = stretch / np.float32(np.sqrt(np.vdot(stretch, stretch).real / stretch.size) + 1e-6)
        return scaled

    def background(self, rng: Generator, frames: int) -> Spectra:
        return self._stretch(rng, [*self.steady, *self.steady, *self.other, self.babble], frames)

    def foreground(self, rng: Generator, frames: int) -> Spectra:
        """What a line may carry in place of speech."""
        return self._stretch(rng, [self.music] if rng.random() < 0.6 else [*self.steady, *self.other], frames)
