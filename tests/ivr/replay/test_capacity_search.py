"""The search for the most calls, on servers whose limit is known."""

from dataclasses import replace

import pytest

from ivr.replay import capacity_search
from ivr.replay.report import verdict_line, write_report_page
from ivr.replay.scenario import Load
from tests.support.replay_fixtures import CALM, call, summary_of


def found(limit, ceiling=None, **effort):
    levels = {}
    while callers := capacity_search.next_level(
        {n: one["passed"] for n, one in levels.items()}, Load(concurrency=ceiling)
    ):
        over = callers > limit
        own = replace(CALM, peak_calls=min(callers, limit), **(effort if over else {}))
        levels[callers] = summary_of([call("", None, status="refused" if over else "done")], own)
    return capacity_search.conclude(levels)


@pytest.mark.parametrize("limit", [1, 2, 7, 8, 9, 20, 333, 5000])
def test_it_comes_within_a_twentieth_of_the_limit_in_few_levels(limit):
    summary = found(limit)
    assert 0.95 * limit <= summary["search"]["most_calls"] <= limit
    assert (summary["passed"], summary["search"]["limited_by"]) == (True, "server")
    assert len(summary["search"]["levels"]) <= 16


def test_a_server_that_holds_no_call_fails(tmp_path):
    summary = found(0)
    assert (summary["passed"], summary["search"]["most_calls"]) == (False, 0)
    write_report_page(tmp_path / "page.html", "", summary)
    assert verdict_line(summary) in (tmp_path / "page.html").read_text()


def test_it_says_when_the_limit_was_not_the_servers():
    assert [found(500, ceiling=20)["search"][name] for name in ("most_calls", "limited_by")] == [20, "ceiling"]
    assert found(500, cpu_share=1)["search"]["limited_by"] == "replayer"
    stopped = found(500, interrupted=True)
    assert (stopped["passed"], stopped["search"]["limited_by"]) == (False, "interruption")


def test_a_level_is_held_for_the_duration_after_its_ramp_whatever_rate_the_scenario_has():
    assert capacity_search.load_at(5, Load(rate=9, count=2, ramp_s=0, duration_s=3)) == Load(
        concurrency=5, duration_s=3
    )
    assert capacity_search.load_at(5, Load()).duration_s == capacity_search.RAMP_S + capacity_search.HOLD_S
