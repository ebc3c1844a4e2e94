"""One answer, cut into looks at fixed amounts of speech, so that neither chunking nor load changes a decision."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.asr.utterance import Utterance
from engine.audio import RATE, Samples
from engine.frontend.network import FLUSH, network

CheckpointKind = Literal["running", "pause", "end"]

LOOK_S = 0.5
_LOOK_BYTES = round(2 * RATE * LOOK_S)
_THINNING = 8
"""A look costs as much as all the speech so far, so they grow further apart, to an eighth of it."""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    moment: CheckpointKind
    heard: Utterance


class AnswerStream:
    """One thread buffers with `feed` and `mark`; another may take the looks meanwhile."""

    def __init__(self, first_look_s: float = LOOK_S, least_stride: int = 1, *, lazy: bool = False) -> None:
        """If it is `lazy`, a running look is never `due`, and is passed over if there is a later one."""
        self._lazy = lazy
        self._marked = self._taken = 0
        self.waiting: deque[tuple[CheckpointKind, bytearray]] = deque()
        self._stream = network().stream()
        self._buffer = bytearray()
        self._least_stride = least_stride
        self._steps = max(int(np.ceil(first_look_s / LOOK_S)), 1)
        self._until_look = self._steps * _LOOK_BYTES

    @property
    def due(self) -> bool:
        return self._taken < self._marked if self._lazy else bool(self.waiting)

    def feed(self, pcm: bytes) -> None:
        self._buffer += pcm
        while len(self._buffer) >= self._until_look:
            self.waiting.append(("running", self._buffer[: self._until_look]))
            del self._buffer[: self._until_look]
            stride = max(self._steps // _THINNING, self._least_stride)
            self._steps += stride
            self._until_look = stride * _LOOK_BYTES

    def mark(self, moment: CheckpointKind) -> None:
        self._until_look -= len(self._buffer)
        chunk, self._buffer = self._buffer, bytearray()
        self.waiting.append((moment, chunk + FLUSH.tobytes() if moment == "end" else chunk))
        self._marked += 1

    def looks(self) -> Iterator[Checkpoint]:
        while self.waiting:
            moment, pcm = self.waiting.popleft()
            while self._lazy and moment == "running" and self.waiting:
                moment, later = self.waiting.popleft()
                pcm += later
            self._taken += moment != "running"
            network().advance(self._stream, np.frombuffer(pcm, np.int16))
            yield Checkpoint(moment, Utterance.of(self._stream.frames()))


def hear(speech: Samples) -> Utterance:
    """All of an answer at once: the same as its last look."""
    stream = network().stream()
    network().advance(stream, np.concatenate([speech, FLUSH]))
    return Utterance.of(stream.frames())
