"""What the store costs a call, and whether that grows with the speakers enrolled or the watch list.

`python benchmarks/store.py [POSTGRESQL_URL] [--million]`. It prints this process's CPU time, so a PostgreSQL server's
is left out. The database must be empty. The first 10,000 speakers are copies of one synthetic voice, each with a key
and a sketch of its own. The rest have only a row and a random sketch, which is all that a search reads of a
voice that is not on its shortlist.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
import tracemalloc
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # The wheel has neither benchmarks/ nor tests/.

import numpy as np

from benchmarks.tables import markdown
from engine import Policy, Voiceprint
from engine.deciding.verdict import Verdict
from ivr.backend import Backend
from ivr.demo.voices import ALICE, BOB
from ivr.result import Result
from ivr.settings import Settings
from ivr.speakers import Proof, takes_from
from ivr.speakers.engine_registry import EngineRegistry, slot_of
from ivr.speakers.sketch_index import SketchIndex
from ivr.store import Store, site_state, sketches, tables, voices

DIGITS = "38150627"
SIZES = ((100, 0), (10_000, 0), (10_000, 500), (100_000, 500))
"""How many are enrolled, and how many watched."""
WHOLE, ACCOUNTS_OF_ONE_VOICE = 10_000, 3
_AT_ONCE = 50_000


def median_cpu_ms(act: Callable[[], object], times: int) -> float:
    costs = []
    for _ in range(times):
        start = time.process_time()
        act()
        costs.append(time.process_time() - start)
    return round(1000 * statistics.median(costs), 2)


def sketch_for(number: int, own: bytes) -> bytes:
    """A few are the voice itself, and every whole copy is near enough to it to be shortlisted before the rest."""
    if number < ACCOUNTS_OF_ONE_VOICE:
        return own
    noise = np.frombuffer(random.randbytes(len(own)), np.int8) // 2
    return (noise + (number < WHOLE) * (np.frombuffer(own, np.int8) // 2)).tobytes()


def fill(store: Store, roster: voices.Roster, numbers: range, slot: str, voiceprint: Voiceprint) -> None:
    key_id, now, slots = store.keys.newest(), time.time(), {slot: voiceprint.to_bytes()}
    for start in range(0, len(numbers), _AT_ONCE):
        bare, blocks = [], defaultdict(dict)
        with store.database.write() as connection:
            for number in numbers[start : start + _AT_ONCE]:
                # The lowest ids are the cohort's, which needs whole voices.
                voice_id = f"{random.randrange(0 if number < WHOLE else 8 << 120, 1 << 128):032x}"
                voice = voices.VoiceRow(voice_id, roster, str(number), False, 1, 0, "", "", None, "", now, now)
                if number < WHOLE:
                    voices.insert(connection, store.keys, key_id, voice, slots)
                else:
                    bare.append(voice._asdict())
                sketch = sketch_for(number if roster == "speakers" else WHOLE, voiceprint.sketch)
                blocks[sketches.block_of(roster, voice_id)][voice_id] = sketch
            if bare:
                connection.execute(tables.voices.insert(), bare)
            for block, made in blocks.items():
                sketches.put(connection, store.keys, key_id, block, voiceprint.model_id, made)
            site_state.change(connection, watch_version=site_state.hold(connection).watch_version + 1)


def loading(store: Store, speakers: Backend, settings: Settings) -> dict[str, float]:
    """What a node does as it starts, and a command before its one search."""

    def load() -> SketchIndex:
        index = SketchIndex(store, EngineRegistry(store, settings.system, settings.data))
        index.follow(speakers.engine)
        return index

    tracemalloc.start()
    index, (held, _) = load(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert index.missing(speakers.engine) == 0
    return {"Reading all the sketches": median_cpu_ms(load, 3), "Holding them (MB, not ms)": round(held / 1e6, 1)}


def measure(speakers: Backend, enrolled: int) -> dict[str, float]:
    answer, takes = ALICE.digits(DIGITS), takes_from(said.samples for said in ALICE.enrolment())
    enrolled, added = min(enrolled, WHOLE), []

    def call() -> None:
        call_id, speaker = str(uuid.uuid4()), str(random.randrange(enrolled))
        attempt = speakers.attempts.begin(speaker, Policy(), actor=f"call:{call_id}")
        speakers.attempts.finish(attempt, Verdict("accept", score=9.0))
        speakers.calls.save(Result(call_id, str(uuid.uuid4()), speaker, "accept"))

    def verification() -> None:
        outcome = speakers.attempts.verify(str(random.randrange(enrolled)), answer, text=DIGITS, actor="benchmark")
        assert outcome.decision == "accept", outcome

    def identification() -> None:
        assert len(speakers.search.identify(answer, 5, "benchmark")) == 5

    def similar() -> None:
        assert len(speakers.search.similar("0", "benchmark").similar) == ACCOUNTS_OF_ONE_VOICE - 1

    def enrolment() -> None:
        added.append(name := uuid.uuid4().hex)
        speakers.enrolments.enrol(name, takes, proof=Proof("operator", name), consent="none", actor="benchmark")

    figures = {
        "The store's part of a call": median_cpu_ms(call, 300),
        "A verification, store included": median_cpu_ms(verification, 30),
        "An identification": median_cpu_ms(identification, 15),
        "A search for a similar voice": median_cpu_ms(similar, 15),
        "An enrolment, its search included": median_cpu_ms(enrolment, 5),
    }
    for name in added:
        speakers.enrolments.erase(name, proof=Proof("operator", name), actor="benchmark")
    return figures


def timings(url: str | None = None, sizes: Sequence[tuple[int, int]] = SIZES) -> Iterator[tuple[str, str, float]]:
    """What was timed, the size of the store, and the milliseconds."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings.load(data=Path(scratch) / "data", key_file=Path(scratch) / "key")
        store = Store(settings.data, url, settings.key_file)
        with Backend(store, settings) as speakers:
            voiceprint, fraudster = (
                speakers.engine.enrol(takes_from(said.samples for said in voice.enrolment())) for voice in (ALICE, BOB)
            )
            slot = slot_of(speakers.engine)
            for before, (enrolled, watched) in zip(((0, 0), *sizes), sizes, strict=False):
                fill(store, "speakers", range(before[0], enrolled), slot, voiceprint)
                fill(store, "watch_list", range(before[1], watched), slot, fraudster)
                size = f"{enrolled:,} enrolled" + (f", {watched} watched" if watched else "")
                figures = measure(speakers, enrolled) | loading(store, speakers, settings)
                yield from ((what, size, ms) for what, ms in figures.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?")
    parser.add_argument("--million", action="store_true", help="go on to a million speakers")
    given = parser.parse_args()
    rows = timings(given.url, (*SIZES, (1_000_000, 500)) if given.million else SIZES)
    print(markdown(("What", "Store", "CPU ms"), sorted(rows, key=lambda row: row[0])))
