"""RTP packets (RFC 3550), and the sending side of a stream."""

import secrets
from collections import deque
from collections.abc import Callable
from operator import attrgetter
from struct import Struct
from typing import NamedTuple

from engine.audio import FRAME_SAMPLES
from ivr.frames import Frame
from ivr.transports.rtp import g722
from ivr.transports.rtp.telephone_event import event_payloads

HEADER = Struct("!HHII")
VERSION_2 = 0x8000
MARKER = 0x80
_G711: dict[str, Callable[[Frame], bytes]] = {"PCMU": attrgetter("ulaw"), "PCMA": attrgetter("alaw")}


class Packet(NamedTuple):
    payload_type: int
    marker: bool
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes

    @classmethod
    def parse(cls, data: bytes) -> Packet | None:
        if len(data) < HEADER.size or data[0] >> 6 != 2:
            return None
        flags, sequence, timestamp, ssrc = HEADER.unpack_from(data)
        start = HEADER.size + 4 * (data[0] & 0x0F)
        if data[0] & 0x10:
            start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
        end = len(data) - (data[-1] if data[0] & 0x20 else 0)
        if start > end:
            return None
        return cls(flags & 0x7F, bool(flags & MARKER), sequence, timestamp, ssrc, data[start:end])


class Sender:
    """Numbers the frames and key presses of one call."""

    def __init__(self, ssrc: int | None = None) -> None:
        self.ssrc = secrets.randbits(32) if ssrc is None else ssrc
        self._sequence = secrets.randbits(15)
        self.timestamp = secrets.randbits(31)
        self._flags = VERSION_2
        self._marker = MARKER
        self._payload_of: Callable[[Frame], bytes] = _G711["PCMU"]
        self._event_timestamp = 0
        self.event_type: int | None = None
        self.events: deque[tuple[int, bytes]] = deque()
        """The flags and payloads of the telephone events that wait to go, one with each frame."""

    def use(self, payload_type: int, codec: str, event_type: int | None) -> None:
        self._flags = VERSION_2 | payload_type
        if codec != "G722":
            self._payload_of = _G711[codec]
        elif not isinstance(self._payload_of, g722.G722Encoder):
            self._payload_of = g722.G722Encoder()
        self.event_type = event_type

    def audio(self, frame: Frame) -> bytes:
        self._sequence = sequence = (self._sequence + 1) & 0xFFFF
        self.timestamp = timestamp = (self.timestamp + FRAME_SAMPLES) & 0xFFFFFFFF
        flags = self._flags | self._marker
        self._marker = 0
        return HEADER.pack(flags, sequence, timestamp, self.ssrc) + self._payload_of(frame)

    def skip(self) -> None:
        """Let 20 ms pass unsent, as on hold."""
        self.timestamp += FRAME_SAMPLES
        self._marker = MARKER

    def press(self, key: str) -> bool:
        """Send a key. Returns False if the far end takes no telephone events."""
        if self.event_type is None:
            return False
        for index, payload in enumerate(event_payloads(key)):
            self.events.append((VERSION_2 | self.event_type | (0 if index else MARKER), payload))
        return True

    def event(self) -> bytes:
        flags, payload = self.events.popleft()
        if flags & MARKER:
            self._event_timestamp = self.timestamp
        self._sequence = (self._sequence + 1) & 0xFFFF
        return HEADER.pack(flags, self._sequence, self._event_timestamp, self.ssrc) + payload
