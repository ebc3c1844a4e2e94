"""What a plan chooses about a verification."""

import math
import secrets
from dataclasses import dataclass
from random import Random
from typing import Literal, get_args

from engine.asr.languages import ENGLISH, language_of
from engine.asr.lexicon import as_digits
from engine.errors import InputError

Mode = Literal["digits", "phrase", "free"]


LOWEST_RATE, HIGHEST_RATE = 0.001, 0.1
MOST_TRIALS = 2
"""The thresholds count the chances that this many trials give an impostor."""
EARLY_MARGIN = 2.0
"""How far above the threshold a score must be to accept a caller who has not finished."""


@dataclass(frozen=True, slots=True)
class Policy:
    mode: Mode = "digits"
    false_accept_rate: float = 0.01
    """The share of impostors' calls that may be accepted, counting every look and trial."""
    trials: int = 2
    min_speech_s: float | None = None
    """By default 2 s; 0.8 s for a phrase, which must be whole in any case."""
    reasks: int = 2
    early_accept: bool = True
    refuse_repeats: bool = True
    """Only a load test, which replays recordings by design, turns this off."""
    language: str = ENGLISH
    """The language in which digits are spoken."""
    alarm_share: float = 1.0
    """The part of the watch list's false alarms that this session may use, if the call has other checks too."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "language", language_of(self.language))
        if self.mode not in get_args(Mode):
            raise InputError(f"mode is {self.mode!r}, and must be one of {', '.join(get_args(Mode))}")
        if not LOWEST_RATE <= self.false_accept_rate <= HIGHEST_RATE:
            raise InputError(
                f"the calibration data cannot support a false-accept rate of {self.false_accept_rate:g}; "
                f"choose from {LOWEST_RATE:g} to {HIGHEST_RATE:g}"
            )
        if not 1 <= self.trials <= MOST_TRIALS:
            raise InputError(f"trials must be 1 or {MOST_TRIALS}: more would break the false-accept rate")
        if not 0.5 <= self.needed_s <= 60:
            raise InputError("min_speech_s must be from 0.5 to 60")
        if self.reasks < 0:
            raise InputError("reasks cannot be negative")

    @property
    def needed_s(self) -> float:
        if self.min_speech_s is not None:
            return self.min_speech_s
        return 0.8 if self.mode == "phrase" else 2.0


def mode_of(text: str | None) -> Mode:
    if text is None:
        return "free"
    return "digits" if as_digits(text) else "phrase"


def fresh_digits(count: int = 8, random: Random | None = None) -> str:
    """A random string, by default from the system's secure source. No digit returns until all ten have been used.

    Different digits show more of a voice than repeated ones do. Nor does a digit follow itself, since people would say
    "double five".
    """
    random, digits = random or secrets.SystemRandom(), ""
    while len(digits) < count:
        drawn = "".join(random.sample("0123456789", 10))
        digits += "" if digits.endswith(drawn[0]) else drawn
    return digits[:count]


def enrolment_strings(length: int = 8, times: int = 4, random: Random | None = None) -> list[str]:
    """Random strings of `length` digits that between them have every digit `times` times or more."""
    digits = fresh_digits(math.ceil(10 * times / length) * length, random)
    return [digits[start : start + length] for start in range(0, len(digits), length)]
