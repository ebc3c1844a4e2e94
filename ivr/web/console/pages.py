"""What the console's pages share: who is asking, from where, the headers, and how a page or an error is shown."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

import jinja2
import structlog
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from engine.errors import InputError
from ivr.backend import Backend
from ivr.settings import Settings
from ivr.speakers import NotFoundError, StoreError
from ivr.web.console import labels
from ivr.web.console.sessions import Sessions
from ivr.web.softphone import Demo

MAX_FORM_BYTES = 64 << 10
OWN_FILES_ONLY = (
    "default-src 'none'; style-src 'self'; img-src 'self'; media-src 'self'; script-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'"
)
_HEADERS = {
    "Content-Security-Policy": f"{OWN_FILES_ONLY}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Console:
    backend: Backend
    settings: Settings
    sessions: Sessions
    plans: Callable[[], Iterable[str]]
    demo: Demo | None


@dataclass(frozen=True, slots=True)
class Visit:
    """A request from somebody who is signed in."""

    request: Request
    backend: Backend
    name: str
    scopes: Collection[str]

    @property
    def actor(self) -> str:
        return f"key:{self.name}"


class _SignedOutError(Exception):
    pass


def console_of(request: Request) -> Console:
    console: Console = request.app.state.console
    return console


def url(page: str, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value}, errors="replace")
    return f"./{page}?{query}" if query else f"./{page}"


def go_to(address: str) -> Response:
    return RedirectResponse(address, 303)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(url=url, words=labels)


def render(request: Request, template: str, status: int = 200, **values: object) -> Response:
    visit = getattr(request.state, "visit", None)
    shared = {"console": console_of(request), "visit": visit, "scopes": visit.scopes if visit else (), "mistake": None}
    page = _templates.get_template(f"{template}.html").render(shared | values)
    return HTMLResponse(page.encode(errors="replace"), status)


def needs(scope: str, *others: str) -> Any:
    """A dependency that gives the `Visit` if its key has the scope. Any of the `others` will do in its place."""

    def visit_of(request: Request) -> Visit:
        console = console_of(request)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        secret = bearer.strip() if scheme.lower() == "bearer" else console.sessions.key_in(request)
        if (key := console.backend.keys.find(secret) if secret else None) is None:
            raise _SignedOutError
        request.state.visit = visit = Visit(request, console.backend, key.name, key.scopes)
        if not {scope, *others} & set(key.scopes):
            log.warning("key refused", cause="lacks the scope", scope=scope, name=key.name)
            raise HTTPException(403, f"your key lacks the scope “{scope}”")
        return visit

    return Depends(visit_of)


async def _heavy_turn(request: Request) -> AsyncIterator[None]:
    async with request.app.state.upload_turns:
        yield


HEAVY = Depends(_heavy_turn)
"""A dependency for work that uses the engine, which shares a core with the node's calls."""


async def _from_our_page(request: Request) -> None:
    """A browser says where a request comes from in headers that no page can set. One that says nothing is refused.

    `IVR_ORIGINS` does not count here: those sites may place calls, and must not act as whoever is signed in.
    """
    if site := request.headers.get("sec-fetch-site"):
        ours = site == "same-origin"
    else:  # That header is sent only over HTTPS and to loopback.
        source = request.headers.get("origin") or request.headers.get("referer", "")
        hosts = request.headers.get("host"), urlsplit(console_of(request).settings.public_url or "").netloc
        ours = source.lower().partition("://")[2].partition("/")[0] in [host.lower() for host in hosts if host]
    if not ours:
        raise HTTPException(403, "this can be asked for only from the console's own pages")


FROM_OUR_PAGE = Depends(_from_our_page)
"""Every POST is checked so. This dependency is for a GET that is audited."""


class _Page(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if request.method != "GET":
                    await _from_our_page(request)
                response = await handle(request)
            except _SignedOutError:
                asked = f"{request.scope['path'].rpartition('/')[2]}?{request.scope['query_string'].decode('latin-1')}"
                response = go_to(url("sign-in", next=request.method == "GET" and asked.removesuffix("?")))
            except (HTTPException, RequestValidationError, InputError, StoreError) as error:
                status, message = _problem(error)
                response = await asyncio.to_thread(render, request, "problem", status, code=status, message=message)
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return guarded


def _problem(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            fault = error.errors()[0]
            return 422, f"{fault['loc'][-1]}: {fault['msg']}"
        case StoreError():
            log.error("store unavailable", cause=str(error))
            return 503, "the store is unavailable: try again"
    return 404 if isinstance(error, NotFoundError) else 422, str(error)


def page_router() -> APIRouter:
    return APIRouter(prefix="/console", route_class=_Page, max_body_size=MAX_FORM_BYTES, include_in_schema=False)
