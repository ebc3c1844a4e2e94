"""Asterisk's AudioSocket: over TCP, messages of a type byte, a big-endian 16-bit length and a payload.

The clock's own `read` polls the socket. That is one system call a read, and the event loop never wakes for a packet.
"""

import asyncio
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import urlsplit
from uuid import UUID, uuid4

import numpy as np
import soxr
import structlog

from engine.errors import InputError
from ivr.frames import SILENCE, Frame
from ivr.result import Result
from ivr.transports.access import AllowList
from ivr.transports.call_leg import CallAcceptor, CallInfo, CallRejectedError, LineEvent
from ivr.transports.stream import ANSWER_S, FAREWELL_S, FRAME_BYTES, GREETING_S, ProtocolViolationError, StreamLine
from ivr.transports.transport import Transport

HANG_UP, CALL_ID, KEY, AUDIO = 0x00, 0x01, 0x03, 0x10
HIGHER_RATES = dict(enumerate((12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000), start=0x11))
HEADER_BYTES = 3
READ_BYTES = 16_384
SEND_BUFFER_BYTES = 65_536
"""A few seconds of audio. A peer that lets it fill has stopped reading."""

log = structlog.get_logger()


def message(kind: int, payload: bytes = b"") -> bytes:
    return bytes([kind]) + len(payload).to_bytes(2) + payload


def split_messages(data: bytes) -> tuple[list[tuple[int, bytes]], bytes]:
    """The whole messages in `data`, each as type and payload, and the bytes that are left."""
    messages, at = [], 0
    while (end := at + HEADER_BYTES + int.from_bytes(data[at + 1 : at + HEADER_BYTES])) <= len(data):
        messages.append((data[at], data[at + HEADER_BYTES : end]))
        at = end
    return messages, data[at:]


FRAME_HEADER = message(AUDIO, SILENCE.pcm)[:HEADER_BYTES]
FRAME_MESSAGE_BYTES = HEADER_BYTES + FRAME_BYTES
CALL_ID_HEADER = message(CALL_ID, bytes(16))[:HEADER_BYTES]


class AudioSocketLine(StreamLine):
    """Either end: after the call's id, the protocol is the same both ways."""

    def __init__(self, info: CallInfo, connection: socket.socket) -> None:
        super().__init__(info)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        self._connection = connection
        self._unparsed = b""
        self._resamplers: dict[int, soxr.ResampleStream] = {}
        self._closing = False

    def read(self, frames: int = 1) -> Sequence[LineEvent]:
        if not self.ended:
            try:
                self.receive(self._connection.recv(READ_BYTES))
            except BlockingIOError:
                pass
            except OSError:
                self.lose("hangup")
        return super().read(frames)

    def receive(self, data: bytes) -> None:
        at = 0
        while not self._unparsed and data.startswith(FRAME_HEADER, at) and at + FRAME_MESSAGE_BYTES <= len(data):
            at += FRAME_MESSAGE_BYTES
            self.hear(data[at - FRAME_BYTES : at])
        if at < len(data):
            messages, self._unparsed = split_messages(self._unparsed + data[at:])
            for kind, payload in messages:
                self._handle(kind, payload)
        elif not data:
            self.lose("hangup")

    def _handle(self, kind: int, payload: bytes) -> None:
        whole_samples = len(payload) % 2 == 0
        if kind == AUDIO and whole_samples:
            self.hear(payload)
        elif kind in HIGHER_RATES and whole_samples:
            if kind not in self._resamplers:
                self._resamplers[kind] = soxr.ResampleStream(HIGHER_RATES[kind], 8000, 1, dtype="int16")
            self.hear(self._resamplers[kind].resample_chunk(np.frombuffer(payload, np.int16)).tobytes())
        elif kind == KEY and len(payload) == 1:
            self.hear_key(chr(payload[0]))
        else:
            self.lose("hangup" if kind == HANG_UP else "error")

    def send(self, frame: Frame) -> None:
        self._write(FRAME_HEADER + frame.pcm)

    def press(self, key: str) -> None:
        self._write(message(KEY, key.encode()))

    def _write(self, data: bytes) -> None:
        # Asterisk gives up on a message that comes in two pieces, so there is no point in queueing the rest of one.
        if self.ended:
            return
        try:
            if self._connection.send(data) < len(data):
                self.lose("timeout")
        except BlockingIOError:
            self.lose("timeout")
        except OSError:
            pass  # The reads give what the peer sent before it closed, and then its hang-up.

    async def end(self, result: Result | None) -> None:
        self.ended = True
        if not self._closing:
            self._closing = True
            await _hang_up(self._connection)


