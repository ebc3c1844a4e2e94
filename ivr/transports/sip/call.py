"""An answered SIP call as a `CallLeg`, the same for the side that dialled and the side that listened."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

import structlog

from ivr.frames import SILENCE, Frame
from ivr.result import Result
from ivr.transports.call_leg import CallInfo, DtmfEvent, HangupEvent, Hold, LineEvent, RtpStats
from ivr.transports.sip.bodies import METADATA_TYPES, SDP_TYPE, Body, body_of
from ivr.transports.sip.dialog import Dialog
from ivr.transports.sip.dtmf_info import INFO_TYPES, key_in_info
from ivr.transports.sip.headers import ended_by, refer_to, result_headers
from ivr.transports.sip.message import Message
from ivr.transports.sip.sdp import SdpNegotiationError
from ivr.transports.sip.session import MediaSession
from ivr.transports.sip.session_timer import SessionTimer
from ivr.transports.sip.transactions import Incoming, Outcome, Transactions
from ivr.transports.sip.transfer import ReferTransfer

METHODS = ("INVITE", "ACK", "BYE", "CANCEL", "OPTIONS", "INFO", "UPDATE", "NOTIFY", "PRACK")
EXTENSIONS = ("timer", "100rel", "siprec")
"""100rel asks nothing of us, since it covers only provisional responses above 100 and we send none."""
ALLOW = f"Allow: {', '.join(METHODS)}"
SUPPORTED = f"Supported: {', '.join(EXTENSIONS)}"
ACCEPT = f"Accept: {SDP_TYPE}, {INFO_TYPES[0]}, {METADATA_TYPES[0]}, multipart/mixed"
SDP = f"Content-Type: {SDP_TYPE}"
PROBE_S = 5.0
RETURN_S = 3.0
"""After a failed transfer, the caller's audio must be back within this time."""
STRAGGLERS = 10
"""This many packets may still have been on their way when the switch took the caller."""
BYE_WAIT_S = 2.0
"""How long `end` waits to see its BYE answered. The BYE is repeated for longer."""
MAX_UNREAD_KEYS = 64

log = structlog.get_logger()


def warning(cause: SdpNegotiationError) -> str:
    return f'Warning: 305 ivr "{cause}"'


