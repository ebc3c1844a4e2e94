"""The speaker-independent phone HMMs."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from engine.asr.graphs import phone_loop
from engine.asr.viterbi import Graph
from engine.frontend.features import Floats
from engine.frontend.gmm import Mixture
from engine.models import MODELS

CEPSTRA = 13
"""The HMMs observe this many cepstra, mean removed, and their deltas."""


@dataclass(frozen=True)
class PhoneModels:
    states: Mixture
    log_bigram: Floats

    @cached_property
    def loop(self) -> Graph:
        return phone_loop(self.log_bigram)

    def save(self, path: Path) -> None:
        states = self.states
        np.savez(path, weights=states.weights, means=states.means, variances=states.variances, bigram=self.log_bigram)


@cache
def phone_models(path: Path = MODELS / "phones.npz") -> PhoneModels:
    with np.load(path) as arrays:
        return PhoneModels(Mixture(arrays["weights"], arrays["means"], arrays["variances"]), arrays["bigram"])
