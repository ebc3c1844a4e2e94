"""The first page: what a period's calls came to."""

from typing import Annotated

from fastapi import Response

from ivr.cdr.queries import Filter
from ivr.result import WATCH_LIST
from ivr.web.console.pages import Visit, go_to, needs, page_router, render

LATEST = 5

routes = page_router()


@routes.get("/")
def show_overview(visit: Annotated[Visit, needs("audit", "speakers")], since: str = "24h", until: str = "") -> Response:
    if "audit" not in visit.scopes:
        return go_to("./speakers")
    backend = visit.backend
    overview = backend.overviews.of(since, until)
    return render(
        visit.request,
        "overview",
        since=since,
        overview=overview,
        encoder=backend.model_selector.get_status(),
        locks=backend.audit.entries(action="locked", limit=LATEST, since=overview.since, until=overview.until),
        matches=backend.history.search(
            Filter(since=overview.since, until=overview.until, flag=WATCH_LIST), None, LATEST
        ),
    )
