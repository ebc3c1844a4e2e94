"""What a node does besides its calls. Each chore runs until it is cancelled, and outlives its own failures."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic, process_time, time

import structlog

from engine.errors import InputError
from ivr import metrics
from ivr.backend import Backend
from ivr.cdr.calls import LEASE_S
from ivr.dialplan.plan_set import PlanSet
from ivr.media.clock import Clock
from ivr.media.engine_thread import EngineThread
from ivr.server import malloc_tuning
from ivr.server.admission import AdmissionController
from ivr.server.call_router import CallRouter
from ivr.server.overload_control import LoadSample
from ivr.speakers import StoreError

RETRY_S = 5.0
UPKEEP_S = 5.0
REVIEW_S = 0.5
SHRINK_S = 2.0
REVOCATIONS_S = 60.0
REVOCATIONS_OVERLAP_S = 600.0
"""An entry has its own machine's time, and is committed a little after that."""

log = structlog.get_logger()


async def keep_running(name: str, chore: Callable[[], Awaitable[object]]) -> None:
    while True:
        try:
            await chore()
        except StoreError as error:
            log.warning("chore is waiting for the database", chore=name, cause=str(error))
        except Exception:
            log.exception("chore failed", chore=name)
        await asyncio.sleep(RETRY_S)


async def keep_up(backend: Backend) -> None:
    """Late writes, expiry, and following the cohort, the watch list and a switch of models."""
    while True:
        await asyncio.to_thread(backend.upkeep)
        await asyncio.sleep(UPKEEP_S)


async def renew_calls(backend: Backend, switchboard: CallRouter) -> None:
    """Tell the other nodes that our calls go on. If we die, their leases run out."""
    while True:
        await asyncio.sleep(LEASE_S / 3)
        if switchboard.in_progress:
            await asyncio.to_thread(backend.calls.renew, list(switchboard.in_progress))


async def announce_rates(backend: Backend, plans: PlanSet) -> None:
    while True:
        await asyncio.to_thread(backend.served_rates.announce, plans.rates)
        await asyncio.sleep(UPKEEP_S)


async def watch_model(backend: Backend, switchboard: CallRouter) -> None:
    """A SIP proxy asks OPTIONS and not `/ready`, and it too must learn to pass over a node that lacks the model."""
    while True:
        try:
            await asyncio.to_thread(backend.load_model)
        except InputError:  # `keep_up` meets the same error, and logs it.
            switchboard.has_model = False
        else:
            switchboard.has_model = True
        await asyncio.sleep(UPKEEP_S)


async def copy_revocations(backend: Backend) -> None:
    """Every machine records all of the site's revocations, since a restore may be made on any of them."""
    since = 0.0
    while True:
        began = time()
        await asyncio.to_thread(backend.copy_revocations, since)
        since = began - REVOCATIONS_OVERLAP_S
        await asyncio.sleep(REVOCATIONS_S)


async def shrink_when_idle(admission: AdmissionController) -> None:
    while True:
        await asyncio.sleep(SHRINK_S)
        if not admission.calls:
            malloc_tuning.give_back()


async def review_load(clock: Clock, engine_thread: EngineThread, admission: AdmissionController) -> None:
    while True:
        frames, late_frames, cpu_s, began_s = clock.frames, clock.late_frames, process_time(), monotonic()
        await asyncio.sleep(REVIEW_S)
        frames, late_frames = clock.frames - frames, clock.late_frames - late_frames
        metrics.FRAMES.inc(frames)
        metrics.FRAMES_LATE.inc(late_frames)
        seconds, cpu_s = monotonic() - began_s, process_time() - cpu_s
        admission.review(LoadSample(seconds, cpu_s, frames, late_frames, engine_thread.behind_s))
