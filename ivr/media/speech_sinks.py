"""Where a caller's speech goes: into a recording to enrol from, or into the engine to be scored."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import perf_counter

import numpy as np
import structlog

from engine import Engine, Session, Take
from engine.deciding.verdict import Verdict
from ivr.media.engine_thread import EngineThread
from ivr.media.errors import EngineTimeoutError

BYTES_PER_S = 16000
DECISION_TIMEOUT_S = 5.0

log = structlog.get_logger()


class RecordingSink:
    """Keeps an answer as it is. `wake` is called once it has as much speech as it may hold."""

    def __init__(self, max_speech_s: float, language: str, wake: Callable[[], None]) -> None:
        self.complete = False
        self._language = language
        self._wake = wake
        self._max_bytes = max_speech_s * BYTES_PER_S
        self._speech = bytearray()

    def feed(self, pcm: bytes) -> None:
        if not self.complete:
            self._speech += pcm
            if len(self._speech) >= self._max_bytes:
                self.complete = True
                self._wake()

    def pause(self) -> None:
        """A recording has no use for pauses."""

    def take(self, text: str | None) -> Take:
        return Take(np.frombuffer(bytes(self._speech), "<i2"), text, language=self._language)


class AttemptDeniedError(Exception):
    """The attempt may not be scored."""


class ScoringSink:
    """One attempt's session, which is fed on the event loop and advanced on the engine's thread.

    `permit` is asked at the first speech, and nothing is scored until it agrees. So a silent call holds no attempt.
    With `keep`, the latest answer's speech is held for `take`.
    `on_settled` is told the seconds that each verdict took. A running score is kept up only for an `on_score`.
    """

    def __init__(
        self,
        engine: Engine,
        session: Session,
        thread: EngineThread,
        *,
        keep: bool,
        permit: Callable[[], Awaitable[bool]],
        wake: Callable[[], None],
        on_score: Callable[[float | None], None] | None,
        on_settled: Callable[[float], None],
    ) -> None:
        self._engine = engine
        self.session = session
        self.complete = False
        self._thread = thread
        self._work: asyncio.Future[None] | None = None
        self._wake, self._on_score, self._on_settled = wake, on_score, on_settled
        self._permit = permit
        self._keep = keep
        self._words: str | None = None
        self._speech = bytearray()
        self.fed_s = 0.0
        """How much sound the latest answer has had."""
        self._asking: asyncio.Task[None] | None = None
        self._held = False
        self._room_bytes = 0.0
        self._due_at = 0.0
        self._score: float | None = None
        self._settled = asyncio.Event()
        self._error: BaseException | None = None

    def begin(self, words: str | None, max_speech_s: float) -> None:
        self.session.begin_answer(words, running=self._on_score is not None)
        self._words, self._speech, self.fed_s = words, bytearray(), 0.0
        self.complete = False
        self._room_bytes = max_speech_s * BYTES_PER_S
        self._settled.clear()

    def feed(self, pcm: bytes) -> None:
        if self.complete:
            return
        if self._asking is None:
            self._held = True
            self._asking = asyncio.create_task(self._ask())
        self.session.feed(pcm)
        self.fed_s += len(pcm) / BYTES_PER_S
        if self._keep:
            self._speech += pcm
        self._room_bytes -= len(pcm)
        if self._room_bytes <= 0:
            self.complete = True
            self._wake()
        elif self.session.due:
            self._submit()

    def pause(self) -> None:
        if not self.complete:
            self.session.pause()
            if self.session.due:
                self._submit()

    def take(self) -> Take:
        return Take(np.frombuffer(bytes(self._speech), "<i2"), self._words, language=self.session.policy.language)

    async def verdict(self) -> Verdict:
        """End the answer. It is decided even if the caller hangs up meanwhile."""
        if not self._settled.is_set():
            self.complete = True
            self.session.end_answer()
            self._due_at = 0.0
            self._submit()
            try:
                async with asyncio.timeout(DECISION_TIMEOUT_S):
                    await self._settled.wait()
            except TimeoutError:
                raise EngineTimeoutError from None
        if self._held and self._error is not None:
            raise self._error
        if self._error is not None or self.session.verdict is None:
            raise RuntimeError("the engine failed") from self._error
        return self.session.verdict

    async def finish(self) -> None:
        """Stop scoring, and wait for `permit`, so that whatever it has reserved can be settled.

        An answer that was cut short first gets the running score that was put off.
        """
        put_off = not (self._settled.is_set() or self._held or self.session.due)
        self._close()
        if self._asking is not None:
            await self._asking
            if put_off and self._on_score is None:
                try:
                    await self._thread.run(partial(self._engine.advance, [self.session]))
                except Exception:  # The attempt must be settled all the same.
                    log.exception("scoring failed")

    async def _ask(self) -> None:
        try:
            if not await self._permit():
                raise AttemptDeniedError
        except Exception as error:
            self._error = error
            self._close()
            self._wake()
            return
        self._held = False
        if self.session.due and not self._settled.is_set():
            self._submit()

    def _close(self) -> None:
        self.complete = True
        self._settled.set()
        if self._work:
            self._work.cancel()

    def _submit(self) -> None:
        self._due_at = self._due_at or perf_counter()
        if not (self._held or self._work):
            self._work = self._thread.start(partial(self._engine.advance, [self.session]))
            self._work.add_done_callback(self._advanced)

    def _advanced(self, work: asyncio.Future[None]) -> None:
        self._work = None
        if work.cancelled() or self._settled.is_set():
            return
        session, error = self.session, work.exception()
        if self._on_score and session.score != self._score:
            self._score = session.score
            self._on_score(session.score)
        if error is not None or session.verdict is not None:
            self._error = error
            self._on_settled(perf_counter() - self._due_at)
            self._close()
            self._wake()
        elif session.due:
            self._submit()
        else:
            self._due_at = 0.0
