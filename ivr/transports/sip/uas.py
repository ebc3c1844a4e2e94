"""What the listening side does with each message: refuse it, pass it to its call, or set up a new call."""

import asyncio
from collections.abc import Callable, Collection, Container

import structlog

from ivr.transports.call_leg import CallAcceptor, CallInfo, Refusal
from ivr.transports.sip.bodies import Body, body_of
from ivr.transports.sip.call import ACCEPT, ALLOW, EXTENSIONS, METHODS, SUPPORTED, SipCall, warning
from ivr.transports.sip.dialog import Dialog
from ivr.transports.sip.headers import info_in
from ivr.transports.sip.media import Media, Ports
from ivr.transports.sip.message import MAX_ID_LENGTH, Message, SipParseError, Uri, parse
from ivr.transports.sip.sdp import SdpNegotiationError
from ivr.transports.sip.session import MediaSession
from ivr.transports.sip.siprec import SiprecSession, is_recording
from ivr.transports.sip.sockets import Address, SipTransport
from ivr.transports.sip.transactions import Incoming, Transactions

STATUSES: dict[Refusal, int] = {"busy": 503, "unknown_number": 404, "forbidden": 403}

log = structlog.get_logger()


def _identity(request: Message) -> tuple[str, str]:
    return request.call_id, request.from_tag


class UserAgentServer:
    def __init__(
        self,
        switchboard: CallAcceptor,
        transactions: Transactions,
        allowed: Container[str],
        ports: Ports,
        address_for: Callable[[str], Address],
        media_timeout_s: float,
        siprec_agents: Collection[str] = (),
    ) -> None:
        self._switchboard = switchboard
        self._transactions = transactions
        self._allowed = allowed
        self._ports = ports
        self._address_for = address_for
        self._media_timeout_s = media_timeout_s
        self._siprec_agents = siprec_agents
        self._ringing: dict[tuple[str, str], Incoming] = {}
        self._setups: set[asyncio.Task[None]] = set()
        self.calls: dict[tuple[str, str], SipCall] = {}

    def receive(self, data: bytes, transport: SipTransport, source: Address) -> None:
        try:
            message = parse(data)
        except SipParseError:
            return
        incoming, transactions = Incoming(message=message, transport=transport, source=source), self._transactions
        if refusal := 403 if source[0] not in self._allowed else message.fault:
            if refusal == 403 and message.method == "INVITE":
                self._switchboard.note_refusal("sip", "forbidden")
            if not message.status and message.method != "ACK":
                transactions.respond_and_forget(incoming, refusal)
        elif transactions.absorb(incoming):
            return
        elif message.method not in METHODS:
            transactions.respond_and_forget(incoming, 405, [ALLOW])
        elif message.method == "CANCEL":
            self._cancel(incoming)
        elif unsupported := [option for option in message.options("require") if option not in EXTENSIONS]:
            transactions.respond_and_forget(incoming, 420, [f"Unsupported: {', '.join(unsupported)}"])
        elif (call := self.calls.get(_identity(message))) and message.to_tag == call.dialog.tag:
            call.handle(incoming)
        elif message.to_tag or message.method not in ("INVITE", "OPTIONS"):
            transactions.respond_and_forget(incoming, 481)
        elif message.method == "OPTIONS":
            status = 200 if self._switchboard.has_room() else 503
            transactions.respond_and_forget(incoming, status, [ALLOW, ACCEPT, SUPPORTED])
        elif call or _identity(message) in self._ringing:
            transactions.respond_and_forget(incoming, 482)
        else:
            self._invite(incoming)

    async def close(self) -> None:
        for invite in self._ringing.values():
            self._transactions.respond(invite, 503)
        self._ringing.clear()
        await asyncio.gather(*(call.end(None) for call in self.calls.values()), *self._setups)

    def _cancel(self, cancel: Incoming) -> None:
        """One that crosses our 200 changes nothing: the caller then sends BYE."""
        known = self._transactions.knows_invite(cancel.message)
        call = self.calls.get(_identity(cancel.message))
        tag = call.dialog.tag if call else "ivr"
        self._transactions.respond(cancel, 200 if known else 481, tag=tag)
        if known and (invite := self._ringing.pop(_identity(cancel.message), None)):
            self._transactions.respond(invite, 487, tag=tag)

    def _invite(self, invite: Incoming) -> None:
        respond, uri = self._transactions.respond, Uri.parse(invite.message.uri)
        if self._switchboard.turns_away("sip"):
            return respond(invite, 503)
        if uri is None or uri.scheme == "sips":
            return respond(invite, 400 if invite.message.uri.lower().startswith("sip:") else 416)
        body = body_of(invite.message)
        if body is None:
            return respond(invite, 415, [ACCEPT])
        dialog = Dialog.answering(invite, self._address_for(invite.source[0]), self._allowed)
        try:
            session, info = self._understand(invite.message, body, dialog.address[0])
        except SdpNegotiationError as cause:
            log.info("sip offer refused", switch_id=invite.message.call_id, cause=str(cause))
            return respond(invite, 488, [warning(cause)])
        longest = max(len(text or "") for text in (info.switch_id, info.caller, info.dialled, info.token))
        if longest > MAX_ID_LENGTH or not dialog.addressable:
            return respond(invite, 400)
        respond(invite, 100)
        self._ringing[_identity(invite.message)] = invite
        setup = asyncio.create_task(self._set_up(invite, info, dialog, session))
        self._setups.add(setup)
        return setup.add_done_callback(self._setups.discard)

    def _understand(self, invite: Message, body: Body, host: str) -> tuple[MediaSession, CallInfo]:
        time = self._transactions.timers.time
        recording = SiprecSession(invite, self._siprec_agents) if is_recording(invite, body) else None
        session = MediaSession(host, lambda: Media(self._ports, self._allowed, time()), recording)
        session.accept(body, time())
        if recording is None:
            one_way = any(stream.direction == "sendonly" for stream in session.streams.values())
            return session, info_in(invite, one_way=one_way)
        recording.choose(session.streams)
        return session, recording.describe(info_in(invite, one_way=True), invite)

    async def _set_up(self, invite: Incoming, info: CallInfo, dialog: Dialog, session: MediaSession) -> None:
        identity = _identity(invite.message)
        try:
            ticket = await self._switchboard.admit(info)
        except Exception:
            log.exception("sip admission failed")
            ticket = "busy"
        wanted = self._ringing.get(identity) is invite
        if wanted:
            del self._ringing[identity]
        if isinstance(ticket, str):
            if wanted:
                self._transactions.respond(invite, STATUSES[ticket])
            return
        if not wanted:
            ticket.cancel()
            return
        try:
            session.open(self._transactions.timers.time())
        except OSError as error:
            log.warning("sip has no rtp port", cause=str(error))
            ticket.cancel()
            self._transactions.respond(invite, 503)
            return
        self.calls[identity] = call = SipCall(
            info,
            dialog,
            self._transactions,
            session,
            media_timeout_s=self._media_timeout_s,
            forget=lambda: self.calls.pop(identity),
        )
        call.answer(invite, offered=bool(session.streams))
        await call.described.wait()
        if call.up:
            ticket.connect(call)
        else:
            ticket.cancel()
