"""Phone-adaptive scores of frames, segments and landmarks, and their weighted sum (Woo, 2005)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from engine.asr.utterance import Utterance
from engine.asr.viterbi import Ints
from engine.errors import InputError
from engine.frontend.features import Floats
from engine.frontend.gmm import Mixture
from engine.models import MODELS
from engine.scorers.adaptation import GaussianPosteriors, adapt
from engine.scorers.woo_observations import OBSERVATIONS, Kind, Vectors

CEPSTRA_CHOICES = (14, 20, 24, 26)
CEPSTRA, TAU = 24, 5.0
WEIGHTS: Mapping[Kind, float] = {"segments": 0.6, "landmarks": 0.4}
RELEVANCE = 6.0
_KEPT_GAUSSIANS = 4


def background_file(cepstra: int) -> str:
    return f"woo-{cepstra}.npz"


@dataclass(frozen=True, eq=False)
class Background:
    """Everybody's speech, for one kind of observation: its PCA, and a mixture for each phone."""

    centre: Floats
    projection: Floats
    phones: Mixture
    priors: Floats

    @cached_property
    def merged(self) -> Mixture:
        """`P(x) = sum_p P(p) P(x|p)`. It has the phones' Gaussians, so a speaker's shifts give their global mixture."""
        phones, shape = self.phones, (1, self.phones.weights.size, -1)
        weights = (self.priors[:, None] * phones.weights).reshape(1, -1)
        return Mixture(weights, phones.means.reshape(shape), phones.variances.reshape(shape))


@dataclass(frozen=True, slots=True)
class WooObservation:
    phones: Ints
    by_phone: GaussianPosteriors
    overall: GaussianPosteriors


def phone_adaptive(by_phone: Floats, overall: Floats, seen: Floats, tau: float) -> Floats:
    """`mean_x log(w P(x|S,p)/P(x|p) + (1 - w) P(x|S)/P(x))`, with `w = n / (n + tau)` for a phone seen `n` times."""
    weights = seen / np.maximum(seen + tau, 1)
    scores: Floats = np.log(weights * by_phone + (1 - weights) * overall).sum(1) / max(seen.shape[1], 1)
    return scores


@dataclass(frozen=True, eq=False)
class PhoneAdaptive:
    """A model is a row of shifts for each Gaussian, and a last row that counts the phones."""

    kind: Kind
    cepstra: int
    background: Background
    tau: float = TAU

    @property
    def files(self) -> Sequence[str]:
        return (background_file(self.cepstra),)

    @property
    def rows(self) -> int:
        return self.background.phones.weights.size + 1

    def reduced(self, utterance: Utterance) -> Vectors:
        vectors, phones = OBSERVATIONS[self.kind](utterance, self.cepstra)
        return (vectors - self.background.centre) @ self.background.projection, phones

    def weigh(self, vectors: Floats, phones: Ints) -> WooObservation:
        rows = np.arange(len(phones), dtype=np.int32)
        by_phone = GaussianPosteriors.of(self.background.phones, vectors, rows, phones, _KEPT_GAUSSIANS)
        overall = GaussianPosteriors.of(self.background.merged, vectors, rows, np.zeros_like(rows), _KEPT_GAUSSIANS)
        return WooObservation(phones, by_phone, overall)

    def observe(self, utterance: Utterance) -> WooObservation:
        return self.weigh(*self.reduced(utterance))

    def enrol(self, observations: Sequence[WooObservation]) -> Floats:
        shifts = adapt([one.by_phone for one in observations], self.rows - 1, RELEVANCE)
        seen = np.bincount(np.concatenate([one.phones for one in observations]), minlength=shifts.shape[1])
        return np.vstack([shifts, seen.astype(np.float32)])

    def score(self, observation: WooObservation, models: Floats) -> Floats:
        seen = models[:, -1, observation.phones]
        return phone_adaptive(observation.by_phone.ratios(models), observation.overall.ratios(models), seen, self.tau)


@dataclass(frozen=True, eq=False)
class Woo:
    """`sum_k weight_k score_k`. A model is the parts' models, one under the other."""

    parts: Sequence[PhoneAdaptive]
    weights: Sequence[float]

    @property
    def files(self) -> Sequence[str]:
        return self.parts[0].files

    def observe(self, utterance: Utterance) -> list[WooObservation]:
        return [part.observe(utterance) for part in self.parts]

    def enrol(self, observations: Sequence[list[WooObservation]]) -> Floats:
        by_part = zip(*observations, strict=True)
        return np.vstack([part.enrol(own) for part, own in zip(self.parts, by_part, strict=True)])

    def score(self, observation: list[WooObservation], models: Floats) -> Floats:
        scores = np.zeros(len(models), np.float32)
        for part, weight, own in zip(self.parts, self.weights, observation, strict=True):
            scores += weight * part.score(own, np.ascontiguousarray(models[:, : part.rows]))
            models = models[:, part.rows :]
        return scores


def _background(path: Path, kind: Kind) -> Background:
    with np.load(path) as arrays:
        own = {name.removeprefix(f"{kind}_"): arrays[name].astype(np.float32) for name in arrays if kind in name}
    phones = Mixture(own["weights"], own["means"], own["variances"])
    return Background(own["centre"], own["projection"], phones, own["priors"])


def woo(
    weights: Mapping[Kind, float] = WEIGHTS, tau: float = TAU, cepstra: int = CEPSTRA, folder: Path = MODELS
) -> Woo:
    """By default the thesis's final system."""
    if not weights or not set(weights) <= set(OBSERVATIONS):
        raise InputError(f"give weights for one or more of {', '.join(OBSERVATIONS)}")
    if cepstra not in CEPSTRA_CHOICES:
        raise InputError(f"there are models for {', '.join(map(str, CEPSTRA_CHOICES))} cepstra, and not for {cepstra}")
    if not tau >= 0:
        raise InputError(f"tau is {tau}, and must be 0 or more")
    path = folder / background_file(cepstra)
    return Woo([PhoneAdaptive(kind, cepstra, _background(path, kind), tau) for kind in weights], [*weights.values()])
