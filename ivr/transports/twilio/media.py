"""The messages of a Media Stream, and the line at each end of one."""

import json
from binascii import a2b_base64, b2a_base64
from typing import Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from ivr.frames import SILENCE, Frame, decode_ulaw
from ivr.transports.call_leg import CallInfo
from ivr.transports.stream import ProtocolViolationError
from ivr.transports.websocket import Message, Socket, WebSocketLine


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class MediaFormat(_Part):
    encoding: Literal["audio/x-mulaw"] = "audio/x-mulaw"
    sample_rate: Literal[8000] = 8000
    channels: Literal[1] = 1


class Start(_Part):
    call_sid: str
    stream_sid: str
    custom_parameters: dict[str, str] = {}
    media_format: MediaFormat = MediaFormat()


class MediaPayload(_Part):
    payload: str
    track: str = "inbound"


class Dtmf(_Part):
    digit: str
    track: str = "inbound_track"


class Mark(_Part):
    name: str


class TwilioEvent(_Part):
    event: str
    start: Start | None = None
    media: MediaPayload | None = None
    dtmf: Dtmf | None = None
    mark: Mark | None = None


class _TwilioLeg(WebSocketLine):
    def __init__(self, info: CallInfo, socket: Socket, stream_sid: str) -> None:
        super().__init__(info, socket)
        self._stream_sid = stream_sid
        self._media_prefix = f'{{"event":"media","streamSid":{json.dumps(stream_sid)},"media":{{"payload":"'

    def receive(self, message: Message) -> None:
        event = TwilioEvent.model_validate_json(message)
        # With both tracks forked, the outbound one is the agent's voice, which must never be taken for the caller's.
        if event.media and event.media.track == "inbound":
            self.hear(decode_ulaw(a2b_base64(event.media.payload, strict_mode=True)))
        elif event.dtmf:
            self.hear_key(event.dtmf.digit)
        elif event.event == "stop":
            self.lose("hangup")
        elif self.charge() and event.mark:
            self.hear_mark(event.mark)

    def hear_mark(self, mark: Mark) -> None:
        self.settle()

    def send(self, frame: Frame) -> None:
        self.post(f'{self._media_prefix}{b2a_base64(frame.ulaw, newline=False).decode()}"}}}}')

    def post_event(self, event: str, part: _Part | None = None) -> None:
        body = part.model_dump(by_alias=True) if part else {}
        self.post(json.dumps({"event": event, "streamSid": self._stream_sid, event: body}))


class TwilioInboundLeg(_TwilioLeg):
    """Our end of a stream from Twilio."""

    def send(self, frame: Frame) -> None:
        if not self.info.one_way:
            super().send(frame)

    def answer(self) -> None:
        self.send(SILENCE)

    def farewell(self) -> None:
        """Twilio buffers what we send; the mark comes back once that has played."""
        if self.info.one_way:
            self.settle()
        else:
            self.post_event("mark", Mark(name="end"))


class TwilioOutboundLeg(_TwilioLeg):
    """Twilio's end."""

    def hear_mark(self, mark: Mark) -> None:
        self.post_event("mark", mark)

    def press(self, key: str) -> None:
        self.post_event("dtmf", Dtmf(digit=key))

    def farewell(self) -> None:
        self.post_event("stop")
        self.settle()


def stream_parameters(info: CallInfo, token: str) -> dict[str, str]:
    """What a `<Stream>` passes on. The plan and its variables stay with the token, out of the peer's reach."""
    said = {"token": token, "caller": info.caller, "dialled": info.dialled, "one_way": "true" if info.one_way else ""}
    return {name: value for name, value in said.items() if value}


async def greet(socket: Socket) -> TwilioInboundLeg:
    event = TwilioEvent.model_validate_json(await socket.recv())
    if event.event == "connected":
        event = TwilioEvent.model_validate_json(await socket.recv())
    if event.start is None:
        raise ProtocolViolationError("the stream did not start")
    said = event.start.custom_parameters
    # The socket's signature is the same for every call, so whoever has seen it once could use it again.
    if not said.get("token"):
        raise ProtocolViolationError("the stream has no token")
    info = CallInfo(
        "twilio",
        switch_id=event.start.call_sid,
        caller=said.get("caller", ""),
        dialled=said.get("dialled", ""),
        token=said["token"],
        one_way=said.get("one_way") == "true",
    )
    return TwilioInboundLeg(info, socket, event.start.stream_sid)
