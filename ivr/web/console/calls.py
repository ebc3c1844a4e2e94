"""Finding calls, one call's page, and what an analyst does there."""

from typing import Annotated

from fastapi import Form, Query, Request, Response
from fastapi.responses import StreamingResponse

from engine.errors import InputError
from ivr.cdr.queries import Filter, Mark, Record, as_csv
from ivr.web.console.pages import FROM_OUR_PAGE, HEAVY, Visit, go_to, needs, page_router, render, url

PAGE = 50

routes = page_router()
Reader = Annotated[Visit, needs("audit")]
Analyst = Annotated[Visit, needs("evidence")]
CallId = Annotated[str, Query(alias="id")]


def _asked(request: Request) -> dict[str, str]:
    return {name: request.query_params.get(name, "").strip() for name in Filter.__slots__}


@routes.get("/calls")
def list_calls(visit: Reader, before: str = "") -> Response:
    asked = _asked(visit.request)
    try:
        found = visit.backend.history.search(Filter(**asked), before, PAGE + 1)
    except InputError as error:
        return render(visit.request, "calls", 422, asked=asked, mistake=str(error))
    older = found[PAGE:] and url("calls", **asked, before=found[PAGE - 1].call_id)
    return render(visit.request, "calls", asked=asked, calls=found[:PAGE], before=before, older=older)


@routes.get("/calls.csv")
def export_calls(visit: Reader) -> Response:
    text = as_csv(visit.backend.history.every(Filter(**_asked(visit.request))))
    return StreamingResponse(text, 200, {"Content-Disposition": 'attachment; filename="calls.csv"'}, "text/csv")


@routes.get("/call")
def show_call(visit: Reader, call_id: CallId) -> Response:
    return _call_page(visit, visit.backend.history.record(call_id.strip()), typed={})


def _call_page(visit: Visit, call: Record, status: int = 200, **values: object) -> Response:
    """An account that nobody has enrolled is refused like a wrong voice, and only its status tells the two apart."""
    may_ask = call.reason == "voice" and {"results", "speakers"} & set(visit.scopes)
    unenrolled = may_ask and call.speaker and visit.backend.status(call.speaker) == "not_enrolled"
    return render(visit.request, "call", status, call=call, unenrolled=unenrolled, **values)


@routes.get("/audio", dependencies=[FROM_OUR_PAGE])
def hear_answer(visit: Analyst, call_id: CallId, answer: Annotated[int, Query(ge=1)]) -> Response:
    return Response(visit.backend.evidence.hear(call_id, visit.actor, answer), media_type="audio/wav")


@routes.post("/mark")
def mark_call(visit: Analyst, call_id: CallId, mark: Annotated[Mark | None, Form()] = None) -> Response:
    visit.backend.evidence.mark(call_id, mark, visit.actor)
    return go_to(url("call", id=call_id))


@routes.post("/watch", dependencies=[needs("audit"), needs("speakers"), HEAVY])
def watch_voice(
    visit: Analyst,
    call_id: CallId,
    name: Annotated[str, Form()] = "",
    reason: Annotated[str, Form(max_length=500)] = "",
    also: Annotated[str, Form(max_length=400)] = "",
) -> Response:
    call, name = visit.backend.history.record(call_id), name.strip()
    try:
        others = also.replace(",", " ").split()
        added = visit.backend.evidence.watch(call.call_id, name, reason=reason.strip(), actor=visit.actor, also=others)
    except InputError as error:
        typed = {"name": name, "reason": reason, "also": also}
        return _call_page(visit, call, 422, typed=typed, mistake=f"the voice was not added: {error}")
    return go_to(url("watch-list", added=name, unsearched=added.unsearched))


@routes.post("/same-voice", dependencies=[needs("audit"), HEAVY])
def find_voice(visit: Analyst, call_id: CallId, until: str = "") -> Response:
    found = visit.backend.evidence.similar(call_id, visit.actor, until=until)
    return render(visit.request, "same_voice", call=visit.backend.history.record(call_id), found=found, until=until)


@routes.post("/link")
def open_live_view(visit: Annotated[Visit, needs("results")], call_id: CallId) -> Response:
    return go_to(f"./live#{visit.backend.links.make(call_id).token}")
