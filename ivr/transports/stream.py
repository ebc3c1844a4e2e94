"""What every line shares whose audio arrives in order, in pieces of any size: framing, keys and limits."""

from collections.abc import Mapping, Sequence
from typing import Literal

from ivr.frames import SILENCE
from ivr.result import Result
from ivr.transports.call_leg import KEYS, CallInfo, DtmfEvent, HangupEvent, LineEvent

FRAME_BYTES = len(SILENCE.pcm)
MAX_DETAIL_CHARACTERS = 256

GREETING_S = 5.0
"""How long a new connection may take to say which call it is."""
ANSWER_S = 15.0
"""How long a call that we dial may take to be answered."""
FAREWELL_S = 1.0
"""How long a hang-up waits for the far end to play what is left, and again for it to close."""

CATCH_UP_EVENTS = 10
"""The most that a read gives for each 20 ms, so that a burst on one line cannot make the others late."""
MAX_BACKLOG_EVENTS = 1500
"""30 s of audio. A peer that is further ahead than this is flooding us."""
IDLE_FRAMES = 1500
"""30 s. A peer that sends nothing for so long has vanished."""


class ProtocolViolationError(ValueError):
    """The peer sent something that its protocol does not allow. It costs that call, and no other."""


def check_details(info: CallInfo) -> None:
    """They go into the store and the log."""
    for text in (info.switch_id or "", info.caller, info.dialled, info.token or ""):
        if len(text) > MAX_DETAIL_CHARACTERS or not text.isprintable():
            raise ProtocolViolationError(
                f"an id or a number is over {MAX_DETAIL_CHARACTERS} characters or is not printable"
            )


class StreamLine:
    """The receiving half of a `CallLeg`. A transport feeds it with `hear`, `hear_key` and `lose`."""

    def __init__(self, info: CallInfo) -> None:
        self.info = info
        self.ended = False
        self._events: list[LineEvent] = []
        self._partial = b""
        self._backlog = 0
        self._idle_frames = 0

    def read(self, frames: int = 1) -> Sequence[LineEvent]:
        events, most = self._events, frames * CATCH_UP_EVENTS
        if self._backlog > most:
            self._backlog -= most
            events, self._events = events[:most], events[most:]
        else:
            self._backlog, self._events = 0, []
        self._idle_frames = 0 if events else self._idle_frames + frames
        if self._idle_frames >= IDLE_FRAMES:
            self.lose("timeout")
        return events

    def hear(self, pcm: bytes) -> None:
        if len(pcm) == FRAME_BYTES and not self._partial:
            if self.charge():
                self._events.append(pcm)
            return
        pcm = self._partial + pcm
        frames = len(pcm) // FRAME_BYTES
        if self.charge(max(frames, 1)):
            self._events += [pcm[at : at + FRAME_BYTES] for at in range(0, frames * FRAME_BYTES, FRAME_BYTES)]
            self._partial = pcm[frames * FRAME_BYTES :]

    def hear_key(self, key: str) -> None:
        """Switches also report hook flashes and fax tones as keys; those are dropped."""
        if self.charge() and key in KEYS:
            self._events.append(DtmfEvent(key))

    def charge(self, events: int = 1) -> bool:
        """Count a message against the flood limit, even one that is of no use to us. False once the line has ended."""
        self._backlog += events
        if self._backlog > MAX_BACKLOG_EVENTS and not self.ended:
            self._events.clear()
            self.lose("error")
        return not self.ended

    def lose(self, reason: Literal["hangup", "timeout", "error"]) -> None:
        """The far end is gone. The connection stays until `end`, so that the result is stored before it closes."""
        if not self.ended:
            self.ended = True
            self._events.append(HangupEvent(reason))

    def show(self, note: Mapping[str, object]) -> None:
        """A switch has no screen."""

    async def transfer(self, result: Result) -> bool:
        """No stream protocol can transfer: the switch reads the target from the result."""
        return True
