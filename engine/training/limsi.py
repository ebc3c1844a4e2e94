"""Train the 32-Gaussian baseline and everybody's pitch, and enrol the cohort that the posterior sums over."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from engine.asr.phones import CEPSTRA, phone_models
from engine.asr.utterance import Utterance
from engine.frontend.features import Floats
from engine.frontend.gmm import Mixture
from engine.scorers.adaptation import adapt, packed, stacked
from engine.scorers.limsi import RELEVANCE
from engine.scorers.limsi_lattice import Lattice, one_state_lattice, phone_lattice
from engine.scorers.pitch import log_pitch, pitch_model
from engine.training.augmented_corpus import Voices
from engine.training.mixture_fitting import fit_mixture

BASELINE_GAUSSIANS = 32
COHORT = {"librispeech": 80, "speechocean": 20, "an4": 20}
COHORT_S = 25


def _enrolled(voices: Sequence[Utterance], lattice: Callable[[Utterance], Lattice], mixtures: Mixture) -> Floats:
    return np.array([adapt([lattice(voice).aligned], mixtures.weights.size, RELEVANCE) for voice in voices])


def train_limsi(voices: Voices, models: Path) -> None:
    cohort = list(voices.draw(COHORT, COHORT_S, seed=1))
    states = phone_models(models / "phones.npz").states
    shifts = _enrolled(cohort, partial(phone_lattice, states), states)
    np.savez_compressed(models / "limsi.npz", cohort=packed(shifts))

    frames = np.concatenate([voice.cepstra(CEPSTRA)[voice.speech.repeat(2)][::6] for voice in cohort])
    mixture = stacked([fit_mixture(frames, BASELINE_GAUSSIANS)])
    shifts = _enrolled(cohort, partial(one_state_lattice, mixture), mixture)
    np.savez_compressed(models / "baseline.npz", cohort=packed(shifts), **asdict(mixture))

    pitches = [log_pitch(voice) for voice in cohort]
    everybody = fit_mixture(np.concatenate(pitches)[:, None], 1)
    np.savez(models / "pitch.npz", cohort=[pitch_model(own, everybody) for own in pitches], **asdict(everybody))
