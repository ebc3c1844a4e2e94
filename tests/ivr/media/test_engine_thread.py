import asyncio
import os
import threading

import pytest

from ivr.media.engine_thread import EngineThread


async def test_work_runs_in_order_off_the_loop_unless_withdrawn_and_a_failure_stops_no_other():
    thread, may_finish, done = EngineThread(), threading.Event(), []
    works = [may_finish.wait, lambda: done.append("withdrawn"), lambda: 1 / 0, lambda: done.append("last")]
    _, withdrawn, failing, last = map(thread.start, works)
    withdrawn.cancel()
    await asyncio.sleep(0)
    may_finish.set()
    await last
    assert done == ["last"]
    with pytest.raises(ZeroDivisionError):
        await failing
    assert await thread.run(threading.current_thread) is not threading.current_thread()
    thread.close()


async def test_it_gives_way_to_the_loop():
    thread, before = EngineThread(), os.nice(0)
    if before == 19:
        pytest.skip("no priority is lower than the tests' own")
    assert await thread.run(lambda: os.nice(0)) > before == os.nice(0)
    thread.close()


async def test_it_is_behind_by_the_age_of_its_oldest_work():
    thread, may_finish = EngineThread(), threading.Event()
    thread.start(may_finish.wait)
    await asyncio.sleep(0.1)
    last = thread.start(lambda: None)
    behind_s = thread.behind_s
    may_finish.set()
    await last
    assert (behind_s >= 0.09, thread.behind_s) == (True, 0)
    thread.close()
