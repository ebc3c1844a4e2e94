"""What calls' records cost: searches and the overview in a store of a million, and the record's part of a call.

`python benchmarks/records.py [--records N] [--postgresql URL]` runs on SQLite, and then on that database, which must be
empty, or else on a PostgreSQL server of its own. It exits with status 1 if a figure misses its target.
`python benchmarks/records.py --voices DIR...` measures the search for a voice on folders that have a `trials.csv`.
"""

import argparse
import itertools
import random
import statistics
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from operator import itemgetter
from pathlib import Path

import sqlalchemy as sa

sys.path.append(str(Path(__file__).resolve().parents[1]))  # The wheel has neither benchmarks/ nor tests/.

from benchmarks.tables import markdown
from engine import Take
from ivr.backend import Backend
from ivr.cdr.builder import AnswerRecord, CallRecord
from ivr.cdr.queries import Filter
from ivr.files.lists import read_list
from ivr.result import Result
from ivr.settings import Settings
from ivr.store import Store, calls, results, rollups, tables
from ivr.store.database import lift_time_limits, upsert
from ivr.store.phone_numbers import Numbers
from ivr.store.times import DAY_S
from ivr.transports.call_leg import CallInfo, RtpStats
from tests.support.postgres import Postgres

MOST_MS, MOST_ADDED_MS = 300, 0.05
CALL_S = 12.0
"""A short call, which makes the record's cost for each second high."""
DAYS = 89
PLANS = {"bank": 60, "verify": 20, "listen": 12, "enrol": 5, "cards": 2, "loans": 1}
DECISIONS = {"accept": 70, None: 12, "reject": 8, "not_enough_speech": 4, "not_enrolled": 4, "locked": 1, "error": 1}
FLAGS = {(): 940, ("shadow",): 50, ("watch_list",): 9, ("shadow", "watch_list"): 1}
ENDINGS = [
    (step, how, by) for step in ("account", "pin", "voice") for how, by in (("done", "plan"), ("hangup", "caller"))
]
QUERIES = {
    "The newest calls": Filter(),
    "A caller's number": Filter(caller="+15550000007"),
    "A number that a fifth of the calls share": Filter(caller="anonymous"),
    "That number, with a rare decision and flag": Filter(caller="anonymous", decision="error", flag="watch_list"),
    "A speaker": Filter(speaker="7"),
    "One night's rejections, a month ago": Filter(since="732h", until="720h", decision="reject"),
    "A flag": Filter(flag="watch_list"),
    "A plan and a decision that never meet": Filter(plan="enrol", decision="accept"),
    "The calls marked as fraud": Filter(mark="fraud"),
}

bare_results = sa.Table(
    "bare_results",
    sa.MetaData(),
    *(sa.Column(c.name, c.type, primary_key=c.primary_key) for c in list(tables.results.c)[:11]),
    sa.Index("bare_by_switch", "switch_id", "at"),
    sa.Index("bare_by_age", "at"),
)
"""A result with no record beside it, to compare with."""


def fill_in(record: CallRecord, speaker: str, takes: tuple[Take | None, ...] = (None,)) -> None:
    for name in ("greeting", "account", "pin", "voice", "welcome", "service"):
        record.add_step(name, "done", CALL_S / 6)
    for take in takes:
        figures = {"at_s": 9.123, "speech_s": 3.456, "score": 6.789, "threshold": 2.345}
        record.add_answer(AnswerRecord(step="voice", speaker=speaker, mode="digits", outcome="accept", **figures), take)
    record.end("plan", CALL_S, RtpStats(600, 3, 1.5))


