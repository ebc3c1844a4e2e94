"""Which addresses a WebRTC call uses, at our end and at the peer's."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from ipaddress import ip_address

import aioice.ice

_address: ContextVar[str | None] = ContextVar("address", default=None)
_every_address = aioice.ice.get_host_addresses


def _host_addresses(use_ipv4: bool, use_ipv6: bool) -> list[str]:
    address = _address.get()
    return [address] if address else _every_address(use_ipv4, use_ipv6)


# aioice opens a port on every interface but loopback, and has no setting for it. A server that was told to stay on
# loopback would then be open to the network, and would not work without one. Other users of aioice see no change.
aioice.ice.get_host_addresses = _host_addresses


@contextmanager
def gathering_on(address: str) -> Iterator[None]:
    token = _address.set(address)
    try:
        yield
    finally:
        _address.reset(token)


async def address_towards(host: str) -> str:
    """Our address on the route to `host`. Connecting a UDP socket sends nothing."""
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, remote_addr=(host, 9))
    address: str = transport.get_extra_info("sockname")[0]
    transport.close()
    return address


def without_candidates(sdp: str, *, behind_nat: bool) -> str:
    """Leave the peer to reach us, so that an offer cannot aim our packets at an address of its choosing.

    Behind NAT we have to send first, and then use only the public addresses that the offer names.
    """

    def keep(line: str) -> bool:
        if not line.startswith(("a=candidate", "a=end-of-candidates")):
            return True
        try:
            return behind_nat and ip_address(line.split()[4]).is_global
        except IndexError, ValueError:
            return False

    return "".join(f"{line}\r\n" for line in sdp.splitlines() if keep(line))
