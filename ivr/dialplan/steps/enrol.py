"""The step that records consent and speech, and makes a voiceprint of it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from random import Random
from typing import Literal

from pydantic import Field

from engine import Take
from engine.errors import EnrolmentError
from engine.policy import enrolment_strings
from engine.voices.voiceprint import TakeReport
from ivr.cdr.builder import AnswerRecord
from ivr.dialplan.built_in import is_english
from ivr.dialplan.call import Call
from ivr.dialplan.call.dialogue import ChallengeOutcome
from ivr.dialplan.call.threads import off_loop, with_model
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.speech import Part, Speech, built_in
from ivr.dialplan.step import Exits, ProofMethod, ProofRule, Step
from ivr.dialplan.steps.asking import ChallengeStep
from ivr.dialplan.steps.keys import Menu
from ivr.dialplan.templates import Filled
from ivr.files.yaml_files import Place
from ivr.result import WATCH_LIST
from ivr.speakers import MAX_CONSENT_LENGTH, ConflictError, NotFoundError, Proof

AGREE_KEY, DECLINE_KEY = "1", "2"
MIN_TAKE_S = 0.5
PASSPHRASE_TAKES = 3
MAX_TAKES = 12
LEAST_TO_LEARN = 3
"""How often each digit must be said in a language of which the engine has no model."""


class EnrolmentStep(Step):
    """What `enrol` and `listen` share."""

    speaker: Filled
    act: Literal["new", "add", "replace"] = "new"
    """`new` never touches an existing enrolment."""

    def needs_proof(self) -> ProofRule | None:
        return ProofRule(
            self.speaker, ProofMethod.PROVE | ProofMethod.SITE_SECRET if self.act == "new" else ProofMethod.PROVE
        )

    def proof(self, call: Call) -> Proof:
        return call.proofs.require(self.speaker.fill(call.variables), first_enrolment=self.act == "new")

    async def obstacle(self, call: Call) -> str | None:
        """Find out why the enrolment would be refused, if it would, before the caller is put to any trouble."""
        speaker = self.speaker.fill(call.variables)
        self.proof(call)
        try:
            await off_loop(call.speakers.enrolments.check, speaker, self.act)
        except ConflictError as error:
            return error.reason
        except NotFoundError:
            return "not_enrolled"
        return None

    async def store(
        self, call: Call, exits: Exits, takes: Sequence[Take], consent: str, *, passphrase: bool = False
    ) -> Outcome:
        speaker = self.speaker.fill(call.variables)
        try:
            await with_model(
                call.speakers.enrolments.enrol,
                speaker,
                takes,
                proof=self.proof(call),
                consent=consent[:MAX_CONSENT_LENGTH],
                actor=call.actor,
                act=self.act,
                passphrase=passphrase,
                plan=call.draft.result.plan,
            )
        except (EnrolmentError, ConflictError) as error:
            return self.refuse_watched(call, exits) if error.reason == WATCH_LIST else self.refuse(call, error.reason)
        return self.enrolled(call)

    def enrolled(self, call: Call) -> Outcome:
        call.draft.remark(speaker=self.speaker.fill(call.variables), reason=None)
        call.draft.flag("enrolled")
        return Outcome.DONE

    def refuse_watched(self, call: Call, exits: Exits) -> Outcome:
        call.draft.note_watch_list()
        outcome = self.refuse(call, WATCH_LIST)
        return Outcome.WATCH_LIST if Outcome.WATCH_LIST in exits else outcome

    def refuse(self, call: Call, reason: str) -> Outcome:
        call.draft.remark(speaker=self.speaker.fill(call.variables), reason=reason)
        return Outcome(reason) if reason in ("already_enrolled", "declined", "agent") else Outcome.FAILED


class Enrol(EnrolmentStep, ChallengeStep):
    """Ask for consent, take the caller's speech and enrol it. Proof of who they are must come first."""

    outcomes = (Outcome.DONE, Outcome.DECLINED, Outcome.ALREADY_ENROLLED, Outcome.FAILED)
    optional_outcomes = (Outcome.WATCH_LIST, Outcome.AGENT, Outcome.ERROR)

    consent: Speech = built_in("consent")
    """The caller presses 1 to agree and 2 to decline. Its wording is stored with the enrolment."""
    speech_s: float = Field(default=15, ge=4, le=60)
    """Ask until there is this much speech. A passphrase is said three times instead."""
    each_digit: int = Field(default=4, ge=2, le=6)
    """In digits mode, the strings have every digit this many times, so that the caller's own can be learned."""
    retries: int = Field(default=3, ge=0, le=10)
    """How many answers may be of no use."""

    def required_outcomes(self) -> tuple[Outcome, ...]:
        return tuple(name for name in self.outcomes if name != Outcome.ALREADY_ENROLLED or self.act == "new")

    def essential_speech(self) -> tuple[Part, ...]:
        return (*super().essential_speech(), *self.consent)

    def built_in_prompts(self) -> tuple[str, ...]:
        asking_again = ("new_words", "no_input", "no_input_again", "no_match", "no_match_again")
        return (*super().built_in_prompts(), *asking_again, *self._follow_up_names())

    def optional_prompts(self) -> tuple[str, ...]:
        return (*super().optional_prompts(), *(["wrong_digits"] if self.mode == "digits" else []))

    def mistakes(self, language: str, exits: Exits) -> Iterator[tuple[Place, str]]:
        yield from super().mistakes(language, exits)
        if self.mode == "digits" and self.each_digit < LEAST_TO_LEARN and not is_english(language):
            yield ("each_digit",), f"digits in {language!r} are learned from the caller; give {LEAST_TO_LEARN} or more"

    async def run(self, call: Call, exits: Exits) -> Outcome:
        if obstacle := await self.obstacle(call):
            return self.refuse(call, obstacle)
        choices = {AGREE_KEY: "", DECLINE_KEY: ""} | ({Outcome.AGENT: Outcome.ELSE} if exits.offer_agent else {})
        choice = await Menu.model_construct(say=self.consent, type_ahead=False).run(call, Exits(choices))
        if choice != AGREE_KEY:
            return self.refuse(call, "agent" if choice == "agent" else "declined")
        consent = f"{call.actor} pressed {AGREE_KEY} after: {(await call.dialogue.prompt(self.consent)).text}"

        takes = await self._takes(call, exits)
        if isinstance(takes, str):
            return self.refuse(call, takes)
        return await self.store(call, exits, takes, consent, passphrase=self.own_passphrase)

    async def _takes(self, call: Call, exits: Exits) -> list[Take] | str:
        """Ask for answers until there are enough. If that fails, returns the reason."""
        takes: dict[Take, float] = {}
        random = call.random()
        strings = enrolment_strings(self.digits, self.each_digit, random) if self.mode == "digits" else []
        preface: Speech = ()
        silent, wrong = 0, 0
        while strings or not self._has_enough(takes):
            if silent + wrong > self.retries:
                return "wrong_words" if wrong >= silent else "not_enough_speech"
            follow_up = tuple(part for name in self._follow_up_names() for part in built_in(name))
            digits = _shuffled(strings[0], random) if strings else None
            request = await self.request(call, preface, instead=follow_up if takes else None, digits=digits)
            if request.words != digits:  # A load test's recordings have strings of their own.
                strings = []
            recording = call.dialogue.recording(self.max_answer_s)
            heard = await call.dialogue.hear(request, recording, offer_agent=exits.offer_agent)
            if heard is ChallengeOutcome.AGENT:
                return "agent"
            if heard is ChallengeOutcome.HELD:
                preface = ()
                continue
            take = recording.take(request.words)
            report = await with_model(lambda take: call.speakers.engine.inspect(take), take)
            preface = call.dialogue.hint(report.hint)
            outcome = "too_short" if report.speech_s < MIN_TAKE_S else "taken" if report.words_ok else "wrong_words"
            self._note(call, report, outcome)
            if outcome == "too_short":
                silent += 1
                preface = built_in("no_input") + preface
            elif outcome == "wrong_words":
                wrong += 1
                plainer = call.dialogue.optional("wrong_digits") if self.mode == "digits" else ()
                preface = (plainer or built_in("new_words")) + preface
            else:
                takes[take] = report.speech_s
                strings = strings[1:]
                if not strings and self._has_enough(takes) and (strings := await self._drop_misread(call, takes)):
                    wrong += len(strings)
                    preface = built_in("new_words") + preface
        return list(takes)

    def _note(self, call: Call, report: TakeReport, outcome: str) -> None:
        answer = AnswerRecord(
            step=call.step,
            at_s=call.age_s,
            speaker=self.speaker.fill(call.variables),
            mode=self.mode,
            speech_s=report.speech_s,
            hint=report.hint,
            outcome=outcome,
        )
        call.record.add_answer(answer)

    def _has_enough(self, takes: dict[Take, float]) -> bool:
        """`takes` has the seconds of speech in each."""
        if self.own_passphrase:
            return len(takes) >= PASSPHRASE_TAKES
        return len(takes) >= MAX_TAKES or sum(takes.values()) >= self.speech_s

    async def _drop_misread(self, call: Call, takes: dict[Take, float]) -> list[str]:
        """Outside English only the other takes show which say wrong digits. Take those out, and give their strings."""
        if self.mode != "digits" or is_english(call.dialogue.language):
            return []
        said = list(takes)
        misread = [said[place] for place in await with_model(lambda: call.speakers.engine.wrong_takes(said))]
        for take in misread:
            del takes[take]
        return [take.text or "" for take in misread]

    def _follow_up_names(self) -> tuple[str, ...]:
        return ("passphrase_again",) if self.own_passphrase else ("tell_more",) if self.mode == "free" else ()

    def _request_name(self) -> str:
        return "choose_passphrase" if self.own_passphrase else super()._request_name()


def _shuffled(digits: str, random: Random) -> str:
    """A new order each time that a string is asked for, with no digit twice in a row if that is easily found."""
    orders = ("".join(random.sample(digits, len(digits))) for _ in range(50))
    return next((order for order in orders if all(one != other for one, other in pairwise(order))), digits)
