"""What the harmonics of a voiced sound tell of its source. This is too costly for every frame."""

import numpy as np
from numpy.typing import NDArray

from engine.audio import FRAME_SAMPLES
from engine.listener.compiled import compiled, dot

SOUND_FRAMES = 10
"""How much of the sound is looked at."""

Spectra = NDArray[np.float32]

_WINDOW = np.hanning(512).astype(np.float32)
_LOWEST_BIN = 12
_TILT = np.arange(_LOWEST_BIN, 200, dtype=np.float32)
"""A drift in pitch shows most in the high harmonics."""
_PURE_BINS, _PURE_SHARE = 8, 0.995
_COMPARED_SPECTRA = 4
_LOUDEST_ECHO = 0.5
_ENVELOPE_BINS, _HARMONIC_BINS = 15, 128


def _ripple_filter() -> Spectra:
    near = np.abs(np.subtract.outer(*[np.arange(_HARMONIC_BINS)] * 2)) <= _ENVELOPE_BINS // 2
    return np.asarray(np.eye(_HARMONIC_BINS) - near / near.sum(axis=0), np.float32)


_RIPPLE = _ripple_filter()


def spectra_of(pcm: bytes) -> Spectra:
    """Magnitudes from 190 to 3100 Hz, a row for each frame, fine enough to part the harmonics of a low voice."""
    return _magnitudes(np.fft.rfft(_windows(pcm)))


@compiled
def _windows(pcm: bytes) -> NDArray[np.float32]:
    """The last of them ends with the audio."""
    samples = np.frombuffer(pcm, np.int16)
    more, first = divmod(len(samples) - len(_WINDOW), FRAME_SAMPLES)
    windows = np.empty((more + 1, len(_WINDOW)), np.float32)
    for row in range(len(windows)):
        sound = samples[first + row * FRAME_SAMPLES :]
        for place in range(len(_WINDOW)):
            windows[row, place] = sound[place] * _WINDOW[place]
    return windows


@compiled
def _magnitudes(spectrum: NDArray[np.complexfloating]) -> Spectra:
    spectra = np.empty((len(spectrum), len(_TILT)), np.float32)
    for row in range(len(spectrum)):
        for place in range(len(_TILT)):
            value = spectrum[row, _LOWEST_BIN + place]
            spectra[row, place] = np.sqrt(value.real**2 + value.imag**2)
    return spectra


@compiled
def stillness(spectra: Spectra) -> float:
    """The greatest cosine between spectra 40 ms apart. A note's harmonics stand still, and a voice's do not."""
    energies, loudest = np.empty(len(spectra)), 0
    for row in range(len(spectra)):
        energies[row] = dot(spectra[row], spectra[row])
        loudest = row if energies[row] > energies[loudest] else loudest
    # A beep can be over before it has stood still.
    left = spectra[loudest].copy()
    for _ in range(_PURE_BINS):
        left[left.argmax()] = 0
    if dot(left, left) < (1 - _PURE_SHARE) * energies[loudest]:
        return 1.0
    tilted, most = spectra * _TILT, 0.0
    for row in range(len(spectra) - 2):
        # This leaves out a hum behind the sound.
        if np.sqrt(energies[row] * energies[row + 2]) > energies[loudest] / 30:
            one, other = tilted[row], tilted[row + 2]
            most = max(most, dot(one, other) / (np.sqrt(dot(one, one)) * np.sqrt(dot(other, other)) + 1))
    return most


def echo_likeness(heard: Spectra, played: Spectra) -> float:
    """The best cosine between the harmonics last heard and those played, at any delay where ours were the louder.

    Unlike a waveform, the ripple that harmonics put on a spectrum survives a room, a filter and a codec.
    """
    heard = heard[-_COMPARED_SPECTRA:]
    theirs, ours = (np.sqrt(spectra[:, :_HARMONIC_BINS]) @ _RIPPLE for spectra in (heard, played))
    delays = np.arange(len(played) - len(heard) + 1)[:, None] + np.arange(len(heard))
    products = (ours[delays] * theirs).sum(axis=(1, 2))
    lengths = np.sqrt((ours**2).sum(axis=1)[delays].sum(axis=1)) * np.linalg.norm(theirs)
    louder = _LOUDEST_ECHO * (played**2).sum(axis=1)[delays].sum(axis=1) > (heard**2).sum()
    return float((louder * products / (lengths + 1)).max())
