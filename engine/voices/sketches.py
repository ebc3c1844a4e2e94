"""A voice in a few hundred bytes, so that all of a site's can be searched at once, and which of them are one voice.

A sketch is the network's two embeddings in eight bits, whatever the system's scorers are. The likeness of two
sketches is their cosine.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.asr.utterance import Utterance
from engine.frontend.features import Floats
from engine.models import MODELS
from engine.scorers.embedding import labelled, taught, unit

VERSION = b"sketches 1"
"""A part of every model's id, so that a change here makes stored voiceprints and sketches stale."""
LIMITS_FILE = MODELS / "same_voice.json"
ALARM_RATE = 0.01
"""The share of searches for a stranger's voice that may find somebody, however large the site."""
_WEIGHTS = ((taught(), 0.8), (labelled(), 0.2))
_COMPETITOR_COUNT = 3
_MAX_LINKED, _EXTRA_CANDIDATES = 8, 32
_MAX_LEAD_WEIGHT = 2.0
GROUP_FLOOR_REDUCTION = 0.07
_SHRINK = 0.8
"""Unshrunk, Fisher's z makes too much of the gaps within a group whose voices are all alike."""

Indices = NDArray[np.intp]
GetDirections = Callable[[Indices], Floats]
"""Returns the unit vectors of the sketches at some indices."""


def sketch_of(heard: Sequence[Utterance]) -> bytes:
    parts = [weight**0.5 * scorer.enrol([scorer.observe(one) for one in heard]) for scorer, weight in _WEIGHTS]
    vector = np.concatenate(parts)
    return bytes(np.round(vector * 127 / (np.abs(vector).max() + 1e-12)).astype(np.int8))


def direction_of(sketch: bytes) -> Floats:
    return unit(np.frombuffer(sketch, np.int8).astype(np.float32))


class Sketches:
    """One or more. They stay in eight bits, and a few thousand at a time are compared fastest."""

    def __init__(self, sketches: Sequence[bytes]) -> None:
        self._rows = np.frombuffer(b"".join(sketches), np.int8).reshape(len(sketches), -1)
        rows = self._rows.astype(np.float32)
        self._lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)) + np.float32(1e-12)

    def likeness(self, direction: Floats) -> Floats:
        likeness: Floats = self._rows.astype(np.float32) @ direction / self._lengths
        return likeness

    def get_directions(self, indices: Indices) -> Floats:
        directions: Floats = self._rows[indices] / self._lengths[indices, None]
        return directions


def nearest(likeness: Floats, count: int) -> Indices:
    """Return the indices of the `count` highest values, in descending order."""
    indices = np.argpartition(-likeness, count)[:count] if count < len(likeness) else np.arange(len(likeness))
    return indices[np.argsort(-likeness[indices], kind="stable")]


def compute_leads(descending: Floats) -> Floats:
    """Return each similarity's margin over the mean of the next three, as Fisher's z, `atanh(_SHRINK * cosine)`.

    The transform widens the margins where strangers come close to 1. The last value's margin is infinite.
    """
    z = np.arctanh(_SHRINK * descending.astype(np.float64))
    sums, counts = np.cumsum(z), np.minimum(np.arange(len(z))[::-1], _COMPETITOR_COUNT)
    competitors = (sums[np.arange(len(z)) + counts] - sums) / np.maximum(counts, 1)
    return np.where(counts, z - competitors, np.inf).astype(np.float32)


class Linkage(NamedTuple):
    """The order in which candidates join the group of a query voice."""

    order: Indices
    similarities: Floats
    """Each one's mean similarity to the group when it joins."""
    leads: Floats
    """Each one's margin over the next candidates at that moment, multiplied by a weight for the group's size.

    In an exponential tail the gap after the kth value shrinks as 1/k (Rényi, 1953), so a margin behind several voices
    is more significant. Strangers form clusters too, so the weight is only the square root of k, up to 2.
    """


