"""Speakers are also enrolled in added noise, and a noisy answer is scored against that model.

Noise hides the weak parts of speech. Hiding them in the enrolment too compares like with like.
"""

import numpy as np

from engine.asr.utterance import Utterance
from engine.asr.utterance_stream import hear

_ADDED_SNR_DB = 17.0
_SLOPE = 0.6 ** np.arange(12)
_CLEAN_DB, _NOISY_DB, _MOST = 32.0, 20.0, 0.85


def in_noise(take: Utterance) -> Utterance:
    """The same frames count as speech: they are better found on the cleaner original."""
    samples = take.frames.samples.ravel()
    noise = np.convolve(np.random.default_rng(0).standard_normal(len(samples) + len(_SLOPE) - 1), _SLOPE, "valid")
    noise *= 32768 * 10 ** ((take.level_dbfs - _ADDED_SNR_DB) / 20) / np.linalg.norm(_SLOPE)
    return Utterance(hear((samples + noise).clip(-32768, 32767).astype(np.int16)).frames, take.speech)


def noisiness(heard: Utterance) -> float:
    """The weight of the model that was enrolled in noise."""
    return _MOST * min(max((_CLEAN_DB - heard.snr_db) / (_CLEAN_DB - _NOISY_DB), 0), 1)
