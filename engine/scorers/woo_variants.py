"""Woo's final system with each normalisation, or with multistyle enrolment, and the cohorts that they use."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine.asr.utterance import Utterance
from engine.frontend.gmm import Mixture
from engine.models import MODELS
from engine.multistyle import Multistyle
from engine.normalisation import TNorm, ZNorm
from engine.scorers.adaptation import packed, unpacked
from engine.scorers.woo import Woo, WooObservation, woo

ANSWERS, SPEAKERS, MICROPHONES = "woo-answers.npz", "woo-speakers.npz", "woo-microphones.npz"


def save_cohort(path: Path, system: Woo, voices: Sequence[Utterance]) -> None:
    """Observations after PCA, which are far smaller than their evidence or the voices' models."""
    vectors, phones = zip(*(part.reduced(voice) for voice in voices for part in system.parts), strict=True)
    ends = np.cumsum([len(own) for own in phones])
    np.savez_compressed(path, vectors=packed(np.concatenate(vectors)), phones=np.concatenate(phones), ends=ends)


def read_cohort(path: Path, system: Woo) -> list[list[WooObservation]]:
    with np.load(path) as arrays:
        cuts = arrays["ends"][:-1]
        pieces = zip(np.split(unpacked(arrays["vectors"]), cuts), np.split(arrays["phones"], cuts), strict=True)
        voices = len(arrays["ends"]) // len(system.parts)
    return [[part.weigh(*next(pieces)) for part in system.parts] for _ in range(voices)]


def woo_znorm() -> ZNorm:
    system = woo()
    return ZNorm(system, [read_cohort(MODELS / ANSWERS, system)], cohort_files=(ANSWERS,))


def woo_hnorm() -> ZNorm:
    system = woo()
    voices = read_cohort(MODELS / ANSWERS, system)
    with np.load(MODELS / MICROPHONES) as arrays:
        microphones, types = Mixture(arrays["weights"], arrays["means"], arrays["variances"]), arrays["types"]
    groups = [[voices[place] for place in np.flatnonzero(types == kind)] for kind in range(len(microphones.weights))]
    return ZNorm(system, groups, microphones, (ANSWERS, MICROPHONES))


def woo_tnorm() -> TNorm:
    system = woo()
    return TNorm(system, np.array([system.enrol([voice]) for voice in read_cohort(MODELS / SPEAKERS, system)]))


def woo_multistyle() -> Multistyle:
    return Multistyle(woo())
