"""A speaker's own ten digits, in any language. Each is a chain of states, averaged from the times that they said it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.asr.alignment import align, digit_scores
from engine.asr.graphs import SILENCE, Lengths, one_digit, template_graph
from engine.asr.utterance import Utterance, by_phone
from engine.frontend.features import Floats

VERSION = b"own digits 1"
"""Part of a model's id. Change it with anything that gives stored digits another meaning."""
FRAMES_PER_STATE = 1.25
_FEWEST_STATES, _MOST_STATES = 6, 24
_CEPSTRA = 13
_SOUNDS_SHARE = 0.3
_SHARPNESS = 10.0
"""Turns the cosine of a frame and a state into a log likelihood."""
_PAUSE_COSINE = 0.8
"""A sure pause fits silence about as well as a good frame fits its state."""
_ANY_SPEECH_COST = 2.0
_ROUNDS = 2
_ODD_WEIGHT = 0.1


def unit(rows: Floats) -> Floats:
    scaled: Floats = rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + np.float32(1e-6))
    return scaled


def traits_of(heard: Utterance) -> Floats:
    """`[frame, trait]`: the phones that the network hears, and the cepstra, which tell apart sounds that English lacks.

    The cepstra of a pause are only the line's, so they fade out there.
    """

    def make() -> Floats:
        states = np.exp(heard.frames.log_posteriors)
        pause, phones = states[:, : SILENCE + 1], by_phone(states[:, SILENCE + 1 :])
        cepstra = heard.cepstra(_CEPSTRA).reshape(len(states), 2, -1).mean(1)
        shapes = unit(cepstra / (cepstra[heard.speech].std(0) + 1e-3)) * np.sqrt(np.maximum(1 - pause, 0))
        sounds = np.sqrt(np.hstack([pause, phones]))
        return np.hstack([sounds * _SOUNDS_SHARE**0.5, shapes * (1 - _SOUNDS_SHARE) ** 0.5], dtype=np.float32)

    return heard.derived(traits_of, make)


def pauses_in(traits: Floats) -> Floats:
    """`[frame, 1]`: the chance that each frame is silence."""
    return (np.square(traits[:, : SILENCE + 1]) / _SOUNDS_SHARE).astype(np.float32)


def likelihoods(traits: Floats, states: Floats) -> Floats:
    """`[frame, state]`. Only the direction of a state's traits counts, so it may be a sum."""
    logs: Floats = _SHARPNESS * traits @ unit(states).T
    return logs


def _emissions(traits: Floats, states: Floats) -> Floats:
    spoken = likelihoods(traits, states)
    pause, any_speech = _SHARPNESS * _PAUSE_COSINE * pauses_in(traits), spoken.max(1, keepdims=True) - _ANY_SPEECH_COST
    return np.hstack([pause, spoken, any_speech])


@dataclass(frozen=True, eq=False, repr=False)
class OwnDigits:
    states: Floats
    """Those of all ten digits, in order. They are stored as 16-bit floats, in 32 kB at most."""
    lengths: Lengths

    def emissions(self, heard: Utterance) -> Floats:
        return heard.derived(self, lambda: _emissions(traits_of(heard), self.states))


class Example(NamedTuple):
    """One saying of a digit."""

    digit: int
    traits: Floats
    noisy: Floats
    """The traits of the same frames in added noise."""


def learn(examples: Sequence[Example]) -> tuple[OwnDigits, list[bool]]:
    """The digits, and whether each example is recognised by the others. Every digit must have an example.

    One that is not recognised was probably another word, and counts for little.
    """
    groups = [[one for one in examples if one.digit == digit] for digit in range(10)]
    shares = [_shares(group) for group in groups]
    sums = [own.sum(0) for own in shares]
    lengths = tuple(map(len, sums))

    def recognised(digit: int, one: Example, share: Floats) -> bool:
        others = np.concatenate([total - share if place == digit else total for place, total in enumerate(sums)])
        scores = digit_scores(_emissions(one.traits, others), 0, len(one.traits), one_digit(lengths))
        return len(groups[digit]) == 1 or bool(scores.argmax() == digit)

    known = [
        [recognised(digit, one, share) for one, share in zip(groups[digit], shares[digit], strict=True)]
        for digit in range(10)
    ]
    states = [np.tensordot(np.add(sure, _ODD_WEIGHT), own, 1) for sure, own in zip(known, shares, strict=True)]
    stored = unit(np.concatenate(states)).astype(np.float16).astype(np.float32)
    return OwnDigits(stored, lengths), [known[one.digit].pop(0) for one in examples]


def _shares(examples: Sequence[Example]) -> Floats:
    """`[example, state, trait]`: one digit's examples, each warped onto the mean of them all."""
    frames = np.median([len(one.traits) for one in examples])
    count = int(np.clip(round(frames / FRAMES_PER_STATE), _FEWEST_STATES, _MOST_STATES))
    both = [one.traits + one.noisy for one in examples]
    shares = np.array([own[((np.arange(count) + 0.5) * len(own) / count).astype(int)] for own in both])
    graph = template_graph(count)
    for _ in range(_ROUNDS):
        total = shares.sum(0)
        for one, own, share in zip(examples, both, shares, strict=True):
            if aligned := align(likelihoods(one.traits, total), graph):
                held = np.unique(aligned.columns)
                weights = aligned.columns == held[:, None]
                share[held] = weights @ own / weights.sum(1, keepdims=True)
    return shares
