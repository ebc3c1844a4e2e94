"""The one table that turns what happened in an attempt into its decision, its reason and its effect on the lock.

The engine's `Verdict` says only what the voice showed. Everything else that bears on a decision is weighed here, with
no I/O, for calls, uploads and simulations alike. The table in `docs/dialplan.md` is drawn from `TABLE`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache

from engine.deciding.serving import Lack
from engine.deciding.verdict import Decision
from engine.policy import Mode
from ivr.result import SHADOW, WATCH_LIST
from ivr.store.accounts import Count


class TerminationCause(StrEnum):
    """How an attempt ended. In the first six it was refused, and nothing was scored."""

    LOCKED = "locked"
    LIMITED = "limited"
    """The account has had too many free or shadow tries."""
    OPTED_OUT = "opted_out"
    NOT_ENROLLED = "not_enrolled"
    UNSERVED = "unserved"
    """The enrolment cannot serve the mode or the language, and that may be told."""
    NO_ACCOUNT = "no_account"
    """A `listen` step was given no speaker in time."""
    VERDICT = "verdict"
    """The engine gave its final verdict."""
    HANGUP = "hangup"
    """The caller left before that, or ran the call out of time."""
    AGENT = "agent"
    """The caller pressed the key for an agent before that."""
    RENAMED = "renamed"
    """The API named another speaker before that."""
    REVISED = "revised"
    """The attempt was decided earlier, and listening on has given another verdict."""
    ERROR = "error"
    """The fault was ours."""


class LockEffect(StrEnum):
    """What an attempt does to the count of failures that `count_for` names."""

    CLEAR = "clears the count"
    COUNT = "counts a failure"
    NONE = "no change"


def count_for(mode: Mode, *, shadow: bool, unserved: bool = False) -> Count:
    """Shadow tries and free speech each have a count of their own, so neither can shut or open the prompted route.

    So have tries that the enrolment cannot serve. If those never locked, that would show that the account is enrolled.
    """
    return "shadow" if shadow else "free" if mode == "free" else "unserved" if unserved else "prompted"


@dataclass(frozen=True, slots=True, kw_only=True)
class DecisionInputs:
    """Everything that a decision may depend on."""

    ending: TerminationCause
    mode: Mode
    verdict: Decision | None = None
    """What the engine decided, if it got that far."""
    reason: str | None = None
    """The engine's reason for that."""
    lacks: Lack | None = None
    """What the enrolment lacks for this mode and language."""
    gone: str | None = None
    """How the caller's line ended, if it has."""
    scored: bool = False
    """Some speech was scored."""
    had_chance: bool = False
    """There was a moment at which a good enough voice would have been accepted."""
    changed: bool = False
    """The enrolment that accepted the voice has since been erased or replaced."""
    watched: bool = False
    """The voice matches one on the watch list."""
    shadow: bool = False
    """The decision is to be recorded, and not acted on."""
    counted: bool = True
    """False when an operator looks at a recording."""


@dataclass(frozen=True, slots=True, kw_only=True)
class DecisionResult:
    decision: Decision
    reason: str | None
    lock: LockEffect
    proves: bool
    """Whether the voice now counts as proof of who the caller is, so that they may delete it or opt out."""
    flags: tuple[str, ...]

    @property
    def teaches(self) -> bool:
        """Whether the voiceprint may learn from this attempt's speech, given a second factor."""
        return self.proves


@dataclass(frozen=True, slots=True)
class DecisionRule:
    """A row applies when each of the facts in `when` has one of the values listed for it."""

    description: str
    when: dict[str, tuple[object, ...]]
    decision: Decision | None = field(default=None, kw_only=True)
    reason: str | None = field(default=None, kw_only=True)
    """None keeps the engine's reason."""
    lock: LockEffect | None = field(default=None, kw_only=True)
    proves: bool | None = field(default=None, kw_only=True)
    flag: str | None = field(default=None, kw_only=True)

    def applies(self, facts: DecisionInputs) -> bool:
        return all(getattr(facts, name) in values for name, values in self.when.items())


def _when(**facts: object) -> dict[str, tuple[object, ...]]:
    return {name: value if isinstance(value, tuple) else (value,) for name, value in facts.items()}


_LEFT = TerminationCause.HANGUP, TerminationCause.AGENT, TerminationCause.RENAMED
_UNSERVED = TerminationCause.UNSERVED, TerminationCause.VERDICT, TerminationCause.HANGUP
_GONE = _when(ending=TerminationCause.HANGUP, watched=False)
_ACCEPTED = _when(ending=TerminationCause.VERDICT, verdict="accept")
_TOO_LITTLE = _when(ending=TerminationCause.VERDICT, verdict="not_enough_speech")

