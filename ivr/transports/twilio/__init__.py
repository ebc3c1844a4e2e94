"""Twilio Media Streams.

Twilio announces a call with a signed webhook, and `routes` answers with `twiml` that opens a WebSocket to us. The
socket may reach another node, so the TwiML carries a one-use token. `media` is the `CallLeg` on that socket. When it
closes, Twilio asks a third route what to do with the caller. `client` plays Twilio's part, for tests and replays.
"""

from fastapi import APIRouter

from engine.errors import InputError
from ivr.settings import Settings
from ivr.transports.call_leg import CallAcceptor, CallInfo, CallLeg
from ivr.transports.http import Gate
from ivr.transports.transport import Dialling, Transport
from ivr.transports.twilio.client import dial
from ivr.transports.twilio.routes import router

__all__ = ["TRANSPORT", "dial", "router"]


async def _dial(to: Dialling, info: CallInfo) -> CallLeg:
    if not to.twilio_token:
        raise InputError("calling as Twilio needs the server's Twilio auth token")
    return await dial(to.url, info, auth_token=to.twilio_token)


def _routes(switchboard: CallAcceptor, settings: Settings, _: Gate) -> APIRouter | None:
    if not settings.twilio_auth_token:
        return None
    return router(
        switchboard,
        auth_token=settings.twilio_auth_token.get_secret_value(),
        book=switchboard.book,
        result_of=switchboard.result_of,
        public_url=settings.public_url,
    )


TRANSPORT = Transport(dial=_dial, routes=_routes)
