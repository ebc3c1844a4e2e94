"""Reading calls' records: one in full, or a page of those that pass a filter."""

import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any, Literal, get_args

from sqlalchemy import RowMapping

from engine.deciding.verdict import Decision
from engine.errors import InputError
from engine.policy import Mode
from ivr.cdr.builder import AnswerRecord, EndedBy, StepRecord
from ivr.cdr.calls import Calls
from ivr.files.lists import write_rows
from ivr.store import Store, call_search, evidence, results
from ivr.store.call_search import Place
from ivr.store.phone_numbers import Numbers
from ivr.store.results import CallCategory, SavedResult, State
from ivr.store.times import iso, period

Mark = Literal["genuine", "fraud"]
NO_DECISION = "none"
LARGEST_PAGE = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """Each field is text as a user gives it. One that is None or empty lets every call pass."""

    since: str | None = None
    until: str | None = None
    caller: str | None = None
    speaker: str | None = None
    plan: str | None = None
    decision: str | None = None
    flag: str | None = None
    mark: str | None = None

    def __post_init__(self) -> None:
        for name, words in (("decision", (*get_args(Decision), NO_DECISION)), ("mark", get_args(Mark))):
            if (given := getattr(self, name)) and given not in words:
                raise InputError(f"{name}: choose from {', '.join(words)}; not {given[:50]!r}")

    def passes(self, kind: CallCategory) -> bool:
        return (
            (not self.plan or self.plan == kind.plan)
            and (not self.decision or self.decision == (kind.decision or NO_DECISION))
            and (not self.flag or self.flag in kind.flags)
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Listed:
    """A call as a list shows it. One that version 0.1.0 took has only its result, and began when that was saved."""

    call_id: str
    switch_id: str | None
    began_at: str
    ended_at: str | None
    seconds: float | None
    state: State
    transport: str | None
    caller: str | None
    dialled: str | None
    plan: str | None
    speaker: str | None
    decision: Decision | None
    reason: str | None
    flags: tuple[str, ...]
    mode: Mode | None
    score: float | None
    transfer: str | None
    last_step: str | None
    last_outcome: str | None
    ended_by: EndedBy | None
    mark: Mark | None

    def cells(self) -> list[object]:
        """A row of CSV, under `COLUMNS`."""
        return [" ".join(self.flags) if name == "flags" else getattr(self, name) for name in COLUMNS]


COLUMNS = [field.name for field in fields(Listed)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer(AnswerRecord):
    kept: bool
    """Whether its speech is held as evidence."""


@dataclass(frozen=True, slots=True)
class LineQuality:
    packets: int
    lost: int
    loss: float
    jitter_ms: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Record(Listed):
    steps: list[StepRecord]
    answers: list[Answer]
    line: LineQuality | None
    evidence_until: str | None


class History:
    def __init__(self, store: Store, calls: Calls) -> None:
        self._database = store.database
        self._calls = calls
        self._numbers = Numbers(store)

    def search(self, wanted: Filter, before: str | None = None, limit: int = 100) -> list[Listed]:
        """The calls that began last. `before` is the id of the previous page's last call."""
        since, end = self._window(wanted, before)
        return [Listed(**self._fields(row)) for row in self._rows(wanted, since, end, limit)]

    def every(self, wanted: Filter, before: str | None = None) -> Iterator[Listed]:
        """All the calls, read a page at a time. Bad input is refused at once, before any is asked for."""
        since, start = self._window(wanted, before)

        def calls(end: Place | None) -> Iterator[Listed]:
            while rows := self._rows(wanted, since, end, LARGEST_PAGE):
                yield from (Listed(**self._fields(row)) for row in rows)
                end = Place(rows[-1]["began_at"], rows[-1]["call_id"])

        return calls(start)

    def listed(self, call_ids: Collection[str]) -> dict[str, Listed]:
        with self._database.read() as connection:
            return {row["call_id"]: Listed(**self._fields(row)) for row in results.rows_of(connection, call_ids)}

    def record(self, call_id: str) -> Record:
        """A call in full, by our id or the switch's, also while it is in progress."""
        return self.record_of(self._calls.require(call_id))

    def record_of(self, saved: SavedResult) -> Record:
        row = saved.row
        with self._database.read() as connection:
            kept = evidence.find(connection, [row["call_id"]], self._database.now()).get(row["call_id"])
        detail, places = row["detail"] or {}, kept.answers if kept else []
        packets, lost, jitter_ms = detail.get("line") or (0, 0, None)
        return Record(
            **self._fields(row),
            steps=[StepRecord(*step) for step in detail.get("steps", ())],
            answers=[Answer(**it, kept=place in places) for place, it in enumerate(detail.get("answers", ()))],
            line=LineQuality(packets, lost, round(lost / packets, 4), jitter_ms) if packets else None,
            evidence_until=iso(kept.expires_at) if kept else None,
        )

    def _window(self, wanted: Filter, before: str | None) -> tuple[float | None, Place | None]:
        since, until = period(wanted.since, wanted.until, self._database.now())
        ends = [] if until is None else [Place(until, "")]
        if before:
            with self._database.read() as connection:
                row = results.row_of(connection, before)
            if row is None:
                raise InputError("before: there is no call with that id; give the last `call_id` of the previous page")
            ends.append(Place(row["began_at"], row["call_id"]))
        return since, min(ends, default=None)

    def _rows(self, wanted: Filter, since: float | None, end: Place | None, limit: int) -> list[RowMapping]:
        digest = wanted.caller and self._numbers.digest(wanted.caller)
        given = {"speaker": wanted.speaker, "caller_digest": digest, "mark": wanted.mark}
        equal = {name: value for name, value in given.items() if value}
        with self._database.snapshot() as connection:
            return call_search.find(connection, equal, wanted.passes, since, end, limit)

    def _fields(self, row: RowMapping) -> dict[str, Any]:
        saved, seconds = SavedResult.of(row, self._database.now()), row["seconds"]
        caller, dialled = self._numbers.opened(row["call_id"], row["numbers"])
        return {name: row[name] for name in COLUMNS if name in row} | {
            "began_at": iso(row["began_at"]),
            "ended_at": None if seconds is None else iso(row["began_at"] + seconds),
            "state": saved.state,
            "flags": saved.result.flags,
            "caller": caller,
            "dialled": dialled,
        }


def as_csv(calls: Iterator[Listed]) -> Iterator[str]:
    """A piece at a time, so that an export of any size takes little memory."""
    yield ",".join(COLUMNS) + "\r\n"
    while page := list(islice(calls, LARGEST_PAGE)):
        write_rows(text := io.StringIO(), (call.cells() for call in page))
        yield text.getvalue()
