"""Looks inside takes for speech that is somebody else's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import convolve1d

from engine.asr.text_verification import sounds_of
from engine.asr.utterance import Mask, Utterance
from engine.frontend.features import Floats
from engine.frontend.network import network
from engine.scorers.loading import scorer
from engine.voices.calibration import EncoderScale
from engine.voices.fusion import Fusion
from engine.voices.voiceprint import Voiceprint

_PIECE = 10
"""Frames. The speech is cut into pieces of 0.2 s, each of which goes to one side of a split."""
_SMOOTHING = np.hanning(11)[1:-1]
"""People do not take turns faster than this, so a piece is placed by how it sounds together with its neighbours."""
_FEWEST_PIECES = 8
_MOST_INDEPENDENT = 400
"""Frames. More speech than this on a side tells little more, since one voice has its moods and repeats its words."""
_SPLITS_TRIED, _ROUNDS = 2, 6
_LIKENESS_WEIGHT, _WORDS_WEIGHT, _SAME_SOUNDS = 6.0, 20.0, 0.95
_TWO_VOICES = -1.0
"""About one true enrolment in a hundred has a division that scores this high."""

_ENCODER_WINDOW_FRAMES, _MIN_ENCODER_WINDOWS, _MIN_CLUSTER_WINDOWS = 70, 6, 2
_MAX_GAP_WEIGHT = 2.0
"""The weight of the gap at 22 s of speech. More speech adds little evidence, since one voice varies too."""
_BUILTIN_WEIGHT, _MIN_BUILTIN_SCORE, _FUSED_THRESHOLD = 0.025, -9.0, -0.18
"""The threshold also refuses about one single-speaker enrolment in a hundred."""

_WINDOW, _WINDOWS_TRIED = 150, 100
"""Frames that are compared with a known voice at a time. Each window is one more chance of a false match."""


class Segment(NamedTuple):
    take: int
    first: int
    last: int
    """Frames of that take."""


def _pieces(takes: Sequence[Utterance]) -> tuple[Floats, Floats, float]:
    """For each piece, how it pulls the embeddings and with what weight; and the length of the embeddings of all.

    What was said pulls far harder than who said it. So each frame's pull is taken less that of its phone, which is
    found by ridge regression over these same takes.
    """
    voice = np.concatenate([take.frames.voice[take.speech] for take in takes])
    weights = np.concatenate([take.frames.weights[take.speech] for take in takes])
    phones = np.exp(np.concatenate([take.frames.log_posteriors[take.speech] for take in takes]))
    weights, whole = weights / weights.mean(), network().summarise(voice, weights)
    pulls, weighed = network().pulls(voice, weights), phones.T * weights
    pulls -= phones @ np.linalg.solve(weighed @ phones + np.eye(len(weighed), dtype=np.float32), weighed @ pulls)
    starts = np.arange(0, len(weights), _PIECE)
    length = float(np.sqrt(whole.taught @ whole.taught + whole.labelled @ whole.labelled))
    return np.add.reduceat(pulls * weights[:, None], starts), np.add.reduceat(weights, starts), length


def _centres(pulls: Floats, weights: Floats, side: Mask) -> tuple[Floats, Floats]:
    return pulls[side].sum(0) / weights[side].sum(), pulls[~side].sum(0) / weights[~side].sum()


def _distance(pulls: Floats, weights: Floats, side: Mask) -> float:
    """The squared distance between the sides, less twice what chance gives, since the split was chosen to be wide."""
    first, second = _centres(pulls, weights, side)
    scatter = np.square(pulls - np.where(side[:, None], first, second) * weights[:, None]).sum() / weights.sum()
    chance = scatter * sum(1 / min(float(weights[own].sum()), _MOST_INDEPENDENT) for own in (side, ~side))
    return float(np.square(first - second).sum() - 2 * chance)


def _widest_split(takes: Sequence[Utterance]) -> tuple[float, Mask]:
    """How far apart two sides of the speech can be, by 2-means from each of its main axes; and each piece's side."""
    pulls, weights, length = _pieces(takes)
    nearby = convolve1d(weights, _SMOOTHING, mode="constant")[:, None]
    smooth = convolve1d(pulls, _SMOOTHING, axis=0, mode="constant") / nearby
    axes = np.linalg.svd(smooth * np.sqrt(nearby), full_matrices=False)[0]
    splits = [(0.0, np.zeros(len(pulls), bool))]
    for side in axes.T[:_SPLITS_TRIED] > 0:
        for _ in range(_ROUNDS):
            if not _FEWEST_PIECES <= side.sum() <= len(side) - _FEWEST_PIECES:
                break
            judged = side
            first, second = _centres(pulls, weights, side)
            side = smooth @ (first - second) > (first + second) @ (first - second) / 2
        else:
            splits.append((_distance(pulls, weights, judged) / length, judged))
    return max(splits, key=lambda split: split[0])


def _likeness(takes: Sequence[Utterance], side: Mask) -> float:
    """Of the two sides as voices. `side` has an entry for each frame of speech."""
    sides: tuple[list[Utterance], list[Utterance]] = ([], [])
    for take, own in zip(takes, np.split(side, np.cumsum([take.speech.sum() for take in takes])), strict=False):
        for parts, chosen in zip(sides, (own, ~own), strict=True):
            if chosen.any():
                speech = take.speech.copy()
                speech[take.speech] = chosen
                parts.append(Utterance(take.frames, speech))
    scorers = (scorer("taught"), scorer("gmm"))
    models = ([one.enrol([*map(one.observe, parts)]) for parts in sides] for one in scorers)
    return float(np.mean([first @ second for first, second in models]))