class SipCall:
    def __init__(
        self,
        info: CallInfo,
        dialog: Dialog,
        transactions: Transactions,
        session: MediaSession,
        *,
        media_timeout_s: float,
        forget: Callable[[], object],
    ) -> None:
        self.info = info
        self.dialog = dialog
        self.described = asyncio.Event()
        """Set once both sides' media is known, or the call is over."""
        self._transactions = transactions
        self._time = transactions.timers.time
        self._session = session
        self._timer = SessionTimer(transactions.timers, self._refresh, lambda: self.hang_up(HangupEvent("timeout")))
        self._media_timeout_s = media_timeout_s
        self._forget = forget
        self._unread: list[LineEvent] = []
        self._unacknowledged: Message | None = None
        self._offering = False
        self._inviting = False
        self._on_hold = False
        self._probed_s = float("-inf")
        self._bye: list[str] | None = None
        self._transfer: ReferTransfer | None = None
        self._transferring = False
        self._closed = asyncio.Event()
        self.up = True

    def read(self, frames: int = 1) -> Sequence[LineEvent]:
        events: list[LineEvent] = []
        if self.up:
            now_s, media = self._time(), self._session.media
            events = media.read(now_s, frames)
            if self._on_hold:  # How long that may last is for the plan to say.
                events = self._muted(events)
            elif now_s - media.heard_s > self._media_timeout_s and not self._transferring:
                self._probe(now_s)
                if not self.up:
                    return events
        if self._unread:
            events, self._unread = self._unread + events, []
        return events

    def quality(self) -> RtpStats | None:
        return self._session.media.quality()

    def send(self, frame: Frame) -> None:
        self._session.media.send(frame)

    def press(self, key: str) -> None:
        if self.up and not self._session.media.sender.press(key):
            self._request("INFO", ["Content-Type: application/dtmf-relay"], f"Signal={key}\r\nDuration=80\r\n".encode())

    def show(self, note: Mapping[str, object]) -> None:
        """A telephone has no screen."""

    async def transfer(self, result: Result) -> bool:
        target = refer_to(result.transfer or "", self.dialog.hop)
        if not self.up or not target:
            return False
        receiver = self._session.media.receiver
        unbroken = receiver.received > 0 and not receiver.pauses
        self._transfer = transfer = ReferTransfer(self.dialog.cseq + 1)
        headers = [target, f"Referred-By: {self.dialog.local}", self.dialog.contact, *result_headers(result)]
        self._request("REFER", headers, outcome=transfer.answered)
        self._transferring = True
        try:
            return await transfer.succeeds() or (transfer.accepted and unbroken and await self._caller_is_gone())
        finally:
            self._transferring = False

    async def _caller_is_gone(self) -> bool:
        """Asterisk keeps the caller of a transfer that fails, and leaves us a call with no audio in it."""
        receiver = self._session.media.receiver
        received, until_s = receiver.received, self._time() + RETURN_S
        while self.up and self._time() < until_s:
            if self._on_hold or receiver.received > received + STRAGGLERS:
                return False
            await asyncio.sleep(0.05)
        log.warning("the transfer's target did not answer, and the switch has kept the caller")
        return True

    async def end(self, result: Result | None) -> None:
        self.hang_up(HangupEvent("local"), result)
        try:
            async with asyncio.timeout(BYE_WAIT_S):
                await self._closed.wait()
        except TimeoutError:
            return

    def hang_up(self, ended: HangupEvent, result: Result | None = None) -> None:
        if self.up:
            self._stop(ended)
            self._bye = result_headers(result)
            self._send_bye()

    def take_answer(self, message: Message) -> None:
        body = body_of(message) or Body()
        if not body.description or self._take(body):
            self.hang_up(HangupEvent("error"))

    def answer(self, request: Incoming, *, offered: bool) -> None:
        """Accept an INVITE or UPDATE that the session has taken. An INVITE with no offer gets one of ours."""
        message, body = request.message, b""
        if offered:
            body = self._session.answer()
            self._use_session()
        elif message.method == "INVITE":
            body = self._session.offer()
            self._offering = True
        if message.method == "INVITE":
            if self._unacknowledged:
                self._transactions.stop_repeating(self._unacknowledged)
            self._unacknowledged = message
        routes = [f"Record-Route: {route}" for route in message.headers.get("record-route", ())]
        headers = [
            *routes,
            self.dialog.contact,
            ALLOW,
            SUPPORTED,
            *self._timer.agree(message),
            *([SDP] if body else []),
        ]
        self._transactions.respond(request, 200, headers, body, tag=self.dialog.tag, outcome=self._acknowledged)

    def handle(self, request: Incoming) -> None:
        """A new request inside the dialog."""
        message = request.message
        if message.method == "BYE":
            self._transactions.respond(request, 200)
            # Many switches hang up on us as soon as they have taken the caller.
            if self._transfer:
                self._transfer.settle(succeeded=True)
            self._stop(ended_by(message))
            self._close()
        elif not self.up:
            self._transactions.respond(request, 200 if message.method == "NOTIFY" else 481)
        elif message.cseq < self.dialog.remote_cseq and message.method != "NOTIFY":
            self._transactions.respond(request, 500)
        else:
            self.dialog.remote_cseq = max(message.cseq, self.dialog.remote_cseq)
            if message.method in ("INVITE", "UPDATE"):
                self._renegotiate(request)
            elif message.method == "REFER":
                self._follow_transfer(request)
            else:
                self._transactions.respond(request, self._note(message))

    def _muted(self, events: list[LineEvent]) -> list[LineEvent]:
        """What comes during hold is the switch's music and announcements, or another party, and not the caller."""
        keys = [] if self.info.one_way else [event for event in events if isinstance(event, DtmfEvent)]
        return [*(SILENCE.pcm for event in events if isinstance(event, bytes)), *keys]

    def _take(self, body: Body) -> SdpNegotiationError | None:
        """Bring the session up to date. Returns why not, if the body cannot be honoured."""
        refusal = None
        try:
            self._session.accept(body, self._time())
        except SdpNegotiationError as cause:
            log.warning("sip session not changed", switch_id=self.info.switch_id, cause=str(cause))
            refusal = cause
        if self._session.streams:
            self._use_session()
        return refusal

    def _use_session(self) -> None:
        self._session.use(self.dialog.hop.host, self._time())
        if (held := self._session.is_held(one_way=self.info.one_way)) != self._on_hold:
            self._on_hold = held
            self._session.media.heard_s = self._time()
            self._unread.append(Hold(held))
        self.described.set()

    def _renegotiate(self, request: Incoming) -> None:
        body = body_of(request.message)
        if body is None:
            self._transactions.respond(request, 415, [ACCEPT])
        elif (self._offering or self._inviting) and (body.description or request.message.method == "INVITE"):
            self._take(Body(metadata=body.metadata))
            self._transactions.respond(request, 491)
        elif refusal := self._take(body):
            self._transactions.respond(request, 488, [warning(refusal)])
        else:
            self.dialog.follow(request)
            self.answer(request, offered=bool(body.description))

    def _refresh(self) -> None:
        headers = [self.dialog.contact, ALLOW, SUPPORTED, *self._timer.headers]
        if self._timer.method == "UPDATE":
            self._request("UPDATE", headers, outcome=self._timer.answered)
        elif self._unacknowledged or self._inviting:
            self._timer.retry()
        else:
            self._reinvite(headers)

    def _reinvite(self, headers: Sequence[str]) -> None:
        invite = self.dialog.request("INVITE", [*headers, SDP], self._session.repeat())
        cseq, self._inviting = self.dialog.cseq, True

        def answered(response: Message | None) -> None:
            self._inviting = False
            if response:
                ack = self.dialog.request("ACK", branch=invite.branch if response.status >= 300 else "", cseq=cseq)
                self._transactions.acknowledge(response, ack, self.dialog.hop)
                if self.up and response.status < 300:
                    self._take(body_of(response) or Body())
            self._timer.answered(response)

        self._transactions.request(invite, self.dialog.hop, answered)

    def _note(self, message: Message) -> int:
        if message.method == "PRACK":
            return 481
        if message.method == "NOTIFY":
            if self._transfer is None or not message.header("event").lower().startswith("refer"):
                return 481
            self._transfer.notified(message)
        if message.method == "INFO" and message.content_type in INFO_TYPES:
            key = key_in_info(message.body)
            if key is None or len(self._unread) >= MAX_UNREAD_KEYS:
                return 400
            if self._session.media.receiver.keys.info(key, self._time()):
                self._unread.append(DtmfEvent(key))
        return 200

    def _follow_transfer(self, refer: Incoming) -> None:
        """A scripted caller has nowhere to go: it reports success, and the BYE that follows names the target."""
        self._transactions.respond(refer, 202, [self.dialog.contact])
        headers = [
            self.dialog.contact,
            f"Event: refer;id={refer.message.cseq}",
            "Subscription-State: terminated;reason=noresource",
            "Content-Type: message/sipfrag",
        ]
        self._request("NOTIFY", headers, b"SIP/2.0 200 OK\r\n")

    def _acknowledged(self, ack: Message | None) -> None:
        offering, self._offering, self._unacknowledged = self._offering, False, None
        if not self.up:
            self._send_bye()
        elif ack is None:
            self.hang_up(HangupEvent("timeout"))
        elif offering:
            self.take_answer(ack)

    def _probe(self, now_s: float) -> None:
        """No RTP may mean a silent caller, so ask before concluding that the peer has vanished."""

        def answered(response: Message | None) -> None:
            if response and response.status not in (404, 408, 481) and response.status < 502:
                self._session.media.heard_s = self._time()

        if self._session.media.heard_s >= self._probed_s:
            self._probed_s = now_s
            self._request("OPTIONS", outcome=answered)
        elif now_s - self._probed_s > min(PROBE_S, self._media_timeout_s):
            self.hang_up(HangupEvent("timeout"))

    def _request(
        self, method: str, headers: Sequence[str] = (), body: bytes = b"", outcome: Outcome | None = None
    ) -> None:
        self._transactions.request(self.dialog.request(method, headers, body), self.dialog.hop, outcome)

    def _send_bye(self) -> None:
        """A BYE must not overtake our 200, so it waits for the ACK."""
        if self._bye is not None and not self._unacknowledged:
            headers, self._bye = self._bye, None
            self._request("BYE", headers, outcome=lambda _: self._close())

    def _stop(self, ended: HangupEvent) -> None:
        if self.up:
            self.up = False
            self._timer.close()
            left = self._session.close(self._time())
            self._unread += [*(self._muted(left) if self._on_hold else left), ended]
            self.described.set()
            if self._transfer:
                self._transfer.settle(succeeded=False)

    def _close(self) -> None:
        if not self._closed.is_set():
            if self._unacknowledged:
                self._transactions.stop_repeating(self._unacknowledged)
            self._closed.set()
            self._forget()
