"""RTCP (RFC 3550, section 6.4), from which a browser learns the round trip and how well its audio reaches us."""

import random
import secrets

from aiortc.clock import current_ntp_time
from aiortc.rtp import (
    RTCP_SR,
    RtcpReceiverInfo,
    RtcpRrPacket,
    RtcpSdesPacket,
    RtcpSenderInfo,
    RtcpSrPacket,
    clamp_packets_lost,
)

from engine.audio import FRAME_SAMPLES, RATE
from ivr.transports.rtp.packets import Sender
from ivr.transports.rtp.receiver import Receiver

INTERVAL_S = 5.0
"""The mean time between reports. The first comes in half of it."""

_32_BITS = 0xFFFFFFFF


class RtcpReporter:
    def __init__(self, sender: Sender, receiver: Receiver, now_s: float) -> None:
        self._sender, self._receiver = sender, receiver
        self._sent = self._received = self._lost = self._highest = 0
        self._source = -1
        self._their_report: tuple[int, float] | None = None
        self.cname = secrets.token_hex(12)
        self.due_s = now_s + random.uniform(0.5, 1.5) * INTERVAL_S / 2

    def hear(self, compound: bytes, now_s: float) -> None:
        """Keep the middle of a sender report's time, which our next report gives back."""
        if compound[1] == RTCP_SR:
            self._their_report = int.from_bytes(compound[10:14]), now_s

    def next(self, sent: int, jitter_ms: float, now_s: float) -> bytes:
        """A compound packet, after `sent` frames in all."""
        ssrc = self._sender.ssrc
        blocks = [self._reception(jitter_ms, now_s)] if self._receiver.received > self._received else []
        report: RtcpSrPacket | RtcpRrPacket = RtcpRrPacket(ssrc, blocks)
        if sent > self._sent:
            timestamp, octets = self._sender.timestamp, sent * FRAME_SAMPLES & _32_BITS
            report = RtcpSrPacket(ssrc, RtcpSenderInfo(current_ntp_time(), timestamp, sent, octets), blocks)
        self._sent = sent
        self.due_s = now_s + random.uniform(0.5, 1.5) * INTERVAL_S
        return bytes(report) + bytes(RtcpSdesPacket.cname(ssrc, self.cname))

    def _reception(self, jitter_ms: float, now_s: float) -> RtcpReceiverInfo:
        receiver = self._receiver
        source, sequence = receiver.position
        self._highest = self._highest + ((sequence - self._highest) & 0xFFFF) if source == self._source else sequence
        received, lost = receiver.received - self._received, receiver.lost - self._lost
        self._source, self._received, self._lost = source, receiver.received, receiver.lost
        their_time, heard_s = self._their_report or (0, now_s)
        return RtcpReceiverInfo(
            ssrc=source,
            fraction_lost=256 * lost // (received + lost),
            packets_lost=clamp_packets_lost(receiver.lost),
            highest_sequence=self._highest & _32_BITS,
            jitter=round(jitter_ms * RATE / 1000),
            lsr=their_time,
            dlsr=int(65536 * (now_s - heard_s)) & _32_BITS,
        )
