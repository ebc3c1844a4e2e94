"""What each transport's module offers, under the name `TRANSPORT`."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from fastapi import APIRouter

from ivr.settings import Settings
from ivr.transports.call_leg import CallAcceptor, CallInfo, CallLeg, TransportServer
from ivr.transports.http import Gate
from ivr.transports.impairment import Impairment


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialling:
    """Where to place a call, and what a transport may need in order to be let in."""

    url: str
    """A scheme such as `webrtc+http` has lost its first part, and such a URL has no slash at its end."""
    key: str | None = field(repr=False)
    twilio_token: str | None = field(repr=False)
    impairment: Impairment | None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Transport:
    """It has `listen` if it has a port of its own, and `routes` if HTTP carries it."""

    dial: Callable[[Dialling, CallInfo], Awaitable[CallLeg]]
    listen: Callable[[CallAcceptor, Settings, str, int], Awaitable[TransportServer]] | None = None
    """Open its port on this host and number."""
    routes: Callable[[CallAcceptor, Settings, Gate], APIRouter | None] | None = None
    """Make its routes, or None if the settings leave it switched off."""
