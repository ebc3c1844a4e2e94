"""The step that hands the caller to somebody else."""

import re
from collections.abc import Mapping
from typing import Annotated, Self
from urllib.parse import quote

import structlog
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, field_validator, model_validator

from ivr.dialplan.call import Call
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.section import Section
from ivr.dialplan.step import Exits, Step
from ivr.dialplan.templates import HOLE, Configured, Template, Text
from ivr.media.errors import TransferFailedError

MAX_HEADER_CHARS = 512
MAX_HEADERS = 16
_ESCAPED_CONTROL = re.compile(r"%[01][0-9A-F]|%7F")
_THE_SWITCH_OWNS = re.compile(
    r"[a-z]|body|call-id|contact|content-.*|cseq|from|max-forwards|(record-)?route|to|via|x-ivr-.*", re.IGNORECASE
)
"""RFC 3261, section 19.1.5, tells a switch not to take most of these from an address. A lone letter is a short form."""

log = structlog.get_logger()


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"{name!r} cannot name a header; use letters, digits and -")
    if _THE_SWITCH_OWNS.fullmatch(name):
        raise ValueError(f"a plan cannot set {name}; use User-to-User, or a name of your own that starts with X-")
    return name


class Header(Section):
    text: Configured | None = None
    hex: Configured | None = None
    """A text to send as hexadecimal digits with `;encoding=hex`, which is the usual form of User-to-User (RFC 7433)."""
    prefix: Annotated[Text, StringConstraints(pattern=r"^([0-9A-Fa-f]{2})*$")] = ""
    """Hexadecimal digits to put first, such as the protocol discriminator 00 or 04 that some switches expect."""

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.text is None) == (self.hex is None) or (self.prefix and self.hex is None):
            raise ValueError('give a text, or {hex: "text"} with an optional `prefix`')
        return self

    def fill(self, variables: Mapping[str, str]) -> str:
        if self.text is not None:
            return self.text.fill(variables).strip()
        assert self.hex is not None
        digits = self.hex.fill(variables).encode(errors="replace").hex()
        return digits and f"{self.prefix}{digits};encoding=hex"


def _header(written: object) -> object:
    return written if isinstance(written, Mapping) and any(written.values()) else {"text": written}


class Transfer(Step):
    """Hand the caller to a SIP address, a telephone number or an extension."""

    shorthand = "to"
    outcomes = (Outcome.FAILED,)

    to: Configured
    headers: dict[
        Annotated[str, AfterValidator(_header_name)],
        Annotated[Header, BeforeValidator(_header, json_schema_input_type=Text | Header)],
    ] = Field(default_factory=dict, max_length=MAX_HEADERS)
    """SIP headers for the call to the target, such as User-to-User. One whose value is empty is left out."""

    @field_validator("to")
    @classmethod
    def _host_is_fixed(cls, to: Template) -> Template:
        user, host = r"[^\s@<>\"]+", r"[\w.:\[\]-]+([;?][^\s<>\"@]*)?"
        extension = rf"(tel:)?[\w+*#.{HOLE}-]+"
        if not re.fullmatch(rf"sips?:({user}@)?{host}|{extension}", to.outline, re.ASCII):
            raise ValueError('write "sip:user@host", "tel:+15551234" or an extension; a variable cannot be in the host')
        return to

    @model_validator(mode="after")
    def _can_carry_headers(self) -> Self:
        if self.headers and not self._is_sip:
            raise ValueError('only a SIP address can carry `headers`; write the target as "sip:2000@pbx.example"')
        return self

    @property
    def _is_sip(self) -> bool:
        return self.to.outline.startswith(("sip:", "sips:"))

    def required_outcomes(self) -> tuple[Outcome, ...]:
        return ()

    def can_end_call(self, exits: Exits) -> bool:
        return True

    async def run(self, call: Call, exits: Exits) -> Outcome:
        headers = {name: value for name, header in self.headers.items() if (value := header.fill(call.variables))}
        if empty := [name for name in self._addressing_variables() if not call.variables.get(name)]:
            log.error("transfer failed", cause=f"the target needs a value for {', '.join(empty)}")
        elif long := [name for name, value in headers.items() if len(value) > MAX_HEADER_CHARS]:
            log.error("transfer failed", cause=f"{long[0]} is over the limit of {MAX_HEADER_CHARS} characters")
        elif await call.transfer(self._target(call.variables, headers)):
            return Outcome.END
        else:
            log.error("transfer failed", cause="the switch refused it or did not answer")
        call.draft.remark(reason="transfer_failed")
        if exits.after(Outcome.FAILED) is None:
            raise TransferFailedError
        return Outcome.FAILED

    def _addressing_variables(self) -> tuple[str, ...]:
        """Those that say whom to call. One in a parameter or a header, after the host, may be empty."""
        address = self.to.outline.rpartition("@")[0] if self._is_sip else self.to.outline
        return self.to.variables[: address.count(HOLE)]

    def _target(self, variables: Mapping[str, str], headers: Mapping[str, str]) -> str:
        """The headers go into the address (RFC 3261, section 19.1.1), so they reach whatever the address reaches."""
        user, at, host = self.to.fill(variables, lambda value: quote(value, safe="+*")).rpartition("@")
        host, _, written = host.partition("?")
        fields = [written, *(f"{name}={quote(value, safe='')}" for name, value in headers.items())]
        # The switch will undo the escapes, and a line break must not then start a header of its own.
        query = _ESCAPED_CONTROL.sub("%20", "&".join(filter(None, fields)))
        return user + at + host + (query and f"?{query}")
