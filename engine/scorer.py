"""Scorers are pure: observe an utterance once, then enrol it or score it against any number of speakers."""

from collections.abc import Sequence
from typing import Protocol

from engine.asr.utterance import Utterance
from engine.frontend.features import Floats


class Scorer[Observation](Protocol):
    @property
    def files(self) -> Sequence[str]:
        """The shipped models that its speaker models depend on, besides the network."""

    def observe(self, utterance: Utterance) -> Observation: ...

    def enrol(self, observations: Sequence[Observation]) -> Floats:
        """A speaker's model, of the same shape for every speaker."""

    def score(self, observation: Observation, models: Floats) -> Floats:
        """One score for each model along the first axis. Each depends on its own model alone."""
