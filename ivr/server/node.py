"""One node, from opening the store to the end of its drain."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import structlog

from engine import listener
from engine.errors import InputError
from ivr import metrics
from ivr.backend import Backend
from ivr.cdr import webhooks
from ivr.dialplan.call.services import Services
from ivr.dialplan.loading import SHIPPED
from ivr.dialplan.plan_set import PlanSet
from ivr.prompts import Prompts
from ivr.server import http, periodic_tasks
from ivr.server.addresses import Address, Addresses
from ivr.server.admission import AdmissionController
from ivr.server.call_router import CallRouter, Observe
from ivr.settings import Settings
from ivr.transports.call_leg import TransportServer
from ivr.transports.loaded import TRANSPORTS
from ivr.web.softphone import Demo

LINGER_S = 1.0
"""How long to stay after the last call of a drain, so that its switch can fetch the result and its webhook go out."""
DEFAULT_PLANS = tuple(SHIPPED / f"{name}.yaml" for name in ("verify", "bank", "enrol", "passphrase"))
"""`verify` is first, so it answers a number that names no plan. None takes free speech, which any recording passes."""

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Node:
    addresses: Addresses
    """The addresses with the ports that were really bound, where 0 was asked for."""
    switchboard: CallRouter

    async def drain(self) -> None:
        """Refuse new calls, and return when those in progress have ended."""
        admission = self.switchboard.admission
        admission.draining = True
        log.info("draining", calls=admission.calls)
        if admission.calls:
            while admission.calls:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await asyncio.sleep(LINGER_S)


@asynccontextmanager
async def running(
    settings: Settings,
    backend: Backend,
    plan_paths: Sequence[Path],
    addresses: Addresses,
    *,
    observe: Observe | None = None,
    softphone_key: str | None = None,
    demo: Demo | None = None,
    show_scores: bool = False,
) -> AsyncIterator[Node]:
    """Inside the block the node is warm and listening. Leaving it ends the calls that remain."""
    prompts = Prompts()
    plans = PlanSet(plan_paths or DEFAULT_PLANS, prompts, backend.lowest_rate)
    admission = AdmissionController(settings.max_calls, settings.max_calls_per_s)
    metrics.CALLS_ACTIVE.set_function(lambda: admission.calls)
    metrics.CALLS_LIMIT.set_function(lambda: admission.limit)
    services = Services(
        backend,
        prompts,
        max_call_s=settings.max_call_s,
        load_test=settings.load_test,
        show_scores=show_scores,
        on_decided=metrics.DECISION_SECONDS.observe,
    )
    switchboard = CallRouter(plans, services, admission, observe)

    async def listen(name: str, address: Address) -> TransportServer:
        if name == "http":
            return await http.listen(http.build_app(settings, backend, switchboard, softphone_key, demo), address)
        open_port = TRANSPORTS[name].listen
        assert open_port is not None
        return await open_port(switchboard, settings, *address)

    work: dict[str, Callable[[], Awaitable[object]]] = {
        "plans": plans.watch,
        "rates": partial(periodic_tasks.announce_rates, backend, plans),
        "upkeep": partial(periodic_tasks.keep_up, backend),
        "leases": partial(periodic_tasks.renew_calls, backend, switchboard),
        "model": partial(periodic_tasks.watch_model, backend, switchboard),
        "revocations": partial(periodic_tasks.copy_revocations, backend),
        "load": partial(periodic_tasks.review_load, services.clock, services.engine_thread, admission),
        "memory": partial(periodic_tasks.shrink_when_idle, admission),
    }
    if settings.webhook_url and settings.webhook_secret:
        secret = settings.webhook_secret.get_secret_value()
        work["webhooks"] = partial(webhooks.deliver, backend.outbox, settings.webhook_url, secret)

    async with AsyncExitStack() as stack:
        stack.push_async_callback(services.close)
        backend.warm()
        listener.warm()
        bound: dict[str, Address] = {}
        for name, address in addresses.items():
            try:
                listening = await listen(name, address)
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                raise InputError(f"--{name} {address}: cannot listen there: {cause}") from None
            stack.push_async_callback(listening.close)
            bound[name] = address._replace(port=listening.port)
        for chore_name, chore in work.items():
            stack.push_async_callback(_cancel, asyncio.create_task(periodic_tasks.keep_running(chore_name, chore)))
        stack.push_async_callback(switchboard.end_calls)
        yield Node(bound, switchboard)


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
