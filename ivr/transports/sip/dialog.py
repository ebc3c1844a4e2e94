"""Who a call is with and how to reach them (RFC 3261, section 12)."""

import secrets
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from ipaddress import ip_address

from ivr.transports.sip.message import Message, Uri, host_port, parameter, split_address, write
from ivr.transports.sip.sockets import Address, NextHop
from ivr.transports.sip.transactions import Incoming, Outgoing


@dataclass(slots=True)
class Dialog:
    call_id: str
    local: str
    """Our From or To value, without the tag."""
    remote: str
    target: str
    hop: NextHop
    address: Address
    """Ours, as the far end must write it."""
    trusted: Container[str]
    tag: str = field(default_factory=lambda: secrets.token_hex(8))
    routes: list[str] = field(default_factory=list)
    cseq: int = 0
    remote_cseq: int = 0

    @classmethod
    def answering(cls, invite: Incoming, address: Address, trusted: Container[str]) -> Dialog:
        message = invite.message
        caller = message.header("from")
        dialog = cls(
            call_id=message.call_id,
            local=message.header("to"),
            remote=caller,
            target=split_address(caller)[0],
            hop=invite.reply_hop,
            address=address,
            trusted=trusted,
        )
        dialog.routes = message.items("record-route")
        dialog.remote_cseq = message.cseq
        dialog.follow(invite)
        return dialog

    def answered(self, response: Message) -> None:
        """Take the final response to our INVITE."""
        self.remote = response.header("to")
        if response.status < 300:
            self.routes = response.items("record-route")[::-1]
            self._retarget(response, direct=bool(self.routes) or self.hop.transport == "UDP")

    def follow(self, request: Incoming) -> None:
        """Take the far end's place from an INVITE or UPDATE. Behind NAT only the way that it came leads back."""
        self.hop = request.reply_hop
        via = request.message.via
        self._retarget(request.message, direct=self.hop[:3] == ("UDP", via.host, via.port))

    @property
    def addressable(self) -> bool:
        """Whether we could write a request to the far end."""
        return all(map(Uri.parse, [self.target, *(split_address(route)[0] for route in self.routes[:1])]))

    @property
    def contact(self) -> str:
        transport = ";transport=tcp" if self.hop.transport == "TCP" else ""
        return f"Contact: <sip:ivr@{host_port(*self.address)}{transport}>"

    def request(
        self, method: str, headers: Iterable[str] = (), body: bytes = b"", *, branch: str = "", cseq: int = 0
    ) -> Outgoing:
        """An ACK needs the `cseq` of its INVITE if other requests may have followed that."""
        self.cseq += method not in ("ACK", "CANCEL")
        branch = branch or f"z9hG4bK{secrets.token_hex(8)}"
        target, routes = self.target, self.routes
        if routes and parameter(first := split_address(routes[0])[0], "lr") is None:  # A strict router.
            target, routes = first, [*routes[1:], f"<{target}>"]
        lines = [
            f"{method} {target} SIP/2.0",
            f"Via: SIP/2.0/{self.hop.transport} {host_port(*self.address)};rport;branch={branch}",
            "Max-Forwards: 70",
            *(f"Route: {route}" for route in routes),
            f"From: {self.local};tag={self.tag}",
            f"To: {self.remote}",
            f"Call-ID: {self.call_id}",
            f"CSeq: {cseq or self.cseq} {method}",
            *headers,
        ]
        return Outgoing(method=method, branch=branch, data=write(lines, body))

    def _retarget(self, message: Message, *, direct: bool) -> None:
        """Go straight to the first route or the contact only if it is a trusted address. No name is looked up."""
        contacts = message.items("contact")
        if contacts and Uri.parse(contact := split_address(contacts[0])[0]):
            self.target = contact
        uri = Uri.parse(split_address(self.routes[0])[0] if self.routes else self.target)
        if not direct or not uri or (parameter(uri.rest, "transport") or "udp").upper() != self.hop.transport:
            return
        try:
            host = str(ip_address(uri.host))
        except ValueError:
            return
        if host in self.trusted:
            self.hop = NextHop(transport=self.hop.transport, host=host, port=uri.port)
