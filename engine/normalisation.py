"""Z-, H- and T-norm of any scorer's scores: `(score - mean) / deviation`, over a fixed cohort of other voices."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from engine.asr.utterance import Utterance
from engine.frontend.features import BANDS, Floats, cepstra
from engine.frontend.gmm import Mixture
from engine.scorer import Scorer

_RESPONSE_TERMS = 6
_LEAST_DEVIATION = 1e-3
"""A cohort agrees exactly on speech that holds nothing to score."""


def moments(cohort_scores: Floats) -> Floats:
    return np.array([cohort_scores.mean(), max(cohort_scores.std(), _LEAST_DEVIATION)], np.float32)


def standardised(scores: Floats, moments: Floats) -> Floats:
    """`moments` is a mean and a deviation, or a pair for each score."""
    return (scores - moments[..., 0]) / moments[..., 1]


def response_of(utterance: Utterance) -> Floats:
    """The broad shape of the mean spectrum, without its level: what a microphone and line do to any voice."""
    mean = utterance.frames.bands[utterance.speech].reshape(-1, BANDS).mean(0, keepdims=True)
    return cepstra(mean, 1 + _RESPONSE_TERMS)[:, 1:]


def microphone_of(utterance: Utterance, microphones: Mixture) -> int:
    """Calls carry no label, so each Gaussian of a mixture over responses is a type."""
    return int(microphones.joint(response_of(utterance))[0].argmax())


@dataclass(frozen=True, eq=False)
class ZNorm:
    """By the cohort's speech against the speaker's model. With `microphones` this is H-norm (Reynolds, 1997): the
    cohort has a group for each type, and the type of the test speech picks one.
    """

    scorer: Scorer[Any]
    cohort: Sequence[Sequence[Any]] = field(repr=False)
    """Groups of the scorer's observations."""
    microphones: Mixture | None = None
    cohort_files: Sequence[str] = ()

    @property
    def files(self) -> Sequence[str]:
        return (*self.scorer.files, *self.cohort_files)

    def observe(self, utterance: Utterance) -> tuple[Any, int]:
        return self.scorer.observe(utterance), microphone_of(utterance, self.microphones) if self.microphones else 0

    def enrol(self, observations: Sequence[tuple[Any, int]]) -> Floats:
        """The scorer's model, then a row for each group's mean and one for its deviation."""
        model = self.scorer.enrol([own for own, _ in observations])
        scores = (np.concatenate([self.scorer.score(voice, model[None]) for voice in group]) for group in self.cohort)
        rows = np.multiply.outer(np.concatenate([moments(group) for group in scores]), np.ones_like(model[0]))
        return np.concatenate([model, rows])

    def score(self, observation: tuple[Any, int], models: Floats) -> Floats:
        own, group = observation
        first = -2 * len(self.cohort)
        kept = models[:, first:].reshape(len(models), len(self.cohort), 2, -1)[:, group, :, 0]
        return standardised(self.scorer.score(own, models[:, :first]), kept)


@dataclass(frozen=True, eq=False)
class TNorm:
    """By the same speech against the cohort's models (Auckenthaler et al., 2000)."""

    scorer: Scorer[Any]
    cohort: Floats = field(repr=False)

    @property
    def files(self) -> Sequence[str]:
        return self.scorer.files

    def observe(self, utterance: Utterance) -> tuple[Any, Floats]:
        own = self.scorer.observe(utterance)
        return own, moments(self.scorer.score(own, self.cohort))

    def enrol(self, observations: Sequence[tuple[Any, Floats]]) -> Floats:
        return self.scorer.enrol([own for own, _ in observations])

    def score(self, observation: tuple[Any, Floats], models: Floats) -> Floats:
        return standardised(self.scorer.score(observation[0], models), observation[1])
