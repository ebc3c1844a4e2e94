"""For probes and Prometheus."""

import asyncio
import math
from time import monotonic

import structlog
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from engine.errors import InputError
from ivr.api.routing import Problem, scoped_router
from ivr.backend import Backend
from ivr.speakers import StoreError

FRESH_S = 1.0

log = structlog.get_logger()

probes = APIRouter(tags=["health"])
measuring = scoped_router("metrics", "health")


class ReadinessCheck:
    """Whether a call could be decided and recorded. Anybody may ask, so finding out is done once a second at most."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._turn = asyncio.Lock()
        self._checked_s = -math.inf
        self._fault: str | None = None

    async def fault(self) -> str | None:
        async with self._turn:
            if monotonic() > self._checked_s + FRESH_S:
                self._fault = await asyncio.to_thread(self._find_fault)
                self._checked_s = monotonic()
            return self._fault

    def _find_fault(self) -> str | None:
        try:
            self._backend.try_writing()
            self._backend.load_model()
        except (StoreError, InputError) as error:
            log.error("not ready", cause=str(error))
            return (
                "the database cannot be written to" if isinstance(error, StoreError) else "the model cannot be loaded"
            )
        return None


@probes.get("/health")
async def health() -> dict[str, str]:
    """The process is alive. A restart would not mend the database, so that is not checked."""
    return {"status": "ok"}


@probes.get("/ready", responses={503: {"model": Problem}})
async def ready(request: Request) -> dict[str, str]:
    """Whether to send this node calls."""
    if not request.app.state.ready():
        raise HTTPException(503, "the node is not taking calls")
    if not await asyncio.to_thread(request.app.state.backend.ping):
        raise HTTPException(503, "the database cannot be reached")
    if fault := await request.app.state.fitness.fault():
        raise HTTPException(503, f"{fault}: see the log")
    return {"status": "ready"}


@measuring.get("/metrics", response_class=PlainTextResponse)
async def metrics() -> Response:
    """This node's counters, in Prometheus's text format."""
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
