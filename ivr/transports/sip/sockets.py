"""The signalling sockets: UDP and TCP on one port."""

import asyncio
import errno
import socket
from collections.abc import Callable, Container
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple, cast

from ivr.transports.sip.message import Framer, SipParseError

MAX_CONNECTIONS = 2048
FIRST_MESSAGE_S = 30.0
CONNECT_S = 5.0
_RECEIVE_BUFFER_BYTES = 1 << 21
_DATAGRAMS_PER_TURN = 32

Address = tuple[str, int]
SipTransport = Literal["UDP", "TCP"]


class NextHop(NamedTuple):
    """Where to send. Over TCP the connection from `source_port` is used while it lasts."""

    transport: SipTransport
    host: str
    port: int
    source_port: int = 0


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def udp_socket(host: str, port: int) -> socket.socket:
    opened = socket.socket(_family(host), socket.SOCK_DGRAM)
    try:
        opened.setblocking(False)
        if opened.family == socket.AF_INET6:
            opened.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
        opened.bind((host, port))
    except OSError:
        opened.close()
        raise
    return opened


@lru_cache(maxsize=256)
def address_facing(host: str) -> str:
    """Our address on the route to `host`. Connecting a UDP socket sends nothing."""
    with socket.socket(_family(host), socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        return str(probe.getsockname()[0])


async def resolve(host: str) -> str:
    """A name's address, IPv4 for choice."""
    with suppress(OSError):
        return socket.inet_ntop(_family(host), socket.inet_pton(_family(host), host))
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_DGRAM)
    return str(min(found, key=lambda entry: entry[0])[4][0])


class Sockets:
    def __init__(self, allowed: Container[str]) -> None:
        self.allowed = allowed
        self.connections: dict[Address, asyncio.Transport] = {}
        self._connecting: dict[Address, tuple[asyncio.Task[None], list[bytes]]] = {}
        self._loop = asyncio.get_running_loop()

    async def open(self, host: str, port: int, deliver: Callable[[bytes, SipTransport, Address], None]) -> None:
        self.deliver = deliver
        while True:
            self._udp = udp_socket(host, port)
            self.host, self.port = host, int(self._udp.getsockname()[1])
            try:
                self._server = await self._loop.create_server(lambda: _Connection(self), host, self.port)
                break
            except OSError as error:
                self._udp.close()
                if port or error.errno != errno.EADDRINUSE:  # A free UDP port may be taken for TCP.
                    raise
        self._udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        self._loop.add_reader(self._udp.fileno(), self._read_datagrams)

    def send(self, data: bytes, hop: NextHop) -> None:
        address = hop.host, hop.port
        if hop.transport == "UDP":
            with suppress(OSError):  # The same as a loss on the way, which the transaction mends or times out.
                self._udp.sendto(data, address)
        elif connection := self.connections.get((hop.host, hop.source_port)) or self.connections.get(address):
            if not connection.is_closing():
                connection.write(data)
        elif self._server.is_serving():
            self._attempt(address)[1].append(data)

    async def reaches(self, hop: NextHop) -> bool:
        """Returns False if the hop takes no TCP connection. Over UDP there is no way to tell."""
        address = hop.host, hop.port
        if hop.transport == "TCP" and address not in self.connections:
            await asyncio.shield(self._attempt(address)[0])
        return hop.transport == "UDP" or address in self.connections

    def close(self) -> None:
        if self._udp.fileno() >= 0:
            self._loop.remove_reader(self._udp.fileno())
        self._udp.close()
        self._server.close()
        for task, _ in self._connecting.values():
            task.cancel()
        for connection in list(self.connections.values()):
            connection.close()

    def _read_datagrams(self) -> None:
        for _ in range(_DATAGRAMS_PER_TURN):
            try:
                data, source = self._udp.recvfrom(0xFFFF)
            except OSError:
                return
            self.deliver(data, "UDP", source[:2])

    def _attempt(self, address: Address) -> tuple[asyncio.Task[None], list[bytes]]:
        """The one attempt to connect there, and the messages that wait for it."""
        if address not in self._connecting:
            self._connecting[address] = self._loop.create_task(self._connect(address)), []
        return self._connecting[address]

    async def _connect(self, address: Address) -> None:
        try:
            async with asyncio.timeout(CONNECT_S):
                connection, _ = await self._loop.create_connection(
                    lambda: _Connection(self), *address, local_addr=(self.host, 0)
                )
            for data in self._connecting[address][1]:
                connection.write(data)
        except OSError:
            pass  # The transactions that wait for it time out.
        finally:
            del self._connecting[address]


class _Connection(asyncio.Protocol):
    def __init__(self, network: Sockets) -> None:
        self._network = network
        self._framer = Framer()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._deadline = asyncio.get_running_loop().call_later(FIRST_MESSAGE_S, self._transport.abort)
        self._peer: Address = (transport.get_extra_info("peername") or ("", 0))[:2]
        network = self._network
        if self._peer[0] and self._peer[0] in network.allowed and len(network.connections) < MAX_CONNECTIONS:
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            network.connections[self._peer] = self._transport
        else:
            self._transport.abort()

    def data_received(self, data: bytes) -> None:
        if data == b"\r\n\r\n" and self._framer.between_messages:  # The keep-alive of RFC 5626.
            self._transport.write(b"\r\n")
            return
        try:
            messages = self._framer.feed(data)
        except SipParseError:
            self._transport.abort()
            return
        for message in messages:
            self._deadline.cancel()
            self._network.deliver(message, "TCP", self._peer)

    def pause_writing(self) -> None:
        """The peer has stopped reading."""
        self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        if self._network.connections.get(self._peer) is self._transport:
            del self._network.connections[self._peer]