TABLE = (
    DecisionRule("It is a shadow attempt", _when(shadow=True), proves=False, flag=SHADOW),
    DecisionRule("An operator runs `ivr verify`", _when(counted=False), lock=LockEffect.NONE),
    DecisionRule(
        "The caller presses `0` for an agent", _when(ending=TerminationCause.AGENT, watched=False), reason="agent"
    ),
    DecisionRule(
        "The API names another speaker first", _when(ending=TerminationCause.RENAMED, watched=False), reason="renamed"
    ),
    DecisionRule("We give up a silent or unreachable line", _GONE | _when(gone="timeout"), reason="timeout"),
    DecisionRule("The line breaks its protocol", _GONE | _when(gone="error"), reason="error"),
    DecisionRule("The call is on hold for too long", _GONE | _when(gone="hold_limit"), reason="hold_limit"),
    DecisionRule(
        "The enrolment has no passphrase, and one is asked for. A failure has a count of its own",
        _when(lacks="no_passphrase", ending=_UNSERVED, watched=False),
        reason="no_passphrase",
    ),
    DecisionRule(
        "The enrolment has no digits in the language. A failure has a count of its own",
        _when(lacks="no_digits", ending=_UNSERVED, watched=False),
        reason="no_digits",
    ),
    DecisionRule(
        "The account is locked", _when(ending=TerminationCause.LOCKED), decision="locked", lock=LockEffect.NONE
    ),
    DecisionRule(
        "The account has had too many free or shadow tries",
        _when(ending=TerminationCause.LIMITED),
        decision="locked",
        reason="too_many_tries",
        lock=LockEffect.NONE,
    ),
    DecisionRule(
        "The speaker has opted out",
        _when(ending=TerminationCause.OPTED_OUT),
        decision="opted_out",
        lock=LockEffect.NONE,
    ),
    DecisionRule(
        "The account is not enrolled, and that may be told",
        _when(ending=TerminationCause.NOT_ENROLLED),
        decision="not_enrolled",
        lock=LockEffect.NONE,
    ),
    DecisionRule(
        "The enrolment cannot serve the step, and that may be told",
        _when(ending=TerminationCause.UNSERVED),
        decision="not_enrolled",
        lock=LockEffect.NONE,
    ),
    DecisionRule(
        "`listen` is given no account in time",
        _when(ending=TerminationCause.NO_ACCOUNT),
        decision="not_enrolled",
        reason="no_account",
        lock=LockEffect.NONE,
    ),
    # Some matches are false, and a customer must not be locked out by them.
    DecisionRule(
        "The voice is on the watch list",
        _when(watched=True, ending=(TerminationCause.VERDICT, TerminationCause.REVISED, *_LEFT)),
        decision="reject",
        reason=WATCH_LIST,
        lock=LockEffect.NONE,
        flag=WATCH_LIST,
    ),
    DecisionRule(
        "The caller leaves after some speech was scored",
        _when(ending=_LEFT, scored=True),
        decision="reject",
        reason="hangup",
        lock=LockEffect.COUNT,
    ),
    DecisionRule(
        "The caller leaves before any was scored",
        _when(ending=_LEFT),
        decision="not_enough_speech",
        reason="hangup",
        lock=LockEffect.NONE,
    ),
    DecisionRule(
        "The voice matches an enrolment that was erased or replaced meanwhile",
        _when(ending=(TerminationCause.VERDICT, TerminationCause.REVISED), verdict="accept", changed=True),
        decision="not_enrolled",
        reason="changed_during_call",
        lock=LockEffect.NONE,
    ),
    # Customers do hand the telephone to somebody else, and that is no guess at their account.
    DecisionRule(
        "`listen` hears another voice take over from the one that it accepted",
        _when(ending=TerminationCause.REVISED, verdict="reject"),
        decision="reject",
        reason="voice_changed",
        lock=LockEffect.NONE,
    ),
    DecisionRule(
        "`listen` hears a new voice that matches, on its share of the false-accept rate",
        _when(ending=TerminationCause.REVISED, verdict="accept"),
        decision="accept",
        lock=LockEffect.NONE,
    ),
    # Free speech proves nothing, because any recording of the speaker would do.
    DecisionRule(
        "The voice matches, in `free` mode", _ACCEPTED | _when(mode="free"), decision="accept", lock=LockEffect.NONE
    ),
    DecisionRule("The voice and the words match", _ACCEPTED, decision="accept", lock=LockEffect.CLEAR, proves=True),
    DecisionRule(
        "The voice or the words do not match",
        _when(ending=TerminationCause.VERDICT, verdict="reject"),
        decision="reject",
        lock=LockEffect.COUNT,
    ),
    # Without these two rows, an impostor who kept quiet after each try would get tries that cost nothing.
    DecisionRule(
        "The caller says too little, after a chance to be accepted early",
        _TOO_LITTLE | _when(had_chance=True),
        decision="not_enough_speech",
        lock=LockEffect.COUNT,
    ),
    DecisionRule(
        "The caller says too little, after a guess at a phrase",
        _TOO_LITTLE | _when(mode="phrase", scored=True),
        decision="not_enough_speech",
        lock=LockEffect.COUNT,
    ),
    DecisionRule(
        "There is too little speech otherwise", _TOO_LITTLE, decision="not_enough_speech", lock=LockEffect.NONE
    ),
    DecisionRule("Anything else, such as a fault of ours", _when(), decision="error", lock=LockEffect.NONE),
)
"""Read from the top, down to the first row that applies and has a decision.

A row that applies and has no decision adds its flag, and its reason, lock and proof override those of later rows.
"""


def rows_for(facts: DecisionInputs) -> list[DecisionRule]:
    """The rows that shape the ruling on these facts. The last of them has the decision."""
    applying = [row for row in TABLE if row.applies(facts)]
    deciding = next(place for place, row in enumerate(applying) if row.decision)
    return applying[: deciding + 1]


@lru_cache(1024)
def rule_on(facts: DecisionInputs) -> DecisionResult:
    rows = rows_for(facts)
    return DecisionResult(
        decision=rows[-1].decision or "error",
        reason=_first((row.reason for row in rows), facts.reason),
        lock=_first((row.lock for row in rows), LockEffect.NONE),
        proves=_first((row.proves for row in rows), False),
        flags=tuple(row.flag for row in rows if row.flag),
    )


def _first[T](values: Iterable[T | None], default: T) -> T:
    return next((value for value in values if value is not None), default)
