"""The caller's speech for somebody who listens beside the plan's steps."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from ivr.media.speech_sinks import BYTES_PER_S

_PIECE_BYTES = BYTES_PER_S // 10


class SpeechSink(Protocol):
    """Takes the caller's speech as the listener passes it."""

    @property
    def complete(self) -> bool:
        """Whether it has all the speech that it wants."""

    def feed(self, pcm: bytes) -> None: ...

    def pause(self) -> None: ...


class SpeechBuffer:
    """It holds the latest `kept_s` of speech, so that none is lost between two sinks, and it can be heard again."""

    def __init__(self, kept_s: float) -> None:
        self._kept_bytes = round(kept_s * BYTES_PER_S)
        self._speech = bytearray()
        self._unheard_bytes = 0
        self._sink: SpeechSink | None = None
        self._woken = asyncio.Event()

    def feed(self, pcm: bytes) -> None:
        self._speech += pcm
        del self._speech[: -self._kept_bytes]
        if self._sink is None or self._sink.complete:
            self._unheard_bytes = min(self._unheard_bytes + len(pcm), self._kept_bytes)
        else:
            self._sink.feed(pcm)

    def pause(self) -> None:
        if self._sink is not None:
            self._sink.pause()

    def rewind(self) -> None:
        self._unheard_bytes = len(self._speech)

    def forget(self) -> None:
        self._speech.clear()
        self._unheard_bytes = 0

    def wake(self) -> None:
        self._woken.set()

    async def until(self, condition: Callable[[], object]) -> None:
        """Whoever makes the condition true must call `wake`."""
        while not condition():
            self._woken.clear()
            await self._woken.wait()

    async def pour(self, sink: SpeechSink, stop: Callable[[], object]) -> None:
        """Give `sink` the speech that is waiting, and then what comes, until it is complete or `stop` is true."""
        while self._unheard_bytes and not sink.complete:
            first = len(self._speech) - self._unheard_bytes
            piece = bytes(self._speech[first : first + _PIECE_BYTES])
            self._unheard_bytes -= len(piece)
            sink.feed(piece)
        self._sink = sink
        try:
            await self.until(lambda: sink.complete or stop())
        finally:
            self._sink = None
