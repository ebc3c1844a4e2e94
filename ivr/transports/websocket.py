"""A line on a WebSocket, whichever end opened it. Asterisk's and Twilio's protocols supply only their messages."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

import structlog
from fastapi import Response, WebSocket, WebSocketDisconnect
from websockets import ConnectionClosed, InvalidHandshake, InvalidStatus, Subprotocol, connect

from ivr.frames import Frame
from ivr.result import Result
from ivr.transports.call_leg import CallAcceptor, CallInfo, CallRejectedError, Refusal
from ivr.transports.http import HTTP_STATUS, refusal_of
from ivr.transports.stream import ANSWER_S, FAREWELL_S, GREETING_S, ProtocolViolationError, StreamLine, check_details

Message = str | bytes

MAX_MESSAGE_BYTES = 65_536
MAX_UNSENT_MESSAGES = 250
"""5 s of audio beyond the system's buffers. A peer that lets it fill has stopped reading."""
NORMAL_CLOSURE, POLICY_VIOLATION = 1000, 1008
CLOSED = (ConnectionClosed, WebSocketDisconnect, OSError)

log = structlog.get_logger()


class Socket(Protocol):
    """The part of a `websockets` connection that we use."""

    async def recv(self) -> Message: ...

    async def send(self, message: Message) -> None: ...

    async def close(self, code: int = ..., reason: str = ...) -> None: ...


class AcceptedSocket:
    """The server's end, with the same methods as the client's."""

    def __init__(self, websocket: WebSocket) -> None:
        self._websocket = websocket
        self._open = True

    async def recv(self) -> Message:
        event = await self._websocket.receive()
        if event["type"] == "websocket.disconnect":
            self._open = False
            raise WebSocketDisconnect
        message: Message = event.get("text") or event.get("bytes") or b""
        if len(message) > MAX_MESSAGE_BYTES:
            raise ProtocolViolationError(f"a message is over {MAX_MESSAGE_BYTES} bytes")
        return message

    async def send(self, message: Message) -> None:
        await self._send({"type": "websocket.send", "text" if isinstance(message, str) else "bytes": message})

    async def close(self, code: int = NORMAL_CLOSURE, reason: str = "") -> None:
        await self._send({"type": "websocket.close", "code": code, "reason": reason})

    async def _send(self, event: dict[str, object]) -> None:
        if self._open:
            try:
                await self._websocket.send(event)
            except WebSocketDisconnect, RuntimeError:
                # uvicorn raises the latter when it has closed the socket itself; `recv` is about to say so.
                self._open = False


class WebSocketLine(StreamLine, ABC):
    def __init__(self, info: CallInfo, socket: Socket) -> None:
        super().__init__(info)
        self.closed = asyncio.Event()
        self._socket = socket
        self._unsent: asyncio.Queue[Message] = asyncio.Queue()
        self._tasks: Sequence[asyncio.Task[None]] = ()
        self._settled = asyncio.Event()
        self._closing = False

    @abstractmethod
    def receive(self, message: Message) -> None:
        """Act on one message. Raises ValueError if it is damaged."""

    @abstractmethod
    def send(self, frame: Frame) -> None: ...

    def press(self, key: str) -> None:
        """Only a switch sends keys."""

    def answer(self) -> None:
        """Tell the switch that the call was let in."""

    def farewell(self) -> None:
        """Post the last message, and call `settle` when the far end is ready for the socket to close."""
        self.settle()

    def settle(self) -> None:
        self._settled.set()

    def post(self, message: Message) -> None:
        if self._unsent.qsize() >= MAX_UNSENT_MESSAGES:
            self.lose("timeout")
        if not self.ended:
            self._unsent.put_nowait(message)

    def start(self) -> None:
        self._tasks = [asyncio.create_task(self._read_all()), asyncio.create_task(self._write_all())]

    async def _read_all(self) -> None:
        try:
            while not self.ended:
                self.receive(await self._socket.recv())
        except CLOSED:
            self.lose("hangup")
        except ValueError as error:
            log.info("damaged message", transport=self.info.transport, cause=type(error).__name__)
        except Exception:
            log.exception("reading failed", transport=self.info.transport)
        finally:
            self.lose("error")
            self.settle()

    async def _write_all(self) -> None:
        while True:
            message = await self._unsent.get()
            with suppress(*CLOSED):
                await self._socket.send(message)
            self._unsent.task_done()

    async def end(self, result: Result | None) -> None:
        if self._closing:
            return
        self._closing = True
        try:
            if not self.ended:
                self.farewell()
                with suppress(TimeoutError):
                    async with asyncio.timeout(FAREWELL_S):
                        await self._unsent.join()
                        await self._settled.wait()
            self.ended = True
            await _close(self._socket)
        finally:
            self.ended = True
            for task in self._tasks:
                task.cancel()
            self.closed.set()


