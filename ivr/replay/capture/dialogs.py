"""Follows the SIP calls in a capture, and finds each caller's RTP by the addresses in the SDP."""

from collections import OrderedDict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from itertools import count
from pathlib import Path

from engine.errors import InputError
from ivr.replay.capture.packets import ip_packets
from ivr.replay.capture.reassembly import SIP_START, Endpoint, Payload, Reassembly
from ivr.replay.capture.skipped import Skip, Skipped
from ivr.replay.capture.track import MAX_FRAMES, Track, TrackWriter
from ivr.transports.rtp.packets import Packet
from ivr.transports.rtp.receiver import FIRST_DYNAMIC_TYPE, QUIET_AFTER_S
from ivr.transports.sip.bodies import Body, body_of
from ivr.transports.sip.dtmf_info import INFO_TYPES, key_in_info
from ivr.transports.sip.headers import info_in, printable
from ivr.transports.sip.message import Message, SipParseError, parse
from ivr.transports.sip.sdp import AudioDescription, Negotiation, SdpNegotiationError

MAX_CALLS = 100_000
MAX_OPEN_CALLS = 10_000
IDLE_S = 600.0
"""A call with no packet for this long is over."""

_Door = tuple[str, Endpoint]
"""The word `to` or `from`, and an address that marks a packet as a caller's."""


@dataclass(frozen=True, slots=True)
class CapturedCall:
    call_id: str
    began_s: float
    caller: str
    dialled: str
    headers: Mapping[str, str] = field(repr=False)
    """What the switch said of the call in its INVITE, such as an account."""
    track: Track


@dataclass(slots=True)
class _Dialog:
    invite: Message
    began_s: float
    last_s: float
    refusal: Skip | None
    writer: TrackWriter | None = None
    """It is made when the call is answered."""
    streams: dict[bool, AudioDescription] = field(default_factory=dict)
    """What each side last described. The caller's is under True."""
    doors: dict[bool, list[_Door]] = field(default_factory=dict)
    seen: deque[tuple[str, int, str, int, bool]] = field(default_factory=lambda: deque(maxlen=64))
    flow: tuple[Endpoint, Endpoint] | None = None
    flow_s: float = 0.0


def read_calls(
    paths: Sequence[Path], folder: Path, only_to: str | None, skipped: Skipped, show: Callable[[str], None]
) -> list[CapturedCall]:
    """The calls in the order of their start, with their audio in `folder`. A call may go on in the next file."""
    dialogs, reassembly = _Dialogs(folder, only_to, skipped), Reassembly(skipped)
    for path in sorted(paths, key=lambda path: next(ip_packets(path, Skipped()), (0,))[0]):
        for number, (time_s, packet) in enumerate(ip_packets(path, skipped)):
            for payload in reassembly.feed(time_s, packet):
                dialogs.take(payload)
            if number % 10_000 == 0:
                show(f"reading {path.name}: {number:,} packets, {len(dialogs.calls):,} calls")
    for payload in reassembly.finish():
        dialogs.take(payload)
    dialogs.finish()
    return sorted(dialogs.calls, key=lambda call: call.began_s)


