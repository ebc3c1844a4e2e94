"""The search for the most calls at once that a server holds within the thresholds."""

from collections.abc import Mapping
from typing import Any

from ivr.replay.scenario import MAX_CONCURRENCY, Load
from ivr.replay.summary import Summary

FIRST_CALLERS = 8
CLOSE_ENOUGH = 0.05
RAMP_S, HOLD_S = 20.0, 30.0


def next_level(passed: Mapping[int, bool], load: Load) -> int | None:
    """The callers to try next: twice as many until a level fails, and then half way. None ends the search."""
    ceiling = load.concurrency or MAX_CONCURRENCY
    good = max((callers for callers, ok in passed.items() if ok), default=0)
    bad = min((callers for callers, ok in passed.items() if not ok), default=None)
    if bad is None:
        return None if good == ceiling else min(2 * good or FIRST_CALLERS, ceiling)
    return None if bad - good <= max(1, CLOSE_ENOUGH * good) else (good + bad) // 2


def load_at(callers: int, load: Load) -> Load:
    """The callers join over a ramp, so that they do not all speak at the same moment."""
    ramp_s = load.ramp_s if "ramp_s" in load.model_fields_set else RAMP_S
    return Load(
        concurrency=callers, ramp_s=ramp_s, duration_s=ramp_s + (load.duration_s or HOLD_S), shuffle=load.shuffle
    )


def folder_name(callers: int) -> str:
    return f"callers-{callers}"


def conclude(levels: Mapping[int, Summary]) -> Summary:
    """The summary of the highest level that passed, or else of the last, with an account of the search."""
    finished = {callers: level for callers, level in levels.items() if not level["replayer"]["interrupted"]}
    best = max((callers for callers, level in finished.items() if level["passed"]), default=None)
    worst = min((callers for callers, level in finished.items() if not level["passed"]), default=None)
    shown = levels[best or list(levels)[-1]]
    if len(finished) < len(levels):
        limit, note = "interruption", "The search was interrupted, so the server may hold more."
    elif worst is None:
        limit, note = "ceiling", f"The search stopped at its ceiling of {best} callers, so the server may hold more."
    else:
        limit = "replayer" if levels[worst]["replayer"]["bottleneck"] else "server"
        missed = ", ".join(_missed(levels[worst]))
        note = f"With {worst} at once, these thresholds were not met: {missed}. See the report in {folder_name(worst)}."
        if limit == "replayer":
            note += " The replayer was itself a bottleneck there, so the server may hold more."
    search = {
        "most_calls": shown["replayer"]["peak_calls"] if best else 0,
        "limited_by": limit,
        "levels": [_level(callers, level) for callers, level in sorted(levels.items())],
    }
    passed = best is not None and limit != "interruption"
    return shown | {"passed": passed, "search": search, "notes": [*shown["notes"], note]}


def _missed(level: Summary) -> list[str]:
    return [threshold["name"] for threshold in level["thresholds"] if not threshold["met"]]


def _level(callers: int, level: Summary) -> dict[str, Any]:
    return {
        "callers": callers,
        "peak_calls": level["replayer"]["peak_calls"],
        "calls": level["calls"],
        "failed": level["rates"]["failed"]["count"],
        "p99_ms": {name: spread["p99"] for name, spread in level["latency_ms"].items()},
        "passed": level["passed"],
        "missed": _missed(level),
    }
