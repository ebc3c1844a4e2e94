"""Ordering a call, naming its speaker, and reading its result with a key or through a link."""

import asyncio
from dataclasses import asdict
from typing import Annotated, Literal
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import ConfigDict, Field, ValidationError

from engine.deciding.verdict import Decision
from engine.policy import Mode
from ivr.api.routing import PRIVATE, Allowed, Documented, Format, scoped_router
from ivr.cdr.calls import State
from ivr.cdr.queries import Record
from ivr.cdr.status_links import LIFE_S, LONGEST_LIFE_S, Link, Live
from ivr.transports.parameters import refuse_repeats

ordering = scoped_router("calls", "calls")
results = scoped_router("results", "calls", others=("audit",))
linking = scoped_router("results", "calls")
linked = APIRouter(tags=["calls"])

ResultField = Literal[
    "call_id", "switch_id", "speaker", "decision", "reason", "flags", "transfer", "plan", "mode", "state"
]
_LINK = HTTPBearer(scheme_name="link", description="The token from `POST /calls/{id}/link`.")
_FORM = "application/x-www-form-urlencoded"


class NewCall(Documented):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    plan: str | None = Field(None, max_length=200)
    """By default the dialled number picks the plan."""
    variables: dict[Annotated[str, Field(pattern=r"^[\w.-]{1,100}$")], Annotated[str, Field(max_length=1000)]] = Field(
        {}
    )
    """The plan's inputs. In a form, each is a field of its own."""
    switch_id: str | None = Field(None, max_length=256)
    """Your id for the call, by which you can also ask for its result."""
    proven: str | None = None
    """A speaker whom you have identified, and who may enrol in this call. Needs the scope `speakers` too."""


class OrderedCall(Documented):
    call_id: str
    """Present it once, on any transport, within five minutes. It is then the id of the call."""


class CallResult(Documented):
    call_id: str
    switch_id: str | None
    speaker: str | None
    decision: Decision | None
    reason: str | None
    flags: list[str]
    transfer: str | None
    plan: str | None
    mode: Mode | None
    at: str
    decision_s: float | None
    state: State
    """While it is `listening`, the result may still be revised."""


class NamedSpeaker(Documented):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    speaker: str


_BODY = {"content": {kind: {"schema": NewCall.model_json_schema()} for kind in ("application/json", _FORM)}}


@ordering.post("/calls", status_code=201, response_model=OrderedCall, openapi_extra={"requestBody": _BODY})
async def order_call(request: Request, access: Allowed, format: Format = "json") -> Response:
    """Get a one-use UUID that carries a plan and its variables to the call that presents it."""
    call = await _new_call(request)
    if call.proven is not None:
        await request.app.state.guard.check(request, "speakers")
    request.app.state.check_order(call.plan, call.variables)
    order = await asyncio.to_thread(
        access.backend.calls.order, call.plan, call.variables, call.switch_id, actor=access.actor, proven=call.proven
    )
    return PlainTextResponse(order.call_id, 201) if format == "text" else JSONResponse({"call_id": order.call_id}, 201)


async def _new_call(request: Request) -> NewCall:
    body = await request.body()
    try:
        if not request.headers.get("content-type", "").startswith(_FORM):
            return NewCall.model_validate_json(body or b"{}")
        pairs = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        refuse_repeats(name for name, _ in pairs)
        fields = dict(pairs)
        named = {name: fields.pop(name, None) or None for name in ("plan", "switch_id", "proven")}
        return NewCall.model_validate({**named, "variables": fields})
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


@ordering.put("/calls/{call_id:path}/speaker", status_code=204)
def name_speaker(call_id: str, body: NamedSpeaker, access: Allowed) -> None:
    """Say whose account a call in progress is about, by our id or the switch's. A `listen` step then verifies it."""
    access.backend.calls.name_speaker(call_id, body.speaker, access.actor)


@results.get("/calls/{call_id:path}", response_model=CallResult | Record)
def read_result(
    request: Request,
    call_id: str,
    access: Allowed,
    format: Format = "json",
    field: Annotated[ResultField | None, Query(description="Just this field, as plain text.")] = None,
    partial: Annotated[bool, Query(description="Give the record even with no result yet. Needs `audit`.")] = False,
) -> Response:
    """A call's result, by our id or the switch's. 404 until there is one, and `reason` says how the call stands.

    With the scope `audit`, the JSON has the call's record too.
    """
    analyst = "audit" in request.state.scopes
    if partial and not analyst:
        raise HTTPException(403, "the API key lacks the scope `audit`")
    saved = access.backend.calls.find(call_id)
    if saved is None or not (saved.has_result or partial):
        # The id is not repeated: a switch that ignores the status would parse it as if it were a result.
        reason = saved.state if saved else access.backend.calls.progress(call_id)[0]
        return JSONResponse({"detail": "there is no result for that id", "reason": reason}, 404)
    if field:
        return PlainTextResponse(saved.state if field == "state" else saved.result.as_text()[field])
    if format == "text":
        return PlainTextResponse(urlencode(saved.result.as_text(), quote_via=quote))
    record = asdict(access.backend.history.record_of(saved)) if analyst else {}
    return JSONResponse(saved.as_fields() | record)


@linking.post("/calls/{call_id:path}/link", status_code=201)
def make_link(call_id: str, access: Allowed, life_s: Annotated[int, Query(ge=1, le=LONGEST_LIFE_S)] = LIFE_S) -> Link:
    """A token for an agent's desktop, which shows the live state of this call alone. The call may be yet to come."""
    return access.backend.links.make(call_id, life_s)


@linked.get("/live")
def read_live(
    request: Request, response: Response, link: Annotated[HTTPAuthorizationCredentials, Depends(_LINK)]
) -> Live:
    """The state of the call that a link's token is for."""
    live: Live | None = request.app.state.backend.links.live(link.credentials)
    if live is None:
        raise HTTPException(401, "the link is wrong or has expired", {"WWW-Authenticate": "Bearer"})
    response.headers.update(PRIVATE)
    return live
