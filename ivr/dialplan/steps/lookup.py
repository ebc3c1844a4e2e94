"""The step that asks another system over HTTP."""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from string import punctuation
from typing import Annotated, Literal, Self
from urllib.parse import quote

import httpx
import structlog
from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from engine.errors import InputError
from ivr.dialplan.call import Call
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.section import Section
from ivr.dialplan.step import Exits, ProofMethod, ProofRule, Step, find
from ivr.dialplan.templates import HOLE, Configured, Filled, Name, Template, Text
from ivr.speakers.speaker_id import check_name

MAX_REPLY_BYTES = 256 * 1024
MAX_FIELD_CHARS = 1024
_HEADER_SAFE = punctuation.translate(str.maketrans("", "", '%",;'))

type Body = dict[str, Body] | list[Body] | Configured
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
Method = Annotated[Literal["GET", "POST", "PUT"], BeforeValidator(lambda value: str(value).upper())]

log = structlog.get_logger()


class FirstEnrolment(Section):
    speaker: Filled
    one_use_code: Filled
    """The variable with the code that your system sent to this speaker and accepts only once, as in "{code}"."""

    @field_validator("one_use_code")
    @classmethod
    def _is_one_variable(cls, code: Template) -> Template:
        if code.outline != HOLE:
            raise ValueError('name the one variable that has the code, as in "{code}"')
        return code


class Lookup(Step):
    """Ask another system, and keep fields of its JSON reply. Any status but 2xx, or no reply in time, is `failed`."""

    shorthand = "url"
    outcomes = (Outcome.DONE, Outcome.FAILED)
    optional_outcomes = (Outcome.NOT_FOUND, Outcome.REFUSED)

    url: Configured
    method: Method | None = None
    """GET, or POST if there is a body."""
    headers: dict[HeaderName, Configured] = Field(default_factory=dict)
    body: dict[str, Body] | None = None
    """Sent as JSON, with every value a string."""
    into: dict[Name, Text] = Field(default_factory=dict)
    """For each variable, a path into the reply such as `cards.0.ending`. One that is absent gives empty text."""
    timeout_s: float = Field(default=3, gt=0, le=30)
    confirms: Filled | None = None
    """The speaker whose second factor, such as a PIN, is right if the reply is 2xx. `verify` may then `learn`."""
    first_enrolment: FirstEnrolment | None = None
    """A 2xx reply says that the speaker's one-use code is right, and spent. They may then enrol for the first time."""

    @field_validator("url")
    @classmethod
    def _host_is_fixed(cls, url: Template) -> Template:
        if not re.fullmatch(r"https?://[^\s/?#\0]+([/?]\S*)?", url.outline):
            raise ValueError('write a URL such as "https://host/path/{account}"; a variable cannot be in the host')
        return url

    @model_validator(mode="after")
    def _checks_one_secret(self) -> Self:
        if self.confirms and self.first_enrolment:
            raise ValueError("`confirms` is for a PIN and `first_enrolment` for a one-use code; make two look-ups")
        return self

    def sent(self) -> set[str]:
        """The variables in its headers and body."""
        return {name for _, template in find([self.headers, self.body], Template) for name in template.variables}

    def sets(self) -> Mapping[str, tuple[str, ...]]:
        return dict.fromkeys(self.into, ())

    def disclosed(self) -> tuple[str, ...]:
        return self.url.variables + (speaker.variables if (speaker := self._speaker()) else ())

    def marks(self) -> tuple[str, ...]:
        return ("confirms",) if self.confirms else ("first_enrolment",) if self.first_enrolment else ()

    def proves(self, outcome: str) -> ProofRule | None:
        if outcome != Outcome.DONE:
            return None
        if self.first_enrolment:
            return ProofRule(self.first_enrolment.speaker, ProofMethod.SITE_SECRET)
        return ProofRule(self.confirms, ProofMethod.LOOKUP) if self.confirms else None

    async def run(self, call: Call, exits: Exits) -> Outcome:
        try:
            async with asyncio.timeout(self.timeout_s):
                status, reply = await self._request(call)
            found = json.loads(reply) if self.into and httpx.codes.is_success(status) else None
        except (TimeoutError, httpx.HTTPError, httpx.InvalidURL, ValueError, RecursionError) as error:
            # Only its kind: the error's own text may quote the URL or the reply.
            log.warning("look-up failed", error=type(error).__name__)
            status, found = 0, None
        if self.confirms and httpx.codes.is_success(status):
            call.proofs.confirmed.add(self.confirms.fill(call.variables))
        if (
            (first := self.first_enrolment)
            and httpx.codes.is_success(status)
            and first.one_use_code.fill(call.variables)
        ):
            call.proofs.newcomers.add(first.speaker.fill(call.variables))
        call.variables |= {name: _field(found, path) for name, path in self.into.items()}
        if httpx.codes.is_success(status):
            self._name_account(call, None)
            return Outcome.DONE
        outcome = {401: Outcome.REFUSED, 403: Outcome.REFUSED, 404: Outcome.NOT_FOUND}.get(status, Outcome.FAILED)
        if outcome is Outcome.REFUSED:
            self._name_account(call, "wrong_secret")
        if status and outcome is Outcome.FAILED:
            log.warning("look-up failed", status=status)
        return outcome if outcome in exits else Outcome.FAILED

    def _speaker(self) -> Template | None:
        """Whose secret it checks."""
        return self.first_enrolment.speaker if self.first_enrolment else self.confirms

    def _name_account(self, call: Call, reason: str | None) -> None:
        """A call that gets no further than a PIN can then be found by its account."""
        if template := self._speaker():
            with suppress(InputError):
                check_name(speaker := template.fill(call.variables))
                call.draft.remark(speaker=speaker, reason=reason)

    async def _request(self, call: Call) -> tuple[int, bytes]:
        variables = call.variables
        url = self.url.fill(variables, lambda value: quote(value, safe=""))
        # No escape protects these: clients and servers resolve them, and reach another resource.
        for outline, segment in zip(_path(self.url.outline), _path(url), strict=True):
            if segment != outline and segment in ("", ".", ".."):
                raise ValueError("a variable does not name a resource")
        headers = {
            name: value.fill(variables, lambda value: quote(value, safe=_HEADER_SAFE))
            for name, value in self.headers.items()
        }
        client = await call.http_client()
        # All calls share the client, and a session that another caller's look-up began is not this caller's.
        client.cookies.clear()
        async with client.stream(
            self.method or ("GET" if self.body is None else "POST"),
            url,
            headers={"Accept-Encoding": "identity", **headers},
            json=None if self.body is None else _filled(self.body, variables),
            timeout=None,
        ) as response:
            reply = bytearray()
            async for chunk in response.aiter_bytes():
                reply += chunk
                if len(reply) > MAX_REPLY_BYTES:
                    raise ValueError("the reply is too long")
            return response.status_code, bytes(reply)


def _path(url: str) -> list[str]:
    return url.partition("?")[0].split("/")


def _filled(body: object, variables: Mapping[str, str]) -> object:
    if isinstance(body, Mapping):
        return {name: _filled(value, variables) for name, value in body.items()}
    if isinstance(body, list):
        return [_filled(value, variables) for value in body]
    assert isinstance(body, Template)
    return body.fill(variables)


def _field(found: object, path: str) -> str:
    for key in path.split("."):
        if isinstance(found, list):
            found = {str(index): value for index, value in enumerate(found)}
        found = found.get(key) if isinstance(found, dict) else None
    return ("" if found is None else found if isinstance(found, str) else json.dumps(found))[:MAX_FIELD_CHARS]
