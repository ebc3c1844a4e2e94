"""A text aligned with some speech, and weighed against the best free reading of the same frames."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from engine.asr.graphs import ANY_SPEECH, SILENCE
from engine.asr.utterance import FRAME_S, Mask, Utterance
from engine.asr.viterbi import Graph, Ints, Scores, end_scores, viterbi
from engine.frontend.features import Floats

WORST = 10.0
OTHER_SPEECH_S = 1.6
"""Or a quarter of the words' length: room for a false start, but not for a long recording that holds the words."""
_SURELY_SPEECH = np.log(0.2)
"""The log of a frame's chance of being silence. Breath and clatter pass for speech, but not so surely."""
_MOST_LOSS_BESIDE = 24.0
_SPAN_MARGIN = 2


@dataclass(frozen=True, slots=True)
class TextMatch:
    misfit: float
    said: Utterance | None = None
    """The answer with only the words left to score; None if they were wrong."""


class Span(NamedTuple):
    """The frames in which one word is said."""

    place: int
    first: int
    end: int


def spans_of(places: Ints, count: int) -> list[Span]:
    """Each run of frames that have one place, from 0 up to `count`."""
    edges = np.flatnonzero(np.diff(places, prepend=count, append=count)).tolist()
    return [Span(int(places[a]), a, b) for a, b in pairwise(edges) if 0 <= places[a] < count]


@dataclass(frozen=True, slots=True)
class Alignment:
    """For each frame on the best path through a graph: its column, its place in the text and its emission."""

    columns: Ints
    places: Ints
    along: Floats

    @property
    def in_words(self) -> Mask:
        return self.places >= 0

    def losses(self, rival: Alignment, count: int) -> Scores:
        """The log likelihood that each of `count` words loses to the rival reading."""
        inside = self.in_words
        return np.bincount(self.places[inside] % count, (rival.along - self.along)[inside], count).astype(float)

    def losses_beside(self, rival: Alignment, count: int) -> Scores:
        """The same for the frames between words, by the nearest word. A wrong word is often passed off as those."""
        inside, outside = np.flatnonzero(self.in_words), np.flatnonzero(~self.in_words)
        nearest = inside[np.searchsorted((inside[:-1] + inside[1:]) / 2, outside)]
        losses = np.bincount(self.places[nearest] % count, (rival.along - self.along)[outside], count)
        return np.minimum(losses, _MOST_LOSS_BESIDE)


def align(emissions: Floats, graph: Graph) -> Alignment | None:
    """None if the frames are too few for the graph."""
    if (path := viterbi(emissions, graph)) is None:
        return None
    columns = graph.column[path.nodes]
    return Alignment(columns, graph.word[path.nodes], emissions[np.arange(len(emissions)), columns])


def free_reading(emissions: Floats, loop: Graph) -> Alignment:
    reading = align(emissions, loop)
    assert reading is not None
    return reading


def blur_of(heard: Utterance, reading: Alignment) -> float:
    """What a free reading in English loses on each frame of speech. An accent or noise raises it."""
    return float((heard.emissions.max(1) - reading.along)[heard.speech].sum() / max(heard.speech.sum(), 1))


def frame_loss(heard: Utterance, text: Alignment) -> float:
    """What an English text loses on each of its frames to that frame's likeliest state."""
    return float(np.where(text.columns == ANY_SPEECH, 0, heard.emissions.max(1) - text.along)[text.in_words].mean())


def digit_scores(emissions: Floats, first: int, end: int, graph: Graph) -> Scores:
    """The log likelihood of each of the ten digits on these frames, by a graph from `one_digit`."""
    scores = np.full(10, -1e3)
    ends = np.isfinite(graph.end)
    frames = emissions[max(first - _SPAN_MARGIN, 0) : end + _SPAN_MARGIN]
    np.maximum.at(scores, graph.word[ends], end_scores(frames, graph)[ends])
    return scores


def words_heard(heard: Utterance, text: str, aligned: Alignment, misfit: float, *, english: bool = True) -> TextMatch:
    """The outcome of a check, which also fails if there is much speech beside the words."""
    speech = aligned.in_words & heard.speech
    other = np.sum(~aligned.in_words & (heard.frames.log_posteriors[:, SILENCE] < _SURELY_SPEECH))
    misfit = max(misfit, other / max(OTHER_SPEECH_S / FRAME_S, speech.sum() / 4))
    if misfit >= 1 or not speech.any():
        return TextMatch(float(np.clip(misfit, 1, WORST)))
    likeliest = heard.emissions[:, :ANY_SPEECH].argmax(1)
    states = np.where(english & (aligned.columns != ANY_SPEECH), aligned.columns, likeliest).astype(np.int32)
    return TextMatch(float(misfit), Utterance(heard.frames, speech, text, states, aligned.places))
