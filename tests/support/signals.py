"""Sounds that a telephone line carries and that are not speech, made from a seed."""

import numpy as np
from scipy import signal

from engine.audio import RATE
from engine.listener.dtmf import KEYS


def at_level(sound, dbfs):
    scaled = sound * (32768 * 10 ** (dbfs / 20) / np.sqrt(np.mean(np.square(sound, dtype=float))))
    return np.clip(np.rint(scaled), -32768, 32767).astype(np.int16)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.int16)


def mix(*sounds):
    total = np.zeros(max(map(len, sounds)))
    for sound in sounds:
        total[: len(sound)] += sound
    return np.clip(np.rint(total), -32768, 32767).astype(np.int16)


def _times(seconds):
    return np.arange(round(seconds * RATE)) / RATE


def tone(frequencies_hz, seconds, dbfs=-15):
    return at_level(sum(np.sin(2 * np.pi * hz * _times(seconds)) for hz in frequencies_hz), dbfs)


def key_tone(key, seconds=0.1, dbfs=-12, *, detuning=0.0, twist_db=0.0):
    row, column = divmod(KEYS.index(key), 4)
    angle = 2 * np.pi * (1 + detuning) * _times(seconds)
    low, high = np.sin((697, 770, 852, 941)[row] * angle), np.sin((1209, 1336, 1477, 1633)[column] * angle)
    return at_level(low + 10 ** (twist_db / 20) * high, dbfs)


def hiss(seconds, dbfs=-30, seed=0):
    return at_level(np.random.default_rng(seed).normal(size=round(seconds * RATE)), dbfs)


def road_noise(seconds, dbfs=-22, seed=0):
    """Rumble that swells as traffic passes."""
    rumble = signal.lfilter(*signal.butter(2, 250 + 100 * (seed % 4), fs=RATE), hiss(seconds, seed=seed))
    return at_level(rumble * (1 + 0.6 * np.sin(2 * np.pi * 0.3 * _times(seconds))), dbfs)


def cough(dbfs=-16, seed=0):
    """Two bursts of breath through the resonances of a throat."""
    rng = np.random.default_rng(seed)
    breath = rng.normal(size=round(0.3 * RATE)) * np.exp(-_times(0.3) / 0.08)
    resonances = [signal.iirpeak(hz * rng.uniform(0.8, 1.2), hz / 200, fs=RATE) for hz in (500, 1400, 2400)]
    burst = sum(signal.lfilter(*resonance, breath) for resonance in resonances)
    return at_level(np.concatenate([burst, 0.7 * burst]), dbfs)


def clicks(seconds):
    sound = silence(seconds)
    sound[:: RATE // 3] = 30000
    return sound


def hold_music(seconds, dbfs=-20, seed=0):
    """A tune of struck notes, over chords for an odd seed."""
    rng = np.random.default_rng(seed)
    scale_hz = 262 * 2 ** (np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16]) / 12)
    times = _times((0.25, 0.4, 0.5)[seed % 3])

    def note(hz):
        partials = sum(np.sin(2 * np.pi * hz * k * times) / k for k in range(1, 6))
        return partials * np.exp(-3 * times) * np.minimum(times / 0.01, 1)

    bars = []
    for degree in rng.integers(0, 6, int(seconds * RATE / len(times)) + 1):
        chord = sum(note(scale_hz[degree + step] / 2) for step in (0, 2, 4))
        bars.append(note(rng.choice(scale_hz)) + 0.5 * (seed % 2) * chord)
    return at_level(np.concatenate(bars)[: round(seconds * RATE)], dbfs)
