"""One run or one search, from enrolling its speakers to its summary."""

import asyncio
import signal
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from engine.errors import InputError
from ivr.event_loop import settle
from ivr.files.lists import Row, write_rows
from ivr.replay import capacity_search
from ivr.replay.call_runner import Destination
from ivr.replay.load_generator import Traffic
from ivr.replay.outcome import CallOutcome
from ivr.replay.progress import Progress
from ivr.replay.report import RESULTS, write_report
from ivr.replay.scenario import Load
from ivr.replay.server_api import ServerApi
from ivr.replay.summary import GeneratorStats, Summary, summarise
from ivr.replay.worker_pool import Placers
from ivr.replay.workload import Workload

ENROLLING_AT_ONCE = 2


async def replay(
    workload: Workload, destination: Destination, out: Path, *, processes: int | None, find_limit: bool
) -> Summary:
    """Writes each call's row to the results in `out` as it ends. A search has a folder there for each level."""
    placers = Placers(destination, processes)
    try:
        with Progress() as progress:
            not_enrolled: dict[str, str] = {}
            if api := placers.own.api:
                await api.check()
                not_enrolled = await _enrol(api, workload.enrolment, workload.scenario.passphrase, progress)
            await placers.start()
            for note in workload.notes:
                progress.say(note)
            settle()
            run = _Run(workload, placers, not_enrolled, progress)
            return await (run.find_limit(out) if find_limit else run.measure(workload.scenario.load, out))
    finally:
        await placers.close()


async def _enrol(api: ServerApi, rows: Sequence[Row], passphrase: bool, progress: Progress) -> dict[str, str]:
    takes = defaultdict(list)
    for row in rows:
        takes[row.speaker].append(row)
    waiting = enumerate(takes.items(), 1)
    refused = {}

    async def enrol_some() -> None:
        for number, (speaker, own) in waiting:
            progress.show(f"enrolling speaker {number} of {len(takes)}")
            if reason := await api.enrol(speaker, own, passphrase=passphrase):
                refused[speaker] = reason

    await asyncio.gather(*(enrol_some() for _ in range(ENROLLING_AT_ONCE)))
    return refused


class _Results:
    """The calls that have ended, each written to the file at once."""

    def __init__(self, file: TextIO) -> None:
        self.outcomes: list[CallOutcome] = []
        self.failed = self.unexpected = 0
        self._file = file

    def record(self, outcome: CallOutcome) -> None:
        cells = outcome.cells()
        write_rows(self._file, [cells.values()] if self.outcomes else [cells.keys(), cells.values()])
        self._file.flush()
        self.outcomes.append(outcome)
        self.failed += outcome.failed
        self.unexpected += outcome.unexpected


class _Run:
    def __init__(self, workload: Workload, placers: Placers, not_enrolled: dict[str, str], progress: Progress) -> None:
        self._workload, self._placers, self._not_enrolled, self._progress = workload, placers, not_enrolled, progress
        self._interrupted = False

    async def find_limit(self, out: Path) -> Summary:
        levels: dict[int, Summary] = {}
        load = self._workload.scenario.load
        while not self._interrupted:
            callers = capacity_search.next_level({callers: level["passed"] for callers, level in levels.items()}, load)
            if callers is None:
                break
            folder = out / capacity_search.folder_name(callers)
            levels[callers] = level = await self.measure(capacity_search.load_at(callers, load), folder)
            write_report(folder, f"{callers} callers at once", level)
            self._progress.say(f"{callers} at once: {'passed' if level['passed'] else 'failed'}")
        return capacity_search.conclude(levels)

    async def measure(self, load: Load, out: Path) -> Summary:
        workload, placers = self._workload, self._placers
        await asyncio.to_thread(out.mkdir, parents=True, exist_ok=True)
        placers.peak_on_line = 0
        usage = placers.usage()
        with (out / RESULTS).open("w", encoding="utf-8", newline="") as file:
            results = _Results(file)
            captured_s = [case.began_s for case in workload.cases if case.track]
            traffic = Traffic(workload.cases, load, workload.scenario.seed, placers.place, results.record, captured_s)
            await self._see_through(
                traffic,
                lambda: (
                    f"{traffic.elapsed_s:.0f} s: {placers.on_line} on the line, {len(results.outcomes)} ended, "
                    f"{results.failed} failed, {results.unexpected} unexpected"
                ),
            )
        used = placers.usage_since(usage)
        effort = GeneratorStats(
            elapsed_s=round(traffic.elapsed_s, 2),
            peak_calls=placers.peak_on_line,
            cpu_share=max(now.cpu_share_since(then) for then, now in used),
            late_frame_share=sum(now.late_frames - then.late_frames for then, now in used)
            / max(sum(now.frames - then.frames for then, now in used), 1),
            interrupted=self._interrupted,
            processes=len(used),
        )
        summary = summarise(results.outcomes, effort, workload.scenario.thresholds.limits(), self._not_enrolled)
        return summary | {"notes": [*workload.notes, *summary["notes"]]}

    async def _see_through(self, traffic: Traffic, state: Callable[[], str]) -> None:
        def interrupt() -> None:
            """The first signal stops new calls, and the second hangs up the rest. Both leave a report."""
            if self._interrupted:
                running.cancel()
            self._interrupted = True
            traffic.stop()

        running = asyncio.create_task(traffic.run())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        while not (await asyncio.wait([running], timeout=self._progress.interval_s))[0]:
            self._progress.show(state())
        if not running.cancelled():
            try:
                running.result()
            except* InputError as faults:  # A target that cannot be dialled, or a recording that has gone.
                raise faults.exceptions[0] from None
