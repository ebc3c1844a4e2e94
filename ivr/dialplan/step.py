"""What every step has. The schema, `ivr check` and `ivr graph` know steps only through this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, ClassVar

from pydantic import BaseModel

from ivr.dialplan.call import Call
from ivr.dialplan.outcomes import Choice, Outcome
from ivr.dialplan.section import Section
from ivr.dialplan.speech import Speech
from ivr.dialplan.templates import Template
from ivr.files.yaml_files import Place


@dataclass(frozen=True, slots=True)
class Exits:
    """A step's `next`."""

    named: Mapping[str, str]

    def __contains__(self, outcome: str) -> bool:
        return outcome in self.named

    @property
    def offer_agent(self) -> bool:
        """Whether the caller may leave for an agent, because the plan has somewhere to send them."""
        return bool(self.after(Outcome.AGENT))

    def after(self, outcome: str) -> str | None:
        return None if outcome == Outcome.END else self.named.get(outcome, self.named.get(Outcome.ELSE))


class ProofMethod(Flag):
    """The ways in which a plan can establish who the caller is."""

    PROVE = auto()
    VOICE = auto()
    LOOKUP = auto()
    SITE_SECRET = auto()


@dataclass(frozen=True, slots=True)
class ProofRule:
    speaker: Template
    by: ProofMethod
    """In a step that gives proof, its kind. In one that needs proof, every kind that will do."""


class Step(Section):
    shorthand: ClassVar[str | None] = None
    """The setting that a bare value stands for, as in `say: Hello`."""
    outcomes: ClassVar[tuple[Outcome, ...]] = (Outcome.DONE,)
    optional_outcomes: ClassVar[tuple[Outcome | Choice, ...]] = ()
    """The outcomes that a plan need not handle."""
    any_outcome: ClassVar[bool] = False

    @classmethod
    def settings_from(cls, written: object) -> object:
        """Spell out the short forms."""
        # YAML reads an unquoted {variable} as a mapping with no values.
        unquoted = isinstance(written, Mapping) and len(written) == 1 and not any(written.values())
        if cls.shorthand is not None and (unquoted or not isinstance(written, Mapping)):
            return {cls.shorthand: written}
        return written or {}

    @classmethod
    def other_forms(cls, settings: dict[str, Any], definitions: dict[str, Any]) -> list[dict[str, Any]]:
        """The JSON Schemas of the short forms, given that of its `settings`."""
        if cls.shorthand is not None:
            return [{"allOf": [settings["properties"][cls.shorthand]], "not": {"type": "object"}}]
        return [] if cls.model_fields else [{"type": "null"}]

    async def run(self, call: Call, exits: Exits) -> Outcome | Choice:
        """Do the step. `exits` says which outcomes the plan handles, since some happen only where it does."""
        raise NotImplementedError

    def required_outcomes(self) -> tuple[Outcome, ...]:
        return self.outcomes

    def usual_outcome(self) -> Outcome:
        """What a plain `next: name` stands for."""
        return next(iter(self.required_outcomes() or self.outcomes), Outcome.ELSE)

    def can_end_in(self, outcome: str) -> bool:
        return self.any_outcome or outcome in self.outcomes or outcome in self.optional_outcomes

    def can_end_call(self, exits: Exits) -> bool:
        return not exits.named

    def sets(self) -> Mapping[str, tuple[str, ...]]:
        """The variables that it sets, each with those that it is made from."""
        return {}

    def secrets(self) -> tuple[str, ...]:
        """The variables that it sets to something secret."""
        return ()

    def disclosed(self) -> tuple[str, ...]:
        """The variables whose values it speaks, stores or puts where other programs log them."""
        return tuple(name for _, template in self.find(Template) for name in template.variables)

    def built_in_prompts(self) -> tuple[str, ...]:
        return ()

    def optional_prompts(self) -> tuple[str, ...]:
        """The built-in prompts that it leaves out where the plan has no fitting audio for them."""
        return ()

    def essential_speech(self) -> Speech:
        """What a caller must hear for the step to be sound. A tone cannot stand in for it."""
        return ()

    def marks(self) -> tuple[str, ...]:
        """The settings in use that make it give or need proof. Drawings and messages name them beside its kind."""
        return ()

    def verifies(self) -> bool:
        return False

    def asked_rate(self) -> float | None:
        """The false-accept rate that the site's calibration must support for this step."""
        return None

    def proves(self, outcome: str) -> ProofRule | None:
        return None

    def needs_proof(self) -> ProofRule | None:
        return None

    def mistakes(self, language: str, exits: Exits) -> Iterator[tuple[Place, str]]:
        """Faults that show only beside the rest of the plan."""
        return iter(())

    def find[T](self, kind: type[T]) -> Iterator[tuple[Place, T]]:
        """Every value of a kind in its settings, however deep."""
        return find(self, kind)


def find[T](value: object, kind: type[T], place: Place = ()) -> Iterator[tuple[Place, T]]:
    if isinstance(value, kind):
        yield place, value
    elif isinstance(value, BaseModel | Mapping):
        for key, inner in dict(value).items():
            yield from find(inner, kind, (*place, key))
    elif isinstance(value, tuple | list):
        for index, inner in enumerate(value):
            yield from find(inner, kind, (*place, index))
