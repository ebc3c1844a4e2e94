"""A line with both ends in one process, for `ivr simulate`."""

from collections.abc import Mapping, Sequence

from ivr.frames import Frame
from ivr.result import Result
from ivr.transports.call_leg import CallInfo, DtmfEvent, HangupEvent, Hold, LineEvent


class MemoryLine:
    far_end: MemoryLine

    def __init__(self, info: CallInfo, *, transfers: bool = True) -> None:
        self.info = info
        self._transfers = transfers
        self._arrived: list[LineEvent] = []
        self._ended = False

    @classmethod
    def pair(cls, info: CallInfo, *, transfers: bool = True) -> tuple[MemoryLine, MemoryLine]:
        """The server's end and the caller's. With `transfers` off, every transfer fails."""
        answered, dialled = cls(info, transfers=transfers), cls(info)
        answered.far_end, dialled.far_end = dialled, answered
        return answered, dialled

    def read(self, frames: int = 1) -> Sequence[LineEvent]:
        arrived, self._arrived = self._arrived, []
        return arrived

    def send(self, frame: Frame) -> None:
        self._deliver(frame.pcm)

    def press(self, key: str) -> None:
        self._deliver(DtmfEvent(key))

    def hold(self, held: bool) -> None:
        self._deliver(Hold(held))

    def show(self, note: Mapping[str, object]) -> None:
        """A line in memory has no screen."""

    async def transfer(self, result: Result) -> bool:
        return self._transfers

    async def end(self, result: Result | None) -> None:
        self._deliver(HangupEvent(result=result))
        self._ended = True

    def _deliver(self, event: LineEvent) -> None:
        if not self._ended and not self.far_end._ended:
            self.far_end._arrived.append(event)
