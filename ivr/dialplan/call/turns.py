"""What an observer of a call is told. Secret entries and passphrases are never in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ivr.transports.call_leg import CallLeg


@dataclass(frozen=True, slots=True, kw_only=True)
class ExpectedEntry:
    """The keys that a step is waiting for, so that a screen can offer a field or buttons for them."""

    kind: Literal["digits", "menu"]
    secret: bool = False
    least: int = 1
    most: int = 1
    terminator: str = ""
    keys: str = ""
    """A menu's choices."""


@dataclass(frozen=True, slots=True)
class CallEvent:
    kind: Literal["step", "prompt", "keys", "score", "learn", "outcome", "staying"]
    """After `staying` the plan has ended, and we only listen."""
    text: str = ""
    """The step's name, the prompt in writing, the keys entered, who is learned from, or the step's outcome."""
    words: str | None = None
    """The digits or the phrase that a prompt asks the caller to say."""
    score: float | None = None


Observer = Callable[[CallEvent], None]


class CallEventPublisher:
    """Passes a call's turns to its observer, and to the caller's screen those that it may show."""

    def __init__(self, line: CallLeg, observer: Observer | None) -> None:
        self.addressed = False
        """Whether any prompt has had words."""
        self._line, self._observer = line, observer

    def tell(self, turn: CallEvent) -> None:
        if self._observer is not None:
            self._observer(turn)
        if turn.kind == "prompt":
            self.addressed |= bool(turn.text)
            self._line.show({"prompt": turn.text, "words": turn.words})

    def tell_score(self, score: float | None) -> None:
        self.tell(CallEvent("score", score=score))
        if score is not None:
            self._line.show({"score": score})
