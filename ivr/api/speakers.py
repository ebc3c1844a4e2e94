"""Looking after speakers and the watch list."""

from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from ivr.api.routing import Allowed, Format, scoped_router
from ivr.speakers import Code, Enrolment, Inspected, NotFoundError, Proof, Similar, Status, Unlearned, Watched

reading = scoped_router("results", "speakers")
managing = scoped_router("speakers", "speakers")
watching = scoped_router("speakers", "watch list")

Limit = Annotated[int, Query(ge=1, le=1000)]


class SpeakerStatus(BaseModel):
    speaker: str
    status: Status


@reading.get("/speakers/{speaker}/status", response_model=SpeakerStatus)
def read_status(speaker: str, access: Allowed, format: Format = "json") -> Response | SpeakerStatus:
    """Whether to offer this caller verification, or enrolment."""
    status = access.backend.status(speaker)
    return PlainTextResponse(status) if format == "text" else SpeakerStatus(speaker=speaker, status=status)


@managing.get("/speakers")
def list_speakers(access: Allowed, after: str = "", limit: Limit = 100) -> list[Enrolment]:
    """In the order of their ids. For the next page, give the last id as `after`."""
    return access.backend.directory.page(after, limit)


@managing.get("/speakers/{speaker}")
def inspect_speaker(speaker: str, access: Allowed) -> Inspected:
    return access.backend.inspect(speaker)


@managing.get("/speakers/{speaker}/similar")
def list_similar(speaker: str, access: Allowed) -> Similar:
    """Search for the other accounts and the watched voices that have this speaker's voice."""
    return access.backend.search.similar(speaker, access.actor)


@managing.post("/speakers/{speaker}/codes", status_code=201)
def issue_code(speaker: str, access: Allowed) -> Code:
    """A one-use code with which the speaker can enrol by telephone. It replaces any earlier one."""
    return access.backend.codes.issue(speaker, access.actor)


@managing.get(
    "/speakers/{speaker}/export", response_class=Response, responses={200: {"content": {"application/zip": {}}}}
)
def export_speaker(speaker: str, access: Allowed) -> Response:
    """What the speaker may be told of their record, with the enrolled and the learned speech in the clear."""
    archive = access.backend.directory.export(speaker, access.actor)
    return Response(archive, 200, {"Content-Disposition": 'attachment; filename="speaker.zip"'}, "application/zip")


@managing.delete("/speakers/{speaker}", status_code=204)
def erase_speaker(speaker: str, access: Allowed) -> None:
    """Destroy the speaker's key, speech and voiceprints."""
    if not access.backend.enrolments.erase(
        speaker, proof=Proof(kind="api", speaker=speaker, reference=access.actor), actor=access.actor
    ):
        raise NotFoundError(f"speaker {speaker} is not enrolled")


@managing.delete("/speakers/{speaker}/lock", status_code=204)
def unlock_speaker(speaker: str, access: Allowed) -> None:
    """Lift the lock and forget the failures."""
    access.backend.attempts.unlock(speaker, access.actor)


@managing.delete("/speakers/{speaker}/learned")
def unlearn_all(speaker: str, access: Allowed) -> Unlearned:
    """Erase all the speech that the voiceprint has learned from calls. The enrolled speech stays."""
    return access.backend.learning.unlearn(speaker, access.actor)


@managing.delete("/speakers/{speaker}/learned/{call_id:path}")
def unlearn_call(speaker: str, call_id: str, access: Allowed) -> Unlearned:
    """Erase the speech that the voiceprint has learned from one call, which is named by our id for it."""
    # As a path, an empty id comes here too. Otherwise it would be redirected to the route that erases everything.
    return access.backend.learning.unlearn(speaker, access.actor, call_id)


@managing.put("/speakers/{speaker}/opt-out", status_code=204)
def opt_out(speaker: str, access: Allowed) -> None:
    """Erase the speaker, and refuse to enrol or verify them."""
    access.backend.enrolments.opt_out(
        speaker, proof=Proof(kind="api", speaker=speaker, reference=access.actor), actor=access.actor
    )


@managing.delete("/speakers/{speaker}/opt-out", status_code=204)
def opt_in(speaker: str, access: Allowed) -> None:
    """Let the speaker enrol again."""
    access.backend.enrolments.opt_in(speaker, access.actor)


@watching.get("/watch-list")
def list_watched(access: Allowed) -> list[Watched]:
    return access.backend.watch_list.all()


@watching.delete("/watch-list/{name}", status_code=204)
def stop_watching(name: str, access: Allowed) -> None:
    access.backend.watch_list.remove(name, access.actor)


@watching.put("/watch-list/{name}/cleared/{speaker}", status_code=204)
def clear_match(name: str, speaker: str, access: Allowed) -> None:
    """Stop checking one account against a watched voice that it matches falsely."""
    access.backend.watch_list.clear(name, speaker, access.actor)


@watching.delete("/watch-list/{name}/cleared/{speaker}", status_code=204)
def reinstate_match(name: str, speaker: str, access: Allowed) -> None:
    """Check the account against this voice again."""
    access.backend.watch_list.reinstate(name, speaker, access.actor)
