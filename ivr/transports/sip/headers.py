"""Our `X-IVR-*` headers and a switch's `X-` headers. Values are percent-encoded, so no text can leave its header."""

import re
from collections.abc import Mapping
from typing import cast, get_args
from urllib.parse import quote, unquote

from engine.deciding.verdict import Decision
from engine.errors import InputError
from engine.policy import Mode
from ivr.result import Result
from ivr.transports.call_leg import CallInfo, HangupEvent
from ivr.transports.sip.message import Message, Uri, host_port, parameter, split_address
from ivr.transports.sip.sockets import NextHop

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_URI_TEXT = re.compile(r"[\w.!~*'()%&=+$,;?/:@#\[\]-]+", re.ASCII)
_NAME = re.compile(r"[\w.!%*+`'~-]{2,}", re.ASCII)  # A single letter may be the short form of one of ours.
_OURS = ("via", "route", "max-forwards", "from", "to", "call-id", "cseq", "contact", "content-type", "content-length")
_TIMED_OUT = (("sip", "408"), ("q.850", "102"))


def _lines(values: dict[str, str | None]) -> list[str]:
    return [f"X-{quote(name, safe='')}: {quote(value, safe='+@:,/=')}" for name, value in values.items() if value]


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)


def x_values(headers: Mapping[str, list[str]]) -> dict[str, str]:
    """A repeated header is joined, so one that a caller slipped in cannot pass for the switch's."""
    return {
        name[2:].replace("-", "_"): printable(unquote(",".join(values)))
        for name, values in headers.items()
        if name.startswith("x-")
    }


def _user(uri: str) -> str:
    parsed = Uri.parse(uri)
    return printable(parsed.user) if parsed else ""


def result_headers(result: Result | None) -> list[str]:
    if result is None:
        return []
    fields: dict[str, str | None] = {**result.as_text()}
    if result.is_shadow:
        fields["shadow_decision"] = result.decision
    return _lines({f"IVR-{name.replace('_', '-').title()}": value for name, value in fields.items()})


def result_in(message: Message) -> Result | None:
    values = x_values(message.headers)
    if "ivr_call_id" not in values:
        return None
    decision = values.get("ivr_shadow_decision") or values.get("ivr_decision")
    return Result(
        call_id=values["ivr_call_id"],
        switch_id=values.get("ivr_switch_id"),
        speaker=values.get("ivr_speaker"),
        decision=cast(Decision, decision) if decision in get_args(Decision) else None,
        reason=values.get("ivr_reason"),
        flags=tuple(filter(None, values.get("ivr_flags", "").split(","))),
        transfer=values.get("ivr_transfer"),
        plan=values.get("ivr_plan"),
        mode=cast(Mode, values["ivr_mode"]) if values.get("ivr_mode") in get_args(Mode) else None,
    )


def ended_by(bye: Message) -> HangupEvent:
    """A switch that has given up on a silent call says so in `Reason` (RFC 3326), and that is not a hang-up."""
    causes = {(reason.partition(";")[0].strip(), parameter(reason, "cause")) for reason in bye.options("reason")}
    return HangupEvent("hangup" if causes.isdisjoint(_TIMED_OUT) else "timeout", result_in(bye))


def extra_headers(headers: Mapping[str, str]) -> list[str]:
    """The lines for headers that the user of `dial` has written. Raises `InputError` at one that cannot be sent."""
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise InputError(f"{name!r} is not the full name of a SIP header")
        if name.lower() in _OURS:
            raise InputError(f"the SIP header {name} cannot be set, because the call itself writes it")
        if not value.isprintable():
            raise InputError(f"the SIP header {name} must be one line of printable text")
    return [f"{name}: {value}" for name, value in headers.items()]


def info_headers(info: CallInfo) -> list[str]:
    parameters = {name.replace("_", "-"): value for name, value in info.parameters.items()}
    return _lines({**parameters, "IVR-Switch-Id": info.switch_id, "IVR-Token": info.token})


def info_in(invite: Message, *, one_way: bool) -> CallInfo:
    values = x_values(invite.headers)
    values.pop("ivr_customer", None)
    dialled, token = _user(invite.uri), values.pop("ivr_token", None)
    if _UUID.fullmatch(dialled):
        dialled, token = "", token or dialled
    return CallInfo(
        transport="sip",
        switch_id=values.pop("ivr_switch_id", None) or invite.call_id,
        caller=_user(split_address(invite.header("from"))[0]),
        dialled=dialled,
        token=token or None,
        parameters=values,
        one_way=one_way,
    )


def refer_to(target: str, switch: NextHop) -> str | None:
    """The Refer-To header for a URI, or for an extension on the switch that called. None if it is neither.

    Either may end in percent-encoded headers, as in `?User-to-User=abc`, which are passed on as they are.
    """
    if not target.lower().startswith(("sip:", "sips:", "tel:")):
        extension, mark, headers = target.partition("?")
        if not extension:
            return None
        target = f"sip:{quote(extension, safe='+*')}@{host_port(switch.host, switch.port)}{mark}{headers}"
    return f"Refer-To: <{target}>" if _URI_TEXT.fullmatch(target) and Uri.parse(target) else None
