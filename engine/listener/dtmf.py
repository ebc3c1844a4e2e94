"""Key presses that arrive as sound (ITU-T Q.23), judged in blocks of 10 ms."""

import math

import numpy as np

from engine.audio import RATE
from engine.listener.compiled import Signal, State, compiled, dot

KEYS = "123A456B789C*0#D"
BLOCK_SAMPLES = 80
# Q.24: a tone or a gap of 40 ms counts, which is at least three whole blocks; one of 20 ms does not.
_PRESS_BLOCKS = 3
_RELEASE_BLOCKS = 3
FIELDS = [
    ("key_samples", "f4", _PRESS_BLOCKS * BLOCK_SAMPLES),
    ("key_phases", "f4", 2),
    ("key_candidate", "i4"),
    ("key_run", "i4"),
    ("key_down", "i4"),
    ("key_gap", "i4"),
]
"""A key is its place in `KEYS` plus one; 0 is none."""

_HZ = np.array([697.0, 770.0, 852.0, 941.0, 1209.0, 1336.0, 1477.0, 1633.0])
_ANGLES = 2 * np.pi * np.outer(_HZ, np.arange(BLOCK_SAMPLES)) / RATE
_COS, _SIN = np.cos(_ANGLES).astype(np.float32), np.sin(_ANGLES).astype(np.float32)

_MIN_POWER = 100.0**2
_MIN_SHARE = 0.75
_MAX_TWIST = 10.0
_MAX_DETUNING = 0.022
_WINDOW = np.hanning(_PRESS_BLOCKS * BLOCK_SAMPLES)
_TONE_WIDTH_HZ = 90
_MAX_THIRD_TONE = 0.01


@compiled
def _strongest(block: Signal, first: int) -> tuple[int, float, float, float]:
    """Find the strongest of four neighbouring frequencies. Returns it, its energy, and its real and imaginary parts."""
    best = (first, -1.0, 0.0, 0.0)
    for i in range(first, first + 4):
        real, imaginary = dot(block, _COS[i]), -dot(block, _SIN[i])
        energy = (real * real + imaginary * imaginary) * 2 / BLOCK_SAMPLES
        if energy > best[1]:
            best = (i, energy, real, imaginary)
    return best


@compiled
def _in_tune(state: State, group: int, hz: float, phase: float) -> bool:
    """The advance in phase since the last block gives the frequency far more finely than one block can."""
    turns = (phase - state.key_phases[group]) / (2 * math.pi) - hz * BLOCK_SAMPLES / RATE
    state.key_phases[group] = phase
    return bool(abs(turns - np.rint(turns)) * RATE / BLOCK_SAMPLES < _MAX_DETUNING * hz)


@compiled
def _only_two_tones(samples: Signal, key: int) -> bool:
    """Two harmonics of a vowel can fall on a key's frequencies, but the harmonics beside them give it away."""
    row, column = divmod(key - 1, 4)
    tones = others = 0.0
    for hz in range(200, 2000, 25):
        # Goertzel's recurrence.
        factor, last, before = 2 * math.cos(2 * math.pi * hz / RATE), 0.0, 0.0
        for i in range(len(samples)):
            last, before = samples[i] * _WINDOW[i] + factor * last - before, last
        power = last * last + before * before - factor * last * before
        if min(abs(hz - _HZ[row]), abs(hz - _HZ[4 + column])) < _TONE_WIDTH_HZ:
            tones = max(tones, power)
        else:
            others = max(others, power)
    return others < _MAX_THIRD_TONE * tones


@compiled
def follow_keys(state: State, block: Signal) -> int:
    """Take the next block. Returns the key that this block makes a new press of, or 0."""
    key, steady = 0, False
    energy = dot(block, block)
    if energy > _MIN_POWER * BLOCK_SAMPLES:
        column, high, high_real, high_imaginary = _strongest(block, 4)
        if high * (1 + _MAX_TWIST) > _MIN_SHARE * energy:
            row, low, low_real, low_imaginary = _strongest(block, 0)
            if low + high > _MIN_SHARE * energy and max(low, high) < _MAX_TWIST * min(low, high):
                key = 4 * row + column - 3
                kept = state.key_samples
                for i in range(len(kept)):
                    kept[i] = kept[i + BLOCK_SAMPLES] if i < len(kept) - BLOCK_SAMPLES else block[i % BLOCK_SAMPLES]
                steady = _in_tune(state, 0, _HZ[row], math.atan2(low_imaginary, low_real))
                steady &= _in_tune(state, 1, _HZ[column], math.atan2(high_imaginary, high_real))
    state.key_run = state.key_run + 1 if steady and key == state.key_candidate else min(key, 1)
    state.key_candidate = key
    state.key_gap = 0 if key == state.key_down else state.key_gap + 1
    if state.key_gap >= _RELEASE_BLOCKS:
        state.key_down = 0
    if state.key_run >= _PRESS_BLOCKS and key != state.key_down and _only_two_tones(state.key_samples, key):
        state.key_down, state.key_gap = key, 0
        return key
    return 0