class _Dialogs:
    def __init__(self, folder: Path, only_to: str | None, skipped: Skipped) -> None:
        self.calls: list[CapturedCall] = []
        self._paths = (folder / f"{number}.pcm" for number in count())
        self._only_to, self._skipped = only_to, skipped
        self._open: OrderedDict[str, _Dialog] = OrderedDict()
        """The one that has been quiet for longest is first."""
        self._closed: OrderedDict[str, None] = OrderedDict()
        self._doors: dict[_Door, _Dialog] = {}

    def take(self, payload: Payload) -> None:
        if SIP_START.match(payload.data):
            self._signal(payload)
        elif dialog := self._owner(payload):
            self._hear(dialog, payload)

    def finish(self) -> None:
        for dialog in list(self._open.values()):
            self._close(dialog)

    def _owner(self, payload: Payload) -> _Dialog | None:
        """A call that matches at both ends comes first, since some servers take all their calls on one port."""
        to = "to", payload.destination
        sender = self._doors.get(("from", payload.source))
        return sender if sender and to in sender.doors.get(False, ()) else self._doors.get(to, sender)

    def _signal(self, payload: Payload) -> None:
        try:
            message = parse(payload.data)
        except SipParseError:
            self._skipped[Skip.DAMAGED] += 1
            return
        if message.fault:
            self._skipped[Skip.DAMAGED] += 1
            return
        while oldest := next(iter(self._open.values()), None):
            if len(self._open) < MAX_OPEN_CALLS and payload.time_s - oldest.last_s < IDLE_S:
                break
            self._close(oldest)
        dialog = self._open.get(message.call_id) or self._begin(message, payload)
        name = message.from_tag, message.cseq, message.method, message.status, bool(message.body)
        # A message comes again when it is retransmitted, and on the other side of a proxy.
        if dialog is None or name in dialog.seen:
            return
        dialog.seen.append(name)
        self._touch(dialog, payload)
        by_caller = (message.from_tag == dialog.invite.from_tag) != bool(message.status)
        if message.method == "INVITE" and 200 <= message.status < 300 and not dialog.writer:
            dialog.writer = TrackWriter(next(self._paths), payload.time_s)
        if message.method in ("INVITE", "ACK", "UPDATE", "PRACK") and message.status < 300:
            self._describe(dialog, by_caller, (body_of(message) or Body()).description, payload.source[0])
        elif message.method == "BYE":
            self._close(dialog, caller_hung_up=by_caller != bool(message.status))
        elif dialog.writer and by_caller and message.content_type in INFO_TYPES and (key := key_in_info(message.body)):
            dialog.writer.info(key, payload.time_s)

    def _begin(self, message: Message, payload: Payload) -> _Dialog | None:
        if message.call_id in self._closed or message.status:
            return None
        if message.method == "BYE":
            self._skipped[Skip.BEGUN] += 1
            self._remember(message.call_id)
        if message.method != "INVITE" or message.to_tag:
            return None
        called = info_in(message, one_way=False).dialled, str(ip_address(payload.destination[0]))
        refusal = Skip.RECORDER if "siprec" in message.options("require") else None
        if self._only_to and self._only_to not in called:
            refusal = Skip.ELSEWHERE
        dialog = self._open[message.call_id] = _Dialog(message, payload.time_s, payload.time_s, refusal)
        return dialog

    def _describe(self, dialog: _Dialog, by_caller: bool, description: bytes, sender: bytes) -> None:
        if description and not dialog.refusal:
            try:
                stream = Negotiation("").read(description).streams[0]
            except SdpNegotiationError:
                stream = None
            # An offer may be turned down, so only the side that was called settles that a call is of no use.
            if stream and (by_caller or b"a=crypto:" not in description):
                dialog.streams[by_caller] = stream
                self._open_doors(dialog, by_caller, stream, sender)
            elif not by_caller and False not in dialog.streams:
                dialog.refusal = Skip.SRTP if b"SAVP" in description or stream else Skip.CODEC
        if dialog.writer:
            # The caller sends with the numbers that the other side gave, so those come last.
            streams = [dialog.streams[side] for side in (True, False) if side in dialog.streams]
            codecs = {number: name for stream in streams for number, name in stream.codecs.items()}
            others = frozenset(number for stream in streams for number in stream.other_types)
            dialog.writer.use(codecs, {stream.event_type for stream in streams}, others)

    def _open_doors(self, dialog: _Dialog, by_caller: bool, stream: AudioDescription, sender: bytes) -> None:
        """Behind NAT the packets have the address of the SDP's sender, and not the one that it names."""
        self._shut_doors(dialog, by_caller)
        way = "from" if by_caller else "to"
        doors = dialog.doors[by_caller] = [(way, (sender, stream.port))]
        self._doors.setdefault(doors[0], dialog)
        if stream.host:
            doors.append((way, (ip_address(stream.host).packed, stream.port)))
            self._doors[doors[1]] = dialog

    def _shut_doors(self, dialog: _Dialog, by_caller: bool) -> None:
        for door in dialog.doors.pop(by_caller, ()):
            if self._doors.get(door) is dialog:
                del self._doors[door]

    def _hear(self, dialog: _Dialog, payload: Payload) -> None:
        packet = Packet.parse(payload.data)
        if not dialog.writer or dialog.refusal or not packet or 64 <= packet.payload_type < FIRST_DYNAMIC_TYPE:
            return
        # A capture on a media relay has the caller's audio twice, so one flow is followed until it stops.
        flow = payload.source, payload.destination
        if flow == dialog.flow or payload.time_s - dialog.flow_s > QUIET_AFTER_S or dialog.flow is None:
            dialog.flow, dialog.flow_s = flow, payload.time_s
            self._touch(dialog, payload)
            dialog.writer.packet(payload.data, packet, payload.time_s)

    def _touch(self, dialog: _Dialog, payload: Payload) -> None:
        dialog.last_s = payload.time_s
        self._open.move_to_end(dialog.invite.call_id)

    def _remember(self, call_id: str) -> None:
        self._closed[call_id] = None
        if len(self._closed) > MAX_OPEN_CALLS:
            self._closed.popitem(last=False)

    def _close(self, dialog: _Dialog, caller_hung_up: bool | None = None) -> None:
        invite, writer = dialog.invite, dialog.writer
        del self._open[invite.call_id]
        self._remember(invite.call_id)
        for side in (True, False):
            self._shut_doors(dialog, side)
        if dialog.refusal or writer is None:
            self._skipped[dialog.refusal or Skip.UNANSWERED] += 1
            return
        if writer.heard <= writer.not_understood:
            self._skipped[Skip.CODEC if writer.not_understood else Skip.NO_MEDIA] += 1
            return
        if len(self.calls) == MAX_CALLS:
            raise InputError(f"the capture has more than the limit of {MAX_CALLS:,} calls; cut it with editcap")
        track = writer.finish(dialog.last_s, caller_hung_up=caller_hung_up is not False)
        self._skipped[Skip.UNFINISHED] += caller_hung_up is None
        self._skipped[Skip.LONG] += track.frames == MAX_FRAMES
        info = info_in(invite, one_way=False)
        call_id = printable(invite.call_id)
        self.calls.append(CapturedCall(call_id, dialog.began_s, info.caller, info.dialled, _passed_on(invite), track))


def _passed_on(invite: Message) -> dict[str, str]:
    """Our own headers hold ids and tokens that were good for the first call alone."""
    return {
        name: printable(",".join(values))
        for name, values in invite.headers.items()
        if (
            name.startswith("x-")
            and not name.startswith("x-ivr-")
            and name.replace("-", "").isalnum()
            and name.isascii()
        )
        or name == "user-to-user"
    }
