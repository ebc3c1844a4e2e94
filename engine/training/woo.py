"""Train Woo's PCA and background mixtures for each number of cepstra, and choose the cohorts for normalising."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

from engine.asr.lexicon import PHONES
from engine.asr.utterance import Utterance
from engine.frontend.features import Floats
from engine.normalisation import microphone_of, response_of
from engine.scorers.adaptation import stacked
from engine.scorers.woo import CEPSTRA_CHOICES, background_file, woo
from engine.scorers.woo_observations import OBSERVATIONS, Kind
from engine.scorers.woo_variants import ANSWERS, MICROPHONES, SPEAKERS, save_cohort
from engine.training.augmented_corpus import Voices
from engine.training.mixture_fitting import fit_mixture

DIMENSIONS = 50
PHONE_GAUSSIANS, FRAME_GAUSSIANS = 4, 64
MICROPHONE_TYPES = 3
_FRAME_STRIDE = 31
_BORROWED = 40
"""Observations of any phone that each phone's mixture is also fitted to, so that a rare one stays broad."""


def fit_background(voices: Sequence[Utterance], kind: Kind, cepstra: int) -> dict[str, Floats]:
    stride, classes, gaussians = (
        (_FRAME_STRIDE, 1, FRAME_GAUSSIANS) if kind == "frames" else (1, len(PHONES), PHONE_GAUSSIANS)
    )
    observed = ([part[::stride].copy() for part in OBSERVATIONS[kind](voice, cepstra)] for voice in voices)
    vectors, phones = map(np.concatenate, zip(*observed, strict=True))
    # Standardised first, or the components are all energy and low cepstra, which tell words apart and not voices.
    centre, spread = vectors.mean(0), vectors.std(0)
    pca = PCA(DIMENSIONS, svd_solver="covariance_eigh").fit((vectors - centre) / spread)
    projection = (pca.components_ / spread).T / np.sqrt(pca.explained_variance_)
    reduced = (vectors - centre) @ projection
    borrowed = np.random.default_rng(0).choice(reduced, _BORROWED)
    fits = [fit_mixture(np.vstack([reduced[phones == phone], borrowed]), gaussians) for phone in range(classes)]
    counts = np.bincount(phones, minlength=classes) + 1
    arrays = {"centre": centre, "projection": projection, "priors": counts / counts.sum(), **asdict(stacked(fits))}
    return {f"{kind}_{name}": array.astype(np.float16) for name, array in arrays.items()}


def train_woo(voices: Voices, models: Path) -> None:
    everybody = [
        *voices.draw({"librispeech": 300, "speechocean": 128, "an4": 84}, 15, seed=2),
        *voices.draw({"commands": 800}, 3, seed=3),
    ]
    for cepstra in CEPSTRA_CHOICES:
        arrays = {
            name: array for kind in OBSERVATIONS for name, array in fit_background(everybody, kind, cepstra).items()
        }
        np.savez_compressed(models / background_file(cepstra), allow_pickle=False, **arrays)

    system = woo(folder=models)
    answers = list(voices.draw({"librispeech": 90, "speechocean": 30, "an4": 45, "commands": 45}, 3, seed=4))
    save_cohort(models / ANSWERS, system, answers)
    speakers = list(voices.draw({"librispeech": 30, "speechocean": 15, "an4": 25}, 15, seed=5))
    save_cohort(models / SPEAKERS, system, speakers)
    microphones = fit_mixture(np.concatenate([response_of(voice) for voice in everybody]), MICROPHONE_TYPES)
    types = [microphone_of(voice, microphones) for voice in answers]
    np.savez(models / MICROPHONES, types=types, **asdict(microphones))
