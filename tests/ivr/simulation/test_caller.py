import asyncio

import numpy as np
import pytest

from ivr.frames import frames_of
from ivr.media.clock import Clock
from ivr.result import Result
from ivr.simulation.caller import Caller
from ivr.simulation.memory_line import MemoryLine
from ivr.simulation.virtual_time import run_in_virtual_time
from ivr.transports.call_leg import CallInfo, DtmfEvent, HangupEvent


def tone(seconds):
    return frames_of((4000 * np.sin(np.arange(round(8000 * seconds)))).astype(np.int16))


def on_a_line(test):
    """Runs `test(caller, far_line, clock)` in virtual time."""

    async def main():
        far, near = MemoryLine.pair(CallInfo("memory"))
        clock = Clock()
        async with Caller(near, clock) as caller:
            await test(caller, far, clock)
        assert len(clock) == 0

    return lambda: run_in_virtual_time(main())


@on_a_line
async def test_a_pause_inside_a_prompt_is_not_its_end(caller, far, clock):
    async def prompt():
        await other.pause(2)
        await other.say(tone(1))
        await other.pause(0.5)
        await other.say(tone(1))

    async with Caller(far, clock) as other, asyncio.TaskGroup() as group:
        group.create_task(prompt())
        assert await caller.wait_for_prompt(gap_s=0.8)
        assert asyncio.get_running_loop().time() == pytest.approx(5.3, abs=0.1)
        with pytest.raises(TimeoutError):
            await caller.wait_for_prompt(timeout_s=5)


@on_a_line
async def test_keys_and_speech_arrive_whole_and_in_order(caller, far, clock):
    await caller.press("12#")
    await caller.say(tone(0.2))
    sent = [event for event in far.read() if isinstance(event, DtmfEvent) or any(event)]
    assert sent == [DtmfEvent("1"), DtmfEvent("2"), DtmfEvent("#"), *(frame.pcm for frame in tone(0.2))]


@on_a_line
async def test_every_step_returns_once_the_far_end_has_hung_up(caller, far, clock):
    await far.end(Result("a", decision="reject"))
    await caller.say(tone(30))
    assert not await caller.wait_for_prompt()
    assert await caller.wait_for_end() == HangupEvent(result=Result("a", decision="reject"))
    assert asyncio.get_running_loop().time() < 0.1


@on_a_line
async def test_the_wait_for_a_reply_is_measured_from_the_end_of_the_answer(caller, far, clock):
    async with Caller(far, clock) as other:
        await caller.say(tone(1))
        await other.pause(0.6)
        await other.say(tone(0.5))
    assert caller.waits_s == [pytest.approx(0.6, abs=0.05)]
