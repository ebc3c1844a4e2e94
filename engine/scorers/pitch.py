"""One Gaussian on log F0 for each speaker (Gauvain, Lamel and Prouts)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft

from engine.asr.utterance import Utterance
from engine.audio import RATE
from engine.frontend.features import Floats
from engine.frontend.gmm import Mixture, map_shift
from engine.frontend.network import STEP
from engine.models import MODELS
from engine.scorers.limsi import log_posterior_odds

_LAGS = np.arange(RATE // 400, RATE // 62)
_FFT = 512
_TAPER = np.hanning(2 * STEP).astype(np.float32)
_TAPER_CORRELATION = (np.correlate(_TAPER, _TAPER, "full")[len(_TAPER) - 1 :] / (_TAPER @ _TAPER))[_LAGS]
_BAND_BINS = 1500 * _FFT // RATE
_OCTAVE_COST = (0.06 * np.log2(_LAGS)).astype(np.float32)
"""Twice the period fits as well as the period, so longer lags must fit better to win."""
_VOICED = 0.5
_GLIDE = 0.1
"""A larger step in log F0 from one frame to the next is an error."""

_PRIOR_FRAMES, _USUAL_VARIANCE = 4.0, 0.2**2
STRAY_DENSITY = 0.05
"""Octave errors and creak fall anywhere, whoever speaks."""
_INDEPENDENT_FRAMES = 3.0
"""Pitch moves slowly, so a whole answer tells about as much as this many separate frames would."""


def log_pitch(utterance: Utterance) -> Floats:
    """Log F0 of each voiced 20 ms of the speech, by the autocorrelation over the window's own (Boersma, 1993)."""
    rows = utterance.frames.samples
    windows = np.hstack([rows[:-1], rows[1:]])[utterance.speech[1:]] * _TAPER
    windows -= windows.mean(1, keepdims=True) / _TAPER.mean() * _TAPER
    # Magnitudes in place of powers keep one strong harmonic from passing for the pitch.
    magnitudes = np.abs(scipy.fft.rfft(windows, _FFT)[:, :_BAND_BINS])
    correlations = scipy.fft.irfft(magnitudes, _FFT)
    fits = correlations[:, _LAGS] / (correlations[:, :1] + 1) / _TAPER_CORRELATION
    best = (fits - _OCTAVE_COST).argmax(1)
    voiced = (fits[np.arange(len(best)), best] > _VOICED) & (best > 0) & (best < len(_LAGS) - 1)
    pitches = np.log(RATE / _LAGS[best], dtype=np.float32)
    steady: Floats = pitches[1:][voiced[1:] & (np.abs(np.diff(pitches)) < _GLIDE)]
    return steady


def pitch_model(pitches: Floats, everybody: Mixture) -> Floats:
    """A mean and a variance, which with few frames stay near the usual ones."""
    usual = everybody.means[0]
    mean = usual + map_shift(np.array(len(pitches), np.float32), (pitches - usual).sum(keepdims=True), _PRIOR_FRAMES)
    variance = (np.square(pitches - mean).sum() + _PRIOR_FRAMES * _USUAL_VARIANCE) / (len(pitches) + _PRIOR_FRAMES)
    return np.array([mean[0], variance], np.float32)


def mean_log_likelihoods(pitches: Floats, models: Floats) -> Floats:
    """`mean log(N(f; mean, variance) + stray)` for each model."""
    speakers = Mixture(np.ones_like(models[:, :1]), models[:, :1, None], models[:, 1:, None])
    likelihoods = np.exp(speakers.log_likelihoods(pitches[:, None])) + STRAY_DENSITY
    means: Floats = np.log(likelihoods).sum(0) / max(len(pitches), 1)
    return means


@dataclass(frozen=True, eq=False)
class Pitch:
    """Scored as the phone models are, by the posterior among a cohort."""

    everybody: Mixture
    cohort: Floats
    files: Sequence[str] = ("pitch.npz",)

    def observe(self, utterance: Utterance) -> tuple[Floats, Floats]:
        pitches = log_pitch(utterance)
        return pitches, mean_log_likelihoods(pitches, self.cohort)

    def enrol(self, observations: Sequence[tuple[Floats, Floats]]) -> Floats:
        return pitch_model(np.concatenate([own for own, _ in observations]), self.everybody)

    def score(self, observation: tuple[Floats, Floats], models: Floats) -> Floats:
        pitches, rivals = observation
        return log_posterior_odds(mean_log_likelihoods(pitches, models), rivals, _INDEPENDENT_FRAMES)


def pitch() -> Pitch:
    with np.load(MODELS / "pitch.npz") as arrays:
        return Pitch(Mixture(arrays["weights"], arrays["means"], arrays["variances"]), arrays["cohort"])
