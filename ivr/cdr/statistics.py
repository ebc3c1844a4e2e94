"""What a site's calls came to over a period: their outcomes in time, and where they ended in each plan."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from engine.errors import InputError
from ivr.cdr.queries import NO_DECISION
from ivr.result import WATCH_LIST
from ivr.store import rollups
from ivr.store.database import Database
from ivr.store.results import CallCategory
from ivr.store.times import DAY_S, HOUR_S, iso, period

_HOURLY_UP_TO_S = 7 * DAY_S
_MOST_DAYS = 3660
_CALLS_AT_ONCE = 500


@dataclass(frozen=True, slots=True)
class Period:
    at: str
    calls: int
    decisions: dict[str, int]
    """Calls with no decision are under `none`."""
    accepted_score: float | None
    """The mean score of the accepted calls, which falls as genuine callers come closer to being refused."""
    locks: int
    watch_list: int
    """The calls that matched a watched voice."""


@dataclass(frozen=True, slots=True)
class Ending:
    step: str | None
    outcome: str | None
    ended_by: str | None
    calls: int


@dataclass(frozen=True, slots=True)
class PlanSummary:
    plan: str | None
    calls: int
    decisions: dict[str, int]
    endings: list[Ending]
    """The commonest comes first. Callers dropped out where the outcome is `hangup`."""


@dataclass(frozen=True, slots=True)
class Overview:
    since: str
    until: str
    period_s: int
    in_progress: int
    total: Period
    periods: list[Period]
    plans: list[PlanSummary]


class Overviews:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, since: str | None = None, until: str | None = None) -> Overview:
        """The last day by default. The period is widened to whole hours or, if it is over a week, whole UTC days."""
        now = self._database.now()
        start, end = period(since, until, now)
        end = max(now, start or 0) if end is None else end
        start = max(end - DAY_S, 0) if start is None else start
        if end - start > _MOST_DAYS * DAY_S or end > now + _MOST_DAYS * DAY_S:
            raise InputError(f"an overview covers at most {_MOST_DAYS} days")
        span_s = HOUR_S if end - start <= _HOURLY_UP_TO_S + 1 else DAY_S
        first, last = math.floor(start / span_s) * span_s, math.ceil(end / span_s) * span_s
        with self._database.snapshot() as connection:
            timed = rollups.by_time(connection, span_s, first, last, now)
            endings = rollups.by_ending(connection, span_s, first, last, now)
            locks = rollups.locks(connection, span_s, first, last)
            in_progress = rollups.in_progress(connection, now)
        kind_of, rows_at = cache(CallCategory.parse), defaultdict(list)
        for at, word, *sums in timed:
            rows_at[at].append((kind_of(word), *sums))
        return Overview(
            since=iso(first),
            until=iso(last),
            period_s=span_s,
            in_progress=in_progress,
            total=_period(first, [(kind_of(row.kind), *row[-3:]) for row in endings], sum(locks.values())),
            periods=[_period(at, rows_at[at], locks.get(at, 0)) for at in range(first, last, span_s)],
            plans=_plans((kind_of(word), *rest) for word, *rest in endings),
        )

    def tally(self) -> None:
        """Add the calls that have ended to the tallies. It is cheap when there are none."""
        while True:
            with self._database.read() as connection:
                if not rollups.any_due(connection, self._database.now()):
                    return
            with self._database.write() as connection:
                if rollups.add_due(connection, self._database.now(), _CALLS_AT_ONCE) < _CALLS_AT_ONCE:
                    return


def _period(at: float, rows: Iterable[tuple[Any, ...]], locks: int) -> Period:
    decisions: Counter[str] = Counter()
    matches, accepted, accepted_sum = 0, 0, 0.0
    for kind, calls, scored, score_sum in rows:
        decisions[kind.decision or NO_DECISION] += calls
        matches += calls * (WATCH_LIST in kind.flags)
        if kind.decision == "accept":
            accepted, accepted_sum = accepted + scored, accepted_sum + score_sum
    score = round(accepted_sum / accepted, 2) if accepted else None
    return Period(iso(at), decisions.total(), dict(decisions.most_common()), score, locks, matches)


def _plans(rows: Iterable[tuple[Any, ...]]) -> list[PlanSummary]:
    decisions: dict[str | None, Counter[str]] = defaultdict(Counter)
    endings: dict[str | None, Counter[tuple[str | None, str | None, str | None]]] = defaultdict(Counter)
    for kind, step, outcome, ended_by, calls, *_ in rows:
        decisions[kind.plan][kind.decision or NO_DECISION] += calls
        endings[kind.plan][step or None, outcome or None, ended_by or None] += calls
    plans = (
        PlanSummary(
            plan,
            counts.total(),
            dict(counts.most_common()),
            [Ending(*how, n) for how, n in endings[plan].most_common()],
        )
        for plan, counts in decisions.items()
    )
    return sorted(plans, key=lambda summary: -summary.calls)
