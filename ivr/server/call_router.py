"""Decides on each new call, picks its plan, and owns the call's task until it ends."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from uuid import uuid4

import structlog

from engine.errors import InputError
from ivr import metrics
from ivr.cdr.calls import CallRegistration
from ivr.dialplan.call.services import Services
from ivr.dialplan.call.turns import Observer
from ivr.dialplan.handler import run_call
from ivr.dialplan.plan import Plan
from ivr.dialplan.plan_set import PlanSet
from ivr.result import Result
from ivr.server.admission import AdmissionController, Shortage
from ivr.speakers import StoreError
from ivr.transports.call_leg import LOAD_TEST_WORDS, CallInfo, CallLeg, Refusal

Observe = Callable[[CallInfo], Observer | None]

log = structlog.get_logger()


@dataclass(slots=True)
class CallReservation:
    switchboard: CallRouter
    plan: Plan
    order: CallRegistration | None
    call_id: str
    spent: bool = False

    def connect(self, line: CallLeg) -> None:
        self.spent = True
        self.switchboard.start(line, self)

    def cancel(self) -> None:
        if not self.spent:
            self.spent = True
            self.switchboard.abandon(self)


class CallRouter:
    def __init__(
        self, plans: PlanSet, services: Services, admission: AdmissionController, observe: Observe | None = None
    ) -> None:
        self.admission = admission
        self.plans = plans
        self.has_model = True
        self.in_progress: set[str] = set()
        self._services = services
        self._orders = services.backend.calls
        self._observe = observe
        self._calls: set[asyncio.Task[None]] = set()

    def has_room(self) -> bool:
        return self.has_model and self.admission.shortage() is None

    def turns_away(self, transport: str) -> bool:
        if shortage := self.admission.shortage():
            self.note_refusal(transport, shortage)
        return shortage is not None

    def note_refusal(self, transport: str, cause: Refusal | Shortage, switch_id: str | None = None) -> None:
        metrics.CALLS_REFUSED.labels(cause).inc()
        log.info("call refused", cause=cause, transport=transport, switch_id=switch_id)

    async def admit(self, info: CallInfo) -> CallReservation | Refusal:
        # The place is held before the store is asked, so that a burst cannot pass the limit while it waits.
        if shortage := self.admission.take(asyncio.get_running_loop().time()):
            self.note_refusal(info.transport, shortage, info.switch_id)
            return "busy"
        answer: CallReservation | Refusal = "busy"
        try:
            answer = await self._ticket_for(info)
        except StoreError as error:
            log.error("a call's token could not be checked", cause=str(error))
        finally:
            if isinstance(answer, str):
                self.admission.release()
                if answer == "forbidden":
                    self.admission.refund()
                self.note_refusal(info.transport, answer, info.switch_id)
        return answer

    async def _ticket_for(self, info: CallInfo) -> CallReservation | Refusal:
        order = None
        if info.token is not None:
            order = await asyncio.to_thread(self._orders.claim, info.token)
            # AudioSocket must send some UUID, so there one that we never gave out is only the switch's id.
            if order is None and (
                info.transport != "audiosocket" or await asyncio.to_thread(self._orders.was_ordered, info.token)
            ):
                return "forbidden"
        plan = self.plans.named(order.plan) if order and order.plan else self.plans.pick(info.dialled)
        if plan is None:
            return "unknown_number"
        call_id = order.call_id if order else str(uuid4())
        # Before the call is answered, so that its switch can never read an earlier call's result.
        record = self._orders.new_record(call_id, plan.name, info)
        await asyncio.to_thread(self._orders.begin, record, order.switch_id if order else None)
        self.in_progress.add(call_id)
        return CallReservation(switchboard=self, plan=plan, order=order, call_id=call_id)

    def start(self, line: CallLeg, ticket: CallReservation) -> None:
        self._hold_place_for(ticket.call_id, self._run(line, ticket.plan, ticket.order, ticket.call_id))

    def abandon(self, ticket: CallReservation) -> None:
        """The call never began, so it gives back its place and its token, and leaves no record."""
        self._hold_place_for(ticket.call_id, asyncio.to_thread(self._orders.abandon, ticket.call_id, ticket.order))

    def _hold_place_for(self, call_id: str, work: Coroutine[object, None, None]) -> None:
        task = asyncio.create_task(work)
        self._calls.add(task)
        task.add_done_callback(self._forget)
        task.add_done_callback(lambda _: self.in_progress.discard(call_id))

    async def _run(self, line: CallLeg, plan: Plan, order: CallRegistration | None, call_id: str) -> None:
        loop = asyncio.get_running_loop()
        began_s = loop.time()
        result = await run_call(
            line,
            plan,
            order.variables if order else {},
            self._services,
            call_id=call_id,
            switch_id=order.switch_id if order else None,
            proof=order.proof if order else None,
            observer=self._observe(line.info) if self._observe else None,
        )
        metrics.CALLS.labels(line.info.transport, result.decision or "none", plan.name).inc()
        metrics.CALL_SECONDS.inc(loop.time() - began_s)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._calls.discard(task)
        self.admission.release()
        if not task.cancelled() and task.exception():
            log.error("call failed", exc_info=task.exception())

    async def end_calls(self) -> None:
        """End every call now. Each of them still commits a result and hangs up."""
        self.admission.draining = True
        while calls := list(self._calls):
            await asyncio.sleep(0)  # A task cancelled before its first step would never end its line.
            for task in calls:
                task.cancel()
            await asyncio.wait(calls)

    def check_order(self, name: str | None, variables: Mapping[str, str]) -> None:
        """Refuse, while the integrator can still read why, an order that its call could not carry out."""
        if name is None:
            return  # The dialled number will pick the plan, which takes the variables that it declares.
        if (plan := self.plans.named(name)) is None:
            raise InputError(f"there is no plan named {name!r}; there are {', '.join(self.plans.names)}")
        ours = (LOAD_TEST_WORDS,) if self._services.load_test else ()
        plan.check_inputs({key: value for key, value in variables.items() if key not in ours})

    async def book(self, info: CallInfo) -> str | None:
        """A token for a call that Twilio has announced and signed, whose audio may come to another node."""
        plan = self.plans.pick(info.dialled)
        if plan is None:
            return None
        wanted = {*plan.inputs, LOAD_TEST_WORDS}
        variables = {key: value for key, value in info.parameters.items() if key in wanted}
        order = await asyncio.to_thread(self._orders.order, plan.name, variables, info.switch_id, actor="twilio")
        return order.call_id

    async def result_of(self, call_id: str) -> Result | None:
        return await asyncio.to_thread(self._orders.result, call_id)
