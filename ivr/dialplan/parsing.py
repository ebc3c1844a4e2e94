"""From YAML data to a plan. It goes on past each mistake, so that one run finds them all."""

import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from ivr.dialplan.languages import LANGUAGE_CODE, LanguageChoice
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.plan import Heading, Input, Plan, PlanNode, ValidationIssue, within
from ivr.dialplan.recordings import with_recordings
from ivr.dialplan.section import Section
from ivr.dialplan.speech import Part
from ivr.dialplan.step import Exits, Step
from ivr.dialplan.steps import STEPS
from ivr.dialplan.templates import HOLE, Template
from ivr.dialplan.wording import PromptRenderer
from ivr.files.suggestions import explain, suggestion
from ivr.files.yaml_files import Place
from ivr.prompts import Prompts

BESIDE_A_STEP = ("next", "language")


class Broken(Step):
    """Holds the place of a step that could not be read, so that its mistake causes no others."""

    outcomes = ()
    any_outcome = True

    into: tuple[str, ...] = ()

    def can_end_call(self, exits: Exits) -> bool:
        return True

    def sets(self) -> Mapping[str, tuple[str, ...]]:
        return dict.fromkeys(self.into, ())


def parse_plan(
    data: object, path: Path, prompts: Prompts, mistakes: list[ValidationIssue]
) -> tuple[Plan, Heading] | None:
    if not isinstance(data, Mapping):
        mistakes.append(ValidationIssue((), "a plan has keys with values, beginning with `name`, `start` and `steps`"))
        return None
    heading = _validated(Heading, data, (), mistakes)
    if heading is None:
        return None
    language = _language(heading.language, heading, ("language",), mistakes)
    heading, awaited = with_recordings(heading, path.parent, mistakes)
    plan = Plan(
        path=path,
        name=heading.name or path.stem,
        numbers=heading.numbers,
        inputs=heading.inputs,
        start=heading.start or next(iter(heading.steps)),
        on_hangup=heading.on_hangup,
        on_error=heading.on_error,
        max_hold_s=heading.max_hold_s,
        nodes={
            name: _node(written, ("steps", name), heading, language, mistakes)
            for name, written in heading.steps.items()
        },
        wording=PromptRenderer(prompts, path.parent, heading.prompts, heading.voices),
    )
    plan.wording.files += awaited
    return plan, heading


def _validated[Model: Section](
    model: type[Model], written: object, place: Place, mistakes: list[ValidationIssue]
) -> Model | None:
    """If unknown keys are its only fault, the model is made without them."""
    try:
        return model.model_validate(written)
    except ValidationError as error:
        mistakes += within(
            place, explain(error, model.model_fields, [*Part.model_fields, *Input.model_fields, "barge_in"])
        )
    if isinstance(written, Mapping):
        try:
            return model.model_validate({key: value for key, value in written.items() if key in model.model_fields})
        except ValidationError:
            pass
    return None


def _node(
    written: object, place: Place, heading: Heading, language: LanguageChoice, mistakes: list[ValidationIssue]
) -> PlanNode:
    keys = {written: None} if isinstance(written, str) else written
    if not isinstance(keys, Mapping):
        mistakes.append(
            ValidationIssue(place, f"step {place[-1]!r} needs a kind, indented under it, such as say: Hello")
        )
        keys = {}
    kind = _kind(keys, place, mistakes)
    step = None if kind is None else _step(kind, keys[kind], (*place, kind), heading, mistakes)
    if step is None:
        intos = [settings.get("into") for settings in keys.values() if isinstance(settings, Mapping)]
        names = [name for into in intos for name in (into if isinstance(into, Mapping) else [str(into)])]
        step = Broken.model_construct(into=tuple(names))
    if "language" in keys:
        language = _language(keys["language"], heading, (*place, "language"), mistakes)
    return PlanNode(
        kind=kind or "", step=step, exits=_exits(keys.get("next"), step, (*place, "next"), mistakes), language=language
    )


def _language(written: object, heading: Heading, place: Place, mistakes: list[ValidationIssue]) -> LanguageChoice:
    try:
        template = Template.parse(written)
        if template.outline != HOLE and not re.fullmatch(LANGUAGE_CODE, template.outline):
            raise ValueError('expected a code such as en, en-GB or fr, or one variable such as "{language}"')
        if template.variables and not heading.languages:
            raise ValueError("list what the variable can be at the top of the plan, as in languages: [en, es]")
    except ValueError as error:
        mistakes.append(ValidationIssue(place, f"language: {error}"))
        template = Template.parse("en")
    return LanguageChoice(template, heading.languages if template.variables else (template.outline,))


def _kind(keys: Mapping[str, object], place: Place, mistakes: list[ValidationIssue]) -> str | None:
    kind = next((key for key in keys if key in STEPS), None)
    others = [key for key in keys if key != kind and key not in BESIDE_A_STEP]
    for key in others:
        if kind is None:
            message = f"unknown step {key!r}; {suggestion(key, STEPS)}"
        elif key in STEPS[kind].model_fields:
            message = f"`{key}` is a setting of `{kind}`; put it inside, as in {kind}: {{{key}: ...}}"
        elif key in STEPS:
            message = f"a step does one thing, and this has `{kind}` and `{key}`; make two and join them with `next`"
        else:
            message = f"unknown key {key!r}; {suggestion(key, BESIDE_A_STEP)}"
        mistakes.append(ValidationIssue((*place, key), message))
    if keys and kind is None and not others:
        mistakes.append(ValidationIssue(place, f"step {place[-1]!r} does nothing; give it one of {', '.join(STEPS)}"))
    return kind


def _step(kind: str, written: object, place: Place, heading: Heading, mistakes: list[ValidationIssue]) -> Step | None:
    model = STEPS[kind]
    settings = model.settings_from(written)
    if not isinstance(settings, Mapping):
        example = ", ".join(f"{name}: ..." for name, field in model.model_fields.items() if field.is_required())
        mistakes.append(ValidationIssue(place, f"`{kind}` takes keys with values; write {kind}: {{{example}}}"))
        return None
    if "next" in settings:
        mistakes.append(
            ValidationIssue((*place, "next"), f"`next` goes beside `{kind}`, not inside it; indent it less")
        )
        return None
    if "shadow" in model.model_fields:
        settings = {"shadow": heading.shadow, **settings}
    return _validated(model, settings, place, mistakes)


def _exits(written: object, step: Step, place: Place, mistakes: list[ValidationIssue]) -> Exits:
    if isinstance(written, str):
        return Exits({step.usual_outcome(): written})
    if not isinstance(written, Mapping | None):
        mistakes.append(
            ValidationIssue(place, f"next: expected a step's name, or outcomes as in {{done: a, {Outcome.ELSE}: b}}")
        )
    named = written if isinstance(written, Mapping) else {}
    for outcome, name in named.items():
        if not isinstance(name, str):
            mistakes.append(
                ValidationIssue((*place, outcome), f"{outcome}: expected a step's name, after a colon and a space")
            )
    return Exits({outcome: name for outcome, name in named.items() if isinstance(name, str)})
