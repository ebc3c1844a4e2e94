"""The one scripted caller, for the demo, the tests, `simulate` and `replay`.

async with Caller(await dial(url, info), clock) as caller:
    await caller.wait_for_prompt()
    await caller.press("1234#")
    await caller.wait_for_prompt()
    await caller.say(frames_of(answer))
    ended = await caller.wait_for_end()
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle
from typing import Self

from ivr.frames import SILENCE, Frame
from ivr.media.clock import FRAME_S, Clock
from ivr.transports.call_leg import CallLeg, HangupEvent

PROMPT_GAP_S = 0.8
"""A prompt has ended after this much quiet. It is longer than the pauses inside one."""
KEY_GAP_S = 0.16


class Caller:
    """Drives a line that we dialled. Once the call has ended, every step returns at once."""

    def __init__(
        self, line: CallLeg, clock: Clock, *, background: Sequence[Frame] = (SILENCE,), record: bool = False
    ) -> None:
        """`background` is sent over and over while the caller says nothing. `record` fills `heard`."""
        self.line = line
        self.ended: HangupEvent | None = None
        self.heard = bytearray()
        self.prompt_frames = 0
        """How many of the frames heard had sound in them."""
        self.waits_s: list[float] = []
        """The time from the end of each `say` or `press` to the next sound from the far end."""
        self._clock = clock
        self._record = record
        self._background = cycle(background)
        self._speech: Iterator[Frame] | None = None
        self._ticks = 0
        self._sound_tick = 0
        self._answered_tick: int | None = None
        self._prompted = False
        self._waiter: tuple[Callable[[], bool], asyncio.Future[None]] | None = None

    async def __aenter__(self) -> Self:
        self._clock.add(self._tick, lambda _: self._end(HangupEvent("error")))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.hang_up()

    async def wait_for_sound(self, timeout_s: float = 30) -> bool:
        """Wait until a prompt is playing, in order to speak over it. Returns False if the call ended first."""
        before = self.prompt_frames
        return await self._until(lambda: self.prompt_frames > before, timeout_s)

    async def wait_for_prompt(self, timeout_s: float = 60, gap_s: float = PROMPT_GAP_S) -> bool:
        """Wait until a new prompt has been heard to its end. Returns False if the call ended first."""
        gap = round(gap_s / FRAME_S)
        live = await self._until(lambda: self._prompted and self._ticks - self._sound_tick >= gap, timeout_s)
        self._prompted = False
        return live

    def forget_prompt(self) -> None:
        """Have `wait_for_prompt` wait for a prompt that has not begun yet."""
        self._prompted = False

    async def press(self, keys: str, gap_s: float = KEY_GAP_S) -> None:
        for index, key in enumerate(keys):
            if index:
                await self.pause(gap_s)
            if self.ended is None:
                self.line.press(key)
        self._answered_tick = self._ticks

    async def say(self, frames: Iterable[Frame]) -> None:
        self._speech = iter(frames)
        try:
            await self._until(lambda: self._speech is None)
        finally:
            self._speech = None
        self._answered_tick = self._ticks

    async def pause(self, seconds: float) -> None:
        until = self._ticks + round(seconds / FRAME_S)
        await self._until(lambda: self._ticks >= until)

    async def wait_for_end(self, timeout_s: float = 60) -> HangupEvent:
        """Wait until the far end hangs up. Like the other waits, it raises TimeoutError after `timeout_s`."""
        await self._until(lambda: False, timeout_s)
        assert self.ended is not None
        return self.ended

    async def hang_up(self) -> None:
        self._end(HangupEvent())
        await self.line.end(None)

    async def _until(self, condition: Callable[[], bool], timeout_s: float | None = None) -> bool:
        if self.ended is None:
            met: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._waiter = condition, met
            try:
                async with asyncio.timeout(timeout_s):
                    await met
            finally:
                self._waiter = None
        return self.ended is None

    def _tick(self) -> None:
        self._ticks += 1
        for event in self.line.read():
            if isinstance(event, bytes):
                self._hear(event)
            elif isinstance(event, HangupEvent):
                self._end(event)
                return
        frame = None if self._speech is None else next(self._speech, None)
        if frame is None:
            self._speech = None
            frame = next(self._background)
        self.line.send(frame)
        if self._waiter is not None and self._waiter[0]():
            self._wake()

    def _hear(self, pcm: bytes) -> None:
        if self._record:
            self.heard += pcm
        # Sound is any sample beyond -42 dBFS, which is any high byte other than a sign.
        if pcm[1::2].strip(b"\x00\xff"):
            self.prompt_frames += 1
            self._prompted = True
            self._sound_tick = self._ticks
            if self._answered_tick is not None:
                self.waits_s.append((self._ticks - self._answered_tick) * FRAME_S)
                self._answered_tick = None

    def _end(self, ended: HangupEvent) -> None:
        if self.ended is None:
            self.ended = ended
            self._clock.remove(self._tick)
            self._wake()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter[1].done():
            self._waiter[1].set_result(None)
