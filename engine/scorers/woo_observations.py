"""Frames, segments and landmarks: cepstra averaged over regions of an aligned utterance (Woo, 2005)."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from engine.asr.graphs import phone_of
from engine.asr.utterance import Utterance
from engine.asr.viterbi import Ints
from engine.frontend.features import Floats

Kind = Literal["frames", "segments", "landmarks"]
Vectors = tuple[Floats, Ints]
"""Each observation, and its class: a place in `PHONES`, or 0 for every frame."""

# The edges of regions, in steps of 10 ms from the observation's own time.
_FRAME_EDGES = np.array([-4, -1.5, 0, 1.5, 4])
_LANDMARK_EDGES = np.array([-7.5, -4, -2, -1, 0, 1, 2, 4, 7.5])
_SEGMENT_EDGES = np.array([0, 0.3, 0.7, 1])
"""As shares of the segment."""
_SLOPE_EDGES = np.array([-2, 0, 2])


def region_means(frames: Floats, edges: np.ndarray) -> Floats:
    """`[observation, region, dimension]`: the mean between each two edges, which may cut frames or pass the ends."""
    sums = np.cumsum(frames, 0, np.float64) - frames
    whole = edges.astype(int).clip(0, len(frames) - 1)
    integrals = sums[whole] + (edges - whole)[..., None] * frames[whole]
    means: Floats = (np.diff(integrals, axis=1) / np.diff(edges)[..., None]).astype(np.float32)
    return means


def _flat(regions: Floats) -> Floats:
    return regions.reshape(len(regions), regions.shape[1] * regions.shape[2])


def phone_spans(utterance: Utterance) -> tuple[Ints, Ints, Ints]:
    """The start and end, in steps of 10 ms, and the phone of each segment that is mostly speech."""
    states = utterance.states
    phones = phone_of(states)
    # Going back to an earlier state is the same phone said again.
    starts = np.flatnonzero((np.diff(phones, prepend=-1) != 0) | (np.diff(states, prepend=0) < 0)).astype(np.int32)
    ends = np.append(starts[1:], np.int32(len(states)))
    kept = (phones[starts] > 0) & (2 * np.add.reduceat(utterance.speech, starts, dtype=np.int32) >= ends - starts)
    return 2 * starts[kept], 2 * ends[kept], phones[starts[kept]] - 1


def frames(utterance: Utterance, cepstra: int) -> Vectors:
    """Every 5 ms of speech: four regions around it."""
    times = np.flatnonzero(utterance.speech.repeat(4)) / 2
    regions = region_means(utterance.cepstra(cepstra)[:, :cepstra], times[:, None] + _FRAME_EDGES)
    return _flat(regions), np.zeros(len(times), np.int32)


def segments(utterance: Utterance, cepstra: int) -> Vectors:
    """Each phone: three regions within it, the slope across each of its ends, and its log duration. c0 is energy."""
    starts, ends, phones = phone_spans(utterance)
    statics = utterance.cepstra(cepstra)[:, :cepstra]
    inner = region_means(statics, starts[:, None] + (ends - starts)[:, None] * _SEGMENT_EDGES)
    slopes = [np.diff(region_means(statics, end[:, None] + _SLOPE_EDGES), axis=1)[:, 0] for end in (starts, ends)]
    return np.column_stack([_flat(inner), *slopes, np.log(ends - starts, dtype=np.float32)]), phones


def landmarks(utterance: Utterance, cepstra: int) -> Vectors:
    """Each boundary: eight regions around it. Its class is the phone after it, or at a pause the one before."""
    starts, ends, phones = phone_spans(utterance)
    last = ~np.isin(ends, starts)
    times = np.append(starts, ends[last])
    regions = region_means(utterance.cepstra(cepstra)[:, :cepstra], times[:, None] + _LANDMARK_EDGES)
    return _flat(regions), np.append(phones, phones[last])


OBSERVATIONS: dict[Kind, Callable[[Utterance, int], Vectors]] = {
    "frames": frames,
    "segments": segments,
    "landmarks": landmarks,
}
