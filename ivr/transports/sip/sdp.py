"""Offer and answer (RFC 3264) for audio in G.711 or G.722, with telephone events."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address

G711 = {0: "PCMU", 8: "PCMA"}
STATIC_CODECS = G711 | {9: "G722"}
MAX_RECORDED_STREAMS = 8
_FIRST_FORMATS = STATIC_CODECS, 101
_ANSWERING = {"sendrecv": "sendrecv", "sendonly": "recvonly", "recvonly": "sendonly", "inactive": "inactive"}


class SdpNegotiationError(ValueError):
    """A description that we cannot read or cannot honour."""


@dataclass(frozen=True, slots=True)
class AudioDescription:
    """The audio that the far end described."""

    host: str | None
    """The address is None where the peer gave a host name, since we never look one up."""
    port: int
    codecs: dict[int, str]
    """The codecs by payload type, with the preferred one first."""
    event_type: int | None
    direction: str
    other_types: frozenset[int]
    """The payload types of the codecs that we do not take."""
    label: str

    @property
    def sending(self) -> bool:
        return self.direction in ("sendrecv", "sendonly")

    @property
    def listening(self) -> bool:
        return self.direction in ("sendrecv", "recvonly") and self.host not in ("0.0.0.0", "::")


@dataclass(slots=True)
class _MediaSection:
    fields: list[str]
    address: str = ""
    direction: str = "sendrecv"
    label: str = ""
    encodings: dict[str, str] = field(default_factory=dict)

    def stream(self) -> AudioDescription | None:
        kind, port, protocol, *formats = self.fields
        usable = port.isdecimal() and len(port) <= 5 and 0 < int(port) <= 0xFFFF and self.address
        if kind != "audio" or protocol.upper() != "RTP/AVP" or not usable:
            return None
        names = {
            int(number): self.encodings.get(number) or STATIC_CODECS.get(int(number))
            for number in formats
            if number.isdecimal() and len(number) <= 3 and int(number) < 128
        }
        # We hear only 8 kHz, so G.722 would cost more than G.711 and bring nothing.
        codecs = {number: name for number, name in names.items() if name and name in G711.values()}
        codecs |= {number: name for number, name in names.items() if name == "G722"}
        if not codecs:
            return None
        others = {number for number, name in names.items() if name and not name.startswith("TELEPHONE-EVENT")}
        event_type = next((number for number, name in names.items() if name == "TELEPHONE-EVENT"), None)
        try:
            host = str(ip_address(self.address.partition("%")[0]))
        except ValueError:
            host = None
        return AudioDescription(
            host=host,
            port=int(port),
            codecs=codecs,
            event_type=event_type,
            direction=self.direction,
            other_types=frozenset(others - codecs.keys()),
            label=self.label,
        )

    def declined(self) -> str:
        kind, _, protocol, *formats = self.fields
        return f"m={kind} 0 {protocol} {formats[0] if formats else 0}"


def _sections(body: bytes) -> list[_MediaSection]:
    sections = [_MediaSection([])]
    for line in body.decode("ascii", "replace").splitlines():
        kind, fields, current = line[:2], line[2:].split(), sections[-1]
        if kind == "m=":
            if len(fields) < 3 or not "".join(fields).isprintable():
                raise SdpNegotiationError("damaged media line")
            sections.append(_MediaSection(fields=fields, address=sections[0].address, direction=sections[0].direction))
        elif kind == "c=" and len(fields) == 3:
            current.address = fields[2]
        elif kind == "a=" and len(fields) == 1 and fields[0] in _ANSWERING:
            current.direction = fields[0]
        elif kind == "a=" and line.startswith("a=label:") and line.strip().isprintable():
            current.label = line.removeprefix("a=label:").strip()
        elif kind == "a=" and len(fields) == 2 and fields[0].startswith("rtpmap:"):
            current.encodings[fields[0][7:]] = fields[1].upper().removesuffix("/1").removesuffix("/8000")
    return sections[1:]


@dataclass(frozen=True, slots=True)
class Layout:
    """What we take of an offer or an answer."""

    streams: Mapping[int, AudioDescription]
    order: list[int | str]
    """For each media line, its stream's slot or the line that declines it."""


class Negotiation:
    """Our side of one call's offers and answers.

    Streams are known by slot. An ordinary call's one stream has slot 0, wherever its media line is. In a recording
    session, where we only receive, a stream's slot is the place of its media line.
    """

    def __init__(self, host: str, *, recording: bool = False) -> None:
        self._address = f"IN {'IP6' if ':' in host else 'IP4'} {host}"
        self._recording = recording
        self._session_id = secrets.randbits(31)
        self._version = 0
        self._lines: list[str] = []
        self.layout = Layout(streams={}, order=[0])
        self._formats: dict[int, tuple[dict[int, str], int | None]] = {}

    @property
    def last(self) -> bytes:
        origin = f"o=ivr {self._session_id} {self._version} {self._address}"
        return "\r\n".join(["v=0", origin, "s=-", f"c={self._address}", "t=0 0", *self._lines, ""]).encode()

    def event_type(self, slot: int) -> int | None:
        """The payload type on which we said that we take keys."""
        return self._formats.get(slot, _FIRST_FORMATS)[1]

    def read(self, description: bytes) -> Layout:
        """Raises `SdpNegotiationError` if it has no stream that we can take. Nothing changes until `layout` is set."""
        order: list[int | str] = []
        streams: dict[int, AudioDescription] = {}
        for place, section in enumerate(_sections(description)):
            if len(streams) < (MAX_RECORDED_STREAMS if self._recording else 1) and (stream := section.stream()):
                order.append(slot := place if self._recording else 0)
                streams[slot] = stream
            else:
                order.append(section.declined())
        if not streams:
            raise SdpNegotiationError("no PCMU, PCMA or G722 over RTP/AVP")
        return Layout(streams=streams, order=order)

    def answer(self, ports: Mapping[int, int]) -> bytes:
        directions = {}
        for slot, stream in self.layout.streams.items():
            self._formats[slot] = dict([next(iter(stream.codecs.items()))]), stream.event_type
            receiving = "recvonly" if stream.sending else "inactive"
            directions[slot] = receiving if self._recording else _ANSWERING[stream.direction]
        return self._describe(ports, directions)

    def offer(self, ports: Mapping[int, int], *, one_way: bool) -> bytes:
        direction = "recvonly" if self._recording else "sendonly" if one_way else "sendrecv"
        return self._describe(ports, dict.fromkeys(ports, direction))

    def _describe(self, ports: Mapping[int, int], directions: Mapping[int, str]) -> bytes:
        lines: list[str] = []
        for entry in self.layout.order:
            lines += [entry] if isinstance(entry, str) else self._section(entry, ports[entry], directions[entry])
        # A refresh must repeat the version, or the peer sets its media up again.
        self._version += lines != self._lines
        self._lines = lines
        return self.last

    def _section(self, slot: int, port: int, direction: str) -> list[str]:
        codecs, event_type = self._formats.get(slot, _FIRST_FORMATS)
        stream = self.layout.streams.get(slot)
        names = codecs if event_type is None else codecs | {event_type: "telephone-event"}
        return [
            f"m=audio {port} RTP/AVP {' '.join(map(str, names))}",
            *(f"a=rtpmap:{number} {name}/8000" for number, name in names.items()),
            *([] if event_type is None else [f"a=fmtp:{event_type} 0-15"]),
            "a=ptime:20",
            *([f"a=label:{stream.label}"] if stream and stream.label else []),
            f"a={direction}",
        ]
