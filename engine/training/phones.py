"""Train the phone HMMs from transcripts by Viterbi training from a flat start, and align the corpus with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.asr.graphs import SILENCE, STATES, phone_of, text_graph
from engine.asr.lexicon import PHONES, pronunciations, words_of
from engine.asr.phones import CEPSTRA, PhoneModels
from engine.asr.viterbi import Graph, Ints, viterbi
from engine.frontend.features import Floats, cepstra, level, log_mel, spectra, with_deltas
from engine.frontend.gmm import Mixture
from engine.training.corpus import CorpusClip, sessions_of
from engine.training.mixture_fitting import fit_mixture

COMPONENTS_BY_PASS = (1, 1, 1, 1, 2, 2, 4, 4, 8, 8)
FRAMES_PER_COMPONENT = 800
CLIPS_PER_SESSION = {"commands": 1, "librispeech": 6, "speechocean": 5, "an4": 8}


@dataclass(eq=False)
class _Transcribed:
    clip: CorpusClip
    frames: Floats
    loud: Ints
    graph: Graph


def _transcribed(session: Sequence[CorpusClip]) -> Iterator[_Transcribed]:
    """The clips whose every word is known. The mean is the session's, since many clips are single words."""
    bands = [log_mel(spectra(clip.samples)) for clip in session]
    joined = np.concatenate(bands)
    threshold = np.percentile(level(joined), [10, 90]) @ [0.6, 0.4]
    mean = joined[level(joined) > threshold].mean(0)
    for clip, own in zip(session, bands, strict=True):
        words = words_of(clip.text)
        if words and len(own) and all(map(pronunciations, words)):
            loud = np.flatnonzero(level(own) > threshold).astype(np.int32)
            yield _Transcribed(clip, with_deltas(cepstra(own - mean, CEPSTRA)), loud, text_graph(words))


def _flat_start(item: _Transcribed) -> Ints:
    """Share the loud frames evenly among the text's states."""
    phones = [phone for word in words_of(item.clip.text) for phone in pronunciations(word)[0]]
    chain = (1 + 3 * np.array(phones)[:, None] + np.arange(3)).ravel()
    states = np.full(len(item.frames), SILENCE, np.int32)
    states[item.loud] = chain[np.linspace(0, len(chain), len(item.loud), endpoint=False).astype(int)]
    return states


def _align(item: _Transcribed, states: Mixture) -> tuple[Ints, Ints]:
    """Each frame's state and word; -1 throughout where the text does not fit."""
    path = viterbi(states.log_likelihoods(item.frames), item.graph)
    if path is None:
        unknown = np.full(len(item.frames), -1, np.int32)
        return unknown, unknown
    return item.graph.column[path.nodes], item.graph.word[path.nodes]


def _fit_states(frames: Floats, labels: Ints, components: int) -> Mixture:
    rng = np.random.default_rng(0)
    chosen = (rng.permutation(np.flatnonzero(labels == state)) for state in range(STATES))
    fits = [fit_mixture(frames[rows[: FRAMES_PER_COMPONENT * components]], components, 12) for rows in chosen]
    return Mixture(*(np.stack([getattr(fit, name) for fit in fits]) for name in ("weights", "means", "variances")))


def _log_bigram(labels: Ints) -> Floats:
    phones = phone_of(labels[labels >= 0])
    changes = np.flatnonzero(np.diff(phones))
    counts = np.ones((len(PHONES) + 1, len(PHONES) + 1), np.float32)
    np.add.at(counts, (phones[changes], phones[changes + 1]), 1)
    bigram: Floats = np.log(counts / counts.sum(1, keepdims=True))
    return bigram


def train_phones(clips: Sequence[CorpusClip], work: Path, models: Path) -> None:
    """Write `phones.npz` to `models`, and every clip's alignment to `work` for the network."""
    sessions = [list(_transcribed(session)) for session in sessions_of(clips)]
    rng = np.random.default_rng(0)
    sample = [
        session[index]
        for session in filter(None, sessions)
        for index in rng.permutation(len(session))[: CLIPS_PER_SESSION.get(session[0].clip.source, 6)]
    ]
    frames = np.concatenate([item.frames for item in sample])
    labels = np.concatenate([_flat_start(item) for item in sample])
    for components in COMPONENTS_BY_PASS:
        states = _fit_states(frames, labels, components)
        earlier, labels = labels, np.concatenate([_align(item, states)[0] for item in sample])
        print(f"{components} components: {np.mean(earlier != labels):.1%} of frames moved", flush=True)
    PhoneModels(states, _log_bigram(labels)).save(models / "phones.npz")
    aligned = {item.clip: np.array(_align(item, states), np.int16) for session in sessions for item in session}
    rows = [aligned.get(clip, np.zeros((2, 0), np.int16)) for clip in clips]
    np.savez(work / "alignments.npz", rows=np.hstack(rows), ends=np.cumsum([row.shape[1] for row in rows]))


def read_alignments(work: Path) -> list[Ints]:
    """For each clip, a row of states and a row of word places; both are empty if it has no usable text."""
    with np.load(work / "alignments.npz") as arrays:
        return np.hsplit(arrays["rows"].astype(np.int32), arrays["ends"][:-1])
