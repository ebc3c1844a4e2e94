"""Key presses as RTP telephone events (RFC 4733), which a SIP peer may repeat as INFO requests."""

from collections import deque
from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from engine.audio import FRAME_SAMPLES
from ivr.transports.call_leg import KEYS

TWIN_WINDOW_S = 1.5
"""An event starts when the key goes down, and the INFO for the same press follows when it comes up."""
DRIFT_SAMPLES = 400
"""Some relays stamp each packet of a press anew, and these may be 50 ms apart."""
NEXT_PACKET_S = 0.15

_EVENT = Struct("!BBH")
_END = 0x80
_RESERVED = 0x40
_VOLUME = 10


def event_payloads(key: str) -> Iterator[bytes]:
    """One for each 20 ms of an 80 ms press. The end goes three times, in case of loss."""
    for frames, end in ((1, 0), (2, 0), (3, 0), (4, _END), (4, _END), (4, _END)):
        yield _EVENT.pack(KEYS.index(key), end | _VOLUME, frames * FRAME_SAMPLES)


def is_event(payload: bytes) -> bool:
    """Whether a payload of unknown type has the form of a key's telephone event."""
    return len(payload) == _EVENT.size and payload[0] < len(KEYS) and not payload[1] & _RESERVED


class _Press(NamedTuple):
    timestamp: int
    duration: int
    ended: bool
    heard_s: float

    def goes_on_in(self, later: _Press, *, marked: bool) -> bool:
        """Whether a later packet for the same key is still this press."""
        step = abs((later.timestamp - self.timestamp + 2**31) % 2**32 - 2**31)
        if self.ended:
            return step <= max(self.duration, FRAME_SAMPLES) if later.ended else not (step or marked)
        # This also joins a press that outlasts the duration field, which goes on under a timestamp that touches it.
        if step <= self.duration + DRIFT_SAMPLES:
            return True
        longer = later.duration >= self.duration if later.ended else later.duration > self.duration
        return longer and not marked and later.heard_s - self.heard_s < NEXT_PACKET_S


class KeyPresses:
    """Reports each press once, whichever of its packets arrive and however many ways it is sent."""

    def __init__(self) -> None:
        self._presses: dict[int, _Press] = {}
        self._last_code = -1
        self._unpaired: deque[tuple[float, str, str]] = deque(maxlen=32)

    def event(self, payload: bytes, timestamp: int, marker: bool, now_s: float) -> str | None:
        """Take telephone events in sequence order."""
        if len(payload) < _EVENT.size or payload[0] >= len(KEYS):
            return None
        code, flags, duration = _EVENT.unpack_from(payload)
        press = _Press(timestamp=timestamp, duration=duration, ended=bool(flags & _END), heard_s=now_s)
        before = self._presses.get(code)
        if before and before.goes_on_in(press, marked=marker or code != self._last_code):
            self._presses[code] = press._replace(ended=press.ended or before.ended)
            return None
        self._presses[code] = press
        self._last_code = code
        return self._unless_twin(KEYS[code], "event", now_s)

    def info(self, key: str, now_s: float) -> str | None:
        return self._unless_twin(key, "info", now_s)

    def _unless_twin(self, key: str, way: str, now_s: float) -> str | None:
        for earlier in self._unpaired:
            time_s, earlier_key, earlier_way = earlier
            if earlier_key == key and earlier_way != way and now_s - time_s < TWIN_WINDOW_S:
                self._unpaired.remove(earlier)
                return None
        self._unpaired.append((now_s, key, way))
        return key
