"""The one compiled call that is made for each frame."""

import math

import numpy as np
from numpy.typing import NDArray

from engine.audio import FRAME_SAMPLES
from engine.listener import dtmf, echo, voicing
from engine.listener.compiled import Signal, State, compiled, dot
from engine.listener.dtmf import BLOCK_SAMPLES, follow_keys
from engine.listener.echo import HISTORY, LAGS, echo_bound, learn_echo
from engine.listener.voicing import keep_low_band, periodicity

SOUND = 1
"""Louder than the line's steady noise."""
VOICED = 2
CLEARLY_VOICED = 4
ECHO = 8
KEY_TONE = 16
LEVEL_SHIFT, KEY_SHIFT = 5, 12
"""Above the flags are a sound's level in dB, or else the key that has just gone down."""

_OVERLAP = 4
_FLOOR_BLOCKS, _FLOOR_BLOCK_FRAMES = 6, 12
_STATE = np.dtype(
    [
        ("tick", "i8"),
        ("frame", "f4", _OVERLAP + FRAME_SAMPLES),
        ("scratch", "f4", FRAME_SAMPLES),
        ("filters", "f4", (2, 4)),
        ("powers", "f4", HISTORY),
        ("floors", "f4", _FLOOR_BLOCKS),
        *dtmf.FIELDS,
        *echo.FIELDS,
        *voicing.FIELDS,
    ],
    align=True,
)
_LEAST_FLOOR = 5.0**2
_OVER_FLOOR = 2.5
_CLEAR_PERIODICITY = 0.65


def new_state() -> NDArray[np.void]:
    states = np.zeros(1, _STATE)
    assume_echo(states, present=True)
    return states


def assume_echo(states: NDArray[np.void], *, present: bool) -> None:
    """Start learning the line again, from the worst echo or from none."""
    states["echo_gains"] = echo.WORST_GAIN if present else echo.LEAST_GAIN


def assume_late_echo(states: NDArray[np.void], lag: int) -> None:
    """Watch the delays around `lag` too, starting from the worst echo."""
    states["late_band"] = lag - LAGS // 2
    states["echo_gains"][:, LAGS:] = echo.WORST_GAIN


@compiled
def _high_pass(pcm: bytes, memory: Signal, out: Signal) -> float:
    """Remove rumble, hum and any offset (two poles near 200 Hz). Returns the power that is left."""
    samples = np.frombuffer(pcm, np.int16)
    x1, x2, y1, y2 = memory[0], memory[1], memory[2], memory[3]
    for i in range(FRAME_SAMPLES):
        x = np.float32(samples[i])
        y = np.float32(0.8949) * (x - x1 - x1 + x2) - np.float32(0.8008) * y2 + np.float32(1.7786) * y1
        out[i], x1, x2, y1, y2 = y, x, x1, y, y1
    # Left to decay through silence, these would become denormal numbers, which are very slow.
    memory[0], memory[1], memory[2], memory[3] = x1, x2, y1 + 1e-6, y2
    return dot(out, out) / FRAME_SAMPLES


@compiled
def _noise_floor(state: State) -> float:
    """The least power over 40 ms in the last second and a half. Until then it is unknown, and taken as low."""
    power = (state.powers[state.tick % HISTORY] + state.powers[(state.tick - 1) % HISTORY]) / 2
    block, place = divmod(state.tick, _FLOOR_BLOCK_FRAMES)
    block %= _FLOOR_BLOCKS
    state.floors[block] = min(state.floors[block], power) if place else power
    floor = power
    for least in state.floors:
        floor = min(floor, least)
    return float(max(floor, _LEAST_FLOOR))


@compiled
def was_echo(states: NDArray[np.void], frames_ago: int) -> bool:
    """Judge a recent frame by all that is known of the line by now."""
    state: State = states[0]
    tick = state.tick - frames_ago
    bound = echo_bound(state, tick)
    return bool(bound > _LEAST_FLOOR and state.powers[tick % HISTORY] < bound)


@compiled
def measure(states: NDArray[np.void], pcm: bytes, played: bytes) -> int:
    """The flags of the next frame. `played` is empty when we sent silence."""
    if len(pcm) != 2 * FRAME_SAMPLES or 0 < len(played) != 2 * FRAME_SAMPLES:
        raise ValueError("a frame is 160 samples of 16 bits")
    state: State = states[0]
    state.tick += 1
    now = state.tick % HISTORY
    for i in range(_OVERLAP):
        state.frame[i] = state.frame[FRAME_SAMPLES + i]
    frame = state.frame[_OVERLAP:]
    power = state.powers[now] = _high_pass(pcm, state.filters[0], frame)
    keep_low_band(state, state.frame)
    floor = _noise_floor(state)

    flags = 0
    state.played_powers[now] = _high_pass(played, state.filters[1], state.scratch) if len(played) else 0.0
    if state.played_powers[now] > _LEAST_FLOOR:
        state.played_at = state.tick
    if state.tick < state.played_at + state.late_band + LAGS:
        learn_echo(state, max(power - floor, 0.0))
        flags = ECHO * was_echo(states, 0)

    pressed = follow_keys(state, frame[:BLOCK_SAMPLES]) + follow_keys(state, frame[BLOCK_SAMPLES:])
    if pressed or state.key_down:
        state.pitch_lag = 0
        return KEY_TONE | pressed << KEY_SHIFT
    if power < _OVER_FLOOR * floor:
        state.pitch_lag = 0
        return flags
    strength = periodicity(state)
    flags |= int(10 * math.log10(power)) << LEVEL_SHIFT
    return flags | SOUND | VOICED * (strength > 0) | CLEARLY_VOICED * (strength > _CLEAR_PERIODICITY)
