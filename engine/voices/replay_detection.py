"""Know audio that has been heard before. Nobody says a phrase twice with the same fine detail; a recording does.

A fingerprint has two parts. The slopes of the spectrum know half a second of a recording that came over a fair line.
The movement of the harmonics, which is the timing and the pitch contour, knows a whole one after a room, a codec or a
small change of speed.
"""

from collections.abc import Iterable

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from engine.asr.utterance import Utterance
from engine.audio import RATE
from engine.frontend.features import BANDS, HOP, Floats

_LOW, _BITS = 4, 32
_MOST_FRAMES = 500
_STRETCH = 50
_SAME = 0.34
"""Takes by one person reach 0.25; a recording over a fair line keeps 0.35 to 0.9."""

_WINDOW, _FFT, _ENVELOPE_BINS = 320, 1024, 33
_TAPER = np.hanning(_WINDOW).astype(np.float32)
_STEP, _PITCHES = 1.01, 192
_PLACES = 200 * _STEP ** np.arange(_PITCHES) * _FFT / RATE
"""From 200 Hz up in steps of 1%, so that a change of speed only shifts them."""
_MOST_STEPS = 4
_LAG, _QUIET = 3, 1e-3
_LEAST_MOVING, _MOST_MOVING = 100, 400
"""Frames. Fewer than the least are too easily alike, so they must match the better."""
_SAME_MOVEMENT = 0.23
"""New takes have about 0.1 and seldom over 0.2; a recording played in a room has about 0.3."""


def fingerprint(heard: Utterance) -> bytes:
    """The slopes, the movement, and then the length of the slopes in two bytes."""
    slopes = _slopes(heard)
    return slopes + _movement(heard) + len(slopes).to_bytes(2, "big")


def _parts(bits: bytes) -> tuple[bytes, bytes]:
    """Version 0.1.0 stored the slopes alone, whose length is a multiple of four."""
    if len(bits) % 4 == 0:
        return bits, b""
    length = int.from_bytes(bits[-2:], "big")
    return bits[:length], bits[length:-2]


def _movement(heard: Utterance) -> bytes:
    """For each 10 ms and pitch, whether the harmonics there have grown over 30 ms. A quiet frame has no bit set."""
    first = int(heard.counted.argmax()) if heard.speech_s else 0
    samples = heard.frames.samples[first:][: _MOST_MOVING // 2].ravel().astype(np.float32)
    if len(samples) < _WINDOW + _LAG * HOP:
        return b""
    power = np.abs(scipy.fft.rfft(sliding_window_view(samples, _WINDOW)[::HOP] * _TAPER, _FFT)) ** 2
    fine = np.log(power + 100)
    fine -= scipy.ndimage.uniform_filter1d(fine, _ENVELOPE_BINS, axis=1)
    below, share = _PLACES.astype(int), _PLACES % 1
    fine = fine[:, below] * (1 - share) + fine[:, below + 1] * share
    energy = power.sum(1)[_LAG:, None]
    return np.packbits((fine[_LAG:] > fine[:-_LAG]) & (energy > _QUIET * energy.max())).tobytes()


def _slopes(heard: Utterance) -> bytes:
    """For each 10 ms, whether the slopes between bands rise or fall (after Haitsma and Kalker, 2002).

    Differences in both directions cancel a line's level and response.
    """
    bands = heard.frames.bands.reshape(-1, BANDS)[:, _LOW : _LOW + _BITS + 1]
    slopes = np.diff(bands, axis=1)
    rising = slopes[2:] > slopes[:-2]
    return np.packbits(rising[heard.speech.repeat(2)[1:-1]][:_MOST_FRAMES]).tobytes()


def _signs(bits: bytes, width: int = _BITS) -> Floats:
    signs: Floats = np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(-1, width).astype(np.float32) * 2 - 1
    return signs


def _likeness(first: bytes, second: bytes) -> float:
    """The bits' correlation over the best-matching half second: 1 for the same audio, near 0 for unrelated audio."""
    matches = _signs(first) @ _signs(second).T / _BITS
    rows, columns = matches.shape
    if min(rows, columns) < _STRETCH:
        return 0.0
    # Reading the rows one cell longer than they are turns diagonals into columns.
    padded = np.zeros((rows + 2, rows + columns), np.float32)
    padded[1:-1, :columns] = matches
    sums = padded.ravel()[: (rows + 1) * (rows + columns + 1)].reshape(rows + 1, -1).cumsum(0)
    return float((sums[_STRETCH:] - sums[:-_STRETCH]).max() / _STRETCH)


class _Movement:
    """One answer's movement at each speed, ready to be correlated with others at every delay."""

    _LENGTH = 2 * _MOST_MOVING + 64

    def __init__(self, bits: bytes) -> None:
        signs, self._frames = self._unpacked(bits)
        speeds = []
        for steps in range(-_MOST_STEPS, _MOST_STEPS + 1):
            times = (np.arange(int(len(signs) * _STEP**steps)) / _STEP**steps).round().astype(int)
            speeds.append(self._spectrum(signs[times[times < len(signs)]], steps))
        self._speeds = np.stack(speeds, axis=1)

    def likeness(self, bits: bytes) -> float:
        """The signs' correlation over all that the two have in common, at the best speed and delay."""
        if not bits:
            return 0.0
        signs, frames = self._unpacked(bits)
        sums = scipy.fft.irfft(self._speeds @ self._spectrum(signs, 0).conj()[:, :, None], axis=0)
        return float(sums.max() / self._speeds.shape[2] / max(min(frames, self._frames), _LEAST_MOVING))

    @staticmethod
    def _unpacked(bits: bytes) -> tuple[Floats, int]:
        signs = _signs(bits, _PITCHES)
        loud = (signs > 0).any(1)
        signs[~loud] = 0
        return signs, int(loud.sum())

    def _spectrum(self, signs: Floats, steps: int) -> NDArray[np.complex64]:
        shifted = signs[:, _MOST_STEPS + steps : _PITCHES - _MOST_STEPS + steps]
        spectrum: NDArray[np.complex64] = scipy.fft.rfft(shifted, self._LENGTH, axis=0)
        return spectrum


def is_repeat(bits: bytes, earlier: Iterable[bytes]) -> bool:
    if not (others := list(map(_parts, earlier))):
        return False
    slopes, moving = _parts(bits)
    movement = _Movement(moving)
    return any(
        _likeness(slopes, other_slopes) > _SAME or movement.likeness(other_moving) > _SAME_MOVEMENT
        for other_slopes, other_moving in others
    )
