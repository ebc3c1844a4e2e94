"""The routes that take audio: enrol, verify, identify, and add to the watch list."""

from collections.abc import AsyncIterator
from typing import Annotated, get_origin

from fastapi import Depends, File, Request, UploadFile
from fastapi.concurrency import run_in_threadpool
from pydantic import Field
from starlette.formparsers import MultiPartParser

from engine.asr.languages import ENGLISH
from engine.audio import Samples, read_audio
from ivr.api.routing import Access, Allowed, Documented, scoped_router
from ivr.speakers import Act, Enrolled, Match, NewlyWatched, Proof, Verification, takes_from
from ivr.transports.parameters import refuse_repeats

MAX_UPLOAD_BYTES = 32 << 20
MAX_FILES = 50
AT_ONCE = 2
"""Uploads share the node's core with its calls."""

# Above this size Starlette would write a caller's speech, in the clear, to a temporary file.
MultiPartParser.spool_max_size = MAX_UPLOAD_BYTES


async def _turn(request: Request) -> AsyncIterator[None]:
    async with request.app.state.upload_turns:
        yield


async def _once_each(request: Request) -> None:
    (form,) = request.scope["route"].dependant.body_params
    fields = form.field_info.annotation.model_fields
    lists = [name for name, field in fields.items() if get_origin(field.annotation) is list]
    refuse_repeats((name for name, _ in (await request.form()).multi_items()), but=lists)


managing = scoped_router("speakers", "enrolment", MAX_UPLOAD_BYTES)
verifying = scoped_router("verify", "verification", MAX_UPLOAD_BYTES)
for _router in (managing, verifying):
    _router.dependencies += [Depends(_once_each), Depends(_turn)]

Channel = Annotated[str | None, Field(description="Of a two-channel recording: 1, 2, left or right.")]
Language = Annotated[str, Field(description="The language in which the digits are spoken, such as es.")]
Recordings = Annotated[list[UploadFile], File(max_length=MAX_FILES)]


class EnrolmentForm(Documented):
    audio: Recordings
    consent: str
    """Where the speaker's agreement is on record."""
    text: list[str] = Field([], max_length=MAX_FILES)
    """What is said, once for each file."""
    passphrase: bool = False
    """Each file is the speaker's own passphrase."""
    language: Language = ENGLISH
    channel: Channel = None


class VerificationForm(Documented):
    audio: UploadFile
    text: str | None = Field(None, max_length=1000)
    """The digits or words that you asked for."""
    language: Language = ENGLISH
    false_accept_rate: float = 0.01
    shadow: bool = False
    """Record the decision, and leave the lock-out alone. Needs the scope `speakers` too."""
    channel: Channel = None


class WatchForm(Documented):
    audio: Recordings
    reason: str
    """Why the voice is watched, such as a case number."""
    channel: Channel = None


class IdentificationForm(Documented):
    audio: UploadFile
    top: int = Field(5, ge=1, le=100)
    channel: Channel = None


Enrolling = Annotated[EnrolmentForm, File()]


def _samples(upload: UploadFile, channel: str | None) -> Samples:
    return read_audio(upload.file.read(), name=(upload.filename or "audio")[-200:], channel=channel or None)


def _enrol(speaker: str, form: EnrolmentForm, access: Access, act: Act) -> Enrolled:
    enrolments = access.backend.enrolments
    enrolments.check(speaker, act)
    takes = takes_from((_samples(upload, form.channel) for upload in form.audio), form.text, form.language)
    proof = Proof(kind="api", speaker=speaker, reference=access.actor)
    return enrolments.enrol(
        speaker, takes, proof=proof, consent=form.consent, actor=access.actor, act=act, passphrase=form.passphrase
    )


@managing.post("/speakers/{speaker}/enrolment", status_code=201)
def enrol(speaker: str, form: Enrolling, access: Allowed) -> Enrolled:
    """Enrol a new speaker. 409 if they are enrolled already, have opted out, or match the watch list."""
    return _enrol(speaker, form, access, "new")


@managing.put("/speakers/{speaker}/enrolment")
def replace_enrolment(speaker: str, form: Enrolling, access: Allowed) -> Enrolled:
    """Erase the enrolled speech and put this in its place. It need not be the same voice."""
    return _enrol(speaker, form, access, "replace")


@managing.post("/speakers/{speaker}/enrolment/takes")
def add_to_enrolment(speaker: str, form: Enrolling, access: Allowed) -> Enrolled:
    """Add speech, which must be the enrolled voice."""
    return _enrol(speaker, form, access, "add")


@managing.post("/watch-list/{name}", status_code=201, tags=["watch list"])
def watch(name: str, form: Annotated[WatchForm, File()], access: Allowed) -> NewlyWatched:
    """Put a voice on the watch list, and find the accounts that are enrolled in it."""
    takes = takes_from(_samples(upload, form.channel) for upload in form.audio)
    return access.backend.watch_list.add(name, takes, reason=form.reason, actor=access.actor)


@managing.post("/identify")
def identify(form: Annotated[IdentificationForm, File()], access: Allowed) -> list[Match]:
    """Rank the enrolled speakers by how well they match. It decides nothing."""
    return access.backend.search.identify(_samples(form.audio, form.channel), form.top, access.actor)


async def _text_as_sent(request: Request) -> str | None:
    """FastAPI takes an empty field for a missing one, and so would turn the text check off unasked."""
    text = (await request.form()).get("text")
    return text if isinstance(text, str) else None


@verifying.post("/speakers/{speaker}/verify")
async def verify(
    request: Request,
    speaker: str,
    form: Annotated[VerificationForm, File()],
    text: Annotated[str | None, Depends(_text_as_sent)],
    access: Allowed,
) -> Verification:
    """Decide on one recording. A failure counts towards the lock-out, as a call's does."""
    if form.shadow:
        # Scores with no lock-out would let a client tune a forgery, so they are for one that could unlock anyway.
        await request.app.state.guard.check(request, "speakers")
    return await run_in_threadpool(
        access.backend.attempts.verify,
        speaker,
        await run_in_threadpool(_samples, form.audio, form.channel),
        actor=access.actor,
        text=text,
        false_accept_rate=form.false_accept_rate,
        shadow=form.shadow,
        language=form.language,
    )
