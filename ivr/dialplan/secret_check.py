"""The mistakes that a plan can make with secrets: disclosing one, or passing a PIN off as a one-use code."""

import re
from collections.abc import Iterable, Iterator

from ivr.dialplan.flow_check import reached
from ivr.dialplan.plan import Plan, ValidationIssue
from ivr.dialplan.step import find
from ivr.dialplan.steps.keys import Collect
from ivr.dialplan.steps.lookup import Lookup
from ivr.dialplan.templates import Template

LEAST_CODE_DIGITS = 6
_LASTING_SECRET = re.compile(r"(?<![a-z])(t?pin(code)?|nip|password|geheimzahl)(?![a-z])", re.IGNORECASE)
_HARMLESS = re.compile(r"https?://[^/ ]*|one[-_ ]?(time|use)[-_ ]?(pin|password)", re.IGNORECASE)
"""A host's name says nothing about the secret, and some banks call their codes one-time passwords."""


def secret_mistakes(plan: Plan) -> Iterator[ValidationIssue]:
    declared = [name for name, rule in plan.inputs.items() if rule.secret]
    typed = [name for node in plan.nodes.values() for name in node.step.secrets()]
    secret = _with_copies(plan, declared + typed)
    for name, node in plan.nodes.items():
        for variable in sorted(secret.intersection(node.step.disclosed())):
            yield ValidationIssue(
                ("steps", name, node.kind),
                f"{variable!r} is secret, and here it would be heard or logged; send it in a look-up's `body`",
            )
        if isinstance(node.step, Lookup) and node.step.first_enrolment:
            code = node.step.first_enrolment.one_use_code.variables[0]
            for doubt in _doubts(plan, node.step, code):
                yield ValidationIssue(
                    ("steps", name, node.kind, "first_enrolment"),
                    f"{code!r} cannot stand as a one-use code, since {doubt}. "
                    "A PIN will not do here: its thief could enrol, and would then have both factors",
                )


def _with_copies(plan: Plan, variables: Iterable[str]) -> set[str]:
    copies: dict[str, list[str]] = {}
    for node in plan.nodes.values():
        for variable, sources in node.step.sets().items():
            for source in sources:
                copies.setdefault(source, []).append(variable)
    return reached(variables, lambda name: copies.get(name, ()))


def _doubts(plan: Plan, lookup: Lookup, code: str) -> Iterator[str]:
    """Only the site knows that its code works once. These are the signs in a plan that it does not."""
    if code not in lookup.sent():
        yield "this look-up does not send it in its `body` or `headers`"
    if code in plan.inputs:
        yield "it is an input; ask the caller for it with `collect`"
    wording = [code, lookup.url.outline]
    for place, value in find(lookup.body, Template):
        wording += [*map(str, place), value.outline]
    same = _with_copies(plan, [code])
    for name, node in plan.nodes.items():
        step = node.step
        if code in step.sets():
            if not isinstance(step, Collect) or not step.secret or step.digits.shortest < LEAST_CODE_DIGITS:
                yield f"step {name!r} is not a `collect` with `secret: true` and at least {LEAST_CODE_DIGITS} digits"
            else:
                wording += [template.outline for _, template in find(step.say, Template)]
        if isinstance(step, Lookup) and step.confirms:
            if same & step.sent():
                yield f"step {name!r} uses it as a lasting second factor"
            elif step.url.outline == lookup.url.outline:
                yield f"step {name!r} checks a lasting second factor at the same URL"
    if found := _LASTING_SECRET.search(_HARMLESS.sub("", " ".join(wording))):
        yield f"its name, its question or its look-up says {found[0]!r}"
