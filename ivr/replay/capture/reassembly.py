"""IP packets in; whole UDP datagrams, and whole SIP messages from TCP, out. What it waits for is bounded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import dpkt

from ivr.replay.capture.skipped import Skip, Skipped
from ivr.transports.sip.message import Framer, SipParseError

MAX_WAITING = 1024
"""The most datagrams that wait for a fragment, and the most TCP streams that are followed."""
MAX_PIECES = 64
FRAGMENT_WAIT_S = 30.0
SEGMENT_WAIT_S = 2.0
TLS_PORT = 5061

SIP_START = re.compile(rb"(?:\r\n)*(?:SIP/2\.0 |[A-Z]+ (?i:sips?|tel|urn):)")

Endpoint = tuple[bytes, int]
"""A packed IP address and a port."""


class Payload(NamedTuple):
    time_s: float
    source: Endpoint
    destination: Endpoint
    data: bytes


@dataclass(slots=True)
class _Datagram:
    began_s: float
    pieces: dict[int, bytes] = field(default_factory=dict)
    length: int | None = None

    def whole(self) -> bytes | None:
        data = b""
        while piece := self.pieces.get(len(data)):
            data += piece
        return data if len(data) == self.length else None


@dataclass(slots=True)
class _Stream:
    """One direction of a TCP connection."""

    sequence: int
    framer: Framer = field(default_factory=Framer)
    early: list[tuple[Payload, int]] = field(default_factory=list)
    """The segments that wait behind a hole, with their sequence numbers."""

    def ahead(self, sequence: int) -> int:
        return (sequence - self.sequence + 2**31) % 2**32 - 2**31


class Reassembly:
    def __init__(self, skipped: Skipped) -> None:
        self._skipped = skipped
        self._datagrams: dict[tuple[bytes, bytes, int], _Datagram] = {}
        self._streams: dict[tuple[Endpoint, Endpoint], _Stream] = {}

    def feed(self, time_s: float, packet: Any) -> Iterator[Payload]:
        segment = self._segment(time_s, packet)
        if not isinstance(segment, dpkt.udp.UDP | dpkt.tcp.TCP):
            return
        payload = Payload(time_s, (packet.src, segment.sport), (packet.dst, segment.dport), segment.data)
        if isinstance(segment, dpkt.tcp.TCP):
            yield from self._follow(payload, segment)
        elif len(segment) < segment.ulen:
            self._skipped[Skip.SNAPPED] += 1
        else:
            yield payload

    def finish(self) -> Iterator[Payload]:
        self._skipped[Skip.FRAGMENTS] += len(self._datagrams)
        for stream in self._streams.values():
            while stream.early:
                yield from self._pass_hole(stream)

    def _segment(self, time_s: float, packet: Any) -> Any:
        """What the packet carries, or None while a fragment of that is missing."""
        if isinstance(packet, dpkt.ip.IP):
            name, offset, more = packet.id, 8 * packet.offset, packet.mf
        elif header := packet.extension_hdrs.get(dpkt.ip.IP_PROTO_FRAGMENT):
            name, offset, more = header.id, 8 * header.frag_off, header.m_flag
        else:
            return packet.data
        if not (offset or more) or getattr(packet, "p", None) != dpkt.ip.IP_PROTO_UDP:
            return packet.data
        waiting, key = self._datagrams, (packet.src, packet.dst, name)
        while waiting and (
            len(waiting) >= MAX_WAITING or time_s - waiting[next(iter(waiting))].began_s > FRAGMENT_WAIT_S
        ):
            del waiting[next(iter(waiting))]
            self._skipped[Skip.FRAGMENTS] += 1
        datagram, piece = waiting.setdefault(key, _Datagram(time_s)), bytes(packet.data)
        if len(datagram.pieces) < MAX_PIECES and sum(map(len, datagram.pieces.values())) + len(piece) <= 0xFFFF:
            datagram.pieces[offset] = piece
        if not more:
            datagram.length = offset + len(piece)
        if (whole := datagram.whole()) is None or len(whole) < dpkt.udp.UDP_HDR_LEN:
            return None
        del waiting[key]
        return dpkt.udp.UDP(whole)

    def _follow(self, payload: Payload, segment: Any) -> Iterator[Payload]:
        key = payload.source, payload.destination
        if segment.flags & dpkt.tcp.TH_SYN:
            self._streams.pop(key, None)
        if not payload.data:
            return
        # The capture may begin in the middle of a connection, so a stream is followed from a message's start.
        stream = self._streams.pop(key, None) or (_Stream(segment.seq) if SIP_START.match(payload.data) else None)
        if stream is None:
            self._skipped[Skip.TLS] += TLS_PORT in (segment.sport, segment.dport)
            return
        if len(self._streams) >= MAX_WAITING:
            del self._streams[next(iter(self._streams))]
        self._streams[key] = stream
        stream.early.append((payload, segment.seq))
        yield from self._messages(stream)
        if stream.early and (
            len(stream.early) > MAX_PIECES or payload.time_s - stream.early[0][0].time_s > SEGMENT_WAIT_S
        ):
            yield from self._pass_hole(stream)

    def _messages(self, stream: _Stream) -> Iterator[Payload]:
        stream.early.sort(key=lambda early: stream.ahead(early[1]))
        while stream.early and (ahead := stream.ahead(stream.early[0][1])) <= 0:
            payload, _ = stream.early.pop(0)
            new = payload.data[-ahead:]
            stream.sequence += len(new)
            if not stream.framer.between_messages or SIP_START.match(new) or new.isalpha():
                try:
                    yield from (payload._replace(data=message) for message in stream.framer.feed(new))
                except SipParseError:
                    self._skipped[Skip.DAMAGED] += 1
                    stream.framer = Framer()

    def _pass_hole(self, stream: _Stream) -> Iterator[Payload]:
        self._skipped[Skip.TCP_GAP] += 1
        stream.sequence, stream.framer = stream.early[0][1], Framer()
        yield from self._messages(stream)
