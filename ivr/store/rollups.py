"""Calls counted by the hour and by the day, so that an overview reads no more rows for a million calls than for a few.

A call is added once, a little after it ends, and in a transaction that no call waits for.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from ivr.store.database import insert_of
from ivr.store.tables import audit, results, tallies
from ivr.store.times import DAY_S, HOUR_S

SPANS_S = HOUR_S, DAY_S
_GIVEN_UP_S = 600
"""A lost call's node has this long to come back, since it may only have been cut off from the database."""
_ENDING = "last_step", "last_outcome", "ended_by"
_SUMS = "calls", "scored", "score_sum"
_FACTS = (results.c.began_at, results.c.kind, *(results.c[name] for name in _ENDING), results.c.score)
_ENDED = results.c.state == "ended"


def _untallied(lapsed_by: float) -> sa.ColumnElement[bool]:
    # As a range, which a planner with no statistics also takes to the index.
    return results.c.open_until.between(0, 2.0**53) & (_ENDED | (results.c.open_until < lapsed_by))


def any_due(connection: Connection, now: float) -> bool:
    return connection.execute(sa.select(sa.exists().where(_untallied(now - _GIVEN_UP_S)))).scalar_one()


def add_due(connection: Connection, now: float, limit: int) -> int:
    """Tally up to `limit` calls that have ended or are given up as lost. Returns how many."""
    due = sa.select(results.c.call_id).where(_untallied(now - _GIVEN_UP_S)).limit(limit)
    closing = results.update().where(results.c.call_id.in_(due.with_for_update(skip_locked=True)))
    closing = closing.values(open_until=None, state=sa.case((_ENDED, "ended"), else_="lost"))
    closed = connection.execute(closing.returning(*_FACTS)).all()
    add(connection, closed)
    return len(closed)


def add(connection: Connection, calls: Sequence[Sequence[Any]]) -> None:
    """Each call is its time, kind, last step, last outcome, who ended it, and its score."""
    sums: dict[tuple[Any, ...], list[float]] = defaultdict(lambda: [0, 0, 0.0])
    for began_at, kind, *ending, score in calls:
        for span_s in SPANS_S:
            total = sums[span_s, began_at // span_s * span_s, kind, *(word or "" for word in ending)]
            total[:] = total[0] + 1, total[1] + (score is not None), total[2] + (score or 0)
    if sums:
        insert = insert_of(connection.dialect.name, tallies)
        more = {name: tallies.c[name] + insert.excluded[name] for name in _SUMS}
        # In one order on every node, so that two of them cannot deadlock.
        rows = [dict(zip(tallies.c.keys(), (*key, *sums[key]), strict=True)) for key in sorted(sums)]
        connection.execute(insert.on_conflict_do_update(index_elements=tallies.primary_key, set_=more), rows)


def expire(connection: Connection, before: float) -> None:
    for span_s in SPANS_S:
        connection.execute(tallies.delete().where(tallies.c.span_s == span_s, tallies.c.at < before - span_s))


def by_time(connection: Connection, span_s: int, since: float, until: float, now: float) -> Sequence[Any]:
    """Rows of a period's start, a kind, its calls, how many of them were scored, and the sum of their scores."""
    return _summed(connection, ("at", "kind"), span_s, since, until, now)


def by_ending(connection: Connection, span_s: int, since: float, until: float, now: float) -> Sequence[Any]:
    """Rows of a kind, the last step, its outcome and who ended the call, with the same sums as `by_time`."""
    return _summed(connection, ("kind", *_ENDING), span_s, since, until, now)


def in_progress(connection: Connection, now: float) -> int:
    going_on = results.c.open_until.between(now, 2.0**53), ~_ENDED
    return connection.execute(sa.select(sa.func.count()).where(*going_on)).scalar_one()


def locks(connection: Connection, span_s: int, since: float, until: float) -> dict[float, int]:
    """How many accounts were locked, by the start of each period."""
    # Written out, since a partial index is not used for a parameter.
    query = sa.select(_start_of(audit.c.at, span_s).label("start"), sa.func.count()).where(
        audit.c.action == sa.literal_column("'locked'"), audit.c.at >= since, audit.c.at < until
    )
    return dict(connection.execute(query.group_by("start")).all())


def _start_of(moment: sa.Column[Any], span_s: int) -> sa.ColumnElement[Any]:
    return sa.func.floor(moment / span_s, type_=sa.Double) * span_s


def _summed(
    connection: Connection, by: Sequence[str], span_s: int, since: float, until: float, now: float
) -> Sequence[Any]:
    """Calls that have not been tallied yet count too."""
    tallied = sa.select(*list(tallies.c)[1:]).where(
        tallies.c.span_s == span_s, tallies.c.at >= since, tallies.c.at < until
    )
    recent = sa.select(
        _start_of(results.c.began_at, span_s),
        results.c.kind,
        *(sa.func.coalesce(results.c[name], "") for name in _ENDING),
        sa.literal(1),
        sa.case((results.c.score.is_(None), 0), else_=1),
        sa.func.coalesce(results.c.score, 0),
    ).where(_untallied(now), results.c.began_at >= since, results.c.began_at < until)
    both = sa.union_all(tallied, recent).subquery()
    keys, sums = (
        [both.c[name] for name in by],
        [sa.cast(sa.func.sum(both.c[name]), both.c[name].type) for name in _SUMS],
    )
    return connection.execute(sa.select(*keys, *sums).group_by(*keys)).all()
