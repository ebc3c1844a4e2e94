"""What one caller said and pressed, each at its time after the answer. The audio stays on disk."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from engine.audio import MAX_DURATION_S
from ivr.frames import SILENCE, Frame, frames_of
from ivr.media.clock import FRAME_S
from ivr.transports.call_leg import DtmfEvent, LineEvent
from ivr.transports.rtp.packets import Packet
from ivr.transports.rtp.receiver import Receiver

MAX_FRAMES = round(MAX_DURATION_S / FRAME_S)
MAX_KEYS = 1000
BLOCK_FRAMES = 50
SLACK_FRAMES = 15
"""The audio may be this far from the capture's clock before silence is added or left out. Less is only jitter."""

_FRAME_BYTES = len(SILENCE.pcm)
_READER = ThreadPoolExecutor(1, "track")


@dataclass(frozen=True, slots=True)
class Track:
    path: Path
    frames: int
    keys: Sequence[tuple[int, str]] = field(repr=False)
    """Each key with the frame at which it was pressed. They may be a PIN."""
    caller_hung_up: bool

    @property
    def length_s(self) -> float:
        return self.frames * FRAME_S

    async def play(self, press: Callable[[str], None]) -> Iterator[Frame]:
        """The frames. `press` is called with each key as its frame is taken."""
        first = _READER.submit(self._block, 0)
        await asyncio.wrap_future(first)
        return self._played(first, press)

    def _played(self, following: Future[Sequence[Frame]], press: Callable[[str], None]) -> Iterator[Frame]:
        keys = list(reversed(self.keys))
        for start in range(0, self.frames, BLOCK_FRAMES):
            # Each block is read while the one before it plays.
            block, following = following.result(), _READER.submit(self._block, start + BLOCK_FRAMES)
            for index, frame in zip(range(start, self.frames), block, strict=False):
                while keys and keys[-1][0] <= index:
                    press(keys.pop()[1])
                yield frame

    def _block(self, start: int) -> Sequence[Frame]:
        with self.path.open("rb") as file:
            file.seek(start * _FRAME_BYTES)
            pcm = file.read(BLOCK_FRAMES * _FRAME_BYTES)
        return frames_of(np.frombuffer(pcm.ljust(BLOCK_FRAMES * _FRAME_BYTES, b"\0"), np.int16))


class TrackWriter:
    """Hears a caller's packets with the receiver of a live call, on the capture's clock."""

    def __init__(self, path: Path, answered_s: float) -> None:
        self.heard = self.not_understood = 0
        """How many packets and INFO keys were of use, and how many packets were in another codec."""
        self._path, self._answered_s = path, answered_s
        self._receiver = Receiver(answered_s)
        self._keys: list[tuple[int, str]] = []
        self._written = 0
        self._unwritten: list[bytes] = []
        path.touch()

    def use(self, codecs: Mapping[int, str], event_types: set[int | None], other_types: frozenset[int]) -> None:
        self._receiver.use(codecs, event_types, other_types)

    def packet(self, data: bytes, packet: Packet, now_s: float) -> None:
        if self._receiver.understands(packet):
            self.heard += 1
        else:
            self.not_understood += 1
        self._take(self._receiver.wait(now_s), now_s)
        due = self._frame_at(now_s) - 1
        if due - self._position > (SLACK_FRAMES if self._position else 0):
            self._write()
            self._written = due
        self._take(self._receiver.receive(data, now_s), now_s)

    def info(self, key: str, now_s: float) -> None:
        self.heard += 1
        if self._receiver.keys.info(key, now_s):
            self._take([DtmfEvent(key)], now_s)

    def finish(self, ended_s: float, *, caller_hung_up: bool) -> Track:
        self._take(self._receiver.flush(ended_s), ended_s)
        self._write()
        frames = max(self._frame_at(ended_s), self._written, *(frame + 1 for frame, _ in self._keys))
        return Track(self._path, min(frames, MAX_FRAMES), self._keys, caller_hung_up)

    @property
    def _position(self) -> int:
        return self._written + len(self._unwritten)

    def _frame_at(self, time_s: float) -> int:
        return min(round((time_s - self._answered_s) / FRAME_S), MAX_FRAMES)

    def _take(self, events: Sequence[LineEvent], now_s: float) -> None:
        now = self._frame_at(now_s)
        for event in events:
            last_frame = min(now + SLACK_FRAMES, MAX_FRAMES) if event == SILENCE.pcm else MAX_FRAMES
            if isinstance(event, DtmfEvent) and len(self._keys) < MAX_KEYS:
                self._keys.append((now, event.key))
            elif isinstance(event, bytes) and self._position < last_frame:
                self._unwritten.append(event)
        if len(self._unwritten) >= BLOCK_FRAMES:
            self._write()

    def _write(self) -> None:
        with self._path.open("r+b") as file:
            file.seek(self._written * _FRAME_BYTES)
            file.write(b"".join(self._unwritten))
        self._written, self._unwritten = self._position, []
