"""What a random handset and its codec do to sound. Training and multistyle enrolment both use it."""

from io import BytesIO

import numpy as np
import soundfile
from numpy.random import Generator

from engine.audio import RATE
from engine.frontend.features import BIN_HZ, Floats

_MEL_PLACE = np.log1p(BIN_HZ / 700) / np.log1p(BIN_HZ[-1] / 700)

_RIPPLES = np.cos(np.pi * np.arange(1, 17)[:, None] * _MEL_PLACE) / np.arange(1, 17)[:, None]


def colour(rng: Generator, depth_db: float) -> Floats:
    """A smooth random gain for each bin."""
    gains: Floats = (10 ** (depth_db * rng.standard_normal(len(_RIPPLES)) @ _RIPPLES / 20)).astype(np.float32)
    return gains


def telephone_band(rng: Generator) -> Floats:
    low = (rng.uniform(40, 380) / np.maximum(BIN_HZ, 1)) ** (2 * rng.integers(1, 5))
    high = (BIN_HZ / rng.uniform(2700, 4100)) ** (2 * rng.integers(4, 20))
    gains: Floats = (((1 + low) * (1 + high)) ** -0.5).astype(np.float32)
    return gains


def through_gsm(samples: Floats) -> Floats:
    encoded = BytesIO()
    soundfile.write(encoded, samples / (2 * np.abs(samples).max() + 1), RATE, "GSM610", format="WAV")
    encoded.seek(0)
    decoded: Floats = soundfile.read(encoded, len(samples), dtype="float32")[0]
    return decoded
