"""The step that listens in while the caller talks to somebody else."""

import math
from functools import partial
from typing import Literal, Self

from pydantic import Field, model_validator

from engine import Policy
from ivr.dialplan.call import Call
from ivr.dialplan.call.threads import with_model
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.step import Exits, ProofRule
from ivr.dialplan.steps.deciding import ALWAYS_POSSIBLE, VerificationStep
from ivr.dialplan.steps.enrol import EnrolmentStep
from ivr.dialplan.steps.listening import ContinuousVerificationConfig, ContinuousVerificationTask
from ivr.dialplan.templates import Filled
from ivr.media.errors import CallAbortedError, CallerHangupError
from ivr.speakers import Attempt

PAUSE_S = 2.0
TAKE_SPEECH_S = 8.0
ENROL_TAKES = 4
"""The speech is cut into several takes, so that they can be checked against each other for a second voice."""


class Listen(VerificationStep, EnrolmentStep):
    """Verify or enrol on free speech, with no prompt, and post the result at once. Nothing here stops a recording."""

    shorthand = "speaker"
    outcomes = ALWAYS_POSSIBLE
    optional_outcomes = (
        Outcome.NOT_ENROLLED,
        Outcome.WATCH_LIST,
        Outcome.SHADOW,
        Outcome.DONE,
        Outcome.ALREADY_ENROLLED,
        Outcome.FAILED,
    )

    to: Literal["verify", "enrol"] = "verify"
    consent: Filled | None = None
    """To enrol: the reference of the consent that the agent took."""
    max_s: float = Field(default=120, gt=0, le=1800)
    """After this long the step ends on what was said."""
    keep_listening: bool = True
    """Go on to the stream's end, and revise the result if the voice changes or the API names another speaker."""
    watch_opted_out: bool = False
    """Check a caller who has opted out against the watch list too."""

    @model_validator(mode="after")
    def _enrols_with_consent(self) -> Self:
        if self.to == "enrol" and self.consent is None:
            raise ValueError('to enrol, give the reference of the caller\'s consent, as in consent: "{consent}"')
        return self

    def speech_mode(self) -> Literal["free"]:
        return "free"

    def tells_unknown(self, exits: Exits) -> bool:
        """The caller hears nothing from this step, so there is nobody to hide an unknown account from."""
        return True

    def verifies(self) -> bool:
        return self.to == "verify"

    def required_outcomes(self) -> tuple[Outcome, ...]:
        return (
            super().required_outcomes() if self.verifies() else (Outcome.DONE, Outcome.ALREADY_ENROLLED, Outcome.FAILED)
        )

    def needs_proof(self) -> ProofRule | None:
        return None if self.verifies() else super().needs_proof()

    async def run(self, call: Call, exits: Exits) -> Outcome:
        outcome = await (self.decide(call, exits) if self.verifies() else self._enrol(call, exits))
        if await call.draft.commit():
            return outcome
        raise CallAbortedError("store")

    async def attempt(self, call: Call, exits: Exits, speaker: str) -> Outcome:
        brief = ContinuousVerificationConfig(
            policy=self.policy(call.dialogue.language),
            shadow=self.shadow,
            goes_on=self.keep_listening,
            watch_opted_out=self.watch_opted_out,
            prepare=partial(self._prepare, call, exits),
            conclude=partial(self.conclude, call, exits),
        )
        listening, until_s = ContinuousVerificationTask(call, speaker, brief), call.dialogue.time() + self.max_s
        try:
            await call.eavesdropping.begin(listening)
            await call.dialogue.wait(lambda: listening.outcome or listening.over, until_s)
            listening.hurry()
            await call.dialogue.wait(lambda: listening.outcome or listening.over, math.inf)
        except CallerHangupError:
            await call.eavesdropping.end()
        except Exception:
            await call.eavesdropping.end()
            raise
        if listening.error or listening.outcome is None or not self.keep_listening:
            await call.eavesdropping.end()
        if listening.outcome is None:
            raise listening.error or CallAbortedError("fault")
        return listening.outcome

    async def _prepare(self, call: Call, exits: Exits, speaker: str, policy: Policy) -> Attempt:
        if speaker:
            return await self.prepare(call, exits, speaker, policy, first=self.keep_listening)
        unclaimed = call.speakers.attempts.unclaimed
        return await with_model(unclaimed, policy, actor=call.actor, plan=call.draft.result.plan, shadow=self.shadow)

    async def _enrol(self, call: Call, exits: Exits) -> Outcome:
        await call.eavesdropping.end()
        if obstacle := await self.obstacle(call):
            return self.refuse(call, obstacle)
        consent = self.consent and self.consent.fill(call.variables).strip()
        if not consent:
            return self.refuse(call, "no_consent")
        until_s = call.dialogue.time() + self.max_s
        recordings = [call.dialogue.recording(TAKE_SPEECH_S) for _ in range(ENROL_TAKES)]
        for recording in recordings:
            await call.dialogue.overhear(recording, PAUSE_S, until_s)
        takes = [take for recording in recordings if (take := recording.take(None)).speech.size]
        return await self.store(call, exits, takes, consent) if takes else self.refuse(call, "not_enough_speech")
