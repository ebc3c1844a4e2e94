"""Callers who speak any language that espeak-ng has, never twice in the same way."""

import shutil
import subprocess
from functools import cache
from io import BytesIO
from random import Random

import numpy as np
import pytest
import soundfile
import soxr

from engine import Take
from engine.audio import RATE
from engine.policy import enrolment_strings

SPANISH = "es+m3"
needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")


def spoken(voice, *phrases, snr_db=35, seed=0):
    """Each phrase has a speed and a pitch of its own, and all are in one noise."""
    rng = np.random.default_rng([seed, *" ".join(phrases).encode()])
    parts = [np.zeros(RATE // 3)]
    for phrase in phrases:
        manner = ["-s", str(rng.integers(120, 180)), "-p", str(rng.integers(42, 58))]
        run = subprocess.run(["espeak-ng", "-v", voice, *manner, "--stdout", phrase], capture_output=True, check=True)
        parts.append(soxr.resample(*soundfile.read(BytesIO(run.stdout)), RATE))
    sound = np.concatenate(parts)
    sound += rng.standard_normal(len(sound)) * sound.std() * 10 ** (-snr_db / 20)
    return (sound * 15000 / np.abs(sound).max()).astype(np.int16)


def digits_in(voice, digits, *, group=4, **options):
    """With a `group` of 1, the string is joined from single digits."""
    return spoken(voice, *(" ".join(digits[at : at + group]) for at in range(0, len(digits), group)), **options)


@cache
def digit_takes(voice=SPANISH, language="es", group=4):
    strings = enrolment_strings(random=Random(voice))
    return [Take.of_recording(digits_in(voice, digits, group=group), digits, language) for digits in strings]
