"""The HTTP API.

Every route but the two probes and `/live` belongs to a router from `routing`, which needs one scope and has the `auth`
check the request's key before its body is read. A route then calls the backend in a thread. Routes raise the same
errors as the command line sees, and the handlers below turn them into statuses. The server adds the transports' routes.
"""

import asyncio
from collections.abc import Callable, Mapping
from importlib.metadata import version

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from engine.errors import EnrolmentError, InputError
from ivr.api import calls, evidence, health, records, uploads
from ivr.api import speakers as accounts
from ivr.api.auth import Guard
from ivr.backend import Backend
from ivr.speakers import ConflictError, NotFoundError, StoreError
from ivr.transports.parameters import ONLY_DECLARED

__all__ = ["Guard", "create_app"]

log = structlog.get_logger()

_ROUTERS = (
    *(records.reading, evidence.analysing),
    *(calls.ordering, calls.results, calls.linking, calls.linked),
    *(health.probes, health.measuring),
    *(uploads.verifying, uploads.managing),
    *(accounts.reading, accounts.managing, accounts.watching),
)


def create_app(
    backend: Backend,
    guard: Guard,
    *,
    ready: Callable[[], bool],
    check_order: Callable[[str | None, Mapping[str, str]], None],
) -> FastAPI:
    """`check_order` is given a plan's name and variables, and raises InputError if no call could run with them."""
    # FastAPI's pages for browsing the schema load their scripts from a CDN.
    app = FastAPI(title="ivr-verify", version=version("ivr-verify"), docs_url=None, redoc_url=None)
    app.state.backend, app.state.guard, app.state.ready, app.state.check_order = backend, guard, ready, check_order
    app.state.fitness = health.ReadinessCheck(backend)
    app.state.uploads = 0
    app.state.upload_turns = asyncio.Semaphore(uploads.AT_ONCE)
    for router in _ROUTERS:
        app.include_router(router, dependencies=[ONLY_DECLARED])
    app.exception_handler(InputError)(_bad_input)
    app.exception_handler(RequestValidationError)(_bad_field)
    app.exception_handler(StoreError)(_store_down)
    return app


async def _bad_input(request: Request, error: InputError) -> JSONResponse:
    status = 404 if isinstance(error, NotFoundError) else 409 if isinstance(error, ConflictError) else 422
    reason = {"reason": error.reason} if isinstance(error, ConflictError | EnrolmentError) else {}
    return JSONResponse({"detail": str(error), **reason}, status)


async def _bad_field(request: Request, error: RequestValidationError) -> JSONResponse:
    fault = error.errors()[0]
    where = ".".join(str(part)[:100] for part in fault["loc"] if part != "body")
    return JSONResponse({"detail": f"{where or 'the body'}: {fault['msg']}"}, 422)


async def _store_down(request: Request, error: StoreError) -> JSONResponse:
    log.error("store unavailable", cause=str(error))
    return JSONResponse({"detail": "the store is unavailable: try again"}, 503, {"Retry-After": "5"})
