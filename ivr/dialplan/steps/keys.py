"""Steps that speak and take keys."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from ivr.dialplan.call import Call
from ivr.dialplan.call.dialogue import AGENT_KEY, MAX_REPEATS, REPEAT_KEY
from ivr.dialplan.call.turns import CallEvent, ExpectedEntry
from ivr.dialplan.outcomes import Choice, Outcome
from ivr.dialplan.speech import Escalation, Part, Speech, built_in
from ivr.dialplan.step import Exits, Step
from ivr.dialplan.templates import Name, Pattern
from ivr.files.yaml_files import Place
from ivr.media.errors import CallOnHoldError
from ivr.media.player import NOTHING, BargeIn

MAX_DIGITS = 32
SCREEN_TIMEOUTS_S = {"digits": 60.0, "menu": 20.0}
"""On a screen no key arrives until the whole entry is typed, corrected and sent, so we wait at least this long."""

_SWITCHED = dict.fromkeys(("true", "yes", "on"), "any") | dict.fromkeys(("false", "no", "off"), "off")
Interruptible = Annotated[
    BargeIn,
    BeforeValidator(
        lambda value: _SWITCHED.get(str(value).lower(), value),
        json_schema_input_type=BargeIn | Literal["yes", "no", "on"] | bool,
    ),
]
Seconds = Annotated[float, Field(gt=0, le=60)]


class Length(NamedTuple):
    shortest: int
    longest: int

    @classmethod
    def parse(cls, value: object) -> Length:
        match = re.fullmatch(r"(\d{1,3})(?: *[-\N{EN DASH}] *(\d{1,3}))?", str(value))
        if match is None or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= MAX_DIGITS:
            raise ValueError(f"give a count such as 4 or a range such as 4-12, from 1 to {MAX_DIGITS}")
        return cls(int(match[1]), int(match[2] or match[1]))


Lengths = Annotated[Length, PlainValidator(Length.parse), WithJsonSchema({"type": ["integer", "string"]})]


class Say(Step):
    """Speak to the caller. With no `next`, the call then ends."""

    shorthand = "text"

    text: Speech
    barge_in: Interruptible = "any"
    """What lets the caller cut in: any, key, speech or off."""

    @classmethod
    def settings_from(cls, written: object) -> object:
        """`say: {audio: hello.wav, barge_in: off}` has the keys of one part beside its own."""
        settings = super().settings_from(written)
        if not isinstance(settings, Mapping) or settings.keys() <= cls.model_fields.keys():
            return settings
        own = {key: settings[key] for key in ("barge_in", "next") if key in settings}
        return own | {"text": {key: value for key, value in settings.items() if key not in own}}

    @classmethod
    def other_forms(cls, settings: dict[str, Any], definitions: dict[str, Any]) -> list[dict[str, Any]]:
        part = definitions[Part.__name__]
        beside = part | {"properties": settings["properties"] | part["properties"]}
        return [*super().other_forms(settings, definitions), beside]

    def required_outcomes(self) -> tuple[Outcome, ...]:
        return ()

    async def run(self, call: Call, exits: Exits) -> Outcome:
        await call.dialogue.say(await call.dialogue.prompt(self.text), self.barge_in)
        return Outcome.DONE


class Question(Step):
    say: Speech
    """The question. `*` repeats it."""
    timeout_s: Seconds = 6
    """How long to wait for the first key."""
    tries: int = Field(default=3, ge=1, le=10)
    no_input: Escalation = (built_in("no_input"), built_in("no_input_again"))
    """Said before asking again after silence. In a list, each is for one more try."""
    no_match: Escalation = (built_in("no_match"), built_in("no_match_again"))
    """The same, after an entry that is not valid."""
    barge_in: Interruptible = "key"
    type_ahead: bool = True
    """Whether keys typed before this step count."""

    def wanted(self, exits: Exits) -> ExpectedEntry:
        raise NotImplementedError

    async def entry(self, call: Call, first: str) -> str:
        """The rest of an entry that began with `first`."""
        return first

    def shown(self, entry: str) -> str:
        return entry

    async def ask(self, call: Call, exits: Exits, is_valid: Callable[[str], bool]) -> tuple[Outcome, str]:
        """Ask until an entry is valid or the tries run out. Returns the outcome, and the entry if it is `done`."""
        dialogue = call.dialogue
        if not self.type_ahead:
            dialogue.drop_keys()
        question = await dialogue.prompt(self.say)
        wanted = self.wanted(exits)
        timeout_s = max(self.timeout_s, SCREEN_TIMEOUTS_S[wanted.kind] * dialogue.has_screen)
        faults: list[Outcome] = []
        preface, repeats = NOTHING, 0
        while True:
            try:
                async with dialogue.asking(preface + question, self.barge_in, wanted):
                    first = await dialogue.key(timeout_s)
                    entry = "" if first is None else await self.entry(call, first)
            except CallOnHoldError:
                preface = NOTHING
                continue
            if first is not None:
                dialogue.tell(CallEvent("keys", self.shown(entry)))
            if is_valid(entry):
                return Outcome.DONE, entry
            if entry == AGENT_KEY and exits.offer_agent:
                return Outcome.AGENT, ""
            if entry == REPEAT_KEY and repeats < MAX_REPEATS:
                preface, repeats = NOTHING, repeats + 1
                continue
            fault = Outcome.NO_INPUT if first is None else Outcome.NO_MATCH
            faults.append(fault)
            dialogue.drop_keys()
            if len(faults) == self.tries:
                return fault, ""
            prefaces = self.no_input if first is None else self.no_match
            preface = await dialogue.prompt(prefaces[min(faults.count(fault), len(prefaces)) - 1])


class Collect(Question):
    """Ask for digits and keep them in a variable."""

    outcomes = (Outcome.DONE, Outcome.NO_INPUT, Outcome.NO_MATCH)
    optional_outcomes = (Outcome.AGENT,)

    into: Name
    digits: Lengths = Length(1, MAX_DIGITS)
    """How many: 4, or 4-12."""
    terminator: Literal["#", "*", "none"] = "#"
    pattern: Pattern | None = None
    """A regular expression that the whole entry must match."""
    key_timeout_s: Seconds = 4
    """How long a pause between keys ends the entry."""
    secret: bool = False
    """Never shown, spoken or put in a URL."""

    def sets(self) -> Mapping[str, tuple[str, ...]]:
        return {self.into: ()}

    def secrets(self) -> tuple[str, ...]:
        return (self.into,) if self.secret else ()

    def shown(self, entry: str) -> str:
        return "(secret)" if self.secret else entry

    def wanted(self, exits: Exits) -> ExpectedEntry:
        terminator = "" if self.terminator == "none" else self.terminator
        least, most = self.digits
        return ExpectedEntry(kind="digits", secret=self.secret, least=least, most=most, terminator=terminator)

    async def entry(self, call: Call, first: str) -> str:
        # With no terminator, only a pause can end a short entry.
        patient = call.dialogue.has_screen and self.terminator != "none"
        timeout_s = SCREEN_TIMEOUTS_S["digits"] if patient else self.key_timeout_s
        entry = ""
        key: str | None = first
        while key is not None and key != self.terminator:
            if key == REPEAT_KEY:
                return key
            entry += key
            if len(entry) == self.digits.longest:
                call.dialogue.forgive("*" if self.terminator == "*" else "#")
                break
            key = await call.dialogue.key(timeout_s)
        return entry

    async def run(self, call: Call, exits: Exits) -> Outcome:
        outcome, call.variables[self.into] = await self.ask(call, exits, self._is_valid)
        return outcome

    def _is_valid(self, entry: str) -> bool:
        matches = self.pattern is None or re.fullmatch(self.pattern, entry) is not None
        return entry.isdecimal() and len(entry) >= self.digits.shortest and matches


class Menu(Question):
    """Ask for one key. The keys that `next` names are the choices."""

    shorthand = "say"
    outcomes = (Outcome.NO_INPUT, Outcome.NO_MATCH)
    optional_outcomes = (Outcome.AGENT, *map(Choice, "0123456789*#"))

    def usual_outcome(self) -> Outcome:
        return Outcome.ELSE

    def wanted(self, exits: Exits) -> ExpectedEntry:
        keys = (key for key in "1234567890*#" if key in exits or (key == AGENT_KEY and exits.offer_agent))
        return ExpectedEntry(kind="menu", keys="".join(keys))

    def mistakes(self, language: str, exits: Exits) -> Iterator[tuple[Place, str]]:
        if not any(len(outcome) == 1 for outcome in exits.named):
            yield (), f"this menu has no choices; name them as in next: {{1: sales, 2: support, {Outcome.ELSE}: agent}}"

    async def run(self, call: Call, exits: Exits) -> Outcome | Choice:
        outcome, key = await self.ask(call, exits, lambda entry: len(entry) == 1 and entry in exits)
        call.dialogue.forgive("#")
        return Choice(key) if key else outcome
