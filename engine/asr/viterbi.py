"""The one Viterbi search. Text check, forced alignment, passphrase and phone loop differ only in its inputs."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.frontend.features import Floats
from engine.jit import kernel

Ints = NDArray[np.int32]
Scores = NDArray[np.float64]
Arcs = tuple[Ints, Floats, Floats, Ints, Ints, Ints, Floats]

MOST_POINTERS = 8_000_000
"""A search that needs no more than this, as every answer in a call does, is made in one pass."""


@dataclass(frozen=True, slots=True)
class Graph:
    """Nodes that each emit one column of the emissions. Weights are logs, and -inf forbids."""

    column: Ints
    word: Ints
    """Each node's place in the text, or a negative mark for what lies between words."""
    step: Floats
    """Each node may be held at no cost, and is entered from the node before it at this weight."""
    skip: Floats
    """The same for the node two before it."""
    joins: Ints
    """The nodes that have other arcs. `joins[n]` is entered by those from `first_arc[n]` up to `first_arc[n + 1]`."""
    first_arc: Ints
    source: Ints
    weight: Floats
    start: Floats
    end: Floats

    @property
    def arcs(self) -> Arcs:
        return self.column, self.step, self.skip, self.joins, self.first_arc, self.source, self.weight


@dataclass(frozen=True, slots=True)
class Path:
    log_likelihood: float
    nodes: Ints


@kernel
def _advance(scores: Scores, emissions: Floats, arcs: Arcs, back: Ints) -> Scores:
    """The nodes' scores after these frames, given those before. `back[t, node]` is set to where it was entered from.

    Most arcs are steps and skips, and the processor takes several nodes' at once.
    """
    column, step, skip, joins, first_arc, source, weight = arcs
    padded, entered = np.full(len(column) + 2, -np.inf), np.empty(len(column))
    now, one_before, two_before = padded[2:], padded[1:-1], padded[:-2]
    for node in range(len(column)):
        now[node] = scores[node]
    for t in range(len(emissions)):
        emitted, origins = emissions[t], back[t]
        for node in range(len(column)):
            held, stepped, skipped = now[node], one_before[node] + step[node], two_before[node] + skip[node]
            best = max(held, stepped)
            origins[node] = node - (2 if skipped > best else 1 if stepped > held else 0)
            entered[node] = max(best, skipped)
        for join in range(len(joins)):
            at = np.uint32(joins[join])
            if emitted[np.uint32(column[at])] == -np.inf:  # pruned by a beam
                continue
            best, origin = entered[at], origins[at]
            for arc in range(np.uint32(first_arc[join]), np.uint32(first_arc[join + 1])):
                score = now[np.uint32(source[arc])] + weight[arc]
                origin = source[arc] if score > best else origin
                best = max(best, score)
            entered[at], origins[at] = best, origin
        for node in range(len(column)):
            now[node] = entered[node] + emitted[np.uint32(column[node])]
    return now


@kernel
def _trace(back: Ints, path: Ints) -> None:
    """Fill `path`, which is one longer than `back`, from its last node."""
    for t in range(len(back) - 1, -1, -1):
        path[t] = back[t, path[t + 1]]


def viterbi(emissions: Floats, graph: Graph) -> Path | None:
    """The best path for log `emissions[frame, column]`, or None if the frames are too few for any.

    A long search keeps its pointers for one stretch of frames at a time, and works each earlier stretch out again on
    the way back. So its memory grows with the square root of the frames, for twice the time.
    """
    if not len(emissions):
        return None
    emissions = np.ascontiguousarray(emissions, np.float32)
    steps = emissions[1:]
    stretch = max(MOST_POINTERS // len(graph.column), math.isqrt(2 * len(steps)), 1)
    back = np.empty((min(stretch, len(steps)), len(graph.column)), np.int32)
    scores = (graph.start + emissions[0, graph.column]).astype(np.float64)
    before = {}
    for first in range(0, len(steps), stretch):
        before[first] = scores
        scores = _advance(scores, steps[first : first + stretch], graph.arcs, back)
    scores = scores + graph.end
    if not np.isfinite(total := scores.max()):
        return None
    nodes = np.full(len(emissions), scores.argmax(), np.int32)
    for first in reversed(before):
        frames = steps[first : first + stretch]
        if first + stretch < len(steps):
            _advance(before[first], frames, graph.arcs, back)
        _trace(back[: len(frames)], nodes[first : first + stretch + 1])
    return Path(float(total), nodes)


def end_scores(emissions: Floats, graph: Graph) -> Scores:
    """For each node, the log likelihood of the best path that ends there. It is for a word's worth of frames."""
    emissions = np.ascontiguousarray(emissions, np.float32)
    back = np.empty((len(emissions), len(graph.column)), np.int32)
    scores = (graph.start + emissions[0, graph.column]).astype(np.float64)
    scores = _advance(scores, emissions[1:], graph.arcs, back)
    return scores + graph.end
