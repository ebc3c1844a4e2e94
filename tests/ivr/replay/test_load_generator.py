"""The schedule, in virtual time."""

import asyncio

import numpy as np
import pytest

from ivr.replay.load_generator import Traffic
from ivr.replay.scenario import Load
from ivr.simulation.virtual_time import run_in_virtual_time


def run(rows=5, call_s=10.0, seed=0, status="done", captured_s=(), **load):
    """The outcomes in the order of their start, and the most calls at once."""
    outcomes, at_once = [], []

    async def main():
        async def place(outcome):
            at_once.append(traffic.active)
            await asyncio.sleep(call_s)
            outcome.status = status

        traffic = Traffic(range(rows), Load(**load), seed, place, outcomes.append, captured_s)
        await traffic.run()

    run_in_virtual_time(main())
    return sorted(outcomes, key=lambda outcome: outcome.number), max(at_once)


def test_each_row_is_called_once_in_order():
    outcomes, at_once = run(rows=25)
    assert ([outcome.case for outcome in outcomes], at_once) == (list(range(25)), 10)


@pytest.mark.parametrize("call_s", [1, 100])
def test_arrivals_keep_their_schedule_however_slow_the_server_is(call_s):
    outcomes, _ = run(call_s=call_s, rate=4, duration_s=10)
    assert [outcome.at_s for outcome in outcomes] == [n / 4 for n in range(40)]
    assert max(outcome.behind_ms for outcome in outcomes) < 1


def test_an_arrival_past_the_concurrency_is_counted_and_not_put_off():
    outcomes, at_once = run(rate=1, concurrency=3, call_s=9.5, count=12)
    assert [outcome.status for outcome in outcomes] == ["done"] * 3 + ["skipped"] * 7 + ["done"] * 2
    assert at_once == 3


def test_the_rate_rises_evenly_over_the_ramp():
    outcomes, _ = run(rate=20, ramp_s=10, duration_s=20)
    assert list(np.histogram([outcome.at_s for outcome in outcomes], [0, 5, 10, 15, 20])[0]) == [25, 75, 100, 100]


def test_callers_join_over_the_ramp_and_call_again_until_the_duration_is_over():
    outcomes, at_once = run(concurrency=4, ramp_s=8, duration_s=15)
    assert ([outcome.at_s for outcome in outcomes], at_once) == (pytest.approx([0, 2, 4, 6, 10, 12, 14]), 4)


def test_a_refused_caller_waits_before_calling_again():
    outcomes, _ = run(concurrency=1, duration_s=5, call_s=0, status="refused")
    assert len(outcomes) == 5


def test_captured_calls_begin_as_they_did_unless_a_load_is_given():
    assert [one.at_s for one in run(rows=3, captured_s=[100, 100.5, 160])[0]] == [0, 0.5, 60]
    assert [one.at_s for one in run(rows=3, captured_s=[100, 100.5, 160], rate=1)[0]] == [0, 1, 2]


def test_a_seed_fixes_the_order_and_the_arrivals():
    def schedule(seed):
        outcomes, _ = run(rows=50, seed=seed, rate=10, arrivals="poisson", shuffle=True, count=1000)
        return [outcome.case for outcome in outcomes], [outcome.at_s for outcome in outcomes]

    (rows, times), again, other = schedule(1), schedule(1), schedule(2)
    assert (rows, times) == again
    assert rows != other[0]
    assert times != other[1]
    assert sorted(rows[:50]) == list(range(50))
    assert (np.mean(np.diff(times)), np.std(np.diff(times))) == pytest.approx((0.1, 0.1), rel=0.15)
