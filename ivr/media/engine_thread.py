"""Runs the engine's heavy work for all calls off the loop, one piece at a time and in the order of asking."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ivr.media.errors import EngineTimeoutError

RUN_TIMEOUT_S = 15.0
NICENESS = 3
"""This leaves the loop two thirds of a shared core. With half, a busy node's audio is late while it scores."""


class EngineThread:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "engine", os.nice, (NICENESS,))
        self._asked_at_s: dict[object, float] = {}

    @property
    def behind_s(self) -> float:
        """How long ago the oldest piece of work that is not done was asked for."""
        now_s = asyncio.get_running_loop().time()
        return now_s - next(iter(self._asked_at_s.values()), now_s)

    def start[T](self, work: Callable[[], T]) -> asyncio.Future[T]:
        """If the future is cancelled before its turn, the work is never done."""
        loop = asyncio.get_running_loop()
        future = loop.run_in_executor(self._thread, work)
        self._asked_at_s[future] = loop.time()
        future.add_done_callback(self._asked_at_s.pop)
        return future

    async def run[T](self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(RUN_TIMEOUT_S):
                return await self.start(work)
        except TimeoutError:
            raise EngineTimeoutError from None

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
