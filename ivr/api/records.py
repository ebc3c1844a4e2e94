"""Searching calls' records, the overview, and the audit."""

from itertools import islice
from typing import Annotated, Literal

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from ivr.api.routing import Allowed, scoped_router
from ivr.cdr.queries import LARGEST_PAGE, Filter, Listed, as_csv
from ivr.cdr.statistics import Overview
from ivr.speakers import Entry

reading = scoped_router("audit", "records")

Moment = Annotated[str | None, Query(description="An ISO 8601 time, in UTC by default, or an age such as `12h`.")]


@reading.get("/calls", response_model=list[Listed], responses={200: {"content": {"text/csv": {}}}})
def list_calls(
    access: Allowed,
    since: Moment = None,
    until: Moment = None,
    caller: str | None = None,
    speaker: str | None = None,
    plan: str | None = None,
    decision: Annotated[str | None, Query(description="A decision, or `none` for calls that have none.")] = None,
    flag: str | None = None,
    mark: str | None = None,
    before: str | None = None,
    limit: Annotated[int | None, Query(ge=1, le=LARGEST_PAGE, description="100 by default, and all in CSV.")] = None,
    format: Literal["json", "csv"] = "json",
) -> Response | list[Listed]:
    """The newest first. For the next page, give the last `call_id` as `before`."""
    wanted = Filter(
        since=since, until=until, caller=caller, speaker=speaker, plan=plan, decision=decision, flag=flag, mark=mark
    )
    if format == "json":
        return access.backend.history.search(wanted, before, limit or 100)
    calls = islice(access.backend.history.every(wanted, before), limit)
    return StreamingResponse(
        as_csv(calls), 200, {"Content-Disposition": 'attachment; filename="calls.csv"'}, "text/csv"
    )


@reading.get("/overview")
def read_overview(access: Allowed, since: Moment = None, until: Moment = None) -> Overview:
    """Calls and their outcomes over time, and where they ended in each plan. The last day by default."""
    return access.backend.overviews.of(since, until)


@reading.get("/audit", tags=["audit"])
def read_audit(
    access: Allowed,
    speaker: str | None = None,
    action: str | None = None,
    actor: str | None = None,
    since: Moment = None,
    until: Moment = None,
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 100,
) -> list[Entry]:
    """The newest first. For the next page, give the last id as `before`."""
    return access.backend.audit.entries(speaker, action, before, limit, actor=actor, since=since, until=until)
