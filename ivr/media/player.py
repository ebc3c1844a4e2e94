"""What we are saying to the caller."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from ivr.frames import Frame

BargeIn = Literal["any", "key", "speech", "off"]


@dataclass(frozen=True, slots=True)
class Prompt:
    """Audio in the pieces that were encoded once, and the same in writing."""

    text: str
    pieces: tuple[tuple[Frame, ...], ...]

    def __add__(self, other: Prompt) -> Prompt:
        return Prompt(f"{self.text} {other.text}".strip(), self.pieces + other.pieces)


NOTHING = Prompt("", ())


class Player:
    """Gives the clock one frame at a time. We pace every line, so to stop is only to forget the rest."""

    __slots__ = ("barge_in", "frames")

    def __init__(self) -> None:
        self.frames: Iterator[Frame] | None = None
        self.barge_in: BargeIn = "any"

    def play(self, prompt: Prompt, barge_in: BargeIn) -> None:
        self.frames = chain.from_iterable(prompt.pieces)
        self.barge_in = barge_in

    def stop(self) -> None:
        self.frames = None

    def yields_to(self, cause: Literal["key", "speech"]) -> bool:
        """Whether the caller may be heard now. If so, the prompt is stopped."""
        if self.barge_in in ("any", cause):
            self.frames = None
        return self.frames is None
