"""A line on an aiortc peer connection, the same at both ends."""

import asyncio
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

from aiortc import (
    RTCBundlePolicy,
    RTCConfiguration,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)
from pydantic import BaseModel, ValidationError

from engine.audio import FRAME_SAMPLES, RATE
from ivr.frames import SILENCE, Frame
from ivr.result import Result
from ivr.transports.call_leg import CallInfo, LineEvent, RtpStats
from ivr.transports.stream import FAREWELL_S, IDLE_FRAMES, ProtocolViolationError, StreamLine
from ivr.transports.webrtc.aiortc_bypass import Wire
from ivr.transports.webrtc.client_result import outcome_for_caller
from ivr.transports.webrtc.ice import gathering_on
from ivr.transports.webrtc.media import SecureMedia

IDLE_S = IDLE_FRAMES * FRAME_SAMPLES / RATE
HELD_FRAMES = 5
"""The peer's jitter buffer holds the last words back, so silence must follow them."""
MAX_UNSENT_NOTE_BYTES = 65_536
MAX_CONTROL_BYTES = 16_384


class Control(BaseModel):
    """A message on the data channel. Notes, for a screen, have other fields."""

    key: str = ""
    ended: dict[str, object] | None = None


class WebRtcLine(StreamLine):
    """From the first `read` until `end`, only `read` looks at the socket. The data channel and consent need it too."""

    def __init__(self, info: CallInfo, stun: str | None = None) -> None:
        super().__init__(info)
        servers = [RTCIceServer(stun)] if stun else []
        self._peer = RTCPeerConnection(RTCConfiguration(servers, bundlePolicy=RTCBundlePolicy.MAX_BUNDLE))
        self._audio = self._peer.addTransceiver("audio")
        # Every WebRTC endpoint has PCMU (RFC 7874). It is what callers enrol on, and needs no resampling.
        capabilities = RTCRtpSender.getCapabilities("audio")
        self._audio.setCodecPreferences([codec for codec in capabilities.codecs if codec.name == "PCMU"])
        self._channel = self._peer.createDataChannel("ivr", negotiated=True, id=0)
        self._settled = asyncio.Event()
        self._gone = asyncio.Event()
        self._time = asyncio.get_running_loop().time
        self._media: SecureMedia | None = None
        self._awaits_clock = True
        self._channel.on("open", self._settled.set)
        self._channel.on("message", self._receive)
        self._channel.on("close", self._hung_up)
        self._peer.on("connectionstatechange", self._state_changed)

    async def describe(self, address: str) -> str:
        """Open a port on `address`, and give our offer, or our answer to the offer that was applied."""
        with gathering_on(address):
            await self._peer.setLocalDescription()
        # If no port could be opened, the call just never connects.
        if self._audio.receiver.transport.transport.iceGatherer.getLocalCandidates():
            self._media = SecureMedia(Wire(self._audio), self._time())
            self._media.wire.watch(self._take_arrivals)
        return self._peer.localDescription.sdp

    async def apply(self, sdp: str, kind: str) -> None:
        # We use no header extension, and a packet that has none takes the receiver's quick path.
        sdp = re.sub(r"(?m)^a=extmap.*\n?", "", sdp)
        try:
            await self._peer.setRemoteDescription(RTCSessionDescription(sdp, kind))
        except Exception as error:  # aiortc's parser fails in many ways, assertions among them.
            raise ProtocolViolationError(f"the {kind} is not valid SDP") from error
        if self._audio.stopped or self._audio.receiver.track is None:
            raise ProtocolViolationError(f"the {kind} must send PCMU audio")
        if self._peer.sctp is None or self._peer.sctp.mid is None:
            raise ProtocolViolationError(f"the {kind} must have a data channel")
        # aiortc queues without bound for a track that nobody reads. For an inactive one it starts no receiver at all.
        for transceiver in self._peer.getTransceivers():
            if transceiver is not self._audio and not transceiver.stopped:
                transceiver.direction = "inactive"

    async def connect(self, within_s: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(within_s):
                await self._settled.wait()
        return self._channel.readyState == "open"

    def read(self, frames: int = 1) -> Sequence[LineEvent]:
        if self._awaits_clock and self._media:
            self._awaits_clock = False
            self._media.wire.watch(None)
        self._take_arrivals(frames)
        return super().read(frames)

    def quality(self) -> RtpStats | None:
        return self._media.quality() if self._media else None

    def lose(self, reason: Literal["hangup", "timeout", "error"]) -> None:
        if reason == "hangup" and not self.ended and self._media:
            self._hear_all(self._media.read_last(self._time()))
        super().lose(reason)

    def _take_arrivals(self, frames: int = 1) -> None:
        if media := self._media:
            now_s = self._time()
            self._hear_all(media.read(now_s, frames))
            if now_s - media.heard_s > IDLE_S:
                self.lose("timeout")

    def _hear_all(self, events: list[LineEvent]) -> None:
        for event in events:
            if isinstance(event, bytes):  # Keys come on the data channel.
                self.hear(event)

    def _receive(self, message: str | bytes) -> None:
        if len(message) > MAX_CONTROL_BYTES:
            self.lose("error")
            return
        try:
            control = Control.model_validate_json(message)
        except ValidationError:
            self.lose("error")
            return
        if control.ended is None:
            self.hear_key(control.key)
        elif self.ended:
            self._hung_up()
        else:
            self.lose("hangup")  # The far end may stay to read the outcome.

    def _state_changed(self) -> None:
        if self._peer.connectionState == "failed":
            self.lose("timeout")
        if self._peer.connectionState in ("failed", "closed"):
            self._hung_up()

    def _hung_up(self) -> None:
        self.lose("hangup")
        self._settled.set()
        self._gone.set()

    def send(self, frame: Frame) -> None:
        if self._media and not self.ended and not self.info.one_way:
            self._media.send(frame)

    def press(self, key: str) -> None:
        self.show({"key": key})

    def show(self, note: Mapping[str, object]) -> None:
        if not self.ended and self._channel.readyState == "open":
            if self._channel.bufferedAmount > MAX_UNSENT_NOTE_BYTES:
                self.lose("timeout")
            else:
                self._channel.send(json.dumps(note))

    async def end(self, result: Result | None) -> None:
        self._awaits_clock = False
        if self._media:
            self._media.wire.watch(self._take_arrivals)
        try:
            speaks_first = not self.ended
            if speaks_first and self._channel.readyState == "open":
                for _ in range(HELD_FRAMES):
                    self.send(SILENCE)
                await asyncio.sleep(HELD_FRAMES * FRAME_SAMPLES / RATE)
            if (speaks_first or result is not None) and self._channel.readyState == "open":
                self._channel.send(json.dumps({"ended": outcome_for_caller(result)}))
                self.ended = True
                # The far end closes when it has read that. Closing first could lose it.
                with suppress(TimeoutError):
                    async with asyncio.timeout(FAREWELL_S):
                        await self._gone.wait()
        finally:
            self.ended = True
            await asyncio.shield(self._peer.close())
