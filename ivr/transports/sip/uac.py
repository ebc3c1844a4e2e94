"""Places calls. All those in progress to one target share their signalling sockets."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from typing import ClassVar
from urllib.parse import quote

from engine.errors import InputError
from ivr.result import Result
from ivr.transports.access import AllowList
from ivr.transports.call_leg import CallInfo, CallLeg, CallRejectedError, HangupEvent
from ivr.transports.impairment import Impairment
from ivr.transports.sip.call import ALLOW, BYE_WAIT_S, SDP, SipCall
from ivr.transports.sip.dialog import Dialog
from ivr.transports.sip.headers import extra_headers, info_headers
from ivr.transports.sip.media import Media, Ports
from ivr.transports.sip.message import Message, SipParseError, Uri, host_port, parameter, parse
from ivr.transports.sip.session import MediaSession
from ivr.transports.sip.sockets import Address, NextHop, SipTransport, Sockets, address_facing, resolve
from ivr.transports.sip.transactions import Incoming, Transactions
from ivr.transports.sip.uas import STATUSES

_CAUSES = {status: refusal for refusal, status in STATUSES.items()} | {486: "busy"}
# Behind a proxy we cannot know which node will answer. A call's random id and tags keep others out.
_ANYONE = AllowList(["0.0.0.0/0", "::/0"], listening_on="", transport="SIP")


class _Phone:
    """The sockets that face one host, open while any call uses them."""

    _open: ClassVar[dict[tuple[asyncio.AbstractEventLoop, str], _Phone]] = {}

    def __init__(self, key: tuple[asyncio.AbstractEventLoop, str]) -> None:
        loop, self.host = self._key = key
        self._users = 0
        self.network = Sockets(_ANYONE)
        self.transactions = Transactions(self.network.send, loop)
        self.calls: dict[str, SipCall] = {}
        self.opening = loop.create_task(self.network.open(self.host, 0, self._receive))

    @classmethod
    def take(cls, peer_host: str) -> _Phone:
        key = asyncio.get_running_loop(), address_facing(peer_host)
        phone = cls._open[key] = cls._open.get(key) or cls(key)
        phone._users += 1
        return phone

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            del self._open[self._key]
            self.transactions.close()
            if not self.opening.done():
                self.opening.add_done_callback(self._close)
            else:
                self._close(self.opening)

    def _close(self, opening: asyncio.Task[None]) -> None:
        if not opening.cancelled() and not opening.exception():
            self.network.close()

    def _receive(self, data: bytes, transport: SipTransport, source: Address) -> None:
        try:
            message = parse(data)
        except SipParseError:
            return
        incoming = Incoming(message=message, transport=transport, source=source)
        if message.fault or self.transactions.absorb(incoming):
            return
        if (call := self.calls.get(message.call_id)) and message.to_tag == call.dialog.tag:
            call.handle(incoming)
        else:
            self.transactions.respond_and_forget(incoming, 481)


class _DialledCall(SipCall):
    phone: _Phone | None = None

    async def end(self, result: Result | None) -> None:
        try:
            await super().end(None)
        finally:
            phone, self.phone = self.phone, None
            if phone:
                phone.release()


async def dial(
    url: str,
    info: CallInfo,
    *,
    impairment: Impairment | None = None,
    headers: Mapping[str, str] | None = None,
    answer_timeout_s: float = 10.0,
    media_timeout_s: float = 5.0,
) -> CallLeg:
    """Call `sip:NUMBER@HOST:PORT`, with `;transport=tcp` if wanted. With no number, `info.dialled` is called."""
    uri = Uri.parse(url.replace("sip://", "sip:", 1))
    transport = (parameter(uri.rest, "transport") or "udp").upper() if uri else ""
    if not uri or uri.scheme != "sip" or transport not in ("UDP", "TCP"):
        raise InputError(f"{url!r} is not a SIP address such as sip:1000@127.0.0.1:5060 or sip:pbx;transport=tcp")
    lines = [*info_headers(info), *extra_headers(headers or {})]
    try:
        hop = NextHop(transport="TCP" if transport == "TCP" else "UDP", host=await resolve(uri.host), port=uri.port)
        phone = _Phone.take(hop.host)
    except (OSError, UnicodeError) as error:
        raise CallRejectedError(f"{uri.host}: {error}") from None
    number = quote(uri.user or info.dialled, safe="+*")
    target = f"sip:{number}{'@' if number else ''}{host_port(uri.host, uri.port)}"
    try:
        await asyncio.shield(phone.opening)
        if not await phone.network.reaches(hop):
            raise CallRejectedError("no connection")
        address = phone.host, phone.network.port
        dialog = Dialog(
            call_id=secrets.token_hex(16),
            local=f"<sip:{quote(info.caller or 'anonymous', safe='+')}@{host_port(*address)}>",
            remote=f"<{target}>",
            target=target + (";transport=tcp" if transport == "TCP" else ""),
            hop=hop,
            address=address,
            trusted=_ANYONE,
        )
        return await _place(phone, dialog, info, lines, impairment, answer_timeout_s, media_timeout_s)
    except BaseException:
        phone.release()
        raise


async def _place(
    phone: _Phone,
    dialog: Dialog,
    info: CallInfo,
    headers: Sequence[str],
    impairment: Impairment | None,
    answer_timeout_s: float,
    media_timeout_s: float,
) -> SipCall:
    loop, transactions = asyncio.get_running_loop(), phone.transactions
    session = MediaSession(phone.host, lambda: Media(Ports(phone.host), [dialog.hop.host], loop.time(), impairment))
    session.open(loop.time())
    invite = dialog.request("INVITE", [dialog.contact, ALLOW, *headers, SDP], session.offer(one_way=info.one_way))
    settled: asyncio.Future[_DialledCall | str] = loop.create_future()
    wanted = True

    def answered(response: Message | None) -> None:
        if response is None:
            return settled.set_result("no answer")
        dialog.answered(response)
        refused = response.status >= 300
        transactions.acknowledge(response, dialog.request("ACK", branch=invite.branch if refused else ""), dialog.hop)
        if refused:
            return settled.set_result(_CAUSES.get(response.status, f"SIP {response.status}"))
        if not wanted:  # The 200 crossed our CANCEL.
            transactions.request(dialog.request("BYE"), dialog.hop)
            return settled.set_result("cancelled")
        phone.calls[dialog.call_id] = call = _DialledCall(
            info,
            dialog,
            transactions,
            session,
            media_timeout_s=media_timeout_s,
            forget=lambda: phone.calls.pop(dialog.call_id),
        )
        call.take_answer(response)
        return settled.set_result(call)

    transactions.request(invite, dialog.hop, answered)
    try:
        await asyncio.wait([settled], timeout=answer_timeout_s)
        outcome = settled.result() if settled.done() else "no answer"
        if isinstance(outcome, str):
            raise CallRejectedError(outcome)
    except BaseException:
        wanted = False
        if settled.done() and isinstance(call := settled.result(), SipCall):
            call.hang_up(HangupEvent("local"))
            raise
        session.close(loop.time())
        if not settled.done():
            transactions.request(dialog.request("CANCEL", branch=invite.branch), dialog.hop)
            await asyncio.wait([settled], timeout=min(BYE_WAIT_S, answer_timeout_s))
        raise
    outcome.phone = phone
    return outcome
