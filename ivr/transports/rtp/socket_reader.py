"""A socket on which RTP arrives. The clock reads it, so a packet costs no turn of the event loop."""

import socket
from abc import ABC, abstractmethod
from typing import Any

from ivr.transports.call_leg import LineEvent, RtpStats
from ivr.transports.rtp import jitter
from ivr.transports.rtp.packets import Packet
from ivr.transports.rtp.receiver import Receiver

MAX_PACKET_BYTES = 1500
MAX_PACKETS_PER_READ = 32
TRUSTING_READS = 4
"""Finding a socket empty costs as much as reading a packet, so a steady stream is seldom checked for a backlog."""


class RtpSocket(ABC):
    def __init__(self, opened: socket.socket, now_s: float) -> None:
        jitter.stamp_arrivals(opened)
        self._socket = opened
        self._jitter = jitter.Jitter()
        self._opened_s = now_s
        self._trusting_reads = 0
        self.receiver = Receiver(now_s)
        self.heard_s = now_s

    def read(self, now_s: float, frames: int = 1) -> list[LineEvent]:
        receiver = self.receiver
        events: list[LineEvent] = []
        count = 0
        timing = (now_s - self._opened_s) % jitter.PERIOD_S < jitter.TIMED_S
        while count < MAX_PACKETS_PER_READ:
            try:
                if timing:
                    datagram, stamps, _, source = self._socket.recvmsg(MAX_PACKET_BYTES, jitter.STAMP_BYTES)
                else:
                    datagram, source = self._socket.recvfrom(MAX_PACKET_BYTES)
            except OSError:
                break
            count += 1
            if (data := self._rtp_in(datagram, source, now_s)) is None:
                continue
            if timing and stamps and (packet := Packet.parse(data)) and receiver.is_audio(packet):
                self._jitter.note(packet, jitter.arrival_s(stamps[0][2]))
            self.heard_s = now_s
            events += receiver.receive(data, now_s)
            if self._trusting_reads and receiver.steady and count == frames:
                self._trusting_reads -= 1
                return events
        self._trusting_reads = TRUSTING_READS if count == frames and receiver.steady else 0
        return events + self._wait(now_s)

    def read_last(self, now_s: float) -> list[LineEvent]:
        """What has still arrived, with no waiting for packets that are missing."""
        self._trusting_reads = 0
        return self.read(now_s) + self.receiver.flush(now_s)

    def quality(self) -> RtpStats | None:
        received, lost = self.receiver.received, self.receiver.lost
        return RtpStats(packets=received + lost, lost=lost, jitter_ms=self._jitter.mean_ms) if received else None

    @abstractmethod
    def _rtp_in(self, datagram: bytes, source: Any, now_s: float) -> bytes | None:
        """The plain RTP packet in a datagram, if it belongs to the call's stream."""

    @abstractmethod
    def _wait(self, now_s: float) -> list[LineEvent]:
        """What the passing of time brings. A steady stream is asked only after every `TRUSTING_READS` reads."""
