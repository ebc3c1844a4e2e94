"""The enrolled speakers, one speaker's page, and the watch list."""

from typing import Annotated

from fastapi import Form, Query, Response

from ivr.cdr.queries import Filter
from ivr.result import WATCH_LIST
from ivr.speakers import NotFoundError, Similar
from ivr.web.console.pages import HEAVY, Visit, go_to, needs, page_router, render, url

PAGE, LATEST = 50, 10

routes = page_router()
Manager = Annotated[Visit, needs("speakers")]
Speaker = Annotated[str, Query(alias="id")]
Field = Annotated[str, Form()]


@routes.get("/speakers")
def list_speakers(visit: Manager, after: str = "") -> Response:
    found = visit.backend.directory.page(after, PAGE + 1)
    more = found[PAGE:] and url("speakers", after=found[PAGE - 1].speaker)
    return render(visit.request, "speakers", enrolments=found[:PAGE], after=after, more=more)


@routes.get("/speaker")
def show_speaker(visit: Annotated[Visit, needs("speakers", "audit")], speaker: Speaker) -> Response:
    return _speaker_page(visit, speaker.strip())


@routes.post("/similar", dependencies=[HEAVY])
def find_similar(visit: Manager, speaker: Speaker) -> Response:
    return _speaker_page(visit, speaker, visit.backend.search.similar(speaker, visit.actor))


def _speaker_page(visit: Visit, speaker: str, similar: Similar | None = None) -> Response:
    """An account that was never enrolled has a page too, since callers may have claimed it."""
    backend, reads = visit.backend, "audit" in visit.scopes
    try:
        account = backend.inspect(speaker)
    except NotFoundError:
        account = None
    return render(
        visit.request,
        "speaker",
        speaker=speaker,
        account=account if "speakers" in visit.scopes else None,
        similar=similar,
        calls=backend.history.search(Filter(speaker=speaker), limit=LATEST) if reads else (),
        entries=backend.audit.entries(speaker, limit=2 * LATEST) if reads else (),
    )


@routes.post("/unlock")
def unlock_speaker(visit: Manager, speaker: Speaker) -> Response:
    visit.backend.attempts.unlock(speaker, visit.actor)
    return go_to(url("speaker", id=speaker))


@routes.get("/watch-list")
def list_watched(visit: Manager, added: str = "", unsearched: int = 0) -> Response:
    matches = visit.backend.history.search(Filter(flag=WATCH_LIST), limit=LATEST) if "audit" in visit.scopes else ()
    voices = sorted(visit.backend.watch_list.all(), key=lambda voice: voice.added_at, reverse=True)
    return render(visit.request, "watch_list", voices=voices, matches=matches, added=added, unsearched=unsearched)


@routes.post("/unwatch")
def stop_watching(visit: Manager, name: Field) -> Response:
    visit.backend.watch_list.remove(name, visit.actor)
    return go_to("./watch-list")


@routes.post("/clear")
def clear_match(visit: Manager, name: Field, speaker: Field) -> Response:
    visit.backend.watch_list.clear(name, speaker.strip(), visit.actor)
    return go_to("./watch-list")


@routes.post("/reinstate")
def reinstate_match(visit: Manager, name: Field, speaker: Field) -> Response:
    visit.backend.watch_list.reinstate(name, speaker, visit.actor)
    return go_to("./watch-list")
