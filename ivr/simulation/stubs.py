"""What a simulated call has in place of chance, of the engine's verdict and of other systems' replies."""

import asyncio
import json
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import partial
from typing import cast

import httpx

from engine.deciding.verdict import Decision
from engine.errors import InputError
from engine.policy import fresh_digits
from ivr.dialplan.call import Call
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.plan import Plan
from ivr.dialplan.step import Exits, Step
from ivr.dialplan.steps.deciding import DECISIONS, VerificationStep
from ivr.dialplan.steps.enrol import Enrol, EnrolmentStep
from ivr.files.suggestions import suggestion
from ivr.media.errors import EngineTimeoutError
from ivr.simulation.scripts import Reply
from ivr.speakers.decisions import DecisionInputs, TerminationCause, rule_on


def seeded_digits(seed: str) -> Callable[[int], str]:
    """The same strings on every run, so that a plan's tests never fail by chance."""
    return partial(fresh_digits, random=random.Random(seed))


def clock_from(start: datetime) -> Callable[[tzinfo], datetime]:
    """The time of day as virtual time passes. A `start` with no offset is the local time of whichever zone is asked."""

    def now(zone: tzinfo) -> datetime:
        began = start.replace(tzinfo=start.tzinfo or zone).timestamp()
        return datetime.fromtimestamp(began + asyncio.get_running_loop().time(), zone)

    return now


class Scripted(Step):
    """Ends a voice step as the script says, and leaves the result as the step itself would."""

    optional_outcomes = (Outcome.ERROR,)

    real: VerificationStep | EnrolmentStep
    outcome: Outcome

    def verifies(self) -> bool:
        return self.real.verifies()

    async def run(self, call: Call, exits: Exits) -> Outcome:
        real, outcome = self.real, self.outcome
        if outcome == Outcome.ERROR and not (isinstance(real, VerificationStep) and real.shadow):
            raise EngineTimeoutError
        if isinstance(real, VerificationStep) and real.verifies():
            await call.eavesdropping.end()
            ruling = rule_on(_facts_for(outcome, real, exits))
            return real.conclude(call, exits, real.speaker.fill(call.variables), ruling)
        assert isinstance(real, EnrolmentStep)
        real.proof(call)
        if outcome == Outcome.WATCH_LIST:
            return real.refuse_watched(call, exits)
        return real.enrolled(call) if outcome == Outcome.DONE else real.refuse(call, outcome.value)


def _facts_for(outcome: Outcome, step: VerificationStep, exits: Exits) -> DecisionInputs:
    """The plainest attempt that ends in this outcome. `watch_list` stands for a matching voice that is on the list."""
    facts = DecisionInputs(ending=TerminationCause.VERDICT, mode=step.speech_mode(), shadow=step.shadow)
    if outcome == (lack := step.possible_lack()):
        told = step.tells_unserved(exits) or step.tells_unknown(exits)
        return replace(
            facts, lacks=lack, verdict="reject", ending=TerminationCause.UNSERVED if told else TerminationCause.VERDICT
        )
    ending = next((ending for ending in TerminationCause if ending.value == outcome), TerminationCause.VERDICT)
    watched = outcome is Outcome.WATCH_LIST
    verdict = "accept" if watched else cast(Decision, outcome.value)
    return replace(facts, ending=ending, verdict=verdict, watched=watched)


def with_outcome(plan: Plan, name: str, outcome: str) -> Plan:
    voiced = {
        name: node.step for name, node in plan.nodes.items() if isinstance(node.step, VerificationStep | EnrolmentStep)
    }
    if name not in voiced:
        raise InputError(f"{name!r} is no verify, enrol or listen step of the plan; {suggestion(name, voiced)}")
    step = voiced[name]
    possible = [*Enrol.outcomes, Outcome.WATCH_LIST, Outcome.ERROR]
    if isinstance(step, VerificationStep) and step.verifies():
        lack = step.possible_lack()
        possible = [*DECISIONS, Outcome.WATCH_LIST, *([Outcome(lack)] if lack else [])]
    if outcome not in possible:
        raise InputError(f"step {name!r} cannot be scripted to end in {outcome!r}; {suggestion(outcome, possible)}")
    node = replace(plan.nodes[name], step=Scripted.model_construct(real=step, outcome=Outcome(outcome)))
    return replace(plan, nodes={**plan.nodes, name: node})


class CannedReplies(httpx.AsyncBaseTransport):
    """Answers each look-up by the name of its step. No request leaves the process."""

    def __init__(self, replies: Mapping[str, Sequence[Reply]], steps: list[str], failures: list[str]) -> None:
        """`steps` is the call's path so far, and `failures` is added to."""
        self._replies, self._steps, self._failures = replies, steps, failures

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        step = self._steps[-1]
        if step not in self._replies:
            self._failures.append(f"step {step!r} made a look-up, and `lookups` has no reply for it")
            raise httpx.ConnectError("no reply")
        reply = self._replies[step][: self._steps.count(step)][-1]
        if reply.sent is not None and reply.sent != json.loads(request.content or "null"):
            self._failures.append(f"step {step!r} sent {request.content.decode() or 'no body'}, not {reply.sent}")
        if reply.url not in (None, str(request.url)):
            self._failures.append(f"step {step!r} asked {request.url}, not {reply.url}")
        await asyncio.sleep(reply.after_s)
        return httpx.Response(reply.status, json=reply.body)
