"""Finding calls, the newest first, at a cost that does not grow with their number.

Every index for searching ends in `(kind, began_at)`. A search lists the few kinds under its speaker, number or mark,
picks those that pass its other filters, and merges the newest calls of each. So it never reads a call that it does
not want, however rare the mixture of filters is.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from ivr.store.results import CallCategory, rows_of
from ivr.store.tables import other_accounts, results

_PLACE = results.c.began_at, results.c.call_id


class Place(NamedTuple):
    """A call's place in the order of all calls."""

    began_at: float
    call_id: str


def find(
    connection: Connection,
    equal: Mapping[str, object],
    wanted: Callable[[CallCategory], bool],
    since: float | None,
    before: Place | None,
    limit: int,
) -> list[sa.RowMapping]:
    """`equal` has the value of any of the columns `speaker`, `caller_digest` and `mark`."""
    conditions = {name: results.c[name] == value for name, value in equal.items()}
    window = [results.c.began_at >= sa.bindparam("since")]
    if before:
        window += [results.c.began_at <= before.began_at, sa.tuple_(*_PLACE) < sa.tuple_(*before)]
    newest = sa.select(*_PLACE).where(*window).order_by(*(column.desc() for column in _PLACE)).limit(limit)
    of_kind = newest.where(results.c.kind == sa.bindparam("kind"), *conditions.values())
    found: list[Place] = []

    def merge(query: sa.Select[Any], **values: object) -> None:
        oldest = found[-1].began_at if len(found) == limit else since or 0
        if more := [Place._make(row) for row in connection.execute(query, {"since": oldest, **values}).all()]:
            found[:] = sorted(dict.fromkeys([*found, *more]), reverse=True)[:limit]

    for word in _kinds(connection, *list(conditions.values())[:1]):
        if wanted(CallCategory.parse(word)):
            merge(of_kind, kind=word)
    if "speaker" in conditions:
        linked = sa.select(other_accounts.c.call_id).where(other_accounts.c.speaker == equal["speaker"])
        others = [results.c.call_id.in_(linked), *(it for name, it in conditions.items() if name != "speaker")]
        for word in connection.execute(sa.select(results.c.kind).where(*others).distinct()).scalars().all():
            if wanted(CallCategory.parse(word)):
                # As an expression, so that the links are read first, and not every call of this kind.
                merge(newest.where(*others, results.c.kind.concat("") == word))
    rows = rows_of(connection, [place.call_id for place in found])
    return sorted(rows, key=lambda row: (row["began_at"], row["call_id"]), reverse=True)


def _kinds(connection: Connection, *under: sa.ColumnElement[bool]) -> list[str]:
    """Neither database skips through an index for DISTINCT, so each kind is found as the first after the last."""
    first = sa.select(results.c.kind).where(*under).order_by(results.c.kind).limit(1)
    kinds = sa.select(first.scalar_subquery().label("kind")).cte("kinds", recursive=True)
    following = first.where(results.c.kind > kinds.c.kind).correlate(kinds).scalar_subquery()
    kinds = kinds.union_all(sa.select(following).where(kinds.c.kind.is_not(None)))
    return list(connection.execute(sa.select(kinds.c.kind).where(kinds.c.kind.is_not(None))).scalars())
