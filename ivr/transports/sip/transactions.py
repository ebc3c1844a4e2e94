"""What makes SIP reliable (RFC 3261, section 17): repeat until answered, and answer a repeat the same way."""

import secrets
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ivr.transports.sip.message import Message, write_response
from ivr.transports.sip.sockets import Address, NextHop, SipTransport

T1_S = 0.5
T2_S = 4.0
TIMEOUT_S = 64 * T1_S
MAX_REMEMBERED = 20_000

Outcome = Callable[[Message | None], None]
"""Gets the final response to a request, or the ACK of a response; None after a time-out."""


class Timer(Protocol):
    def cancel(self) -> None: ...


class Timers(Protocol):
    """The part of an event loop that the protocol needs."""

    def time(self) -> float: ...

    def call_later(self, delay: float, callback: Callable[[], object], /) -> Timer: ...


class Outgoing(NamedTuple):
    method: str
    branch: str
    data: bytes


class Incoming(NamedTuple):
    message: Message
    transport: SipTransport
    source: Address

    @property
    def reply_hop(self) -> NextHop:
        """Always the host that it came from, so nobody can aim our responses at another."""
        host, port = self.source
        via = self.message.via
        return NextHop(
            transport=self.transport,
            host=host,
            port=port if via.rport and self.transport == "UDP" else via.port,
            source_port=port,
        )


@dataclass(slots=True)
class _Waiting:
    data: bytes
    hop: NextHop
    outcome: Outcome | None
    interval_s: float
    deadline_s: float
    timer: Timer


def _identity(request: Message, method: str) -> Hashable:
    return request.via.branch, method, request.call_id, request.cseq


def _ack_identity(message: Message) -> Hashable:
    """The ACK of a 200 has a branch of its own."""
    return message.call_id, message.from_tag, message.cseq


class Transactions:
    def __init__(self, send: Callable[[bytes, NextHop], None], timers: Timers) -> None:
        self.timers = timers
        self._send = send
        self._waiting: dict[Hashable, _Waiting] = {}
        self._replies: OrderedDict[Hashable, tuple[float, bytes, NextHop | None]] = OrderedDict()

    def request(self, request: Outgoing, hop: NextHop, outcome: Outcome | None = None) -> None:
        self._start((request.branch, request.method), request.data, hop, outcome, repeat=hop.transport == "UDP")

    def acknowledge(self, response: Message, ack: Outgoing, hop: NextHop) -> None:
        self._remember((response.via.branch, response.to_tag), ack.data, hop)
        self._send(ack.data, hop)

    def respond(
        self,
        incoming: Incoming,
        status: int,
        headers: Iterable[str] = (),
        body: bytes = b"",
        *,
        tag: str = "",
        outcome: Outcome | None = None,
    ) -> None:
        request, hop = incoming.message, incoming.reply_hop
        data = write_response(request, incoming.source, status, tag or secrets.token_hex(4), headers, body)
        self._remember(_identity(request, request.method), data, None)
        # A 200 is repeated over TCP too, since a later hop may be UDP. In a flood, a refusal is sent only once.
        repeat_refusal = status > 200 and hop.transport == "UDP" and len(self._waiting) < MAX_REMEMBERED
        if request.method == "INVITE" and (status == 200 or repeat_refusal):
            identity = _ack_identity(request) if status == 200 else _identity(request, "ACK")
            self._start(identity, data, hop, outcome, repeat=True)
        else:
            self._send(data, hop)

    def respond_and_forget(self, incoming: Incoming, status: int, headers: Iterable[str] = ()) -> None:
        """Answer without remembering the request. This is for probes and strangers, who must cost no memory."""
        self._send(write_response(incoming.message, incoming.source, status, "ivr", headers), incoming.reply_hop)

    def knows_invite(self, cancel: Message) -> bool:
        return _identity(cancel, "INVITE") in self._replies

    def absorb(self, incoming: Incoming) -> bool:
        """Deal with a response, an ACK or a repeated request. False for a new request."""
        message = incoming.message
        if message.status >= 200:
            if not self._finish((message.via.branch, message.method), message) and message.method == "INVITE":
                self._reply_again((message.via.branch, message.to_tag), incoming)
        elif message.status:
            if waiting := self._waiting.get((message.via.branch, message.method)):
                waiting.interval_s = TIMEOUT_S if message.method == "INVITE" else T2_S
        elif message.method == "ACK":
            if not self._finish(_identity(message, "ACK"), message):
                self._finish(_ack_identity(message), message)
        else:
            return self._reply_again(_identity(message, message.method), incoming)
        return True

    def stop_repeating(self, invite: Message) -> None:
        """The call is over, so its 200 needs no ACK any more."""
        if waiting := self._waiting.pop(_ack_identity(invite), None):
            waiting.timer.cancel()

    def close(self) -> None:
        for waiting in self._waiting.values():
            waiting.timer.cancel()
        self._waiting.clear()

    def _start(self, identity: Hashable, data: bytes, hop: NextHop, outcome: Outcome | None, *, repeat: bool) -> None:
        if replaced := self._waiting.get(identity):
            replaced.timer.cancel()
        interval_s = T1_S if repeat else TIMEOUT_S
        timer = self.timers.call_later(interval_s, lambda: self._repeat(identity))
        self._waiting[identity] = _Waiting(
            data=data,
            hop=hop,
            outcome=outcome,
            interval_s=interval_s,
            deadline_s=self.timers.time() + TIMEOUT_S,
            timer=timer,
        )
        self._send(data, hop)

    def _repeat(self, identity: Hashable) -> None:
        waiting = self._waiting[identity]
        left_s = waiting.deadline_s - self.timers.time()
        if left_s < T1_S / 2:
            self._finish(identity, None)
            return
        if waiting.interval_s < TIMEOUT_S:
            waiting.interval_s = min(2 * waiting.interval_s, T2_S)
            self._send(waiting.data, waiting.hop)
        waiting.timer = self.timers.call_later(min(waiting.interval_s, left_s), lambda: self._repeat(identity))

    def _finish(self, identity: Hashable, message: Message | None) -> bool:
        waiting = self._waiting.pop(identity, None)
        if waiting:
            waiting.timer.cancel()
            if waiting.outcome:
                waiting.outcome(message)
        return waiting is not None

    def _remember(self, identity: Hashable, data: bytes, hop: NextHop | None) -> None:
        now_s, replies = self.timers.time(), self._replies
        while replies and (len(replies) >= MAX_REMEMBERED or next(iter(replies.values()))[0] < now_s):
            replies.popitem(last=False)
        replies[identity] = now_s + TIMEOUT_S, data, hop

    def _reply_again(self, identity: Hashable, incoming: Incoming) -> bool:
        reply = self._replies.get(identity)
        if reply:
            self._send(reply[1], reply[2] or incoming.reply_hop)
        return reply is not None
