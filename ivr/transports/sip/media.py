"""One stream's RTP socket: its port, and where its packets come from and go to."""

import errno
import random
import socket
from collections import deque
from collections.abc import Container
from contextlib import suppress

from ivr.frames import Frame
from ivr.transports.call_leg import LineEvent
from ivr.transports.impairment import ImpairedPath, Impairment
from ivr.transports.rtp.packets import Packet, Sender
from ivr.transports.rtp.socket_reader import MAX_PACKETS_PER_READ, RtpSocket
from ivr.transports.sip.sdp import G711, AudioDescription
from ivr.transports.sip.sockets import Address, udp_socket

MOVE_S = 1.0
"""After the media has moved, packets from the old place may be on their way for this long."""
ABANDONED_S = 0.1
"""A stream that goes on from another port is followed there once the old port has been silent for this long."""
MAX_STALE_PACKETS = 4096


class Ports:
    """The even ports of a range, or any free port. The longest unused goes first, to meet no stale packets."""

    def __init__(self, host: str, ports: range | None = None) -> None:
        self._host = host
        self._free: deque[int] | None = None
        if ports is not None:
            even = [port for port in ports if port % 2 == 0]
            random.shuffle(even)  # So that a stranger cannot tell where the next call will be.
            self._free = deque(even)

    def open(self) -> socket.socket:
        if self._free is None:
            return udp_socket(self._host, 0)
        for _ in range(len(self._free)):
            try:
                opened = udp_socket(self._host, self._free[0])
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                self._free.rotate(-1)
            else:
                self._free.popleft()
                return opened
        raise OSError(errno.EADDRINUSE, "every RTP port is in use")

    def close(self, opened: socket.socket) -> None:
        if self._free is not None:
            self._free.append(opened.getsockname()[1])
        opened.close()


class Latch:
    """Where a call's audio comes from and goes to.

    Behind NAT that is not the address in the SDP, so the first packet from a trusted host settles it. Only the very
    address in the SDP can still overrule that, which undoes the work of a stranger who was quicker than the caller.
    A relay or a NAT may also move the stream to another port of the same host, which `Media` looks out for.
    """

    def __init__(self, trusted: Container[str]) -> None:
        self._trusted = trusted
        self._named: Address | None = None
        self._former: Address | None = None
        self._moved_s = 0.0
        self.source: Address | None = None

    @property
    def destination(self) -> Address | None:
        return self.source or self._named

    def expect(self, named: Address, now_s: float) -> None:
        if named != self._named:
            self._named, self._former, self._moved_s, self.source = named, self.source, now_s, None

    def admit(self, source: Address, now_s: float) -> bool:
        """Judge a packet that is not from `self.source`."""
        if source[:2] != self._named:
            if self.source or not self._named or (source == self._former and now_s - self._moved_s < MOVE_S):
                return False
            if source[0] != self._named[0] and source[0] not in self._trusted:
                return False
        self.source = source
        return True


class Media(RtpSocket):
    def __init__(
        self, ports: Ports, trusted: Container[str], now_s: float, impairment: Impairment | None = None
    ) -> None:
        super().__init__(ports.open(), now_s)
        self._ports = ports
        self._latch = Latch(trusted)
        self._moving: deque[tuple[Address, bytes]] = deque(maxlen=MAX_PACKETS_PER_READ)
        """Packets that go on with the stream from another port of its host."""
        self._path = ImpairedPath(impairment) if impairment else None
        self._listening = False
        self._destination: Address | None = None
        self.port: int = self._socket.getsockname()[1]
        self.sender = Sender()

    def use(self, stream: AudioDescription, own_event_type: int | None, peer_host: str, now_s: float) -> None:
        self.sender.use(*next(iter(stream.codecs.items())), stream.event_type)
        self.receiver.use(G711 | stream.codecs, (stream.event_type, own_event_type), stream.other_types)
        self._moving.clear()
        if stream.host not in ("0.0.0.0", "::"):
            reachable = stream.host if stream.host and (":" in stream.host) == (":" in peer_host) else peer_host
            self._latch.expect((reachable, stream.port), now_s)
        self._listening = stream.listening
        self._aim()

    def discard(self, now_s: float) -> None:
        """Drop what has come so far, which was somebody else's."""
        with suppress(OSError):
            for _ in range(MAX_STALE_PACKETS):
                self._socket.recv(1)
        self.receiver.forget(now_s)
        self._moving.clear()
        self.heard_s = now_s

    def send(self, frame: Frame) -> None:
        sender, destination = self.sender, self._destination
        if destination is None:
            sender.skip()
            return
        try:
            if self._path is None and not sender.events:
                self._socket.sendto(sender.audio(frame), destination)
                return
            packets = [sender.audio(frame), *([sender.event()] if sender.events else ())]
            for packet in self._path.carry(packets) if self._path else packets:
                self._socket.sendto(packet, destination)
        except OSError:
            pass  # The same as a packet lost on the way.

    def close(self, now_s: float) -> list[LineEvent]:
        """Free the port, and give what had still arrived."""
        events = self.read_last(now_s)
        self._destination = None
        self._ports.close(self._socket)
        return events

    def _rtp_in(self, datagram: bytes, source: Address, now_s: float) -> bytes | None:
        if source != self._latch.source and not self._admit(datagram, source, now_s):
            return None
        if self._moving:
            self._moving.clear()
        return datagram

    def _wait(self, now_s: float) -> list[LineEvent]:
        events = self._follow(now_s) if self._moving and now_s - self.heard_s >= ABANDONED_S else []
        return events + self.receiver.wait(now_s)

    def _admit(self, data: bytes, source: Address, now_s: float) -> bool:
        packet, latched = Packet.parse(data), self._latch.source
        if packet is None or not self.receiver.understands(packet):
            return False
        if self._latch.admit(source, now_s):
            self._aim()
            return True
        if latched and source[0] == latched[0] and self.receiver.continues(packet):
            self._moving.append((source, data))
        return False

    def _follow(self, now_s: float) -> list[LineEvent]:
        self._latch.source = moved = self._moving[0][0]
        self._aim()
        self.heard_s = now_s
        packets = [data for source, data in self._moving if source == moved]
        self._moving.clear()
        return [event for data in packets for event in self.receiver.receive(data, now_s)]

    def _aim(self) -> None:
        self._destination = self._latch.destination if self._listening else None
