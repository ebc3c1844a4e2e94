"""Takes a connection's socket and its audio away from aiortc. No other module uses aiortc's private parts.

aiortc spends several tasks, queues and a thread on each packet of audio. It keeps ICE, DTLS, SCTP and SDP, and sets up
SRTP, but has no public way to hand over packets. So we rely on these things, which `test_wire.py` checks:

- A connection starts audio by awaiting `RTCRtpSender.send` and `RTCRtpReceiver.receive`, once DTLS is up.
- By then `RTCDtlsTransport._rx_srtp` and `_tx_srtp` are its SRTP sessions. `RTCRtpSender._ssrc` is the SSRC in our SDP.
- `RTCIceTransport._connection` is aioice's `Connection`. Its `_protocols` has one protocol for each socket,
  `_nominated[1]` is the chosen pair for as long as the peer consents, and `_queue` holds what DTLS has yet to read.
- Such a protocol uses only `sendto` and `close` of its `transport`, once the candidates have been gathered.
"""

import asyncio
import socket
from collections.abc import Callable
from typing import Any, cast

import pylibsrtp
from aiortc import RTCRtpTransceiver
from aiortc.rtcrtpparameters import RTCRtpReceiveParameters, RTCRtpSendParameters

MAX_UNREAD_DATAGRAMS = 256
"""aioice queues without bound while DTLS is not reading, as before ICE has finished and after the peer's close."""


class Wire:
    """The one socket of a connection that has gathered its candidates. aioice sends through it as its transport."""

    def __init__(self, audio: RTCRtpTransceiver) -> None:
        self._loop = asyncio.get_running_loop()
        self._dtls = audio.receiver.transport
        self._ice = self._dtls.transport._connection
        (self._protocol,) = self._ice._protocols
        self._audio = audio
        self.ssrc = audio.sender._ssrc
        # uvloop cannot pause a UDP transport, so it is closed, unknown to aioice, and a copy of its socket lives on.
        former = self._protocol.transport
        self.socket: socket.socket = former.get_extra_info("socket").dup()
        self.socket.setblocking(False)
        former.set_protocol(asyncio.DatagramProtocol())
        former.close()
        self._protocol.transport = cast(asyncio.DatagramTransport, self)

    def divert(
        self, send: Callable[[RTCRtpSendParameters], None], receive: Callable[[RTCRtpReceiveParameters], None]
    ) -> None:
        """Have these called in place of starting aiortc's sender and receiver, each if its direction was agreed."""

        async def start_sending(parameters: RTCRtpSendParameters) -> None:
            send(parameters)

        async def start_receiving(parameters: RTCRtpReceiveParameters) -> None:
            receive(parameters)

        self._audio.sender.send = start_sending  # type: ignore[method-assign]
        self._audio.receiver.receive = start_receiving  # type: ignore[method-assign]

    def unprotect(self, packet: bytes, *, rtcp: bool) -> bytes | None:
        """None for a packet that is forged, damaged or repeated, or that came before the keys."""
        if (session := self._dtls._rx_srtp) is None:
            return None
        try:
            return session.unprotect_rtcp(packet) if rtcp else session.unprotect(packet)
        except pylibsrtp.Error:
            return None

    def send(self, packet: bytes, *, rtcp: bool) -> None:
        """Protect a packet and send it to the peer, unless its consent has run out."""
        if pair := self._ice._nominated.get(1):
            session = self._dtls._tx_srtp
            self.sendto(session.protect_rtcp(packet) if rtcp else session.protect(packet), pair.remote_addr)

    def hand_over(self, datagram: bytes, source: Any) -> None:
        """Give aioice a datagram of STUN or DTLS. It gets its own turn of the loop, where a fault ends no call."""
        if self._ice._queue.qsize() < MAX_UNREAD_DATAGRAMS:
            self._loop.call_soon(self._protocol.datagram_received, datagram, source)

    def watch(self, read: Callable[[], None] | None) -> None:
        """Have the event loop call `read` whenever a datagram waits, or with None no longer."""
        if (descriptor := self.socket.fileno()) < 0:
            return
        if read is None:
            self._loop.remove_reader(descriptor)
        else:
            self._loop.add_reader(descriptor, read)

    def sendto(self, datagram: bytes, address: Any) -> None:
        try:  # noqa: SIM105 (`suppress` would cost more than the rest of this method)
            self.socket.sendto(datagram, address)
        except OSError:
            pass  # The same as a packet lost on the way.

    def close(self) -> None:
        self.watch(None)
        self.socket.close()
        self._loop.call_soon(self._protocol.connection_lost, None)
