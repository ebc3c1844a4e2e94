"""Phone HMMs for each speaker, scored by the posterior among a cohort (Gauvain, Lamel and Prouts)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from engine.asr.phones import phone_models
from engine.asr.utterance import Utterance
from engine.asr.viterbi import Ints
from engine.frontend.features import FRAMES_PER_S, Floats
from engine.frontend.gmm import Mixture
from engine.models import MODELS
from engine.scorers.adaptation import adapt, unpacked
from engine.scorers.limsi_lattice import Lattice, one_state_lattice, phone_lattice

RELEVANCE = 8.0
MOST_FRAMES = 6 * FRAMES_PER_S
"""Longer speech counts as this long, or an impostor who merely beats the cohort could talk their way in."""
_PRUNE_FRAMES = FRAMES_PER_S // 2


def log_posterior_odds(claimed: Floats, others: Floats, exponent: float) -> Floats:
    """`log P / (1 - P)` for `P = f(x|claimed)^g / sum_s f(x|s)^g`, from log likelihoods. The sum has the claimed too.

    The odds rank trials as `P` does, and do not round to 1.
    """
    odds: Floats = exponent * claimed - np.logaddexp.reduce(exponent * others)
    return odds


@dataclass(eq=False)
class LimsiObservation:
    lattice: Lattice
    rivals: Floats | None = None
    """The cohort's short list, decoded at the first score: enrolment has no use for it."""


@dataclass(frozen=True, eq=False)
class Limsi:
    lattice: Callable[[Utterance], Lattice]
    cohort: Floats = field(repr=False)
    files: Sequence[str]
    exponent: float = 0.02
    beam: float = 60.0
    """How far a speaker's log likelihood may fall behind the leader's."""
    kept: int = 5

    def observe(self, utterance: Utterance) -> LimsiObservation:
        return LimsiObservation(self.lattice(utterance))

    def enrol(self, observations: Sequence[LimsiObservation]) -> Floats:
        return adapt([one.lattice.aligned for one in observations], self.cohort.shape[1], RELEVANCE)

    def short_list(self, observation: LimsiObservation, models: Floats) -> tuple[Ints, Floats]:
        """The likeliest few models' places and log likelihoods, best first.

        All follow the shared alignment in step, and every half second those outside the beam drop out, unless too
        few would be left. The best `kept` are then decoded along their own paths.
        """
        aligned = observation.lattice.aligned
        alive, totals = np.arange(len(models), dtype=np.int32), np.zeros(len(models), np.float32)
        for start in range(0, len(aligned), _PRUNE_FRAMES):
            totals += np.log(aligned[start : start + _PRUNE_FRAMES].ratios(models, alive)).sum(1)
            order = np.argsort(-totals)[: max(np.count_nonzero(totals >= totals.max() - self.beam), self.kept)]
            alive, totals = alive[order], totals[order]
        decoded = observation.lattice.decode(models[alive[: self.kept]])
        order = np.argsort(-decoded)
        return alive[order], decoded[order]

    def score(self, observation: LimsiObservation, models: Floats) -> Floats:
        if observation.rivals is None:
            observation.rivals = self.short_list(observation, self.cohort)[1]
        exponent = self.exponent * MOST_FRAMES / max(len(observation.lattice.aligned), MOST_FRAMES)
        return log_posterior_odds(observation.lattice.decode(models), observation.rivals, exponent)


def limsi() -> Limsi:
    """Text-dependent for an utterance with a text, and text-independent for one without."""
    with np.load(MODELS / "limsi.npz") as arrays:
        return Limsi(partial(phone_lattice, phone_models().states), unpacked(arrays["cohort"]), ("phones.npz",))


def baseline() -> Limsi:
    """The same front end, cohort and score, with one mixture of 32 Gaussians in place of the phone models."""
    with np.load(MODELS / "baseline.npz") as arrays:
        mixture = Mixture(arrays["weights"], arrays["means"], arrays["variances"])
        return Limsi(partial(one_state_lattice, mixture), unpacked(arrays["cohort"]), ("baseline.npz",))