async def _hang_up(connection: socket.socket) -> None:
    """Closing on unread audio would reset the connection, which Asterisk takes for an error: so read to the end."""
    with connection, suppress(OSError):
        connection.send(message(HANG_UP))
        connection.shutdown(socket.SHUT_WR)
        async with asyncio.timeout(FAREWELL_S):
            while await asyncio.get_running_loop().sock_recv(connection, READ_BYTES):  # noqa: ASYNC110
                await asyncio.sleep(0.02)


async def _read_call_id(connection: socket.socket) -> str:
    greeting, size = b"", HEADER_BYTES + 16
    async with asyncio.timeout(GREETING_S):
        while len(greeting) < size:
            more = await asyncio.get_running_loop().sock_recv(connection, size - len(greeting))
            greeting += more
            if not more or not CALL_ID_HEADER.startswith(greeting[:HEADER_BYTES]):
                raise ProtocolViolationError("the first message is not the call's UUID")
    return str(UUID(bytes=greeting[HEADER_BYTES:]))


class AudioSocketServer:
    def __init__(self, switchboard: CallAcceptor, listener: socket.socket, allowed: AllowList) -> None:
        self.port: int = listener.getsockname()[1]
        self._switchboard = switchboard
        self._listener = listener
        self._allowed = allowed
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        self._tasks.add(asyncio.create_task(self._accept()))

    async def _accept(self) -> None:
        while True:
            try:
                connection, (peer, *_) = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError as error:
                log.warning("audiosocket cannot accept", cause=str(error))
                await asyncio.sleep(0.1)  # Out of descriptors, most likely: calls that end will free some.
                continue
            if peer not in self._allowed:
                log.warning("audiosocket peer is not on the allow-list", peer=peer)
                self._switchboard.note_refusal("audiosocket", "forbidden")
                connection.close()
                continue
            task = asyncio.create_task(self._answer(connection))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _answer(self, connection: socket.socket) -> None:
        answered = False
        try:
            call_id = await _read_call_id(connection)
            line = AudioSocketLine(CallInfo("audiosocket", switch_id=call_id, token=call_id), connection)
            ticket = await self._switchboard.admit(line.info)
            if not isinstance(ticket, str):
                answered = True
                line.send(SILENCE)  # The protocol has no answer but the first audio.
                ticket.connect(line)
        except (OSError, ProtocolViolationError) as error:
            log.info("audiosocket greeting refused", cause=repr(error))
        finally:
            if not answered:
                await _hang_up(connection)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._listener.close()


async def listen(switchboard: CallAcceptor, host: str, port: int, *, allow: Iterable[str] = ()) -> AudioSocketServer:
    allowed = AllowList(allow, listening_on=host, transport="AudioSocket")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=1024)
    listener.setblocking(False)
    server = AudioSocketServer(switchboard, listener, allowed)
    server.start()
    return server


async def dial(url: str, info: CallInfo) -> AudioSocketLine:
    """Call as Asterisk does. The protocol carries one UUID and nothing more: the token, or else the switch's id."""
    target = urlsplit(url)
    call_id = info.token or info.switch_id or str(uuid4())
    try:
        greeting = message(CALL_ID, UUID(call_id).bytes)
    except ValueError:
        raise InputError(f"AudioSocket needs a UUID as the call's id, not {call_id!r}") from None
    loop = asyncio.get_running_loop()
    connection = socket.socket(socket.AF_INET6 if ":" in (target.hostname or "") else socket.AF_INET)
    try:
        connection.setblocking(False)
        line = AudioSocketLine(info, connection)
        async with asyncio.timeout(ANSWER_S):
            await loop.sock_connect(connection, (target.hostname, target.port))
            await loop.sock_sendall(connection, greeting)
            answer = await loop.sock_recv(connection, READ_BYTES)
        if not answer or answer[0] == HANG_UP:
            raise CallRejectedError("hung up before answering")
    except BaseException:
        connection.close()
        raise
    line.receive(answer)
    return line


TRANSPORT = Transport(
    dial=lambda to, info: dial(to.url, info),
    listen=lambda switchboard, settings, host, port: listen(switchboard, host, port, allow=settings.allow),
)
