"""Asterisk's chan_websocket: binary messages are audio, and text messages are JSON control."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter
from typing import Literal, NamedTuple
from uuid import uuid4

from fastapi import APIRouter, WebSocket
from pydantic import BaseModel

from ivr.frames import Frame, decode_alaw, decode_ulaw
from ivr.transports import websocket
from ivr.transports.call_leg import CallAcceptor, CallInfo
from ivr.transports.http import Gate, key_header
from ivr.transports.stream import ProtocolViolationError
from ivr.transports.transport import Transport
from ivr.transports.websocket import Message, Socket, WebSocketLine

PATH = "/asterisk"
SUBPROTOCOL = "media"
VARIABLE_PREFIX = "IVR_"


class Codec(NamedTuple):
    encode: Callable[[Frame], bytes]
    decode: Callable[[bytes], bytes]


def _whole_samples(pcm: bytes) -> bytes:
    if len(pcm) % 2:
        raise ProtocolViolationError("audio ends inside a sample")
    return pcm


CODECS = {
    "ulaw": Codec(attrgetter("ulaw"), decode_ulaw),
    "alaw": Codec(attrgetter("alaw"), decode_alaw),
    "slin": Codec(attrgetter("pcm"), _whole_samples),
}


class MediaStart(BaseModel):
    event: Literal["MEDIA_START"] = "MEDIA_START"
    channel_id: str
    format: str
    channel_variables: dict[str, str] = {}


class AsteriskEvent(BaseModel):
    event: str
    digit: str = ""


class Command(BaseModel):
    command: str
    correlation_id: str | None = None


class _AsteriskLeg(WebSocketLine):
    def __init__(self, info: CallInfo, socket: Socket, codec: Codec) -> None:
        super().__init__(info, socket)
        self._encode, self._decode = codec

    def send(self, frame: Frame) -> None:
        self.post(self._encode(frame))


class AsteriskInboundLeg(_AsteriskLeg):
    """Our end of a call from Asterisk."""

    _queue_full = False

    def receive(self, message: Message) -> None:
        if isinstance(message, bytes):
            self.hear(self._decode(message))
            return
        event = AsteriskEvent.model_validate_json(message)
        if event.event == "DTMF_END":
            self.hear_key(event.digit)
            return
        self.charge()
        if event.event == "MEDIA_MARK_PROCESSED":
            self.settle()
        elif event.event in ("MEDIA_XOFF", "MEDIA_XON"):
            self._queue_full = event.event == "MEDIA_XOFF"

    def send(self, frame: Frame) -> None:
        if not self._queue_full and not self.info.one_way:
            super().send(frame)

    def answer(self) -> None:
        self.post(json.dumps({"command": "ANSWER"}))

    def farewell(self) -> None:
        """Asterisk drops its queue when the socket closes; the mark comes back once that has played."""
        if self.info.one_way:
            self.settle()
        else:
            self.post(Command(command="MARK_MEDIA", correlation_id="end").model_dump_json())


class AsteriskOutboundLeg(_AsteriskLeg):
    """Asterisk's end."""

    def receive(self, message: Message) -> None:
        if isinstance(message, bytes):
            self.hear(self._decode(message))
            return
        command = Command.model_validate_json(message)
        self.charge()
        if command.command == "MARK_MEDIA":
            self.post(json.dumps({"event": "MEDIA_MARK_PROCESSED", "correlation_id": command.correlation_id}))
        elif command.command == "HANGUP":
            self.lose("hangup")

    def press(self, key: str) -> None:
        self.post(AsteriskEvent(event="DTMF_END", digit=key).model_dump_json())


def call_info(start: MediaStart, query: Mapping[str, str]) -> CallInfo:
    """Describe the call from the channel's `IVR_` variables or, if it has none, from the URI's parameters.

    The two are never mixed: Asterisk keeps the parameters of `v()` from one call to the next, so beside variables they
    are an earlier call's.
    """
    said = {
        name.removeprefix(VARIABLE_PREFIX).lower(): value
        for name, value in start.channel_variables.items()
        if name.startswith(VARIABLE_PREFIX)
    } or dict(query)
    return CallInfo(
        "asterisk",
        switch_id=said.pop("switch_id", "") or start.channel_id,
        caller=said.pop("caller", ""),
        dialled=said.pop("dialled", ""),
        token=said.pop("token", None),
        one_way=said.pop("one_way", "") == "true",
        parameters=said,
    )


async def _greet(query: Mapping[str, str], socket: Socket) -> AsteriskInboundLeg:
    first = await socket.recv()
    if isinstance(first, str) and first.startswith("MEDIA_START"):
        raise ProtocolViolationError("control messages must be JSON: dial with f(json)")
    start = MediaStart.model_validate_json(first)
    if start.format not in CODECS:
        raise ProtocolViolationError("the codec must be ulaw, alaw or slin: dial with c(ulaw)")
    return AsteriskInboundLeg(call_info(start, query), socket, CODECS[start.format])


def router(switchboard: CallAcceptor, gate: Gate) -> APIRouter:
    routes = APIRouter()

    @routes.websocket(PATH)
    async def media(socket: WebSocket) -> None:
        if await gate.admits(socket):
            await websocket.answer(switchboard, "asterisk", socket, partial(_greet, socket.query_params), SUBPROTOCOL)
        else:
            await websocket.forbid(switchboard, "asterisk", socket)

    return routes


async def dial(url: str, info: CallInfo, *, key: str | None = None) -> AsteriskOutboundLeg:
    """Call as Asterisk does. `url` is the server's `ws://` or `wss://` address, with no path."""
    said = {"caller": info.caller, "dialled": info.dialled, "token": info.token, "one_way": info.one_way and "true"}
    said = {**info.parameters, **{name: value for name, value in said.items() if value}}
    variables = {VARIABLE_PREFIX + name.upper(): value for name, value in said.items()}
    start = MediaStart(channel_id=info.switch_id or str(uuid4()), format="ulaw", channel_variables=variables)
    socket = await websocket.open_socket(
        url + PATH, key_header(key), [start.model_dump_json()], subprotocol=SUBPROTOCOL
    )
    line = AsteriskOutboundLeg(info, socket, CODECS[start.format])
    line.start()
    return line


TRANSPORT = Transport(
    dial=lambda to, info: dial(to.url, info, key=to.key),
    routes=lambda switchboard, _, gate: router(switchboard, gate),
)
