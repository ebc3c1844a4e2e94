"""The cosine between speaker embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from engine.asr.utterance import Utterance
from engine.frontend.features import Floats


def unit(vector: Floats) -> Floats:
    return np.divide(vector, np.sqrt(vector @ vector) + np.float32(1e-12))


@dataclass(frozen=True, eq=False)
class Cosine:
    embed: Callable[[Utterance], Floats]
    files: Sequence[str] = ()

    def observe(self, utterance: Utterance) -> tuple[Floats, float]:
        return self.embed(utterance), utterance.speech_s

    def enrol(self, observations: Sequence[tuple[Floats, float]]) -> Floats:
        return unit(np.sum([embedding * seconds for embedding, seconds in observations], 0))

    def score(self, observation: tuple[Floats, float], models: Floats) -> Floats:
        return models @ unit(observation[0])


def taught() -> Cosine:
    return Cosine(lambda heard: heard.summary.taught)


def labelled() -> Cosine:
    return Cosine(lambda heard: heard.summary.labelled)
