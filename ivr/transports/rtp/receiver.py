"""RTP packets as a network delivers them in, 20 ms frames and keys out.

There is no play-out buffer, because nobody listens: a packet in order is passed on at once,
and only a hole is waited for.
"""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from engine.audio import FRAME_SAMPLES, RATE, Samples
from ivr.frames import SILENCE, decode_alaw, decode_ulaw
from ivr.transports.call_leg import DtmfEvent, LineEvent
from ivr.transports.rtp import g722
from ivr.transports.rtp.packets import HEADER, MARKER, VERSION_2, Packet
from ivr.transports.rtp.telephone_event import KeyPresses, is_event

REORDER_WAIT_S = 0.12
QUIET_AFTER_S = 0.2
"""With no audio for this long the peer is suppressing silence, which we then supply so that an answer can end."""
MAX_GAP_S = 1.0
"""A longer step in timestamps is a jump to another clock, not missing audio."""
PAUSE_S = 0.5
SEQUENCE_WINDOW = 64
MAX_DROPOUT = 3000
"""A longer step in sequence numbers is a new count, not a loss (RFC 3550, appendix A.1)."""
MAX_CONCEALED_SAMPLES = 640
COMFORT_NOISE = 13
FIRST_DYNAMIC_TYPE = 96

_MIN_PERIOD_SAMPLES, _MATCHED_SAMPLES = 20, 60
_FRAME_BYTES = 2 * FRAME_SAMPLES
_PLAIN_BYTES = HEADER.size + FRAME_SAMPLES


def conceal(before: bytes, after: bytes, count: int) -> bytes:
    """Fade from the last pitch period before a hole, repeated, to the first one after it.

    That keeps the voice's harmonics, where zeros would look like the end of a word.
    """
    left = _continued(np.frombuffer(before, np.int16), count)
    right = _continued(np.frombuffer(after, np.int16)[::-1], count)[::-1]
    fade = np.linspace(0, 1, count)
    return bytes((left * (1 - fade) + right * fade).astype(np.int16))


def _continued(samples: Samples, count: int) -> Samples:
    period = len(samples)
    if period > _MATCHED_SAMPLES + _MIN_PERIOD_SAMPLES:
        signal = samples[-FRAME_SAMPLES:].astype(np.float32)
        earlier, last = signal[:-_MIN_PERIOD_SAMPLES], signal[-_MATCHED_SAMPLES:]
        energies = np.correlate(earlier**2, np.ones_like(last))
        likeness = np.correlate(earlier, last) / np.sqrt(energies + 1)
        period = _MIN_PERIOD_SAMPLES + int(likeness[::-1].argmax())
    return np.resize(samples[-period:], count)


