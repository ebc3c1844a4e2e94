"""A connection's audio as SRTP, which the clock reads and sends as it does SIP's RTP."""

from typing import Any

from aiortc.rtcrtpparameters import RTCRtpReceiveParameters, RTCRtpSendParameters
from aiortc.rtp import is_rtcp

from ivr.frames import Frame
from ivr.transports.call_leg import LineEvent
from ivr.transports.rtp.packets import Sender
from ivr.transports.rtp.socket_reader import RtpSocket
from ivr.transports.webrtc.aiortc_bypass import Wire
from ivr.transports.webrtc.rtcp import RtcpReporter

MAX_SOURCES = 16
"""libsrtp keeps a stream for every SSRC that the peer has used, so it may use only this many."""


class SecureMedia(RtpSocket):
    """STUN and DTLS share the socket, and are told apart by their first byte (RFC 7983)."""

    def __init__(self, wire: Wire, now_s: float) -> None:
        super().__init__(wire.socket, now_s)
        self.wire = wire
        self._sender = Sender(wire.ssrc)
        self._sending = False
        self._sent = 0
        self._payload_type: int | None = None
        self._sources: set[bytes] = set()
        self._reports = RtcpReporter(self._sender, self.receiver, now_s)
        wire.divert(self._start_sending, self._start_receiving)

    def send(self, frame: Frame) -> None:
        if self._sending:
            self._sent += 1
            self.wire.send(self._sender.audio(frame), rtcp=False)

    def _start_sending(self, parameters: RTCRtpSendParameters) -> None:
        self._sender.use(parameters.codecs[0].payloadType or 0, "PCMU", None)
        self._reports.cname = parameters.rtcp.cname or self._reports.cname
        self._sending = True

    def _start_receiving(self, parameters: RTCRtpReceiveParameters) -> None:
        self._payload_type = parameters.codecs[0].payloadType or 0
        self.receiver.use({self._payload_type: "PCMU"}, ())

    def _rtp_in(self, datagram: bytes, source: Any, now_s: float) -> bytes | None:
        if not datagram:
            return None
        if datagram[0] >> 6 != 2:
            self.wire.hand_over(datagram, source)
            return None
        rtcp = is_rtcp(datagram)
        ssrc = datagram[4:8] if rtcp else datagram[8:12]
        if len(self._sources) == MAX_SOURCES and ssrc not in self._sources:
            return None
        if (packet := self.wire.unprotect(datagram, rtcp=rtcp)) is None:
            return None
        self._sources.add(ssrc)
        if rtcp:
            self.heard_s = now_s
            self._reports.hear(packet, now_s)
            return None
        return packet if packet[1] & 0x7F == self._payload_type else None

    def _wait(self, now_s: float) -> list[LineEvent]:
        if now_s >= self._reports.due_s and self._payload_type is not None:
            self.wire.send(self._reports.next(self._sent, self._jitter.mean_ms or 0, now_s), rtcp=True)
        return self.receiver.wait(now_s) if self.receiver.received else []
