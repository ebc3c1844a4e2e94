"""SIP messages (RFC 3261), read only as far as an endpoint needs: most headers are sent back as they came."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

MAX_MESSAGE_BYTES = 16_384
MAX_ID_LENGTH = 255
DEFAULT_PORT = 5060

PHRASES = {
    100: "Trying",
    200: "OK",
    202: "Accepted",
    400: "Bad Request",
    403: "Forbidden",
    404: "Not Found",
    405: "Method Not Allowed",
    415: "Unsupported Media Type",
    416: "Unsupported URI Scheme",
    420: "Bad Extension",
    481: "Call/Transaction Does Not Exist",
    482: "Loop Detected",
    487: "Request Terminated",
    488: "Not Acceptable Here",
    491: "Request Pending",
    500: "Server Internal Error",
    503: "Service Unavailable",
    513: "Message Too Large",
}
_COMPACT = {
    "c": "content-type",
    "f": "from",
    "i": "call-id",
    "k": "supported",
    "l": "content-length",
    "m": "contact",
    "o": "event",
    "r": "refer-to",
    "t": "to",
    "v": "via",
    "x": "session-expires",
}
_HOST_PORT = r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>\d{1,5}))?"
_FLAGS = re.ASCII | re.IGNORECASE
_URI = re.compile(rf"(?P<scheme>sips?):(?:(?P<user>[^@:]*)(?::[^@]*)?@)?{_HOST_PORT}(?P<rest>[;?].*)?", _FLAGS)
_VIA = re.compile(rf"SIP\s*/\s*2\.0\s*/\s*\w+\s+{_HOST_PORT}", _FLAGS)
_FIRST_LINE = re.compile(
    r"SIP/2\.0 (?P<status>[1-6]\d\d)(?: .*)?|(?P<method>[\w.!%*+`'~-]+) (?P<uri>\S+) SIP/2\.0", _FLAGS
)
_CSEQ = re.compile(r"(\d{1,10})\s+(\S+)", _FLAGS)
_FOLD = re.compile(r"\r\n[ \t]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_NAME_ADDRESS = re.compile(r'(?:"(?:[^"\\]|\\.)*+"|[^"<])*+<([^>]*)>(.*)')
_LIST_ITEM = re.compile(r'(?:"(?:[^"\\]|\\.)*+"?|<[^>]*+>?|[^,])++')
_CONTENT_LENGTH = re.compile(rb"\r\n(?:content-length|l)[ \t]*:[ \t]*(\d{1,10})", re.IGNORECASE)


class SipParseError(ValueError):
    """Too damaged to answer."""


class Uri(NamedTuple):
    scheme: str
    user: str
    host: str
    port: int
    rest: str

    @classmethod
    def parse(cls, text: str) -> Uri | None:
        if len(text.split()) != 1:
            return None
        if text[:4].lower() == "tel:":
            return cls(scheme="tel", user=unquote(text[4:].partition(";")[0]), host="", port=0, rest="")
        match = _URI.fullmatch(text)
        if not match or (port := int(match["port"] or DEFAULT_PORT)) > 0xFFFF:
            return None
        user = unquote((match["user"] or "").partition(";")[0])
        return cls(
            scheme=match["scheme"].lower(),
            user=user,
            host=match["ipv6"] or match["host"],
            port=port,
            rest=match["rest"] or "",
        )


class Via(NamedTuple):
    host: str
    port: int
    branch: str
    rport: bool


def parameter(text: str, name: str) -> str | None:
    """The value of `;name=value`: empty if it has none, None if it is not there."""
    for item in text.split(";")[1:]:
        key, _, value = item.partition("=")
        if key.strip().lower() == name:
            return value.strip()
    return None


def split_address(value: str) -> tuple[str, str]:
    """The URI of a From, To, Contact or Route value, and the parameters after it."""
    if match := _NAME_ADDRESS.match(value):
        return match[1].strip(), match[2]
    uri, semicolon, parameters = value.partition(";")
    return uri.strip(), semicolon + parameters


def host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass(slots=True)
class Message:
    """A request, or with a `status` a response, whose `method` is that of its request."""

    method: str
    uri: str
    status: int
    headers: dict[str, list[str]]
    body: bytes
    call_id: str
    cseq: int
    from_tag: str
    to_tag: str
    via: Via
    fault: int = 0
    """The status that refuses it, if it is damaged but can still be answered."""

    def header(self, name: str) -> str:
        values = self.headers.get(name)
        return values[0] if values else ""

    def items(self, name: str) -> list[str]:
        """Every value of a header that may repeat or hold a list."""
        return [item.strip() for value in self.headers.get(name, ()) for item in _LIST_ITEM.findall(value)]

    def options(self, name: str) -> list[str]:
        """The items of a list in which case does not matter, such as `Require`."""
        return [item.lower() for item in self.items(name) if item]

    @property
    def content_type(self) -> str:
        return self.header("content-type").partition(";")[0].strip().lower()


def parse(data: bytes) -> Message:
    head, blank, body = data.lstrip(b"\r\n").partition(b"\r\n\r\n")
    first, *lines = _FOLD.sub(" ", head.decode(errors="replace")).split("\r\n")
    start = _FIRST_LINE.fullmatch(first)
    if not start or _CONTROL.search(first + "".join(lines)):
        raise SipParseError("not a SIP message")
    headers: dict[str, list[str]] = {}
    damaged = not blank
    for line in lines:
        name, colon, value = line.partition(":")
        damaged |= not colon
        name = name.rstrip().lower()
        headers.setdefault(_COMPACT.get(name, name), []).append(value.strip())
    try:
        top, sender, receiver, call_id, sequence = (headers[n][0] for n in ("via", "from", "to", "call-id", "cseq"))
    except KeyError as missing:
        raise SipParseError(f"no {missing} header") from None
    top = top.partition(",")[0]
    sent_by, cseq = _VIA.match(top), _CSEQ.fullmatch(sequence)
    if not sent_by or not cseq or (port := int(sent_by["port"] or DEFAULT_PORT)) > 0xFFFF:
        raise SipParseError("bad Via or CSeq")

    length = headers.get("content-length", [str(len(body))])[0]
    if length.isdecimal() and len(length) < 10 and int(length) <= len(body):
        body = body[: int(length)]
    else:
        damaged = True
    method = start["method"] or cseq[2]
    damaged |= method != cseq[2] or not 0 < len(call_id) <= MAX_ID_LENGTH
    return Message(
        method=method,
        uri=start["uri"] or "",
        status=int(start["status"] or 0),
        headers=headers,
        body=body,
        call_id=call_id,
        cseq=int(cseq[1]),
        from_tag=parameter(split_address(sender)[1], "tag") or "",
        to_tag=parameter(split_address(receiver)[1], "tag") or "",
        via=Via(
            host=sent_by["ipv6"] or sent_by["host"],
            port=port,
            branch=parameter(top, "branch") or "",
            rport=parameter(top, "rport") is not None,
        ),
        fault=513 if len(data) > MAX_MESSAGE_BYTES else 400 if damaged else 0,
    )


def write(lines: Iterable[str], body: bytes = b"") -> bytes:
    return "\r\n".join([*lines, f"Content-Length: {len(body)}\r\n\r\n"]).encode() + body


def write_response(
    request: Message, source: tuple[str, int], status: int, tag: str, headers: Iterable[str] = (), body: bytes = b""
) -> bytes:
    top, *vias = request.headers["via"]
    top, comma, others = top.partition(",")
    if request.via.rport:
        top = top.replace(";rport", f";rport={source[1]}", 1) if not parameter(top, "rport") else top
    if request.via.rport or request.via.host != source[0]:
        top += f";received={source[0]}"
    return write(
        [
            f"SIP/2.0 {status} {PHRASES[status]}",
            *(f"Via: {via}" for via in (top + comma + others, *vias)),
            f"From: {request.header('from')}",
            f"To: {request.header('to')}" + ("" if request.to_tag or status == 100 else f";tag={tag}"),
            f"Call-ID: {request.call_id}",
            f"CSeq: {request.header('cseq')}",
            *headers,
        ],
        body,
    )


class Framer:
    """Cuts a TCP stream into messages."""

    def __init__(self) -> None:
        self._buffer = b""

    @property
    def between_messages(self) -> bool:
        return not self._buffer

    def feed(self, data: bytes) -> list[bytes]:
        """The messages now complete. Raises `SipParseError` at one that is too large."""
        messages = []
        buffer = self._buffer + data
        while buffer := buffer.lstrip(b"\r\n"):
            head_end = buffer.find(b"\r\n\r\n")
            length = _CONTENT_LENGTH.search(buffer, 0, max(head_end, 0))
            end = len(buffer) + 1 if head_end < 0 else head_end + 4 + (int(length[1]) if length else 0)
            if end > MAX_MESSAGE_BYTES:
                raise SipParseError("message too large")
            if end > len(buffer):
                break
            messages.append(buffer[:end])
            buffer = buffer[end:]
        self._buffer = buffer
        return messages
