"""A dialplan: its heading as written, and the whole of it ready to run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from engine.errors import InputError
from ivr.dialplan.languages import Language, LanguageChoice
from ivr.dialplan.section import Section
from ivr.dialplan.speech import Speech, listed
from ivr.dialplan.step import Exits, Step
from ivr.dialplan.templates import Name, Text
from ivr.dialplan.wording import PromptRenderer
from ivr.files.suggestions import suggestion
from ivr.files.yaml_files import Place
from ivr.media.channel import MAX_HOLD_S

MAX_STEPS = 2000
CALL_VARIABLES = ("caller", "dialled", "transport", "call_id", "switch_id", "decision", "reason", "watch_list")
"""Every call has these."""


class Input(Section):
    default: Text = ""
    required: bool = False
    """A call without it goes to `on_error`, and `POST /calls` without it is refused."""
    secret: bool = False


def _declared(written: object) -> object:
    if isinstance(written, Mapping):
        return {name: {"default": rule} if isinstance(rule, str) else rule or {} for name, rule in written.items()}
    names = listed(written)
    return dict.fromkeys(names, Input()) if all(isinstance(name, str) for name in names) else written


class Heading(Section):
    name: Annotated[Text, StringConstraints(pattern=r"^[^\x00-\x1f]{1,64}$")] | None = None
    """Dial this, or give it to `POST /calls`. The default is the file's name."""
    description: Text = ""
    numbers: Annotated[tuple[Text, ...], BeforeValidator(listed, json_schema_input_type=Text | list[Text])] = ()
    """The dialled numbers that pick this plan."""
    inputs: Annotated[
        dict[Name, Input], BeforeValidator(_declared, json_schema_input_type=list[str] | dict[str, Input | Text | None])
    ] = Field(default_factory=dict)
    """The variables that `POST /calls`, a switch's parameters or `X-` headers may set."""
    language: Any = Field(default="en", json_schema_extra={"type": "string"})
    """A code such as en or fr-CA, or a variable that has one, as in "{language}"."""
    languages: Annotated[tuple[Language, ...], BeforeValidator(listed, json_schema_input_type=str | list[str])] = ()
    """The languages that a variable may choose. The first is spoken while it has none of them."""
    voices: dict[Language, Text] = Field(default_factory=dict)
    """A Piper voice, by name or path, for each language."""
    recordings: dict[Language, Text] = Field(default_factory=dict)
    """For each language, a folder with recordings of built-in prompts. `ivr prompts` lists their names and texts."""
    prompts: dict[Language, dict[str, Speech]] = Field(default_factory=dict)
    """Replacements for built-in prompts, by language and name."""
    shadow: bool = False
    """Record decisions without acting on them or locking anybody."""
    max_hold_s: float = Field(default=MAX_HOLD_S, ge=0, le=3600)
    """How long a call may be on hold in all. The plan's clocks stop meanwhile, and after it the call ends."""
    start: Text | None = None
    """The default is the first step."""
    on_hangup: Text | None = None
    """Where to go once the caller has hung up. It runs until a step needs the caller."""
    on_error: Text | None = None
    """Where to go after a fault that no step's `next` handles."""
    steps: dict[str, Any] = Field(min_length=1, max_length=MAX_STEPS)


@dataclass(frozen=True, slots=True)
class PlanNode:
    kind: str
    step: Step
    exits: Exits
    language: LanguageChoice


@dataclass(frozen=True)
class Plan:
    path: Path
    name: str
    numbers: tuple[str, ...]
    inputs: Mapping[str, Input]
    start: str
    on_hangup: str | None
    on_error: str | None
    max_hold_s: float
    nodes: Mapping[str, PlanNode]
    wording: PromptRenderer

    @cached_property
    def verifies(self) -> bool:
        return any(node.step.verifies() for node in self.nodes.values())

    @property
    def rates(self) -> dict[str, float]:
        """The false-accept rate of each step that has one."""
        return {name: rate for name, node in self.nodes.items() if (rate := node.step.asked_rate())}

    @property
    def entrances(self) -> dict[str, str]:
        """The steps that a call can come to from nowhere, by the key that names them."""
        named = {"start": self.start, "on_hangup": self.on_hangup, "on_error": self.on_error}
        return {key: name for key, name in named.items() if name is not None}

    def missing_inputs(self, given: Mapping[str, str]) -> list[str]:
        return [name for name, declared in self.inputs.items() if declared.required and not given.get(name)]

    def check_inputs(self, variables: Mapping[str, str]) -> None:
        """Raise `InputError` unless a call of this plan can be ordered with these."""
        for name in variables:
            if name not in self.inputs:
                raise InputError(f"plan {self.name!r} has no input {name!r}; {suggestion(name, self.inputs)}")
        if missing := self.missing_inputs(variables):
            raise InputError(f"plan {self.name!r} needs the input {missing[0]!r}")


@dataclass(frozen=True, slots=True)
class ValidationIssue:
    place: Place
    message: str
    fatal: bool = True
    """A mistake that is not fatal is a warning."""
    unspoken: bool = False
    """A text has no audio on this machine. The plan can be simulated here, but not served."""


def within(place: Place, faults: Iterable[tuple[Place, str]]) -> list[ValidationIssue]:
    return [ValidationIssue((*place, *inner), message) for inner, message in faults]
