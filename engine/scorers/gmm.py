"""A background mixture with each speaker's means adapted by MAP (Reynolds et al., 2000)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.asr.utterance import Utterance
from engine.frontend.features import Floats
from engine.frontend.gmm import Mixture, map_shift
from engine.models import MODELS
from engine.scorers.embedding import unit

CEPSTRA = 13
RELEVANCE = 4.0


def observed_frames(utterance: Utterance) -> Floats:
    return utterance.cepstra(CEPSTRA)[utterance.speech.repeat(2), 1:]


@dataclass(frozen=True)
class Statistics:
    counts: Floats
    sums: Floats
    direction: Floats


@dataclass(frozen=True, eq=False)
class Gmm:
    """Scores are the cosine between MAP shifts in the metric of the KL bound, `sqrt(w_k) (m_k - u_k) / sigma_k`
    (Campbell et al., 2006), less the `nuisance` directions in which lines and sessions move one speaker.
    """

    background: Mixture
    nuisance: Floats
    files: Sequence[str] = ("gmm.npz",)

    def supervector(self, counts: Floats, sums: Floats) -> Floats:
        metric = np.sqrt(self.background.weights[:, None] / self.background.variances)
        shifts: Floats = (map_shift(counts, sums, RELEVANCE) * metric).ravel()
        return shifts

    def _direction(self, counts: Floats, sums: Floats) -> Floats:
        shifts = self.supervector(counts, sums)
        return unit(shifts - self.nuisance @ shifts @ self.nuisance)

    def observe(self, utterance: Utterance) -> Statistics:
        counts, sums = self.background.statistics(observed_frames(utterance))
        return Statistics(counts, sums, self._direction(counts, sums))

    def enrol(self, observations: Sequence[Statistics]) -> Floats:
        return self._direction(np.sum([o.counts for o in observations], 0), np.sum([o.sums for o in observations], 0))

    def score(self, observation: Statistics, models: Floats) -> Floats:
        return models @ observation.direction


def gmm() -> Gmm:
    with np.load(MODELS / "gmm.npz") as arrays:
        background = Mixture(arrays["weights"], arrays["means"], arrays["variances"])
        return Gmm(background, arrays["nuisance"].astype(np.float32))
