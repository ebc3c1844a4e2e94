"""The rule that says what follows an answer that was not accepted."""

from dataclasses import dataclass
from typing import Literal

from engine.asr.languages import ENGLISH
from engine.deciding.verdict import Ask, Decision
from engine.policy import Policy

Failure = Literal["voice", "wrong_words", "repeated_audio", "too_short", "no_speech"]


@dataclass(slots=True)
class RetryState:
    """What a caller has left after an answer that was not accepted."""

    policy: Policy
    trials: int = 0
    reasks: int = 0
    pardons: int = 1
    """The first answer with wrong words costs no trial."""

    def __post_init__(self) -> None:
        # Only an enrolled account can tell wrong digits in another language from a wrong voice. A caller who heard the
        # difference would learn which accounts those are.
        if self.policy.mode == "digits" and self.policy.language != ENGLISH:
            self.pardons = 0

    def after(self, failure: Failure) -> tuple[Decision | None, Ask | None]:
        if failure in ("too_short", "no_speech"):
            self.reasks += 1
            if self.reasks <= self.policy.reasks:
                return None, "more"
            return ("reject" if self.trials else "not_enough_speech"), None
        if failure == "wrong_words" and self.pardons:
            self.pardons -= 1
            return None, "new_words"
        self.trials += 1
        if self.trials < self.policy.trials and failure != "repeated_audio":
            return None, "second_trial"
        return "reject", None
