"""What the calls of one server share."""

import asyncio
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, tzinfo
from functools import cached_property

import httpx

from engine.policy import fresh_digits
from ivr.backend import Backend
from ivr.cdr.speaker_assignments import Namings
from ivr.dialplan.call.background import BackgroundWorker
from ivr.media.clock import Clock
from ivr.media.engine_thread import EngineThread
from ivr.prompts import Prompts


@dataclass
class Services:
    backend: Backend
    prompts: Prompts
    _: KW_ONLY
    clock: Clock = field(default_factory=Clock)
    max_call_s: float = 3600.0
    load_test: bool = False
    draw_digits: Callable[[int], str] = fresh_digits
    now: Callable[[tzinfo], datetime] = datetime.now
    show_scores: bool = False
    """Only the demo sets this, since a caller who sees the score can tune an attack on it."""
    on_decided: Callable[[float], None] | None = None
    """It is told the seconds to each verdict, from the end of speech or from the look that accepted early."""
    http: httpx.AsyncClient | None = None
    engine_thread: EngineThread = field(default_factory=EngineThread)
    background: BackgroundWorker = field(default_factory=BackgroundWorker)

    _making_http: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    @cached_property
    def namings(self) -> Namings:
        return Namings(self.backend.calls)

    async def http_client(self) -> httpx.AsyncClient:
        """The client that all look-ups share. It is made in a thread, since loading certificates would stall calls."""
        async with self._making_http:
            self.http = self.http or await asyncio.to_thread(httpx.AsyncClient)
        return self.http

    async def close(self) -> None:
        self.engine_thread.close()
        await self.background.close()
        if self.http is not None:
            await self.http.aclose()
