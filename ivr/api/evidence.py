"""Hearing a call's kept speech, marking the call, watching its voice and finding that voice's other calls."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from ivr.api.records import Moment
from ivr.api.routing import Allowed, Documented, scoped_router
from ivr.cdr.queries import Mark
from ivr.cdr.recordings import VoiceSearch
from ivr.speakers.watch_list import NewlyWatched

analysing = scoped_router("evidence", "evidence")


class NewMark(Documented):
    mark: Mark | None
    """Null takes a mark back."""


class NewWatch(Documented):
    name: str
    reason: str = Field(max_length=500)
    answers: list[int] = Field([], max_length=200)
    """Use just these answers, counted from 1."""
    also: list[str] = Field([], max_length=10)
    """More calls in the same voice, if this one has too little speech."""


@analysing.get(
    "/evidence/{call_id:path}/audio", response_class=Response, responses={200: {"content": {"audio/wav": {}}}}
)
def hear_call(call_id: str, access: Allowed, answer: Annotated[int | None, Query(ge=1)] = None) -> Response:
    """The call's kept answers as a WAV file, or one of them. Each request is audited."""
    return Response(access.backend.evidence.hear(call_id, access.actor, answer), media_type="audio/wav")


@analysing.put("/evidence/{call_id:path}/mark", status_code=204)
def mark_call(call_id: str, body: NewMark, access: Allowed) -> None:
    access.backend.evidence.mark(call_id, body.mark, access.actor)


@analysing.post("/evidence/{call_id:path}/watch", status_code=201)
async def watch_call(request: Request, call_id: str, body: NewWatch, access: Allowed) -> NewlyWatched:
    """Put the call's voice on the watch list. Needs the scope `speakers` too."""
    await request.app.state.guard.check(request, "speakers")
    async with request.app.state.upload_turns:
        return await run_in_threadpool(access.backend.evidence.watch, call_id, actor=access.actor, **body.model_dump())


@analysing.get("/evidence/{call_id:path}/similar")
async def find_voice(
    request: Request, call_id: str, access: Allowed, since: Moment = None, until: Moment = None
) -> VoiceSearch:
    """The other kept calls in this call's voice. Needs the scope `audit` too, since it lists their records."""
    await request.app.state.guard.check(request, "audit")
    async with request.app.state.upload_turns:
        return await run_in_threadpool(access.backend.evidence.similar, call_id, access.actor, since, until)
