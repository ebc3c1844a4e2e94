"""Train the background mixture, and find the directions in which lines, words and sessions move one speaker."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.utils.extmath import randomized_svd

from engine.asr.graphs import SILENCE
from engine.asr.viterbi import Ints
from engine.frontend.features import Floats, cepstra, with_deltas
from engine.scorers.embedding import unit
from engine.scorers.gmm import CEPSTRA, Gmm
from engine.training.batches import UNKNOWN, Batches
from engine.training.config import Recipe
from engine.training.mixture_fitting import fit_mixture

COMPONENTS = 256
NUISANCES = 40
_VOICES, _LINES_EACH = 900, 4
LINES = Recipe(pitch_spread_percent=0, noisy_share=0.15, room_share=0.15)
"""Milder than the network's: a mixture cannot learn to see through them."""


def _frames(bands: Floats, states: Ints) -> Floats:
    """As `observed_frames` makes them, with the alignment in place of the network to say what is speech."""
    speech, frames = states != SILENCE, cepstra(bands, CEPSTRA)
    return with_deltas(frames - frames[speech].mean(0))[speech, 1:]


def _examples(batches: Batches) -> Iterator[tuple[int, Floats]]:
    for voice, bands, states in batches.voices_on_lines(_VOICES, _LINES_EACH):
        if UNKNOWN not in states and np.sum(states != SILENCE) > 100:
            yield voice, _frames(bands, states)


def train_gmm(batches: Batches, models: Path) -> None:
    examples = list(_examples(batches))
    background = fit_mixture(np.concatenate([frames[::12] for _, frames in examples]), COMPONENTS, 30)
    plain = Gmm(background, np.zeros(0, np.float32))
    voices = defaultdict(list)
    for voice, frames in examples:
        voices[voice].append(unit(plain.supervector(*background.statistics(frames))))
    # Nuisance attribute projection (Solomonoff et al., 2005).
    deviations = np.concatenate([own - np.mean(own, 0) for own in voices.values()])
    nuisance = randomized_svd(deviations, NUISANCES, random_state=0)[2].astype(np.float16)
    np.savez(
        models / "gmm.npz",
        weights=background.weights,
        means=background.means,
        variances=background.variances,
        nuisance=nuisance,
    )
