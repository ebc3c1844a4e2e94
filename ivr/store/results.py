"""A call's row. It is made as the call begins, and then takes each result and the record beside it."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from ivr.result import Result
from ivr.store import calls
from ivr.store.database import insert_of
from ivr.store.tables import erasures, results
from ivr.store.times import iso

State = Literal["in_call", "listening", "ended", "lost"]
"""A call is `lost` if its node stopped without ending it."""
LIVE = ("in_call", "listening")

_RESULT_FIELDS = [one.name for one in fields(Result)]
_OF_CALL = results.c.call_id == sa.bindparam("id")
_OF_CALLS = results.c.call_id.in_(sa.bindparam("ids", expanding=True))
_IS_LIVE = sa.or_(*(results.c.state == state for state in LIVE))
_BY_OUR_ID = results.select().where(_OF_CALL)
_OURS = sa.select(results.c.call_id).where(_OF_CALL).correlate(None).scalar_subquery()
_BY_EITHER_ID = results.select().where(results.c.call_id == sa.func.coalesce(_OURS, calls.OF_SWITCH_ID))
# A call that was given up as lost has been tallied, and must not be again if its node comes back.
_LEASE = {"open_until": sa.case((results.c.open_until.is_not(None), sa.bindparam("until", type_=sa.Double)))}
_ERASED_AT = sa.select(erasures.c.at).where(erasures.c.speaker == sa.bindparam("who", type_=results.c.speaker.type))
_REVISE = (
    results.update()
    .where(_OF_CALL)
    .values(sequence=results.c.sequence + sa.bindparam("step"), **_LEASE)
    .returning(results.c.sequence, results.c.began_at, _ERASED_AT.scalar_subquery())
)
_NOTE = results.update().where(_OF_CALL, _IS_LIVE).values(_LEASE)
_RENEW = results.update().where(_OF_CALLS, _IS_LIVE).values(_LEASE)
_NAMINGS = sa.select(results.c.call_id, results.c.named, results.c.named_by).where(
    _OF_CALLS, results.c.named.is_not(None)
)


class SpeakerAssignment(NamedTuple):
    speaker: str
    actor: str


class CallCategory(NamedTuple):
    """What calls are filtered and tallied by. A site's calls are of few kinds."""

    plan: str | None
    decision: str | None
    flags: Collection[str]

    @classmethod
    def parse(cls, word: str) -> CallCategory:
        return cls(*json.loads(word))


class Revised(NamedTuple):
    sequence: int
    began_at: float
    erased: bool
    """Whether the result's speaker has been erased since the call began."""


@dataclass(frozen=True, slots=True)
class SavedResult:
    result: Result
    at: str
    decision_s: float | None
    """The seconds from the end of the caller's speech to the decision."""
    state: State
    has_result: bool
    """Until the call has one, `result` holds only its ids and its plan."""
    row: sa.RowMapping = field(repr=False, compare=False)
    """It has the call's record too."""

    @classmethod
    def of(cls, row: sa.RowMapping, now: float) -> SavedResult:
        values = {name: row[name] for name in _RESULT_FIELDS}
        values["flags"] = tuple(values["flags"])
        lapsed = row["state"] in LIVE and (row["open_until"] or 0) < now
        state: State = "lost" if lapsed else row["state"]
        return cls(Result(**values), iso(row["at"]), row["decision_s"], state, row["sequence"] > 0, row)

    def as_fields(self) -> dict[str, Any]:
        return {**asdict(self.result), "at": self.at, "decision_s": self.decision_s, "state": self.state}


def columns_of(result: Result) -> dict[str, object]:
    row = {name: getattr(result, name) for name in _RESULT_FIELDS if name != "call_id"}
    return row | {"kind": json.dumps(CallCategory(result.plan, result.decision, sorted(result.flags)))}


def add(connection: Connection, call_id: str, values: Mapping[str, object], began_at: float, until: float) -> None:
    """Make the row of a call in progress, unless it has one."""
    row = {"call_id": call_id, "sequence": 0, "state": "in_call", "at": began_at, "began_at": began_at}
    connection.execute(_addition(connection.dialect.name), {**row, **values, "open_until": until})


@cache
def _addition(dialect: str) -> sa.Insert:
    statement: sa.Insert = insert_of(dialect, results).on_conflict_do_nothing()
    return statement


def revise(
    connection: Connection, call_id: str, values: Mapping[str, object], until: float, *, changed: bool
) -> Revised | None:
    """Store a result. Returns None if the call has no row."""
    given = {**values, "id": call_id, "until": until, "step": int(changed), "who": values["speaker"]}
    if (row := connection.execute(_REVISE, given).first()) is None:
        return None
    sequence, began_at, erased_at = row
    return Revised(sequence, began_at, erased_at is not None and erased_at >= began_at)


def note(connection: Connection, call_id: str, values: Mapping[str, object], until: float) -> None:
    connection.execute(_NOTE, {**values, "id": call_id, "until": until})


def renew(connection: Connection, call_ids: Collection[str], until: float) -> None:
    connection.execute(_RENEW, {"ids": list(call_ids), "until": until})


def drop_unanswered(connection: Connection, call_id: str) -> None:
    connection.execute(results.delete().where(_OF_CALL, results.c.sequence == 0), {"id": call_id})


def name(connection: Connection, call_id: str, naming: SpeakerAssignment, now: float) -> bool:
    """False unless the call is in progress."""
    statement = results.update().where(_OF_CALL, _IS_LIVE, results.c.open_until >= now)
    return (
        connection.execute(statement, {"id": call_id, "named": naming.speaker, "named_by": naming.actor}).rowcount > 0
    )


def namings(connection: Connection, call_ids: Collection[str]) -> dict[str, SpeakerAssignment]:
    return {
        call_id: SpeakerAssignment(*naming)
        for call_id, *naming in connection.execute(_NAMINGS, {"ids": list(call_ids)})
    }


def set_mark(connection: Connection, call_id: str, mark: str | None) -> None:
    connection.execute(results.update().where(_OF_CALL), {"id": call_id, "mark": mark})


def row_of(connection: Connection, call_id: str) -> sa.RowMapping | None:
    return connection.execute(_BY_OUR_ID, {"id": call_id}).mappings().first()


def rows_of(connection: Connection, call_ids: Collection[str]) -> Sequence[sa.RowMapping]:
    return connection.execute(results.select().where(_OF_CALLS), {"ids": list(call_ids)}).mappings().all()


def of_speaker(connection: Connection, speaker: str) -> Sequence[sa.RowMapping]:
    query = results.select().where(results.c.speaker == speaker).order_by(results.c.began_at)
    return connection.execute(query).mappings().all()


def by_our_id(connection: Connection, call_id: str, now: float) -> SavedResult | None:
    row = row_of(connection, call_id)
    return None if row is None else SavedResult.of(row, now)


def row_by_either_id(connection: Connection, call_id: str) -> sa.RowMapping | None:
    return connection.execute(_BY_EITHER_ID, {"id": call_id}).mappings().first()
