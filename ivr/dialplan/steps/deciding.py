"""What `verify` and `listen` share: the settings of a decision, and how a ruling becomes the call's result."""

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from engine.asr.languages import ENGLISH
from engine.deciding.serving import Lack
from engine.deciding.verdict import Decision
from engine.policy import Policy
from ivr.dialplan.call import Call
from ivr.dialplan.call.threads import with_model
from ivr.dialplan.languages import base_of
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.step import Exits, ProofMethod, ProofRule, Step
from ivr.dialplan.templates import Filled
from ivr.media.errors import CallAbortedError, CallerHangupError
from ivr.result import SHADOW, WATCH_LIST
from ivr.speakers import Attempt, Proof
from ivr.speakers.decisions import DecisionInputs, DecisionResult, TerminationCause, rule_on

DECISIONS = tuple(map(Outcome, get_args(Decision)))
ALWAYS_POSSIBLE = tuple(decision for decision in DECISIONS if decision is not Outcome.NOT_ENROLLED)
"""An unknown account is a `reject`, unless the plan names `not_enrolled`."""


class VerificationStep(Step):
    speaker: Filled
    false_accept_rate: float = 0.01
    """The share of impostors' calls that may be accepted, counting every trial."""
    trials: int = Field(default=2, ge=1, le=2)
    min_speech_s: float | None = Field(default=None, gt=0, le=20)
    reasks: int = Field(default=2, ge=0, le=5)
    """How often to ask for more speech. That uses no trial."""
    early_accept: bool = True
    shadow: bool = False
    """Record the decision, never lock the account, and take the outcome `shadow`. The default is the plan's."""

    @model_validator(mode="after")
    def _policy_is_supported(self) -> Self:
        self.policy()
        return self

    def policy(self, language: str = ENGLISH) -> Policy:
        return Policy(
            language=base_of(language),
            mode=self.speech_mode(),
            false_accept_rate=self.false_accept_rate,
            trials=self.trials,
            min_speech_s=self.min_speech_s,
            reasks=self.reasks,
            early_accept=self.early_accept,
        )

    def speech_mode(self) -> Literal["digits", "phrase", "free"]:
        raise NotImplementedError

    async def attempt(self, call: Call, exits: Exits, speaker: str) -> Outcome:
        """Take the caller's speech, and `conclude`."""
        raise NotImplementedError

    def tells_unknown(self, exits: Exits) -> bool:
        """Whether an account that is not enrolled is reported as such, and not treated as a wrong voice."""
        return Outcome.NOT_ENROLLED in exits and not self.shadow

    def possible_lack(self) -> Lack | None:
        """What an enrolment may lack for this step."""
        return None

    def tells_unserved(self, exits: Exits) -> bool:
        """Whether the plan has a way of its own for a speaker whose enrolment lacks that."""
        return (self.possible_lack() or "") in exits and not self.shadow

    def verifies(self) -> bool:
        return True

    def asked_rate(self) -> float | None:
        return self.false_accept_rate if self.verifies() else None

    def required_outcomes(self) -> tuple[Outcome, ...]:
        return (Outcome.SHADOW,) if self.shadow else ALWAYS_POSSIBLE

    def proves(self, outcome: str) -> ProofRule | None:
        accepted = DecisionInputs(
            ending=TerminationCause.VERDICT, verdict="accept", mode=self.speech_mode(), shadow=self.shadow
        )
        sound = outcome == Outcome.ACCEPT and rule_on(accepted).proves
        return ProofRule(self.speaker, ProofMethod.VOICE) if sound else None

    async def decide(self, call: Call, exits: Exits) -> Outcome:
        """Make one attempt. In shadow even a fault of ours takes the outcome `shadow`, so the caller's path is kept."""
        speaker = self.speaker.fill(call.variables)
        await call.eavesdropping.end()
        call.draft.forget_decision(self.speech_mode())
        try:
            return await self.attempt(call, exits, speaker)
        except Exception as error:
            if not self.shadow or isinstance(error, CallerHangupError | CallAbortedError):
                raise
            call.draft.flag(SHADOW)
            call.draft.fail(error)
            return Outcome.SHADOW

    def conclude(
        self, call: Call, exits: Exits, speaker: str, ruling: DecisionResult, attempt: Attempt | None = None
    ) -> Outcome:
        """Put the ruling in the call's result, and name the outcome that the plan follows."""
        unknown = ruling.decision == "not_enrolled"
        unserved = unknown and ruling.reason == self.possible_lack() and self.tells_unserved(exits)
        unnamed = unknown and not unserved and Outcome.NOT_ENROLLED not in exits
        decision = "reject" if unnamed and not self.tells_unknown(exits) else ruling.decision
        call.draft.record(speaker=speaker or None, decision=decision, reason=ruling.reason, mode=self.speech_mode())
        for flag in ruling.flags:
            call.draft.flag(flag)
        if self.shadow:
            return Outcome.SHADOW
        if WATCH_LIST in ruling.flags:
            call.draft.note_watch_list()
            if Outcome.WATCH_LIST in exits:
                return Outcome.WATCH_LIST
        if ruling.proves:
            call.proofs.by_speaker.setdefault(speaker, Proof("voice", speaker))
        if unserved:
            return Outcome(str(ruling.reason))
        return Outcome.REJECT if unnamed else Outcome(decision)

    async def prepare(self, call: Call, exits: Exits, speaker: str, policy: Policy, *, first: bool = False) -> Attempt:
        return await with_model(
            call.speakers.attempts.prepare,
            speaker,
            policy,
            actor=call.actor,
            plan=call.draft.result.plan,
            shadow=self.shadow,
            tell_unknown=self.tells_unknown(exits),
            tell_unserved=self.tells_unserved(exits),
            passphrase=self.possible_lack() == "no_passphrase",
            first=first,
        )
