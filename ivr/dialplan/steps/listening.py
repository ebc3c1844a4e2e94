"""The task behind a `listen` step. It makes the first verdict, and then goes on beside the plan's later steps."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from engine import Policy, Take
from engine.asr.utterance_stream import hear
from engine.deciding.alpha_spending import AlphaSpendingSchedule
from engine.deciding.speaker_change import WINDOW_S, ContinuousVerifier
from engine.deciding.verdict import Verdict
from ivr.cdr.speaker_assignments import SpeakerAssignment
from ivr.dialplan.call import Call
from ivr.dialplan.call.threads import off_loop
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.steps.attempting import run_attempt, scoring_for
from ivr.media.speech_buffer import SpeechBuffer
from ivr.media.speech_sinks import RecordingSink, ScoringSink
from ivr.speakers import Attempt
from ivr.speakers.decisions import DecisionInputs, DecisionResult, LockEffect, TerminationCause, rule_on

TRIAL_SPEECH_S = 8.0
"""The most speech in one trial. So much is also kept, to be judged at once when the speaker is named."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ContinuousVerificationConfig:
    """What the step wants of its listening."""

    policy: Policy
    shadow: bool
    goes_on: bool
    watch_opted_out: bool
    prepare: Callable[[str, Policy], Awaitable[Attempt]]
    conclude: Callable[[str, DecisionResult], Outcome]


