"""A call as its steps see it.

`Call` is all that a step is given. Through it a step talks with the caller (`dialogue`), writes the result (`draft`),
and reaches the site's speakers. It never sees the line, the player, the key pad or the rest of the plan.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime, tzinfo
from functools import partial
from random import Random

import httpx
import structlog

from engine import Take
from engine.deciding.verdict import Verdict
from ivr.cdr.builder import AnswerRecord
from ivr.cdr.speaker_assignments import SpeakerAssignment
from ivr.dialplan.call.dialogue import Dialogue
from ivr.dialplan.call.draft import ResultBuilder
from ivr.dialplan.call.eavesdropping import Eavesdropping
from ivr.dialplan.call.proofs import Proofs
from ivr.dialplan.call.services import Services
from ivr.dialplan.call.turns import CallEvent, CallEventPublisher, Observer
from ivr.dialplan.wording import PromptRenderer
from ivr.media.channel import Channel
from ivr.media.errors import CallAbortedError
from ivr.media.speech_sinks import ScoringSink
from ivr.result import WATCH_LIST, Result
from ivr.speakers import Attempt, Proof, Speakers
from ivr.speakers.decisions import DecisionResult
from ivr.transports.call_leg import LOAD_TEST_WORDS, CallLeg

log = structlog.get_logger()


class Call:
    def __init__(
        self,
        line: CallLeg,
        channel: Channel,
        services: Services,
        *,
        wording: PromptRenderer,
        verifies: bool,
        defaults: Mapping[str, str],
        ordered: Mapping[str, str],
        vouched: Proof | None,
        result: Result,
        observer: Observer | None,
    ) -> None:
        """`defaults` has each input that the plan declares, with the value to use if none is given.

        `ordered` and `vouched` came from an authenticated `POST /calls`, so nothing on the line overrides them.
        """
        info = line.info
        given = {**info.parameters, **ordered}
        replayed = given.get(LOAD_TEST_WORDS) if services.load_test else None
        self.variables = {name: given.get(name, default) for name, default in defaults.items()} | {
            "caller": info.caller,
            "dialled": info.dialled,
            "transport": info.transport,
            "call_id": result.call_id,
            "switch_id": result.switch_id or "",
            "watch_list": "no",
        }
        """Steps change this in place, since the dialogue and the draft share it."""
        self.actor = f"call:{result.call_id}"
        """This call, as the audit names it."""
        self.step = ""
        """The name of the step that is running."""
        self.visits = Counter[str]()
        """How often the call has come to each step, counting the present visit."""
        self.speakers: Speakers = services.backend
        self.proofs = Proofs(vouched)
        calls = services.backend.calls
        self.record = calls.new_record(result.call_id, result.plan or "", info)
        self.draft = ResultBuilder(result, self.record, self.variables, self.proofs, calls, verifies=verifies)
        self._audience = CallEventPublisher(line, observer)
        self.dialogue = Dialogue(
            line, channel, wording, self.variables, self._audience.tell, replayed.split("|") if replayed else ()
        )
        self.eavesdropping = Eavesdropping(channel, self.record, self.draft, calls)
        self._line = line
        self._channel = channel
        self._services = services
        self._began_s = asyncio.get_running_loop().time()

    @property
    def age_s(self) -> float:
        """The seconds since the call began, hold included."""
        return asyncio.get_running_loop().time() - self._began_s

    @property
    def gone(self) -> str | None:
        """Why the caller is no longer there, if they are not."""
        return self._channel.gone

    @property
    def is_fork(self) -> bool:
        """Whether the line only carries a copy of the caller's speech, so that nobody on it is waiting for us."""
        return self._line.info.one_way or not (self._audience.addressed or self.dialogue.has_screen)

    def enter(self, step: str, language: str) -> None:
        self.step, self.dialogue.language = step, language
        self.visits[step] += 1
        structlog.contextvars.bind_contextvars(step=step)
        self._audience.tell(CallEvent("step", step))

    def now(self, zone: tzinfo) -> datetime:
        return self._services.now(zone)

    def draw_digits(self, count: int) -> str:
        return self._services.draw_digits(count)

    def random(self) -> Random:
        """For other choices than digits. In a simulation these too are the same on every run."""
        return Random(self.draw_digits(40))

    async def http_client(self) -> httpx.AsyncClient:
        return await self._services.http_client()

    def wake(self) -> None:
        """Have the running step look again at what it is waiting for."""
        self._channel.wake()

    def following_names(self, tell: Callable[[SpeakerAssignment], object]) -> AbstractContextManager[None]:
        """Within the block, `tell` is given each speaker whom the API names for this call."""
        return self._services.namings.following(self.record.call_id, tell)

    async def on_engine[T](self, work: Callable[[], T]) -> T:
        return await self._services.engine_thread.run(work)

    def scoring(
        self, attempt: Attempt, permit: Callable[[], Awaitable[bool]], wake: Callable[[], None] | None
    ) -> ScoringSink:
        """Where to send the caller's answers so that the attempt's session scores them."""
        return ScoringSink(
            attempt.engine,
            attempt.session,
            self._services.engine_thread,
            keep=self.record.keeps_speech or wake is not None,
            permit=permit,
            wake=wake or self.wake,
            on_score=self._audience.tell_score if self._services.show_scores else None,
            on_settled=self._settled,
        )

    def note_answer(self, step: str, attempt: Attempt, verdict: Verdict, outcome: str, take: Take | None) -> None:
        """Put a scored answer in the record. With no voiceprint to score it against, its score would mean nothing."""
        answer = AnswerRecord(
            step=step,
            at_s=self.age_s,
            speaker=attempt.speaker or None,
            mode=attempt.policy.mode,
            speech_s=verdict.speech_s,
            hint=verdict.hint,
            score=verdict.score if attempt.may_pass else None,
            threshold=verdict.threshold if attempt.may_pass else None,
            outcome=outcome,
            reason=verdict.reason and (attempt.lacks or verdict.reason),
            watched=verdict.watched,
        )
        self.record.add_answer(answer, take)

    def learn(self, speaker: str, ruling: DecisionResult, attempt: Attempt | None) -> None:
        """Have the voiceprint learn from the attempt, if that is allowed. The caller never waits for it or fails by it.

        A simulation's scripted outcome has no attempt, and so no speech to keep.
        """
        if not ruling.teaches or WATCH_LIST in self.draft.result.flags:
            return
        if (proof := self.proofs.second_factor(speaker)) is None:
            # `ivr check` refuses a plan that could get here without one, but a fault withdraws a call's proofs.
            log.warning("nothing learned", reason="no_proof")
            return
        self._audience.tell(CallEvent("learn", speaker))
        if attempt is not None:
            work = partial(
                self.speakers.learning.learn, attempt, ruling, proof=proof, call_id=self.draft.result.call_id
            )
            self._services.background.submit("learn", work)

    async def transfer(self, target: str) -> bool:
        """Store the result and hand the caller over. Returns False if that failed and the caller is still here."""
        self._channel.check()
        draft = self.draft
        accepted = draft.result.decision == "accept"
        draft.record(transfer=target)
        transferred = False
        try:
            # With the store down a caller can still reach an agent, but not a place meant for the verified.
            if not await draft.commit() and accepted:
                raise CallAbortedError("store")
            transferred = await self._line.transfer(draft.result)
        finally:
            if not transferred:
                draft.record(transfer=None)
        return transferred

    def _settled(self, latency_s: float) -> None:
        self.draft.decision_s = latency_s
        if self._services.on_decided is not None:
            self._services.on_decided(latency_s)
