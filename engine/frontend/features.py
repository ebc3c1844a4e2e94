"""The 8 kHz front end: log mel spectra every 10 ms, their causal mean, and cepstra."""

from functools import cache

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from engine.audio import RATE
from engine.jit import kernel

Floats = NDArray[np.float32]

HOP, WINDOW, FFT = 80, 200, 256
BANDS = 48
FRAMES_PER_S = RATE // HOP
BIN_HZ = np.fft.rfftfreq(FFT, 1 / RATE)

_EDGES_HZ = np.geomspace(700 + 60, 700 + 3750, BANDS + 2) - 700  # even steps in mel
_FILTERS = np.array([np.interp(BIN_HZ, _EDGES_HZ[b : b + 3], [0, 1, 0]) for b in range(BANDS)]).T
_FILTERS = (_FILTERS / _FILTERS.sum(0)).astype(np.float32)
_TAPER = np.hamming(WINDOW).astype(np.float32)
_FLOOR = 100.0  # about one step of 16-bit noise, so digital silence is no special case
_CEPSTRAL_BANDS = int((_EDGES_HZ[1:-1] < 3500).sum())

SETTLING = 192
"""Frames, a little under two seconds."""
_SILENT = np.float32(np.log(_FLOOR))
_MEMORY = 1 - 1 / (4 * FRAMES_PER_S)


def spectra(samples: NDArray[np.int16] | Floats) -> NDArray[np.complex64]:
    """The spectrum of each whole window along the last axis."""
    if samples.shape[-1] < WINDOW:
        return np.zeros((*samples.shape[:-1], 0, len(BIN_HZ)), np.complex64)
    windows = _tapered(np.ascontiguousarray(samples, np.float32).reshape(-1, samples.shape[-1]))
    spectrum: NDArray[np.complex64] = scipy.fft.rfft(windows.reshape(*samples.shape[:-1], -1, FFT))
    return spectrum


@kernel
def _tapered(sounds: Floats) -> Floats:
    windows = np.zeros((len(sounds), (sounds.shape[1] - WINDOW) // HOP + 1, FFT), np.float32)
    for sound in range(len(sounds)):
        for frame in range(windows.shape[1]):
            samples, window = sounds[sound, frame * HOP :], windows[sound, frame]
            for place in range(WINDOW):
                window[place] = samples[place] * _TAPER[place]
    return windows


def log_mel(spectrum: NDArray[np.complex64] | Floats) -> Floats:
    bands: Floats = np.log(np.square(np.abs(spectrum)) @ _FILTERS + np.float32(_FLOOR))
    return bands


def level(bands: Floats) -> Floats:
    """Each frame's log power."""
    power: Floats = np.log(np.exp(bands).mean(-1))
    return power


@kernel
def _running_mean(bands: Floats, weights: Floats, sums: NDArray[np.float64]) -> Floats:
    means = np.empty_like(bands)
    for t in range(len(bands)):
        sums[BANDS] = _MEMORY * sums[BANDS] + weights[t]
        for b in range(BANDS):
            sums[b] = _MEMORY * sums[b] + weights[t] * bands[t, b]
            means[t, b] = sums[b] / sums[BANDS]
    return means


class CausalMean:
    """The mean spectrum of the last few seconds.

    Digital silence fades out of it, with no threshold that rounding could tip. The mean of less than
    a word or two is mostly those words', so the frames up to `SETTLING` share the mean at the last of them. The first
    bands that it follows must therefore be at least that many, or all that there are.
    """

    def __init__(self) -> None:
        self._sums = np.zeros(BANDS + 1)

    def follow(self, bands: Floats) -> Floats:
        early = 0 if self._sums.any() else min(SETTLING, len(bands))
        means = _running_mean(bands, (level(bands) - _SILENT).clip(1e-3, 1), self._sums)
        means[:early] = means[early - 1 : early]
        return means


@cache
def cosines(bands: int, count: int) -> Floats:
    """The first `count` vectors of the orthonormal DCT, as columns."""
    basis: Floats = scipy.fft.dct(np.eye(bands, dtype=np.float32), norm="ortho")[:, :count].copy()
    return basis


def cepstra(bands: Floats, count: int) -> Floats:
    """`count` mel cepstra up to 3.5 kHz, c0 first."""
    return bands[:, :_CEPSTRAL_BANDS] @ cosines(_CEPSTRAL_BANDS, count)


def with_deltas(frames: Floats) -> Floats:
    """Append the regression slope over five frames, `sum_k k (c[t+k] - c[t-k]) / 10`."""
    padded = np.concatenate([frames[:1], frames[:1], frames, frames[-1:], frames[-1:]])
    slopes = (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10
    return np.hstack([frames, slopes])
