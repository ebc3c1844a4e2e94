"""Work that a call leaves behind it, and that no caller waits for."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import structlog

MOST_WAITING = 20
_REST_PER_S = 3.0
"""After each second of work it rests for this long, so that the calls keep three quarters of the node's core."""

log = structlog.get_logger()


class BackgroundWorker:
    """It does one job at a time, on a thread. A job outlives its call, and its failure is only logged."""

    def __init__(self) -> None:
        self._jobs: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()
        self._closing = asyncio.Event()

    def submit(self, name: str, work: Callable[[], object]) -> None:
        """The job is dropped if too many are waiting, so it must be one that we can do without."""
        if len(self._jobs) >= MOST_WAITING:
            log.warning("background job dropped", job=name)
            return
        job = asyncio.create_task(self._do(name, work))
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)

    async def close(self) -> None:
        """Finish the jobs that are waiting, with no rest between them."""
        self._closing.set()
        await asyncio.gather(*self._jobs)

    async def _do(self, name: str, work: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()
        async with self._turn:
            began_s = loop.time()
            try:
                await asyncio.to_thread(work)
            except Exception:
                log.exception("background job failed", job=name)
            with suppress(TimeoutError):
                async with asyncio.timeout(_REST_PER_S * (loop.time() - began_s)):
                    await self._closing.wait()
