"""Runs a plan on a line, from the answer to the one result."""

import asyncio
from collections.abc import Mapping
from dataclasses import asdict
from uuid import uuid4

import structlog

from ivr.cdr.builder import EndedBy
from ivr.dialplan.call import Call
from ivr.dialplan.call.services import Services
from ivr.dialplan.call.turns import CallEvent, Observer
from ivr.dialplan.outcomes import Choice, Outcome
from ivr.dialplan.plan import Plan, PlanNode
from ivr.media.channel import Channel
from ivr.media.errors import CallAbortedError, CallerHangupError, TransferFailedError
from ivr.result import Result
from ivr.speakers import Proof
from ivr.transports.call_leg import CallLeg, quality_of

MAX_STEPS_TAKEN = 500
HANDLER_S = 60.0
"""How long the plan's handlers may go on after the call's time is up."""

log = structlog.get_logger()


async def run_call(
    line: CallLeg,
    plan: Plan,
    variables: Mapping[str, str],
    services: Services,
    *,
    call_id: str | None = None,
    switch_id: str | None = None,
    proof: Proof | None = None,
    observer: Observer | None = None,
) -> Result:
    """Whatever happens, cancellation included, the result is committed and then the line is ended.

    `variables` and `proof` are those of an authenticated `POST /calls`.
    """
    result = Result(call_id or str(uuid4()), switch_id or line.info.switch_id, plan=plan.name)
    channel = Channel(line, plan.max_hold_s)
    call = Call(
        line,
        channel,
        services,
        wording=plan.wording,
        verifies=plan.verifies,
        defaults={name: declared.default for name, declared in plan.inputs.items()},
        ordered=variables,
        vouched=proof,
        result=result,
        observer=observer,
    )
    with structlog.contextvars.bound_contextvars(call_id=result.call_id, step=plan.start):
        log.info("call started", plan=plan.name, transport=line.info.transport, switch_id=result.switch_id)
        try:
            with services.clock.ticking(channel.tick, lambda _: _media_failed(channel)):
                try:
                    async with asyncio.TaskGroup() as tasks:
                        time_limit = tasks.create_task(_limit_time(channel, services.max_call_s))
                        await _follow_with_handlers(plan, call, channel)
                        if call.eavesdropping.goes_on and call.is_fork and not call.draft.result.transfer:
                            call.dialogue.tell(CallEvent("staying"))
                            await call.eavesdropping.stay()
                        await call.eavesdropping.end()
                        time_limit.cancel()
                except asyncio.CancelledError:
                    call.draft.fail(CallAbortedError("shutdown"))
                    raise
                finally:
                    await call.eavesdropping.end(abandon=True)
                    # The line is fed until its end: Asterisk drops a caller after two seconds without audio.
                    call.record.end(_ended_by(call), call.age_s, quality_of(line))
                    await call.draft.close()
        finally:
            await line.end(call.draft.result)
            log.info("call ended", **asdict(call.draft.result))
    return call.draft.result


def _ended_by(call: Call) -> EndedBy:
    if call.draft.result.transfer:
        return "transfer"
    if call.gone:
        return "caller" if call.gone == "hangup" else "line"
    return "server" if call.draft.faults else "plan"


def _media_failed(channel: Channel) -> None:
    channel.deafen()
    channel.interrupt(CallAbortedError("media"))


async def _limit_time(channel: Channel, max_call_s: float) -> None:
    """Hold counts too, since the store takes a reservation that is older than this for a dead node's."""
    await asyncio.sleep(max_call_s)
    while True:
        channel.interrupt(CallAbortedError("time_limit"))
        await asyncio.sleep(HANDLER_S)


async def _follow_with_handlers(plan: Plan, call: Call, channel: Channel) -> None:
    """Follow the plan from its start. Each of `on_hangup` and `on_error` is followed once at most."""
    name: str | None = plan.start
    on_hangup, on_error = plan.on_hangup, plan.on_error
    if plan.missing_inputs(call.variables):
        channel.interrupt(CallAbortedError("missing_input"))
    while name is not None:
        try:
            await _follow(plan, call, channel, name)
            name = None
        except CallerHangupError:
            call.draft.remark(reason=call.draft.result.reason or channel.gone)
            name, on_hangup = on_hangup, None
        except TransferFailedError:
            name, on_error = on_error, None
        except Exception as error:
            call.draft.fail(error)
            name, on_error = on_error, None


async def _follow(plan: Plan, call: Call, channel: Channel, start: str) -> None:
    # A hang-up handler runs until a step needs the caller. Any other path stops as soon as they are gone.
    after_hangup = start == plan.on_hangup and channel.gone is not None
    name = start
    for _ in range(MAX_STEPS_TAKEN):
        node = plan.nodes[name]
        channel.check(caller=not after_hangup)
        call.enter(name, node.language.of(call.variables))
        outcome = await _run_step(node, call)
        call.dialogue.tell(CallEvent("outcome", str(outcome)))
        log.debug("step done", outcome=str(outcome))
        following = node.exits.after(outcome)
        if following is None:
            return
        name = following
    raise CallAbortedError("too_many_steps")


async def _run_step(node: PlanNode, call: Call) -> Outcome | Choice:
    """Run it, and put it in the record however it ends."""
    began_s, recorded = call.age_s, "error"
    try:
        outcome = await node.step.run(call, node.exits)
        # A value that a `branch` does not name may be anything that the caller typed.
        recorded = (
            outcome.name.lower() if isinstance(outcome, Outcome) else outcome if outcome in node.exits else "else"
        )
        return outcome
    except (CallerHangupError, CallAbortedError, TransferFailedError) as error:
        recorded = {CallerHangupError: "hangup", TransferFailedError: "failed"}.get(type(error), "error")
        raise
    except Exception as error:
        known = node.step.outcomes + node.step.optional_outcomes
        if Outcome.ERROR not in known or not node.exits.after(Outcome.ERROR):
            raise
        call.draft.fail(error)
        return Outcome.ERROR
    finally:
        call.record.add_step(call.step, str(recorded), call.age_s - began_s)
