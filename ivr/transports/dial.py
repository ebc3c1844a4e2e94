"""Placing a call over whichever transport a URL names."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from engine.errors import InputError
from ivr.transports.call_leg import CallInfo, CallLeg, CallRejectedError
from ivr.transports.impairment import Impairment
from ivr.transports.kinds import KINDS, OWN_PORT
from ivr.transports.loaded import TRANSPORTS
from ivr.transports.transport import Dialling

SCHEMES = {scheme: kind.name for kind in KINDS for scheme in kind.schemes}


def transport_of(url: str) -> str:
    try:
        target = urlsplit(url)
        transport = SCHEMES[target.scheme]
        if transport == "sip" or (target.hostname and (target.port or transport not in OWN_PORT)):
            return transport
    except KeyError, ValueError:
        pass
    forms = ", ".join("sip:NUMBER@HOST:PORT" if scheme == "sip" else f"{scheme}://HOST:PORT" for scheme in SCHEMES)
    raise InputError(f"{url!r} is not an address that we can call; use one of {forms}")


async def dial(
    url: str,
    info: CallInfo,
    *,
    key: str | None = None,
    twilio_token: str | None = None,
    impairment: Impairment | None = None,
    headers: Mapping[str, str] | None = None,
) -> CallLeg:
    """An answered line, or `CallRejectedError`. `key` is an API key; `twilio_token` is the server's Twilio auth token.

    The caller's number is `info.caller`. `headers` go into a SIP INVITE as they are.
    """
    transport = transport_of(url)
    if impairment is not None and transport != "sip":
        raise InputError(f"loss and jitter can be added only to SIP calls, not to {transport}")
    if headers and transport != "sip":
        raise InputError(f"headers can be added only to SIP calls, not to {transport}")
    address = url if transport in OWN_PORT else url.partition("+")[2].rstrip("/")
    try:
        to = Dialling(url=address, key=key, twilio_token=twilio_token, impairment=impairment, headers=headers or {})
        return await TRANSPORTS[transport].dial(to, info)
    except CallRejectedError:
        raise
    except OSError as error:
        raise CallRejectedError(str(error) or "no answer in time") from error
