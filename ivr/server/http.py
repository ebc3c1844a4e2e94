"""A node's HTTP port: the API, the softphone, the console, and the transports that begin with a request."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from ivr.api import Guard, create_app
from ivr.backend import Backend
from ivr.server.addresses import Address
from ivr.server.call_router import CallRouter
from ivr.server.http_connection import IDLE_S, MAX_HEAD_BYTES, BoundedConnection
from ivr.settings import Settings
from ivr.transports import websocket
from ivr.transports.loaded import TRANSPORTS
from ivr.web import console, softphone

SHUTDOWN_S = 5
UNREAD_S = 30


def build_app(
    settings: Settings,
    backend: Backend,
    switchboard: CallRouter,
    softphone_key: str | None,
    demo: softphone.Demo | None,
) -> FastAPI:
    guard = Guard(backend, origins=settings.origins, public_url=settings.public_url, softphone_key=softphone_key)
    # A full node is still ready: a balancer that dropped it would also cut off the API and load the others.
    app = create_app(
        backend, guard, ready=lambda: not switchboard.admission.draining, check_order=switchboard.check_order
    )
    for transport in TRANSPORTS.values():
        if transport.routes and (routes := transport.routes(switchboard, settings, guard)):
            app.include_router(routes)

    def plans() -> list[str]:
        return list(switchboard.plans.names)

    app.include_router(softphone.router(guard, backend.calls, settings.site_name, plans, demo))
    console.mount(app, backend, settings, plans, demo)
    return app


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Left to us: during a drain, calls still need their sockets and switches their results."""
        yield


class HttpServer:
    def __init__(self, app: FastAPI, listener: socket.socket) -> None:
        self.port: int = listener.getsockname()[1]
        config = uvicorn.Config(
            app,
            http=BoundedConnection,
            h11_max_incomplete_event_size=MAX_HEAD_BYTES,
            lifespan="off",
            log_config=None,
            access_log=False,  # URLs hold tokens and speakers' ids.
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=IDLE_S,
            timeout_graceful_shutdown=SHUTDOWN_S,
            ws_max_size=websocket.MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
        )
        self._server = _Uvicorn(config)
        self._listener = listener

    def start(self) -> None:
        self._serving = asyncio.create_task(self._server.serve([self._listener]))

    async def close(self) -> None:
        self._server.should_exit = True
        await self._serving


async def listen(app: FastAPI, address: Address) -> HttpServer:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    listener = socket.create_server(address, family=family, backlog=1024)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Connections inherit it. Without it, closing one whose peer never reads would wait for ever.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * UNREAD_S)
    server = HttpServer(app, listener)
    server.start()
    return server
