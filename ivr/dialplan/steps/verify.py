"""The step that asks the caller to speak and decides who they are."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Literal, get_args

from engine.deciding.serving import Lack
from engine.deciding.verdict import Verdict
from ivr.dialplan.call import Call
from ivr.dialplan.call.dialogue import ChallengeOutcome
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.speech import Speech, built_in
from ivr.dialplan.step import Exits, ProofMethod, ProofRule
from ivr.dialplan.steps.asking import ChallengeStep
from ivr.dialplan.steps.attempting import run_attempt, scoring_for
from ivr.dialplan.steps.deciding import ALWAYS_POSSIBLE, VerificationStep
from ivr.files.yaml_files import Place
from ivr.media.speech_sinks import ScoringSink
from ivr.speakers import Attempt
from ivr.speakers.decisions import DecisionResult, TerminationCause


class Verify(VerificationStep, ChallengeStep):
    """Verify the caller's voice against a speaker's enrolment."""

    outcomes = ALWAYS_POSSIBLE
    optional_outcomes = (
        Outcome.NOT_ENROLLED,
        Outcome.NO_PASSPHRASE,
        Outcome.NO_DIGITS,
        Outcome.WATCH_LIST,
        Outcome.AGENT,
        Outcome.SHADOW,
    )

    learn: bool = False
    """Add the speech of an accepted caller to their enrolment. A second factor must have passed before this step."""

    def speech_mode(self) -> Literal["digits", "phrase", "free"]:
        return self.mode

    def possible_lack(self) -> Lack | None:
        return "no_passphrase" if self.own_passphrase else "no_digits" if self.mode == "digits" else None

    def built_in_prompts(self) -> tuple[str, ...]:
        return (*super().built_in_prompts(), "more", "new_words", "second_trial", "no_input")

    def marks(self) -> tuple[str, ...]:
        return ("learn",) if self.learn else ()

    def needs_proof(self) -> ProofRule | None:
        return ProofRule(self.speaker, ProofMethod.PROVE | ProofMethod.LOOKUP) if self.learn else None

    def mistakes(self, language: str, exits: Exits) -> Iterator[tuple[Place, str]]:
        yield from super().mistakes(language, exits)
        if Outcome.ELSE in exits and Outcome.REJECT in exits and Outcome.ACCEPT not in exits and not self.shadow:
            yield (), "`else` takes errors and locked accounts the same way as `accept`; name `accept` in `next`"
        for lack in get_args(Lack):
            if lack in exits and lack != self.possible_lack():
                yield ("mode",), f"with these settings the step never ends in `{lack}`; take that out of `next`"
        if self.learn and self.mode == "free":
            yield ("learn",), "a recording passes `free` mode, so nothing may be learned in it; use digits or a phrase"

    async def run(self, call: Call, exits: Exits) -> Outcome:
        return await self.decide(call, exits)

    async def attempt(self, call: Call, exits: Exits, speaker: str) -> Outcome:
        attempt = await self.prepare(call, exits, speaker, self.policy(call.dialogue.language))
        scoring, conclude = scoring_for(call, attempt), partial(self.conclude, call, exits, speaker, attempt=attempt)
        verdicts = self._verdicts(call, scoring, exits)
        return await run_attempt(call, call.step, attempt, scoring, verdicts, conclude, TerminationCause.AGENT)

    def conclude(
        self, call: Call, exits: Exits, speaker: str, ruling: DecisionResult, attempt: Attempt | None = None
    ) -> Outcome:
        outcome = super().conclude(call, exits, speaker, ruling, attempt)
        if self.learn:
            call.learn(speaker, ruling, attempt)
        return outcome

    async def _verdicts(self, call: Call, scoring: ScoringSink, exits: Exits) -> AsyncIterator[Verdict]:
        """Yield the verdict on each answer, until one has a decision or the caller leaves for an agent."""
        preface: Speech = ()
        while True:
            request = await self.request(call, preface)
            scoring.begin(request.words, self.max_answer_s)
            heard = await call.dialogue.hear(request, scoring, offer_agent=exits.offer_agent)
            if heard is ChallengeOutcome.AGENT:
                return
            # What was said before a hold is judged, or a hold would buy another chance to be accepted early.
            # The words are drawn anew, or it would buy the time to fake them.
            if heard is ChallengeOutcome.HELD and not call.dialogue.spoke:
                preface = ()
                continue
            yield (verdict := await scoring.verdict())
            if verdict.ask is None:
                return
            silent = verdict.ask == "more" and not call.dialogue.spoke
            preface = built_in("no_input" if silent else verdict.ask) + call.dialogue.hint(verdict.hint)
