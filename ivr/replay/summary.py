"""The figures of a run, as the JSON report has them, and whether they pass."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ivr.replay.outcome import CallOutcome

LATENCIES = ("answer", "decision", "reply")
TIMELINE_POINTS = 40
LISTED_CALLS = 200
LISTED_STALLS = 20

MAX_LATE_SHARE = 0.01
MAX_CPU_SHARE = 0.9
MAX_BEHIND_MS = 100

Summary = dict[str, Any]


@dataclass(frozen=True, slots=True)
class GeneratorStats:
    """How the replayer itself fared."""

    elapsed_s: float
    peak_calls: int
    cpu_share: float
    """That of the busiest process."""
    late_frame_share: float
    interrupted: bool = False
    processes: int = 1


def summarise(
    outcomes: Sequence[CallOutcome],
    effort: GeneratorStats,
    limits: Mapping[str, float],
    not_enrolled: Mapping[str, str],
) -> Summary:
    checked = [outcome for outcome in outcomes if outcome.checked]
    rates = {
        "failed": _rate(outcome.failed for outcome in outcomes),
        "unexpected": _rate(outcome.unexpected for outcome in checked),
        "false_accepts": _rate(one.decision == "accept" for one in checked if "accept" not in one.case.expected),
        "false_rejects": _rate(one.decision != "accept" for one in checked if one.case.expected == {"accept"}),
    }
    latency = _latencies(outcomes)
    figures = {name: rate["share"] for name, rate in rates.items()}
    figures |= {f"{name}_p99_ms": spread["p99"] for name, spread in latency.items()}
    if limits.get("unexpected") == 0 and not any(outcome.case.expected for outcome in outcomes):
        limits = {name: limit for name, limit in limits.items() if name != "unexpected"}
    # A limit on something that was never measured has not been met.
    thresholds = [
        {
            "name": name,
            "limit": limit,
            "value": figures[name],
            "met": figures[name] is not None and figures[name] <= limit,
        }
        for name, limit in limits.items()
    ]
    behind = _spread(outcome.behind_ms for outcome in outcomes)["p99"]
    wrong = sorted((outcome for outcome in outcomes if outcome.ok == "no"), key=lambda outcome: outcome.number)
    strain = _strain(effort, behind or 0)
    return {
        "passed": all(threshold["met"] for threshold in thresholds) and not effort.interrupted,
        "calls": len(outcomes),
        "outcomes": dict(Counter(outcome.name for outcome in outcomes).most_common()),
        "reasons": dict(Counter(one.reason for one in wrong if one.reason).most_common(10)),
        "stalls": [
            {"where": where, "calls": calls} for where, calls in Counter(map(_where, wrong)).most_common(LISTED_STALLS)
        ],
        "went_wrong": len(wrong),
        "wrong_calls": [_listed(outcome) for outcome in wrong[:LISTED_CALLS]],
        "rates": rates,
        "latency_ms": latency,
        "thresholds": thresholds,
        "replayer": asdict(effort) | {"behind_p99_ms": behind, "bottleneck": bool(strain)},
        "not_enrolled": dict(not_enrolled),
        "notes": _notes(outcomes, effort, strain, not_enrolled),
        "timeline": _timeline(outcomes),
    }


def _where(outcome: CallOutcome) -> str:
    step = f" in the plan's step {outcome.server_step}" if outcome.server_step else ""
    return f"{outcome.name}{step}" + (f", while the caller was {outcome.caller_was}" if outcome.caller_was else "")


def _listed(outcome: CallOutcome) -> dict[str, Any]:
    """None of the row's own cells, which may hold a PIN."""
    names = "number", "at_s", "reason", "caller_was", "server_step", "server_step_outcome", "server_step_s", "length_s"
    return {
        "call": outcome.case.name,
        "expected": sorted(outcome.case.expected),
        "outcome": outcome.name,
        **{name: getattr(outcome, name) for name in (*names, "call_id", "switch_id")},
    }


def _rate(events: Iterable[bool]) -> dict[str, Any]:
    happened = list(events)
    return {"count": sum(happened), "of": len(happened), "share": sum(happened) / len(happened) if happened else None}


def _spread(values: Iterable[float | None]) -> dict[str, Any]:
    """Percentiles by nearest rank, so each is a value that some call really had."""
    known = [value for value in values if value is not None]
    points = np.percentile(known, (50, 90, 99, 100), method="inverted_cdf").round(1).tolist() if known else [None] * 4
    return {"count": len(known), **dict(zip(("p50", "p90", "p99", "max"), points, strict=True))}


def _latencies(outcomes: Sequence[CallOutcome]) -> dict[str, dict[str, Any]]:
    return {name: _spread(getattr(outcome, f"{name}_ms") for outcome in outcomes) for name in LATENCIES}


def _timeline(outcomes: Sequence[CallOutcome]) -> list[dict[str, Any]]:
    """Calls are grouped by when they were due."""
    last_s = max((outcome.at_s for outcome in outcomes), default=0)
    interval_s = max(1, math.ceil(last_s / TIMELINE_POINTS))
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[int(outcome.at_s // interval_s) * interval_s].append(outcome)
    starts = np.array([outcome.at_s for outcome in outcomes])
    ends = starts + [outcome.length_s or 0 for outcome in outcomes]
    return [
        {
            "at_s": at_s,
            "calls": len(group),
            "on_line": int(np.sum((starts < at_s + interval_s) & (ends >= at_s + interval_s))),
            "failed": sum(outcome.failed for outcome in group),
            "unexpected": sum(outcome.unexpected for outcome in group),
            "latency_ms": _latencies(group),
        }
        for at_s, group in sorted(groups.items())
    ]


def _strain(effort: GeneratorStats, behind_ms: float) -> list[str]:
    signs = {
        f"it sent {effort.late_frame_share:.1%} of its frames late": effort.late_frame_share > MAX_LATE_SHARE,
        f"it used {effort.cpu_share:.0%} of a core": effort.cpu_share > MAX_CPU_SHARE,
        f"it began calls up to {behind_ms:.0f} ms behind their schedule": behind_ms > MAX_BEHIND_MS,
    }
    return [sign for sign, seen in signs.items() if seen]


def _notes(
    outcomes: Sequence[CallOutcome], effort: GeneratorStats, strain: Sequence[str], not_enrolled: Mapping[str, str]
) -> list[str]:
    notes = [f"{speaker!r} was not enrolled: {reason}" for speaker, reason in list(not_enrolled.items())[:10]]
    if strain:
        notes.append(f"The replayer was itself a bottleneck: {', and '.join(strain)}. Do not blame the server yet.")
    if skipped := sum(outcome.status == "skipped" for outcome in outcomes):
        notes.append(f"{skipped} calls fell due while `concurrency` calls were in progress, and were not placed.")
    if sum(outcome.unexpected and outcome.reason == "wrong_words" for outcome in outcomes) > len(outcomes) / 4:
        notes.append("Many answers had the wrong words. The server needs --load-test, and the list a `text` column.")
    if sum(outcome.decision == "locked" for outcome in outcomes) > len(outcomes) / 4:
        notes.append("Many calls met a locked account, and so cost the server little. It needs --load-test.")
    if effort.interrupted:
        notes.append("The run was interrupted.")
    return notes