def _shared_sounds(takes: Sequence[Utterance], side: Mask) -> float:
    """The overlap of the two sides' phones, from 0 to 1. Two people say much the same; a split by words does not."""
    phones = np.square(np.concatenate([sounds_of(take) for take in takes]))
    return float(np.sqrt(phones[side].mean(0) * phones[~side].mean(0)).sum())


def division(takes: Sequence[Utterance]) -> tuple[float, Mask]:
    """How much the speech looks like two people's, and which frames of it the one who does not begin would have."""
    distance, side = _widest_split(takes)
    second = (side != (side[:_FEWEST_PIECES].mean() > 0.5)).repeat(_PIECE)[: sum(take.speech.sum() for take in takes)]
    if not side.any():
        return -np.inf, second
    by_words = max(_SAME_SOUNDS - _shared_sounds(takes, second), 0)
    return distance - _LIKENESS_WEIGHT * _likeness(takes, second) - _WORDS_WEIGHT * by_words, second


def _cluster_windows(embeddings: Floats, scale: EncoderScale) -> tuple[float, Mask]:
    """Return the highest evidence of two speakers that 2-means finds among `embeddings`, and each one's cluster.

    The evidence is the weighted gap between the mean similarity within the clusters and that between them, less the
    similarity between them.
    """
    similarity = scale.slope * embeddings @ embeddings.T + scale.offset
    is_pair = ~np.eye(len(embeddings), dtype=bool)
    axes = np.linalg.svd(embeddings - embeddings.mean(0), full_matrices=False)[0]
    results = [(-np.inf, np.zeros(len(embeddings), bool))]
    for side in axes.T[:_SPLITS_TRIED] > 0:
        for _ in range(_ROUNDS):
            if min(side.sum(), (~side).sum()) < _MIN_CLUSTER_WINDOWS:
                break
            clusters, first, second = side, embeddings[side].mean(0), embeddings[~side].mean(0)
            side = embeddings @ (first - second) > (first + second) @ (first - second) / 2
        else:
            is_within = np.equal.outer(clusters, clusters)
            within, between = similarity[is_within & is_pair].mean(), similarity[~is_within].mean()
            weight = min((clusters.sum() * (~clusters).sum() / len(clusters)) ** 0.5, _MAX_GAP_WEIGHT)
            results.append((float(weight * (within - between) - between), clusters))
    return max(results, key=lambda result: result[0])


def _split_with_encoder(fusion: Fusion, takes: Sequence[Utterance]) -> tuple[float, Mask] | None:
    """As `division`, by the encoder. Return None without a calibrated encoder, or if it finds no two clusters."""
    frames, scale = np.flatnonzero(np.concatenate([take.speech for take in takes])), fusion.calibration.encoder_scale
    if not (fusion.encoder and scale) or len(frames) < _MIN_ENCODER_WINDOWS * _ENCODER_WINDOW_FRAMES:
        return None
    speech = Utterance.joined([Utterance(take.frames, take.speech) for take in takes])
    windows = np.array_split(frames, len(frames) // _ENCODER_WINDOW_FRAMES)
    parts = (speech.part(window[0], window[-1] + 1) for window in windows)
    embeddings = np.array([fusion.encoder.enrol([fusion.encoder.observe(part)]) for part in parts])
    score, clusters = _cluster_windows(embeddings, scale)
    return (score, (clusters != clusters[0]).repeat([*map(len, windows)])) if clusters.any() else None


def find_second_speaker(fusion: Fusion, takes: Sequence[Utterance]) -> Segment | None:
    """Return the longest turn of the speaker who does not speak first, or None if `takes` have one speaker."""
    score, second = division(takes)
    has_two_speakers = score >= _TWO_VOICES
    if by_encoder := _split_with_encoder(fusion, takes):
        # The built-in split has the finer resolution, so it locates the turn wherever it is conclusive.
        second = second if has_two_speakers else by_encoder[1]
        has_two_speakers = by_encoder[0] + _BUILTIN_WEIGHT * max(score, _MIN_BUILTIN_SCORE) >= _FUSED_THRESHOLD
    if not has_two_speakers:
        return None
    frames = np.concatenate([np.flatnonzero(take.speech) for take in takes])
    owners = np.repeat(np.arange(len(takes)), [take.speech.sum() for take in takes])
    breaks = np.flatnonzero(np.diff(second) | (np.diff(owners) != 0)) + 1
    turns: list[NDArray[np.intp]] = np.split(np.arange(len(frames)), breaks)
    turn = max((turn for turn in turns if second[turn[0]]), key=len)
    return Segment(int(owners[turn[0]]), int(frames[turn[0]]), int(frames[turn[-1]]))


def stretch_like(fusion: Fusion, takes: Sequence[Utterance], voiceprint: Voiceprint) -> Segment | None:
    """The first few seconds that are in the voiceprint's voice."""
    threshold = fusion.calibration.watch_threshold(_WINDOWS_TRIED)
    for place, take in enumerate(takes):
        for first in range(0, max(len(take.speech) - _WINDOW // 2, 1), _WINDOW // 2):
            part = take.part(first, first + _WINDOW)
            if (
                part.speech.sum() >= _WINDOW // 3
                and fusion.compute_global_llrs(part, voiceprint.models)[0] >= threshold
            ):
                return Segment(place, first, first + len(part.speech) - 1)
    return None
