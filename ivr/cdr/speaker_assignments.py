"""How a call learns that the API has named its speaker, which may have happened on another node."""

import asyncio
import contextvars
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ivr.cdr.calls import Calls
from ivr.store.errors import StoreError
from ivr.store.results import SpeakerAssignment

__all__ = ["Namings", "SpeakerAssignment"]

POLL_S = 0.25


class Namings:
    """One for each node. It asks the store once for all the calls that follow it, and not at all while none does."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._followers: dict[str, Callable[[SpeakerAssignment], object]] = {}
        self._told: dict[str, str] = {}
        self._polling: asyncio.Task[None] | None = None

    @contextmanager
    def following(self, call_id: str, tell: Callable[[SpeakerAssignment], object]) -> Iterator[None]:
        """Within the block, `tell` is called on the loop with the call's naming, and again whenever that changes."""
        self._followers[call_id] = tell
        # The task serves every call, so it must not have this one's logging context.
        self._polling = self._polling or asyncio.create_task(self._poll(), context=contextvars.Context())
        try:
            yield
        finally:
            del self._followers[call_id]
            self._told.pop(call_id, None)
            if not self._followers and self._polling:
                self._polling.cancel()
                self._polling = None

    async def _poll(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                found = await asyncio.to_thread(self._calls.namings, list(self._followers))
            except StoreError:  # Calls and the readiness probe report the outage.
                found = {}
            for call_id, naming in found.items():
                if call_id in self._followers and self._told.get(call_id) != naming.speaker:
                    self._told[call_id] = naming.speaker
                    loop.call_soon(self._followers[call_id], naming)
            await asyncio.sleep(POLL_S)
