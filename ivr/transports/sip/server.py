"""Joins the listening side to its sockets."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from ipaddress import ip_address

from engine.errors import InputError
from ivr.transports.access import AllowList
from ivr.transports.call_leg import CallAcceptor, TransportServer
from ivr.transports.sip.media import Ports
from ivr.transports.sip.sockets import Address, Sockets, address_facing, resolve
from ivr.transports.sip.transactions import Transactions
from ivr.transports.sip.uas import UserAgentServer


@dataclass(frozen=True, slots=True)
class _Listening:
    network: Sockets
    transactions: Transactions
    answerer: UserAgentServer

    @property
    def port(self) -> int:
        return self.network.port

    async def close(self) -> None:
        await self.answerer.close()
        self.transactions.close()
        self.network.close()


async def listen(
    switchboard: CallAcceptor,
    host: str,
    port: int,
    *,
    allow: Iterable[str] = (),
    advertise: str | None = None,
    rtp_ports: range | None = None,
    media_timeout_s: float = 30.0,
    siprec_agents: Collection[str] = (),
) -> TransportServer:
    """Answer calls over UDP and TCP. `advertise` is the address by which peers reach us, if not the one we bind."""
    allowed = AllowList(allow, listening_on=host, transport="SIP")
    host = await resolve(host)
    try:
        public = await resolve(advertise) if advertise else None if ip_address(host).is_unspecified else host
    except OSError, UnicodeError:
        raise InputError(f"the advertised address {advertise!r} is not an address or a known host") from None

    def address_for(peer_host: str) -> Address:
        return public or address_facing(peer_host), network.port

    network = Sockets(allowed)
    transactions = Transactions(network.send, asyncio.get_running_loop())
    ports = Ports(host, rtp_ports)
    answerer = UserAgentServer(switchboard, transactions, allowed, ports, address_for, media_timeout_s, siprec_agents)
    await network.open(host, port, answerer.receive)
    return _Listening(network=network, transactions=transactions, answerer=answerer)
