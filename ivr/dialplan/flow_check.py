"""The mistakes that lie in the paths through a plan: its outcomes, loops, variables and proofs."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.plan import CALL_VARIABLES, Plan, PlanNode, ValidationIssue, within
from ivr.dialplan.step import ProofMethod, ProofRule
from ivr.dialplan.templates import Template
from ivr.files.suggestions import suggestion
from ivr.files.yaml_files import Place

_WAYS_TO_PROVE = {
    ProofMethod.PROVE: "`done` from a `prove` step",
    ProofMethod.VOICE: "`accept` from a `verify` step",
    ProofMethod.LOOKUP: "`done` from a `lookup` step that `confirms`",
    ProofMethod.SITE_SECRET: "`done` from a `lookup` step with `first_enrolment`",
}


def flow_mistakes(plan: Plan) -> Iterator[ValidationIssue]:
    for key, name in plan.entrances.items():
        if name not in plan.nodes:
            yield ValidationIssue((key,), f"unknown step {name!r}; {suggestion(name, plan.nodes)}")
    for name, node in plan.nodes.items():
        for language in node.language.possible:
            yield from within(("steps", name, node.kind), node.step.mistakes(language, node.exits))
        yield from _outcomes(plan, name, node)
    if plan.start in plan.nodes:
        yield from _dead_ends(plan)
        yield from _variables(plan)
        yield from _proofs(plan)


def reached(starts: Iterable[str], following: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = set(following(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def _successors(plan: Plan) -> Callable[[str], Iterable[str]]:
    return lambda name: plan.nodes[name].exits.named.values() if name in plan.nodes else ()


def _outcomes(plan: Plan, name: str, node: PlanNode) -> Iterator[ValidationIssue]:
    step, place = node.step, ("steps", name, "next")
    possible = (*step.outcomes, *step.optional_outcomes)
    for outcome, target in node.exits.named.items():
        if not possible and not step.can_end_in(outcome):
            yield ValidationIssue(place, f"nothing comes after `{node.kind}`; take `next` out")
        elif outcome != Outcome.ELSE and not step.can_end_in(outcome):
            hint = suggestion(outcome, (*possible, Outcome.ELSE))
            yield ValidationIssue((*place, outcome), f"`{node.kind}` has no outcome {outcome!r}; {hint}")
        elif target not in plan.nodes:
            yield ValidationIssue((*place, outcome), f"unknown step {target!r}; {suggestion(target, plan.nodes)}")
    unhandled = [
        outcome
        for outcome in step.required_outcomes()
        if node.exits.after(outcome) is None and not (outcome == Outcome.ERROR and plan.on_error)
    ]
    if unhandled:
        outcomes = f"outcome{'s' * (len(unhandled) > 1)} {', '.join(unhandled)}"
        yield ValidationIssue(
            place, f"step {name!r} has the unhandled {outcomes}; add to `next`, or add `{Outcome.ELSE}: STEP` there"
        )


def _dead_ends(plan: Plan) -> Iterator[ValidationIssue]:
    reachable = reached(plan.entrances.values(), _successors(plan))
    before: dict[str, list[str]] = {}
    for name, node in plan.nodes.items():
        for target in node.exits.named.values():
            before.setdefault(target, []).append(name)
    endings = [name for name, node in plan.nodes.items() if node.step.can_end_call(node.exits)]
    can_end = reached([*endings, *before.keys() - plan.nodes.keys()], lambda name: before.get(name, ()))
    for name in plan.nodes:
        if name not in reachable:
            yield ValidationIssue(("steps", name), f"step {name!r} is unreachable; name it in a `next`, or take it out")
        elif name not in can_end:
            loop = _loop_from(plan, name)
            can_end |= reached(loop, lambda name: before.get(name, ()))
            way = " -> ".join([*loop, loop[0]])
            yield ValidationIssue(
                ("steps", loop[0]), f"the loop {way} has no way out; lead an outcome to a hangup or transfer"
            )


def _loop_from(plan: Plan, name: str) -> list[str]:
    path: dict[str, None] = {}
    while name not in path:
        path[name] = None
        name = next(iter(plan.nodes[name].exits.named.values()))
    names = list(path)
    return names[names.index(name) :]


def _variables(plan: Plan) -> Iterator[ValidationIssue]:
    setters: dict[str, list[str]] = {}
    for name, node in plan.nodes.items():
        for variable in node.step.sets():
            setters.setdefault(variable, []).append(name)
    for variable in CALL_VARIABLES:
        places = [("steps", name) for name in setters.get(variable, ())]
        for clash in places + [("inputs", variable)] * (variable in plan.inputs):
            yield ValidationIssue(clash, f"{variable!r} is a variable that every call has; choose another name")
    given = [*plan.inputs, *CALL_VARIABLES]
    uses: dict[str, list[tuple[str, Place]]] = {}
    for name, node in plan.nodes.items():
        for inner, template in node.step.find(Template):
            for variable in set(template.variables).difference(given):
                uses.setdefault(variable, []).append((name, ("steps", name, node.kind, *inner)))
    successors = _successors(plan)
    reachable = reached(plan.entrances.values(), successors)
    handlers = [name for name in (plan.on_hangup, plan.on_error) if name]
    for variable, users in uses.items():
        if variable not in setters:
            hint = suggestion(variable, [*setters, *given])
            message = f"unknown variable {variable!r}; declare it under `inputs`, or else {hint}"
            yield from (ValidationIssue(place, message) for _, place in users)
            continue
        may_have = reached(
            [*handlers, *(after for name in setters[variable] for after in successors(name))], successors
        )
        message = f"variable {variable!r} has no value yet; put step {setters[variable][0]!r} before this one"
        yield from (
            ValidationIssue(place, message) for name, place in users if name in reachable and name not in may_have
        )


def _proofs(plan: Plan) -> Iterator[ValidationIssue]:
    unproven: dict[ProofRule, set[str]] = {}
    for name, node in plan.nodes.items():
        rule = node.step.needs_proof()
        if rule is None:
            continue
        if rule not in unproven:
            unproven[rule] = _reached_without(rule, plan.nodes, plan.entrances.values())
        if name in unproven[rule]:
            subject = " with ".join(f"`{word}`" for word in (node.kind, *node.step.marks()))
            ways = " or ".join(_WAYS_TO_PROVE[evidence] for evidence in rule.by)
            yield ValidationIssue(
                ("steps", name, node.kind),
                f"{subject} is reachable with no proof of who the caller is; "
                f"let every path to it pass {ways} with the same `speaker`",
            )


def _reached_without(rule: ProofRule, nodes: Mapping[str, PlanNode], entrances: Iterable[str]) -> set[str]:
    def unproven_after(name: str) -> Iterator[str]:
        if name in nodes:
            for outcome, target in nodes[name].exits.named.items():
                given = nodes[name].step.proves(outcome)
                if given is None or given.speaker != rule.speaker or given.by not in rule.by:
                    yield target

    # A proof is of one speaker, so it is lost where the variable that names them gets a new value.
    renamed = [
        target
        for node in nodes.values()
        if node.step.sets().keys() & set(rule.speaker.variables)
        for target in node.exits.named.values()
    ]
    return reached([*entrances, *renamed], unproven_after)
