"""All that a call sees of a transport, and all that a transport sees of the server."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from ivr.frames import Frame
from ivr.result import Result

Refusal = Literal["busy", "unknown_number", "forbidden"]
KEYS = tuple("0123456789*#ABCD")
"""The keys are in the order of their codes in RFC 4733."""
LOAD_TEST_WORDS = "load_test_words"
"""In a load test, the variable or switch parameter that has each answer's words, with `|` between answers."""


class CallRejectedError(ConnectionRefusedError):
    """A call that we dialled was not answered. `cause` is a `Refusal` where the far end gave one."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"the call was refused: {cause}")
        self.cause = cause


@dataclass(frozen=True, slots=True)
class DtmfEvent:
    key: str


@dataclass(frozen=True, slots=True)
class Hold:
    """The far end has put the call on hold, or has taken it off hold."""

    held: bool


@dataclass(frozen=True, slots=True)
class HangupEvent:
    """The call is over. A line that we dialled has what the far end said of the `result`."""

    reason: Literal["hangup", "timeout", "error", "local"] = "hangup"
    """Only `hangup` is the far end's own choice. After `timeout` it was given up as silent or unreachable, after
    `error` it broke its protocol, and `local` follows our own `end`."""
    result: Result | None = None


LineEvent = bytes | DtmfEvent | Hold | HangupEvent
"""`bytes` is 20 ms of audio: 160 signed 16-bit little-endian samples at 8 kHz."""


@dataclass(frozen=True, slots=True)
class CallInfo:
    """What the far end said when it called. All of it is untrusted text."""

    transport: str
    switch_id: str | None = None
    caller: str = ""
    dialled: str = ""
    token: str | None = None
    """The one-use UUID from `POST /calls`."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """A switch's parameters; for SIP the `X-` headers, with `X-Account-Id` as `account_id`."""
    one_way: bool = False


class CallLeg(Protocol):
    """One call's media and control. The 20 ms clock calls `read` and `send`, so neither ever waits."""

    @property
    def info(self) -> CallInfo: ...

    def read(self, frames: int = 1) -> Sequence[LineEvent]:
        """What arrived since the last read, `frames` ago, in order and with loss, reordering and short gaps mended."""

    def send(self, frame: Frame) -> None:
        """Send the next 20 ms. Does nothing once the line has ended."""

    def press(self, key: str) -> None:
        """Send a key, from a line that we dialled."""

    def show(self, note: Mapping[str, object]) -> None:
        """Give the far end something to display, where it has a screen."""

    async def transfer(self, result: Result) -> bool:
        """Hand the caller to `result.transfer`. False if that failed and the caller is still on the line.

        A protocol with no transfer returns True: its switch reads the target from the result after `end`.
        """

    async def end(self, result: Result | None) -> None:
        """Hang up and free everything. It is safe to do this twice, and after the far end has gone."""


@dataclass(frozen=True, slots=True)
class RtpStats:
    """How well the far end's audio has reached us (RFC 3550)."""

    packets: int
    """How many it sent."""
    lost: int
    """How many of them never came, or came too late to be used."""
    jitter_ms: float | None
    """The mean interarrival jitter. It is None if too few packets were timed."""

    @property
    def loss(self) -> float:
        return self.lost / self.packets


@runtime_checkable
class SupportsRtpStats(Protocol):
    """A line whose transport sees the packets of its audio."""

    def quality(self) -> RtpStats | None: ...


def quality_of(line: CallLeg) -> RtpStats | None:
    """The line's loss and jitter so far, also after its end. None if its transport cannot know, or no audio came."""
    return line.quality() if isinstance(line, SupportsRtpStats) else None


class CallAcceptor(Protocol):
    """The server, as a listening transport sees it."""

    def has_room(self) -> bool:
        """Whether the node is neither draining nor full, and has its model. This is the answer to a probe."""

    def turns_away(self, transport: str) -> bool:
        """Ask this before a new call's costly set-up. If it is True, the call has been counted as refused."""

    def note_refusal(self, transport: str, cause: Refusal) -> None:
        """Count and log a call that the transport itself has refused."""

    async def admit(self, info: CallInfo) -> SupportsReservation | Refusal:
        """Decide on a new call before answering it. A ticket holds a place until it is used or cancelled."""

    async def book(self, info: CallInfo) -> str | None:
        """A one-use token that any node will honour, for a call that is announced before its audio arrives."""

    async def result_of(self, call_id: str) -> Result | None:
        """The stored result of a call that ended on any node."""


class SupportsReservation(Protocol):
    def connect(self, line: CallLeg) -> None:
        """Start the call on an answered line. The server ends the line, whatever happens."""

    def cancel(self) -> None:
        """The call was never answered."""


class TransportServer(Protocol):
    """What a transport's `listen` returns."""

    @property
    def port(self) -> int: ...

    async def close(self) -> None: ...
