"""A call's record, while the call is writing it. It holds nothing that the caller typed, nor the words they said."""

from dataclasses import dataclass, field
from typing import Literal

from engine import Take
from engine.audio import RATE
from engine.frontend.quality import Hint
from engine.policy import Mode
from ivr import metrics
from ivr.transports.call_leg import CallInfo, RtpStats

EndedBy = Literal["caller", "plan", "transfer", "line", "server"]
"""`line` is a line that fell silent or broke, and `server` is a time limit, a fault or a shutdown."""

MOST_ANSWERS = 200
MOST_SPEECH_S = 60
"""Past either limit the oldest but the first gives way, so that a long call keeps how it began and how it ended."""
_LONGEST_TAKE = 20 * RATE


@dataclass(frozen=True, slots=True)
class StepRecord:
    name: str
    outcome: str
    seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class AnswerRecord:
    step: str
    at_s: float
    """The seconds from the call's beginning to the verdict."""
    speaker: str | None
    """The account that the answer was scored against."""
    mode: Mode
    speech_s: float
    hint: Hint | None = None
    score: float | None = None
    threshold: float | None = None
    outcome: str
    """The verdict: a decision, or else what was asked for next, such as `second_trial`."""
    reason: str | None = None
    watched: str | None = None


@dataclass(slots=True, repr=False)
class CallRecord:
    call_id: str
    plan: str
    info: CallInfo
    began_at: float
    keeps_speech: bool = False
    """Whether the site keeps evidence. If not, a call need not hold on to any samples."""
    steps: list[StepRecord] = field(default_factory=list)
    answers: list[AnswerRecord] = field(default_factory=list)
    accounts: set[str] = field(default_factory=set)
    """Every account that the call has been about. Erasing any of them erases the call's numbers and evidence."""
    listening: bool = False
    seconds: float | None = None
    quality: RtpStats | None = None
    ended_by: EndedBy | None = None
    _takes: list[Take | None] = field(default_factory=list, init=False)

    def add_step(self, name: str, outcome: str, seconds: float) -> None:
        """`outcome` is a word of ours or of the plan's, since it labels a metric."""
        self.steps.append(StepRecord(name, outcome, round(seconds, 2)))
        metrics.STEPS.labels(self.plan, name, outcome).inc()
        metrics.STEP_SECONDS.labels(self.plan, name).inc(max(seconds, 0))

    def add_answer(self, answer: AnswerRecord, take: Take | None = None) -> None:
        """`take` is the answer's speech. It is let go at once if it may not be kept, as a phrase never may."""
        if take is None or not self.keeps_speech or answer.mode == "phrase" or not take.speech.size:
            take = None
        elif len(take.speech) > _LONGEST_TAKE:
            take = take.opening(_LONGEST_TAKE)
        if answer.speaker:
            self.accounts.add(answer.speaker)
        self.answers.append(answer)
        self._takes.append(take)
        if len(self.answers) > MOST_ANSWERS:
            del self.answers[1], self._takes[1]
        while take and sum(len(kept.speech) for kept in self.speech().values()) > MOST_SPEECH_S * RATE:
            self._takes[list(self.speech())[1]] = None

    def end(self, by: EndedBy, seconds: float, quality: RtpStats | None) -> None:
        self.ended_by, self.seconds, self.quality = by, round(seconds, 2), quality

    def speech(self) -> dict[int, Take]:
        """What may be kept as evidence, by the answer's place."""
        return {place: take for place, take in enumerate(self._takes) if take}

    def drop_speech(self) -> None:
        self.keeps_speech, self._takes = False, [None] * len(self.answers)

    def columns(self) -> dict[str, object]:
        """The record as the store takes it."""
        # The steps of a hang-up handler come after the one at which the caller left.
        left = (step for step in self.steps if step.outcome == "hangup")
        last, line = next(left, self.steps[-1] if self.steps else None), self.quality
        return {
            "state": "ended" if self.ended_by else "listening" if self.listening else "in_call",
            "seconds": self.seconds,
            "ended_by": self.ended_by,
            "last_step": last and last.name,
            "last_outcome": last and last.outcome,
            "score": next((answer.score for answer in reversed(self.answers) if answer.score is not None), None),
            "detail": {
                "steps": [(step.name, step.outcome, step.seconds) for step in self.steps],
                "answers": [_fields_of(answer) for answer in self.answers],
                "line": line and (line.packets, line.lost, line.jitter_ms),
            },
        }


def _fields_of(answer: AnswerRecord) -> dict[str, object]:
    given = ((name, getattr(answer, name)) for name in AnswerRecord.__slots__)
    return {name: round(value, 2) if isinstance(value, float) else value for name, value in given}
