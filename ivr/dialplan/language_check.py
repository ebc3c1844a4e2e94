"""The mistakes that a plan can make when its language is a variable."""

from collections.abc import Iterator

from ivr.dialplan.languages import base_of, closest
from ivr.dialplan.plan import CALL_VARIABLES, Heading, Plan, ValidationIssue
from ivr.dialplan.speech import Part
from ivr.dialplan.step import find
from ivr.dialplan.templates import Template
from ivr.files.suggestions import suggestion
from ivr.files.yaml_files import Place


def language_mistakes(plan: Plan, heading: Heading) -> Iterator[ValidationIssue]:
    known = [*plan.inputs, *CALL_VARIABLES, *(name for node in plan.nodes.values() for name in node.step.sets())]
    choosers: set[str] = set()
    for name, node in plan.nodes.items():
        for variable in node.language.written.variables:
            choosers.add(variable)
            if variable not in known:
                own = "language" in heading.steps[name]
                message = (
                    f"unknown variable {variable!r}; declare it under `inputs`, or else {suggestion(variable, known)}"
                )
                yield ValidationIssue(("steps", name, "language") if own else ("language",), message)
        for inner, part in node.step.find(Part):
            if lack := _lack(part, node.language.possible):
                yield ValidationIssue(("steps", name, node.kind, *inner), lack)
    for place, code in _fixed_values(plan, choosers):
        if closest(code, heading.languages) is None:
            yield ValidationIssue(place, f"{code!r} is not among `languages`; {suggestion(code, heading.languages)}")


def _lack(part: Part, languages: tuple[str, ...]) -> str | None:
    """A lone version is meant for every caller, as in a menu of languages. So is a recording with no `text`."""
    if part.versions is not None:
        missing = [code for code in languages if len(part.versions) > 1 and not closest(code, part.versions)]
        return f"this has no version in {', '.join(missing)}; add one" if missing else None
    if len(set(map(base_of, languages))) > 1 and any(map(str.isalpha, part.written)):
        example = ", ".join(f"{code}: ..." for code in languages)
        return f"this text would be the same in every language; write {{{example}}}"
    return None


def _fixed_values(plan: Plan, variables: set[str]) -> Iterator[tuple[Place, str]]:
    for name in variables & plan.inputs.keys():
        if plan.inputs[name].default:
            yield ("inputs", name), plan.inputs[name].default
    for name, node in plan.nodes.items():
        for inner, value in find(node.step, Template) if node.kind == "set" else ():
            if inner[0] in variables and not value.variables:
                yield ("steps", name, node.kind, *inner), value.outline
