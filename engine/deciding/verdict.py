"""What the engine says about an answer."""

from dataclasses import dataclass
from typing import Literal

from engine.frontend.quality import Hint

Decision = Literal["accept", "reject", "not_enough_speech", "not_enrolled", "opted_out", "locked", "error"]
Ask = Literal["more", "new_words", "second_trial"]


@dataclass(frozen=True, slots=True)
class Verdict:
    """Either the call's `decision`, or what to `ask` of the caller next."""

    decision: Decision | None
    ask: Ask | None = None
    reason: str | None = None
    """Why it was not accepted: `voice`, `wrong_words`, `repeated_audio`, `too_short` or `no_speech`."""
    score: float | None = None
    """Natural-log likelihood ratio of the claimed speaker against anybody else; None with no speech."""
    threshold: float | None = None
    """The score that a whole answer needs in order to be accepted."""
    speech_s: float = 0.0
    trials: int = 0
    hint: Hint | None = None
    watched: str | None = None
    """The watch-list voice that this one matches."""
    fingerprints: tuple[bytes, ...] = ()
    """One for each answer so far. Pass them to later sessions, which then know that audio again."""
