"""Starts the calls on their schedule."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

from ivr.replay import schedule
from ivr.replay.cases import Case
from ivr.replay.outcome import CallOutcome
from ivr.replay.scenario import MAX_CONCURRENCY, Load

BACK_OFF_S = 1.0
"""A caller who was refused would otherwise use up the list in a moment."""


class Traffic:
    def __init__(
        self,
        cases: Sequence[Case],
        load: Load,
        seed: int,
        place: Callable[[CallOutcome], Awaitable[None]],
        on_outcome: Callable[[CallOutcome], None],
        captured_s: Sequence[float] = (),
    ) -> None:
        """`captured_s` is when each case began, if the cases come from a capture."""
        self.active = 0
        self._captured_s = captured_s
        self._cases, self._load, self._seed = cases, load, seed
        self._place, self._on_outcome = place, on_outcome
        self._rows = enumerate(schedule.order_of_rows(load, len(cases), seed), 1)
        self._stopped = asyncio.Event()
        self._began_s = asyncio.get_running_loop().time()

    @property
    def elapsed_s(self) -> float:
        return asyncio.get_running_loop().time() - self._began_s

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    def stop(self) -> None:
        """Start no more calls. Those in progress go on."""
        self._stopped.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as calls:
            if self._load.rate:
                await self._arrive(schedule.arrivals_s(self._load.rate, self._load, self._seed), calls)
            elif self._captured_s and schedule.keeps_captured_times(self._load):
                await self._arrive((at_s - self._captured_s[0] for at_s in self._captured_s), calls)
            else:
                for at_s in schedule.first_calls_s(self._load):
                    calls.create_task(self._call_again_and_again(at_s))

    async def _arrive(self, times_s: Iterable[float], calls: asyncio.TaskGroup) -> None:
        """No arrival waits for an earlier call: that would hide a slow server's queue from the latencies."""
        for at_s, (number, row) in zip(times_s, self._rows, strict=False):
            if not await self._reach(at_s):
                return
            outcome = CallOutcome(case=self._cases[row], number=number, at_s=at_s)
            if self.active < (self._load.concurrency or MAX_CONCURRENCY):
                self.active += 1
                calls.create_task(self._call(outcome))
            else:
                outcome.status, outcome.reason = "skipped", "concurrency"
                self._on_outcome(outcome)

    async def _call_again_and_again(self, at_s: float) -> None:
        while at_s < (self._load.duration_s or float("inf")) and await self._reach(at_s):
            if (following := next(self._rows, None)) is None:
                self._stopped.set()
                return
            outcome = CallOutcome(case=self._cases[following[1]], number=following[0], at_s=at_s)
            self.active += 1
            await self._call(outcome)
            at_s = self.elapsed_s + (BACK_OFF_S if outcome.status == "refused" else 0)

    async def _call(self, outcome: CallOutcome) -> None:
        outcome.behind_ms = max(0.0, 1000 * (self.elapsed_s - outcome.at_s))
        try:
            await self._place(outcome)
        finally:
            self.active -= 1
            self._on_outcome(outcome)

    async def _reach(self, at_s: float) -> bool:
        """Wait for a moment in the run. Returns False if the run was stopped first."""
        if (wait_s := at_s - self.elapsed_s) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await self._stopped.wait()
        return not self.stopped