def made_up(store: Store, count: int) -> Iterator[dict[str, object]]:
    """Rows as calls leave them, spread evenly over the retention."""
    draw, numbers, now = random.Random(0), Numbers(store), time.time()
    fill_in(model := CallRecord("", "bank", CallInfo("sip"), 0), "1001")
    shared = model.columns() | {"transport": "sip", "decision_s": 0.03}
    for number in range(count):
        plan, decision, flags = (draw.choices(list(odds), list(odds.values()))[0] for odds in (PLANS, DECISIONS, FLAGS))
        call_id, customer, at = str(uuid.uuid4()), draw.randrange(count // 5), now - DAYS * DAY_S * (1 - number / count)
        decision = None if plan == "enrol" else decision
        result = Result(call_id, uuid.uuid4().hex, decision and str(customer), decision, flags=flags, plan=plan)
        caller = "anonymous" if draw.random() < 0.2 else f"+1555{customer:07}"
        yield {
            **shared,
            **results.columns_of(result),
            **numbers.columns(call_id, caller, "8005550199"),
            **dict(zip(("last_step", "last_outcome", "ended_by"), draw.choice(ENDINGS), strict=True)),
            "call_id": call_id,
            "at": at + CALL_S,
            "began_at": at,
            "score": decision and draw.gauss(6, 2),
            "mark": "fraud" if draw.random() < 0.001 else None,
        }


def load(store: Store, count: int) -> None:
    """Each call also has its entry in the audit, and one in a hundred locks an account. Indexes are built last."""
    rows, indexes = made_up(store, count), tables.results.indexes | tables.audit.indexes
    facts = itemgetter("began_at", "kind", "last_step", "last_outcome", "ended_by", "score")
    with store.database.write() as connection:
        lift_time_limits(connection)
        if store.database.is_sqlite:
            connection.exec_driver_sql("PRAGMA cache_size = -400000")
        for index in indexes:
            index.drop(connection)
        while batch := list(itertools.islice(rows, 20_000)):
            entries = [
                {"at": row["at"], "actor": f"call:{row['call_id']}", "speaker": row["speaker"], "detail": {}}
                | {"action": "locked" if row["decision"] == "locked" else "verified"}
                for row in batch
            ]
            connection.execute(tables.results.insert(), batch)
            connection.execute(tables.audit.insert(), entries)
            rollups.add(connection, list(map(facts, batch)))
        for index in indexes:
            index.create(connection)
        if not store.database.is_sqlite:
            connection.exec_driver_sql("ANALYZE results, audit, tallies")  # As autovacuum would have.
    store.database.close()  # What is measured gets new connections, with the usual cache.


def slowest_ms(act: Callable[[], object]) -> float:
    """The slowest of five runs, after one that fills the caches."""
    act()
    times = []
    for _ in range(5):
        start = time.perf_counter()
        act()
        times.append(time.perf_counter() - start)
    return round(1000 * max(times), 1)


def reading(backend: Backend) -> Iterator[tuple[str, float]]:
    for name, wanted in QUERIES.items():
        yield name, slowest_ms(partial(backend.history.search, wanted))
    (old,) = backend.history.search(Filter(until="60d"), limit=1)
    yield "A page of 1,000, two months back", slowest_ms(partial(backend.history.search, Filter(), old.call_id, 1000))
    for days in (1, 7, 90):
        yield f"The overview of {days} day{'s' * (days > 1)}", slowest_ms(partial(backend.overviews.of, f"{days}d"))
    yield "The audit of one night, a month ago", slowest_ms(partial(backend.audit.entries, since="732h", until="720h"))
    yield "The audit of one actor", slowest_ms(partial(backend.audit.entries, actor=f"call:{old.call_id}"))


def writing(backend: Backend, store: Store) -> tuple[float, float]:
    """This process's CPU milliseconds for a call's writes, without a record and with one. The two take turns."""
    with store.database.write() as connection:
        bare_results.create(connection)

    def without(result: Result) -> None:
        with store.database.write() as connection:
            calls.assign_switch_id(connection, result.switch_id, result.call_id, time.time())
        with store.database.write() as connection:
            row = {**asdict(result), "decision_s": 0.03, "at": time.time()}
            connection.execute(upsert(connection, bare_results), row)

    def recorded(result: Result) -> None:
        info = CallInfo("sip", result.switch_id, f"+1555{result.speaker:0>7}", "8005550199")
        backend.calls.begin(backend.calls.new_record(result.call_id, "bank", info))
        fill_in(record := backend.calls.new_record(result.call_id, "bank", info), result.speaker)
        backend.calls.save(result, record, decision_s=0.03)

    costs = defaultdict(list)
    for _, write in itertools.product(range(9), (without, recorded)):
        ids = [str(uuid.uuid4()) for _ in range(100)]
        batch = [Result(one, one[::-1], str(random.randrange(10**5)), "accept", plan="bank") for one in ids]
        start = time.process_time()
        for result in batch:
            write(result)
        if write is recorded:
            backend.calls.renew(ids)
            backend.overviews.tally()
        costs[write].append(1000 * (time.process_time() - start) / len(batch))
    return statistics.median(costs[without]), statistics.median(costs[recorded])


def measure(url: str | None, count: int) -> dict[str, float]:
    with Settings.temporary() as settings:
        store = Store(settings.data, url, settings.key_file)
        with Backend(store, settings) as backend:
            load(store, count)
            figures = dict(reading(backend))
            without, recorded = writing(backend, store)
    return figures | {
        "CPU for a call's writes, without a record": round(without, 2),
        "CPU for a call's writes, with it": round(recorded, 2),
        "CPU that the record adds to a second of call": round((recorded - without) / CALL_S, 3),
    }


def voice_search(folder: Path) -> tuple[object, ...]:
    """Each two genuine trials of a speaker are one kept call, and every call is searched for among the others."""
    said = defaultdict(list)
    for row in read_list(folder / "trials.csv", ("speaker", "audio", "label")):
        if row.target:
            said[row.speaker].append(Take.of_recording(row.read_audio()))
    with Settings.temporary(evidence_retention_days=1) as settings, Backend.open(settings) as backend:
        whose = {}
        for speaker, takes in said.items():
            for pair in zip(takes[::2], takes[1::2], strict=False):
                fill_in(record := backend.calls.new_record(str(uuid.uuid4()), "bank", CallInfo("sip")), speaker, pair)
                backend.calls.save(Result(record.call_id, None, speaker, "accept"), record)
                whose[record.call_id] = speaker
        alarms, found, costs = 0, 0, []
        for call_id, speaker in whose.items():
            start = time.process_time()
            search = backend.evidence.similar(call_id, "benchmark", progress=lambda *_: None)
            costs.append(time.process_time() - start)
            alarms += any(match.call.speaker != speaker for match in search.matches)
            found += sum(match.call.speaker == speaker for match in search.matches)
    own = sum(list(whose.values()).count(speaker) - 1 for speaker in whose.values())
    shares = f"{alarms} ({alarms / len(whose):.1%})", f"{found} of {own} ({found / own:.0%})"
    return folder.name, len(whose), *shares, round(1000 * statistics.median(costs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--postgresql", metavar="URL")
    parser.add_argument("--voices", metavar="DIR", type=Path, nargs="+")
    options = parser.parse_args()
    if options.voices:
        heading = "Set", "Calls", "Searches that list a stranger", "The voice's other calls found", "CPU ms a search"
        print(markdown(heading, map(voice_search, options.voices)))
        return 0
    on_sqlite = measure(None, options.records)
    print("SQLite:", *on_sqlite.values(), file=sys.stderr)
    with ExitStack() as stack:
        on_postgresql = measure(options.postgresql or stack.enter_context(Postgres()).new_database(), options.records)
    rows = [(name, on_sqlite[name], on_postgresql[name]) for name in on_sqlite]
    print(markdown((f"With {options.records:,} records, in ms", "SQLite", "PostgreSQL"), rows))
    return int(max(max(row[1:]) for row in rows) >= MOST_MS or max(rows[-1][1:]) > MOST_ADDED_MS)


if __name__ == "__main__":
    sys.exit(main())