async def _close(socket: Socket, code: int = NORMAL_CLOSURE, reason: str = "") -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(FAREWELL_S):
            await socket.close(code, reason)


async def forbid(switchboard: CallAcceptor, transport: str, websocket: WebSocket) -> None:
    switchboard.note_refusal(transport, "forbidden")
    await _deny(websocket, "forbidden")


async def _deny(websocket: WebSocket, refusal: Refusal) -> None:
    await websocket.send_denial_response(Response(refusal, HTTP_STATUS[refusal]))


async def answer(
    switchboard: CallAcceptor,
    transport: str,
    websocket: WebSocket,
    greet: Callable[[Socket], Awaitable[WebSocketLine]],
    subprotocol: str | None = None,
) -> None:
    """Serve one call on a socket whose peer is authorised. `greet` reads the messages that say which call it is."""
    if switchboard.turns_away(transport):
        await _deny(websocket, "busy")
        return
    await websocket.accept(subprotocol if subprotocol in websocket.scope["subprotocols"] else None)
    socket = AcceptedSocket(websocket)
    try:
        async with asyncio.timeout(GREETING_S):
            line = await greet(socket)
        check_details(line.info)
    except (*CLOSED, ValueError) as error:
        # Only our own messages are safe to log: a parser's quote what it read, which may hold a token.
        cause = str(error) if isinstance(error, ProtocolViolationError) else "no valid greeting"
        log.info("websocket greeting refused", path=websocket.scope["path"], cause=cause)
        switchboard.note_refusal(transport, "forbidden")
        await _close(socket, POLICY_VIOLATION, cause)
        return
    ticket = await switchboard.admit(line.info)
    if isinstance(ticket, str):
        await _close(socket, POLICY_VIOLATION, ticket)
        return
    line.start()
    line.answer()
    ticket.connect(line)
    await line.closed.wait()


async def open_socket(
    url: str, headers: Mapping[str, str], greeting: Sequence[str], *, subprotocol: str | None = None, wait: bool = True
) -> Socket:
    """Connect as a switch does and greet. With `wait`, take the first message, which only says that we were let in."""
    try:
        socket = await connect(
            url,
            additional_headers=headers,
            subprotocols=[Subprotocol(subprotocol)] if subprotocol else None,
            compression=None,
            proxy=None,
            max_size=MAX_MESSAGE_BYTES,
            open_timeout=ANSWER_S,
            close_timeout=FAREWELL_S / 2,
        )
    except InvalidStatus as error:
        raise CallRejectedError(refusal_of(error.response.status_code)) from None
    except InvalidHandshake as error:
        raise CallRejectedError(str(error)) from None
    try:
        async with asyncio.timeout(ANSWER_S):
            for message in greeting:
                await socket.send(message)
            if wait:
                await socket.recv()
    except ConnectionClosed as error:
        raise CallRejectedError(error.rcvd.reason if error.rcvd else "closed before answering") from None
    except BaseException:
        socket.transport.abort()
        raise
    return socket
