"""The far end of a SIP call, written by hand so that tests can bend it."""

import asyncio
import re
import socket
import struct
from functools import partial, wraps
from inspect import signature
from itertools import count

import sipmessage

from ivr.simulation.virtual_time import run_in_virtual_time
from ivr.transports.access import AllowList
from ivr.transports.call_leg import DtmfEvent, HangupEvent
from ivr.transports.sip.media import Ports
from ivr.transports.sip.message import parse
from ivr.transports.sip.transactions import Transactions
from ivr.transports.sip.uas import UserAgentServer

PBX = ("127.0.0.1", 5080)
_numbers = count(1)


def rtp(sequence, timestamp, payload, *, payload_type=0, marker=False, ssrc=7):
    header = struct.pack("!BBHII", 0x80, payload_type | marker << 7, sequence % 2**16, timestamp % 2**32, ssrc)
    return header + payload


def event(code, duration, end=False):
    return struct.pack("!BBH", code, end << 7 | 10, duration)


def keys_in(events):
    return "".join(item.key for item in events if isinstance(item, DtmfEvent))


def audio_in(events):
    return b"".join(item for item in events if isinstance(item, bytes))


def end_in(events):
    return next((item for item in events if isinstance(item, HangupEvent)), None)


async def until(condition):
    async with asyncio.timeout(20):
        while not (found := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return found


def udp(host="127.0.0.1", port=0):
    opened = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    opened.bind((host, port))
    opened.setblocking(False)
    return opened


def drain(opened):
    packets = []
    while True:
        try:
            packets.append(opened.recv(65535))
        except BlockingIOError:
            return packets


def description(port, *, host="127.0.0.1", formats="0 8 101", protocol="RTP/AVP", events=101, extra=()):
    lines = [
        "v=0",
        f"o=- 1 1 IN IP4 {host}",
        "s=-",
        f"c=IN IP4 {host}",
        "t=0 0",
        f"m=audio {port} {protocol} {formats}",
    ]
    return "\r\n".join([*lines, f"a=rtpmap:{events} telephone-event/8000", *extra, ""])


MULTIPART = "multipart/mixed;boundary=b"


def multipart(*parts):
    """Each part is its type, which other header lines may follow, and its content."""
    return "".join(f"--b\r\nContent-Type: {kind}\r\n\r\n{content}\r\n" for kind, content in parts) + "--b--\r\n"


class Switchboard:
    """Admits every call, or gives `refusal`, once `gate` is set."""

    def __init__(self):
        self.refused = []
        self.room, self.refusal = True, None
        self.gate = asyncio.Event()
        self.gate.set()
        self.infos, self.lines, self.cancelled = [], [], 0

    def has_room(self):
        return self.room

    def turns_away(self, transport):
        return not self.room

    def note_refusal(self, transport, cause):
        self.refused.append((transport, cause))

    async def admit(self, info):
        self.infos.append(info)
        await self.gate.wait()
        if isinstance(self.refusal, Exception):
            raise self.refusal
        return self.refusal or self

    def connect(self, line):
        self.lines.append(line)

    def cancel(self):
        self.cancelled += 1


class Phone:
    """Writes the requests of one dialog."""

    def __init__(self, address=PBX, transport="UDP", uri="sip:1000@127.0.0.1"):
        self.address, self.transport, self.uri = address, transport, uri
        self.call_id = f"call-{next(_numbers)}"
        self.to_tag = ""
        self.cseq = 0

    def request(self, method, *headers, body="", kind="application/sdp", branch=None, cseq=None):
        self.cseq += method not in ("ACK", "CANCEL")
        host = "{}:{}".format(*self.address)
        lines = [
            f"{method} {self.uri} SIP/2.0",
            f"Via: SIP/2.0/{self.transport} {host};branch={branch or f'z9hG4bK{next(_numbers)}'};rport",
            f'From: "Ann" <sip:+15550100@{host}>;tag=ann',
            "To: <sip:1000@127.0.0.1>" + (f";tag={self.to_tag}" if self.to_tag else ""),
            f"Call-ID: {self.call_id}",
            f"CSeq: {cseq or self.cseq} {method}",
            *headers,
            f"Contact: <sip:ann@{host}>",
            *([f"Content-Type: {kind}"] if body else []),
            f"Content-Length: {len(body.encode())}",
        ]
        return ("\r\n".join(lines) + "\r\n\r\n" + body).encode()


def response(request, status, *headers, body="", tag=""):
    lines = [f"SIP/2.0 {status} Whatever", *(f"Via: {via}" for via in request.headers["via"])]
    lines += [f"{name}: {request.header(name)}" for name in ("from", "call-id", "cseq")]
    lines += [f"To: {request.header('to')}{tag and ';tag='}{tag}", *headers, f"Content-Length: {len(body)}"]
    return ("\r\n".join(lines) + "\r\n\r\n" + body).encode()


def media_port(message):
    return int(re.search(rb"m=audio ([1-9]\d*)", message.body)[1])


class Bench:
    """The listening side with no signalling socket. `strict` has another library read all that it sends."""

    def __init__(self, allow=(), rtp_ports=None, strict=True, siprec_agents=()):
        self.switchboard = Switchboard()
        self.strict = strict
        self.sent, self.hops, self.times_s = [], [], []
        self.media = udp()
        self.offer = description(self.media.getsockname()[1])
        self.transactions = Transactions(self._send, asyncio.get_running_loop())
        allowed = AllowList(allow, listening_on="127.0.0.1", transport="SIP")
        ports = Ports("127.0.0.1", rtp_ports)
        self.answerer = UserAgentServer(
            self.switchboard, self.transactions, allowed, ports, lambda _: ("127.0.0.1", 5060), 30, siprec_agents
        )

    def _send(self, data, hop):
        if self.strict:
            other = sipmessage.Message.parse(data)
            assert other.content_length == len(other.body)
            assert all((other.via, other.from_address, other.to_address, other.cseq))
        self.sent.append(parse(data))
        self.hops.append(hop)
        self.times_s.append(asyncio.get_running_loop().time())

    async def tell(self, data, source=PBX, transport="UDP"):
        """Deliver a message and give what was sent at once."""
        before = len(self.sent)
        self.answerer.receive(data, transport, source)
        await asyncio.sleep(0.001)
        return self.sent[before:]

    async def status(self, data, **options):
        return (await self.tell(data, **options))[-1].status

    async def wait(self, seconds):
        before = len(self.sent)
        await asyncio.sleep(seconds)
        return self.sent[before:]

    async def call(self, *headers, phone=None, body=None, ack=True, source=PBX, kind="application/sdp"):
        phone = phone or Phone()
        invite = phone.request("INVITE", *headers, body=self.offer if body is None else body, kind=kind)
        phone.answer = (await self.tell(invite, source, phone.transport))[-1]
        assert phone.answer.status == 200
        phone.to_tag = phone.answer.to_tag
        phone.rtp_address = "127.0.0.1", media_port(phone.answer)
        if ack:
            await self.tell(phone.request("ACK"), source, phone.transport)
        return phone, self.switchboard.lines[-1] if self.switchboard.lines else None

    async def close(self):
        await self.answerer.close()
        self.transactions.close()
        self.media.close()


def run_on_bench(test, **options):
    async def main():
        bench = Bench(**options)
        faults = []
        asyncio.get_running_loop().set_exception_handler(lambda _, context: faults.append(context))
        try:
            await test(bench)
        finally:
            await bench.close()
        assert not faults

    run_in_virtual_time(main())


def on_bench(**options):
    """Runs `async def test(bench)` in virtual time."""

    def decorate(test):
        @wraps(test)
        def run(**arguments):
            run_on_bench(lambda bench: test(bench, **arguments), **options)

        run.__signature__ = signature(partial(test, None))  # Or pytest would look for a fixture called `bench`.
        return run

    return decorate
