"""How a call waits for work that would block the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

from ivr.speakers import CommitGuard, current_wait

STORE_TIMEOUT_S = 15.0
_MODEL_THREADS = ThreadPoolExecutor(8, "model")


async def off_loop[**P, T](work: Callable[P, T], *args: P.args, **options: P.kwargs) -> T:
    """Run `work` on a thread. Raises `TimeoutError` if it takes too long, and then nothing of it is ever stored."""
    return await _run(None, partial(work, *args, **options))


async def with_model[**P, T](work: Callable[P, T], *args: P.args, **options: P.kwargs) -> T:
    """As `off_loop`, for work that may have to wait for a model to load. It leaves the store's threads free."""
    return await _run(_MODEL_THREADS, partial(work, *args, **options))


async def _run[T](threads: Executor | None, work: Callable[[], T]) -> T:
    wait, context = CommitGuard(), copy_context()
    context.run(current_wait.set, wait)
    running = asyncio.get_running_loop().run_in_executor(threads, context.run, work)
    try:
        await asyncio.wait([running], timeout=STORE_TIMEOUT_S)
        if not running.done() and wait.give_up():
            raise TimeoutError
        return await running
    finally:
        running.cancel()