class Receiver:
    def __init__(self, now_s: float) -> None:
        self.keys = KeyPresses()
        self.steady = False
        """The last packet was the next 20 ms and nothing is waited for, so `wait` has nothing to do."""
        self.pauses = False
        """Whether the stream has ever stopped for `PAUSE_S`, as one does whose silence is suppressed."""
        self.received = self.lost = 0
        self._codecs: dict[str, Callable[[bytes], bytes]] = {"PCMU": decode_ulaw, "PCMA": decode_alaw}
        self._other_types: Collection[int] = ()
        self._decoders: dict[int, Callable[[bytes], bytes]] = {}
        self._event_types: Collection[int | None] = ()
        self._plain_flags = -1
        """How a header starts if its packet can skip all mending; -1 while something is held or left over."""
        self._decode = decode_ulaw
        self._ssrc = -1
        self._sequence = 0
        self._timestamp: int | None = None
        self._held: dict[int, tuple[float, Packet]] = {}
        self._lost = False
        self._last_pcm = b""
        self._rest = b""
        self._audio_s = self._event_s = now_s
        self._supplied_samples = 0
        self._filled_until_s = now_s - MAX_GAP_S

    def use(
        self, codecs: Mapping[int, str], event_types: Collection[int | None], other_types: Collection[int] = ()
    ) -> None:
        """`other_types` were offered for codecs that we do not take, so they are never keys."""
        if "G722" in codecs.values() and "G722" not in self._codecs:
            self._codecs["G722"] = g722.G722Decoder()
        self._decoders = {payload_type: self._codecs[name] for payload_type, name in codecs.items()}
        self._event_types, self._other_types = event_types, other_types
        self._plain_flags = -1

    @property
    def position(self) -> tuple[int, int]:
        """The source that we are hearing, and the sequence number of the last packet that was passed on."""
        return self._ssrc, (self._sequence - 1) & 0xFFFF

    def is_audio(self, packet: Packet) -> bool:
        return packet.payload_type in self._decoders

    def understands(self, packet: Packet) -> bool:
        return self.is_audio(packet) or self._is_key(packet) or packet.payload_type == COMFORT_NOISE

    def continues(self, packet: Packet) -> bool:
        """Whether it is a later packet of the stream that we have been hearing."""
        return packet.ssrc == self._ssrc and (packet.sequence - self._sequence) & 0xFFFF < MAX_DROPOUT

    def receive(self, data: bytes, now_s: float) -> list[LineEvent]:
        if len(data) == _PLAIN_BYTES:
            flags, sequence, timestamp, ssrc = HEADER.unpack_from(data)
            if (
                flags & ~MARKER == self._plain_flags
                and sequence == self._sequence
                and timestamp == self._timestamp
                and ssrc == self._ssrc
            ):
                self._sequence = (sequence + 1) & 0xFFFF
                self._timestamp = (timestamp + FRAME_SAMPLES) & 0xFFFFFFFF
                self._audio_s = now_s
                self._last_pcm = pcm = self._decode(data[12:])
                self.received += 1
                self.steady = True
                return [pcm]
        self.steady = False
        packet = Packet.parse(data)
        # RTCP on the same port reads as payload types 64 to 95.
        return [] if packet is None or 64 <= packet.payload_type < FIRST_DYNAMIC_TYPE else self._order(packet, now_s)

    def wait(self, now_s: float) -> list[LineEvent]:
        """What the passing of time brings: packets behind a hole that stayed open, or suppressed silence."""
        events: list[LineEvent] = []
        while self._held and now_s - next(iter(self._held.values()))[0] >= REORDER_WAIT_S:
            events += self._skip_hole(now_s)
        quiet_s = now_s - self._audio_s
        if quiet_s >= QUIET_AFTER_S and not self._held:
            self.pauses |= self.received > 0 and min(quiet_s, now_s - self._event_s) >= PAUSE_S
            frames = (round(quiet_s * RATE) - self._supplied_samples) // FRAME_SAMPLES
            self._supplied_samples += frames * FRAME_SAMPLES
            self._plain_flags = -1
            events += self._frames(SILENCE.pcm * min(frames, int(MAX_GAP_S * RATE) // FRAME_SAMPLES))
        return events

    def flush(self, now_s: float) -> list[LineEvent]:
        """Stop waiting for anything."""
        events: list[LineEvent] = []
        while self._held:
            events += self._skip_hole(now_s)
        return events

    def forget(self, now_s: float) -> None:
        """Start afresh with the next packet. Those that were not read meanwhile were not lost."""
        self._held.clear()
        self._ssrc, self._rest, self._audio_s, self._supplied_samples = -1, b"", now_s, 0

    def _is_key(self, packet: Packet) -> bool:
        """Gateways also send keys on their own usual payload type, whatever was agreed."""
        kind = packet.payload_type
        unclaimed = kind >= FIRST_DYNAMIC_TYPE and kind not in self._other_types
        return kind in self._event_types or (unclaimed and is_event(packet.payload))

    def _order(self, packet: Packet, now_s: float) -> list[LineEvent]:
        events: list[LineEvent] = []
        ahead = (packet.sequence - self._sequence + 0x8000) % 0x10000 - 0x8000
        # Old numbers are stragglers, unless nothing else comes any more: then the peer has started counting again.
        restarted = ahead < 0 and now_s - max(self._audio_s, self._event_s) >= QUIET_AFTER_S
        if packet.ssrc != self._ssrc or abs(ahead) > SEQUENCE_WINDOW or restarted:
            events = self.flush(now_s)
            if self.continues(packet):
                self.lost += (packet.sequence - self._sequence) & 0xFFFF
            self._ssrc, self._sequence, self._timestamp = packet.ssrc, packet.sequence, None
        elif ahead < 0:
            return events
        self._plain_flags = -1
        self._held.setdefault(packet.sequence, (now_s, packet))
        return events + self._release(now_s)

    def _skip_hole(self, now_s: float) -> list[LineEvent]:
        missing = min((sequence - self._sequence) & 0xFFFF for sequence in self._held)
        self._sequence = (self._sequence + missing) & 0xFFFF
        self.lost += missing
        self._lost = True
        return self._release(now_s)

    def _release(self, now_s: float) -> list[LineEvent]:
        events: list[LineEvent] = []
        while held := self._held.pop(self._sequence, None):
            packet = held[1]
            self._sequence = (self._sequence + 1) & 0xFFFF
            self.received += 1
            if self.is_audio(packet) and packet.payload:
                events += self._audio(packet, now_s)
            elif self._is_key(packet):
                self._event_s = now_s
                if key := self.keys.event(packet.payload, packet.timestamp, packet.marker, now_s):
                    events.append(DtmfEvent(key))
        return events

    def _audio(self, packet: Packet, now_s: float) -> list[LineEvent]:
        self._decode = self._decoders[packet.payload_type]
        pcm = self._decode(packet.payload)
        frames = self._frames(self._gap_before(packet.timestamp, pcm, now_s) + pcm)
        self._timestamp = (packet.timestamp + len(packet.payload)) & 0xFFFFFFFF
        self._last_pcm, self._audio_s, self._supplied_samples, self._lost = pcm, now_s, 0, False
        self._plain_flags = -1 if self._held or self._rest else VERSION_2 | packet.payload_type
        return frames

    def _gap_before(self, timestamp: int, pcm: bytes, now_s: float) -> bytes:
        if self._timestamp is None:
            return b""
        count = ((timestamp - self._timestamp) & 0xFFFFFFFF) - self._supplied_samples
        # Filling draws on time that has really passed, so no run of timestamps can make up more than that.
        until_s = max(self._filled_until_s, now_s - MAX_GAP_S) + count / RATE
        if count <= 0 or until_s > now_s:
            return b""
        self._filled_until_s = until_s
        if self._lost and count <= MAX_CONCEALED_SAMPLES and not self._supplied_samples:
            return conceal(self._last_pcm, pcm, count)
        return bytes(2 * count)

    def _frames(self, pcm: bytes) -> list[LineEvent]:
        pcm = self._rest + pcm
        whole = len(pcm) - len(pcm) % _FRAME_BYTES
        self._rest = pcm[whole:]
        return [pcm[start : start + _FRAME_BYTES] for start in range(0, whole, _FRAME_BYTES)]