class ContinuousVerificationTask:
    def __init__(self, call: Call, speaker: str, brief: ContinuousVerificationConfig) -> None:
        """`speaker` is empty if the call has no account yet."""
        self.ear = SpeechBuffer(TRIAL_SPEECH_S)
        self.outcome: Outcome | None = None
        """That of the first verdict."""
        self.over = False
        self.error: Exception | None = None
        """What kept it from a first verdict."""
        self._call, self._brief, self._step, self._faults = call, brief, call.step, call.draft.faults
        self._speaker = self._named = speaker
        self._late = self._closed = False
        self._alarms = AlphaSpendingSchedule()
        self._watched: str | None = None
        self._opening: Take | None = None
        self._ruling: DecisionResult | None = None
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    def hurry(self) -> None:
        """The step's time is up, so the first verdict must use what has been said."""
        self._late = True
        if not self._named:
            self._conclude_unnamed()
        self.ear.wake()

    async def stop(self, *, abandon: bool = False) -> None:
        """What has been said is still judged, unless we `abandon` it. An attempt then ends as a fault of ours."""
        self._closed = True
        self.ear.wake()
        if self._task is not None:
            if abandon:
                self._task.cancel()
            await asyncio.wait([self._task])

    @property
    def _renamed(self) -> bool:
        return self._named != self._speaker

    @property
    def _has_result(self) -> bool:
        """Whether the result is still ours to write. After a fault of the call's it must stay `error`."""
        return self._call.draft.faults == self._faults

    def _must_move_on(self) -> bool:
        return self._closed or self._renamed

    def _name(self, naming: SpeakerAssignment) -> None:
        self._named = naming.speaker
        self.ear.wake()

    async def _run(self) -> None:
        call = self._call
        try:
            with call.following_names(self._name):
                await self._listen()
            self._conclude_unnamed()
        except Exception as error:
            if self.outcome is None:
                self.error = error
            else:
                call.draft.fail(error)
                await call.draft.commit()
        finally:
            self.over = True
            call.wake()

    async def _listen(self) -> None:
        while self._has_result:
            await self._listen_for_speaker()
            if self.outcome is not None and not self._brief.goes_on:
                return
            await self.ear.until(self._must_move_on)
            if not self._renamed:
                return
            if self._ruling and self._ruling.decision == "opted_out" and not self._brief.watch_opted_out:
                self.ear.forget()
            self.ear.rewind()
            self._speaker = self._named
            if self.outcome is not None and self._has_result and self._watched is None:
                self._call.draft.record(speaker=self._speaker, decision=None, reason=None)
                await self._call.draft.commit()

    async def _listen_for_speaker(self) -> None:
        """Returns when the name changes, the stream ends, or no more speech could change the result."""
        brief = self._brief
        while True:
            policy = replace(brief.policy, alarm_share=self._alarms.peek()) if brief.goes_on else brief.policy
            attempt = await brief.prepare(self._speaker, policy)
            unwatched = attempt.refusal is TerminationCause.OPTED_OUT and not brief.watch_opted_out
            if self._watched and attempt.watch_list and self._watched in attempt.watch_list.names:
                return await self._revise(attempt, Verdict(None, watched=self._watched))
            self._opening = self._ruling = self._watched = None
            if self._speaker:
                await self._attempt(attempt)
                if self._renamed or self._watched or unwatched or not brief.goes_on:
                    return None
            # Too little speech spends no chance and counts no failure, so later speech gets an attempt of its own.
            ruling = self._ruling
            if not (ruling and ruling.decision == "not_enough_speech" and ruling.lock is LockEffect.NONE):
                return await self._follow(attempt)
            if not (await self._window()).complete:
                return None
            self.ear.rewind()

    async def _attempt(self, attempt: Attempt) -> None:
        def conclude(ruling: DecisionResult) -> Outcome:
            self._watched = attempt.verdict.watched
            if attempt.session.scored:
                self._alarms.take()
            return Outcome.DONE if self._renamed and not self._watched else self._conclude(ruling)

        revises, scoring = self.outcome is not None, scoring_for(self._call, attempt, wake=self.ear.wake)
        await run_attempt(
            self._call, self._step, attempt, scoring, self._verdicts(scoring), conclude, TerminationCause.RENAMED
        )
        if revises:
            await self._call.draft.commit()

    async def _verdicts(self, scoring: ScoringSink) -> AsyncIterator[Verdict]:
        while True:
            scoring.begin(None, TRIAL_SPEECH_S)
            await self.ear.pour(scoring, lambda: self._must_move_on() or (self._late and self.outcome is None))
            if self._renamed:
                return
            yield (verdict := await scoring.verdict())
            if verdict.decision == "accept":
                self._opening = scoring.session.takes[0]
            elif self._opening is None and verdict.reason == "voice":
                self._opening = scoring.take()
            if verdict.ask is None:
                return

    async def _follow(self, attempt: Attempt) -> None:
        call, session = self._call, attempt.session
        following = ContinuousVerifier(
            attempt.engine.fusion,
            self._brief.policy,
            claim=session.claim if attempt.may_pass and not attempt.refusal else None,
            watch_list=session.watch_list,
            alarms=self._alarms,
            accepted=self._ruling is not None and self._ruling.decision == "accept",
            spent_rate=attempt.policy.false_accept_rate,
        )
        if opening := self._opening:
            await call.on_engine(lambda: following.begin_with(hear(opening.speech), attempt.policy.alarm_share))
        last = False
        while following.has_work and not last:
            window = await self._window()
            if self._renamed or not self._has_result:
                return
            last = not window.complete
            if verdict := await call.on_engine(partial(_hear, following, window.take(None), last=last)):
                outcome = "reject" if verdict.watched else verdict.decision or "listening"
                speech = None if attempt.refusal is TerminationCause.OPTED_OUT else following.judged
                call.note_answer(self._step, attempt, verdict, outcome, speech)
                if verdict.decision or verdict.watched:
                    await self._revise(attempt, verdict)

    async def _window(self) -> RecordingSink:
        window = RecordingSink(WINDOW_S, self._brief.policy.language, self.ear.wake)
        await self.ear.pour(window, self._must_move_on)
        return window

    async def _revise(self, attempt: Attempt, verdict: Verdict) -> None:
        self._watched, revises = verdict.watched, self.outcome is not None
        self._conclude(await off_loop(self._call.speakers.attempts.revisions.revise, attempt, verdict))
        if revises:
            await self._call.draft.commit()

    def _conclude_unnamed(self) -> None:
        if self.outcome is None:
            self._conclude(
                rule_on(DecisionInputs(ending=TerminationCause.NO_ACCOUNT, mode="free", shadow=self._brief.shadow))
            )

    def _conclude(self, ruling: DecisionResult) -> Outcome:
        self._ruling = ruling
        outcome = self._brief.conclude(self._speaker, ruling) if self._has_result else Outcome.ERROR
        # A fault is about to be raised, and the step must hear of that and not of an outcome.
        if self.outcome is None and ruling.decision != "error":
            self.outcome = outcome
            self._call.wake()
        return outcome


def _hear(following: ContinuousVerifier, window: Take, *, last: bool) -> Verdict | None:
    return following.hear(hear(window.speech), last=last)
