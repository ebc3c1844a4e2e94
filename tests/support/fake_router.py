"""A switchboard that hands each answered line to the test, with every stream transport listening in front of it."""

import asyncio
import socket
from contextlib import asynccontextmanager
from uuid import uuid4

import uvicorn
from fastapi import FastAPI

from ivr.transports import asterisk, audiosocket, twilio, webrtc
from ivr.transports.call_leg import HangupEvent

TWILIO_TOKEN = "twilio-auth-token"


class FrontDesk:
    """Lets everyone in. Keys, origins and tokens are the real server's business, and are tested against it."""

    origins = ()

    def __init__(self):
        self.refusal = None
        self.refused = []
        self.room = True
        self.held = 0
        self.lines = asyncio.Queue()
        self.every_line = []
        self.booked = {}
        self.results = {}

    def has_room(self):
        return self.room

    def turns_away(self, transport):
        return not self.room

    def note_refusal(self, transport, cause):
        self.refused.append((transport, cause))

    async def admit(self, info):
        if self.refusal:
            return self.refusal
        self.held += 1
        return self

    def connect(self, line):
        self.held -= 1
        self.every_line.append(line)
        self.lines.put_nowait(line)

    def cancel(self):
        self.held -= 1

    def allows_origin(self, connection):
        return True

    async def admits(self, connection):
        return True

    async def book(self, info):
        if info.dialled == "nowhere":
            return None
        token = str(uuid4())
        self.booked[token] = info
        return token

    async def result_of(self, call_id):
        return self.results.get(call_id)

    async def answered(self):
        line = await asyncio.wait_for(self.lines.get(), 20)
        self.lines.task_done()
        return line

    def url(self, transport):
        scheme = {"webrtc": "webrtc+http", "asterisk": "asterisk+ws", "twilio": "twilio+http"}.get(transport)
        return f"{scheme}://{self.http}" if scheme else f"audiosocket://127.0.0.1:{self.audiosocket_port}"


@asynccontextmanager
async def front_desk(*, public_url=None, allow=()):
    desk, app = FrontDesk(), FastAPI()
    app.include_router(asterisk.router(desk, desk))
    app.include_router(webrtc.router(desk, desk))
    app.include_router(
        twilio.router(desk, auth_token=TWILIO_TOKEN, book=desk.book, result_of=desk.result_of, public_url=public_url)
    )
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16_384)
    desk.http = f"127.0.0.1:{listener.getsockname()[1]}"
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=2))
    serving = asyncio.create_task(server.serve([listener]))
    listening = await audiosocket.listen(desk, "127.0.0.1", 0, allow=allow)
    desk.audiosocket_port = listening.port
    try:
        yield desk
    finally:
        await asyncio.gather(*(line.end(None) for line in desk.every_line))
        await listening.close()
        server.should_exit = True
        await serving


async def read_until(line, enough, timeout_s=20):
    """The line's events, up to when `enough(events)` holds or the line ends."""
    events = []
    async with asyncio.timeout(timeout_s):
        while True:
            events += line.read()
            if enough(events) or (events and isinstance(events[-1], HangupEvent)):
                return events
            await asyncio.sleep(0.02)


async def read_events(line, count):
    return await read_until(line, lambda events: len(events) >= count)


async def read_end(line):
    return (await read_until(line, lambda _: False))[-1]
