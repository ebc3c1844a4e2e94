"""The console at `/console`: pages for operators and fraud analysts, rendered on the server from `templates/`.

A page calls the same backend methods as the API's route for that job, and needs the same scopes. `pages` has what they
all share: who is asking, the headers, and how an error is shown. `sessions` keeps a key in a cookie, and `labels` turns
a record into plain sentences. Every page is one step below `/console/` and every link is relative, so a proxy may serve
the console under any path.
"""

from collections.abc import Callable, Iterable

from fastapi import FastAPI, Response
from fastapi.responses import RedirectResponse

from ivr.backend import Backend
from ivr.settings import Settings
from ivr.web.assets import Assets
from ivr.web.console import calls, live, overview, sign_in, speakers
from ivr.web.console.pages import Console
from ivr.web.console.sessions import Sessions
from ivr.web.softphone import Demo


def mount(
    app: FastAPI, backend: Backend, settings: Settings, plans: Callable[[], Iterable[str]], demo: Demo | None = None
) -> None:
    """`app` is the API's, whose turns for the engine's heavy work the console shares."""
    app.state.console = Console(backend, settings, Sessions(backend.console_secret), plans, demo)
    for module in (sign_in, overview, calls, speakers, live):
        app.include_router(module.routes)
    app.add_api_route("/console/static/{name}", Assets(settings.site_name).file, include_in_schema=False)
    app.add_api_route("/console", _add_slash, include_in_schema=False)


async def _add_slash() -> Response:
    """FastAPI's own redirect names a scheme and a host, which are wrong behind a proxy."""
    return RedirectResponse("console/")
