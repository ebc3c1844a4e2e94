"""Training voices on made-up lines, as aligned utterances. The corpus's alignments stand in for the network."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from numpy.random import Generator

from engine.asr.graphs import SILENCE
from engine.asr.utterance import Utterance
from engine.asr.viterbi import Ints
from engine.audio import RATE
from engine.frontend.network import STEP, Frames
from engine.multistyle import Style
from engine.training.corpus import CorpusClip, sessions_of

_ENOUGH = 0.6
_SNR_DB = (12, 45)
_GSM_SHARE = 0.2


class Voices:
    def __init__(self, clips: Sequence[CorpusClip], alignments: Sequence[Ints]) -> None:
        self._states = {c: rows[0] for c, rows in zip(clips, alignments, strict=True) if rows.size and rows[0, 0] >= 0}
        self._sessions: dict[str, dict[str, list[CorpusClip]]] = defaultdict(dict)
        for session in sessions_of(self._states):
            longest = self._sessions[session[0].source].setdefault(session[0].speaker, session)
            if len(session) > len(longest):
                self._sessions[session[0].source][session[0].speaker] = session

    def _on_a_line(self, session: Sequence[CorpusClip], seconds: float, rng: Generator) -> Utterance:
        wanted, rows, states, texts = round(seconds * RATE / STEP), [], [], []
        for clip in (session[place] for place in rng.permutation(len(session))):
            own = self._states[clip][1::2][:wanted]
            rows.append(clip.samples[: len(own) * STEP].reshape(-1, STEP))
            states.append(own)
            texts.append(clip.text)
            if not (wanted := wanted - len(own)):
                break
        aligned, nothing = np.concatenate(states), np.zeros(0, np.float32)
        bare = Utterance(Frames(np.concatenate(rows), *[nothing] * 4), aligned != SILENCE, " ".join(texts), aligned)
        return Style(rng.uniform(*_SNR_DB), rng.random() < _GSM_SHARE).copy_of(bare, rng)

    def draw(self, speakers: Mapping[str, int], seconds: float, seed: int) -> Iterator[Utterance]:
        """Up to `seconds` of one session, from so many speakers of each source."""
        rng = np.random.default_rng(seed)
        for source, count in speakers.items():
            sessions = list(self._sessions[source].values())
            shuffled = (sessions[place] for place in rng.permutation(len(sessions)))
            ample = (own for own in shuffled if sum(len(clip.samples) for clip in own) >= _ENOUGH * seconds * RATE)
            drawn = (self._on_a_line(session, seconds, rng) for session in ample)
            yield from islice((utterance for utterance in drawn if utterance.speech.any()), count)