def link_candidates(similarity: Floats, directions: Floats | None) -> Linkage:
    """Grow a group from a query voice by average linkage. `similarity` has the query's cosine to each candidate.

    Enrolments from different days can each be far from the query, but their mean similarity to the group is higher than
    a stranger's. Only the first `_MAX_LINKED` members update the group, and none does if `directions` is None.
    """
    means, remaining = similarity, np.arange(len(similarity))
    steps: list[tuple[Indices, Floats, Floats]] = []
    while directions is not None and len(steps) < min(_MAX_LINKED, len(similarity)):
        top = remaining[nearest(means[remaining], 1 + _COMPETITOR_COUNT)]
        steps.append((top[:1], means[top[:1]], compute_leads(means[top])[:1]))
        remaining = remaining[remaining != top[0]]
        means = means + (directions @ directions[top[0]] - means) / (len(steps) + 1)
    remaining = remaining[nearest(means[remaining], len(remaining))]
    steps.append((remaining, means[remaining], compute_leads(means[remaining])))
    order, similarities, leads = map(np.concatenate, zip(*steps, strict=True))
    return Linkage(order, similarities, leads * np.minimum(np.sqrt(np.arange(len(order)) + 1), _MAX_LEAD_WEIGHT))


@dataclass(frozen=True, kw_only=True)
class DuplicateThresholds:
    """Decides which enrolments have one voice.

    The nearest stranger comes nearer as a site grows, and is nearer among callers of one accent, so no fixed similarity
    keeps a false-alarm rate. The gaps between the nearest few do not depend on the site's size. A group therefore
    matches if its last member leads the voices outside it.
    """

    lead: float
    floors: Sequence[tuple[int, float]]
    """The minimum similarity of a single match, by the number of other voices. It keeps the rate on a small site."""
    max_group_size: int | None = None

    def get_floor(self, voice_count: int) -> float:
        sizes, floors = zip(*self.floors, strict=True)
        return float(np.interp(voice_count, sizes, floors))

    def compute_max_floors(self, linkage: Linkage) -> Floats:
        """Return, for each group size from 1, the highest floor at which it matches, or -inf if it lacks the lead."""
        floors = np.minimum.accumulate(linkage.similarities)
        floors[1:] += GROUP_FLOOR_REDUCTION
        return np.where(linkage.leads >= self.lead, floors, -np.inf)[: self.max_group_size]

    def matches(self, likeness: Floats, get_directions: GetDirections | None = None) -> Indices:
        """Given a voice's similarity to every other voice, return the indices of its duplicates, the nearest first.

        With `get_directions` the candidates are also compared with each other, which finds more of several accounts.
        """
        floor = self.get_floor(len(likeness))
        if not (count := int(np.count_nonzero(likeness >= floor - GROUP_FLOOR_REDUCTION))):
            return np.zeros(0, np.intp)
        candidates = nearest(likeness, count + _EXTRA_CANDIDATES)
        linkage = link_candidates(likeness[candidates], get_directions(candidates) if get_directions else None)
        sizes = np.flatnonzero(self.compute_max_floors(linkage) >= floor) + 1
        return candidates[np.sort(linkage.order[: sizes.max(initial=0)])]


@cache
def shipped_limits() -> DuplicateThresholds:
    return DuplicateThresholds(**json.loads(LIMITS_FILE.read_bytes()))


def label_voices(directions: Floats) -> Indices:
    """Group sketches by voice. Return, for each row of `directions`, the index of the first row that has its voice."""
    labels = np.arange(len(directions))
    for index, similarity in enumerate(directions @ directions.T):
        if labels[index] == index:
            others = np.delete(np.arange(len(directions)), index)
            duplicates = others[shipped_limits().matches(similarity[others], directions[others].__getitem__)]
            group = [index, *labels[duplicates]]
            labels[np.isin(labels, group)] = min(group)
    return labels
