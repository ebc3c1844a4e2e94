"""Shares the calls among processes. The first one keeps the schedule and the results, however many there are."""

import asyncio
import multiprocessing
import os
import pickle
import signal
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, NamedTuple, Self

from engine.errors import InputError
from ivr import logs
from ivr.event_loop import run_in_real_time, settle
from ivr.replay.call_runner import CallRunner, Destination
from ivr.replay.outcome import CallOutcome

BUSY_SHARE = 0.5
"""Another process is started when each uses this much of a core, which leaves time for it to get ready."""
LOOK_S = 1.0
STOP_S = 10.0


class Usage(NamedTuple):
    """What a process has done so far."""

    at_s: float
    cpu_s: float
    frames: int
    late_frames: int

    @classmethod
    def of(cls, placer: CallRunner) -> Self:
        return cls(time.monotonic(), time.process_time(), placer.clock.frames, placer.clock.late_frames)

    def cpu_share_since(self, earlier: Usage) -> float:
        return (self.cpu_s - earlier.cpu_s) / max(self.at_s - earlier.at_s, LOOK_S)


def needs_another(cpu_shares: Sequence[float], most: int) -> bool:
    return len(cpu_shares) < most and sum(cpu_shares) / len(cpu_shares) > BUSY_SHARE


class _Link:
    """Objects to and from another process of ours."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def send(self, message: object) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps(message)
            self._writer.write(len(data).to_bytes(4) + data)

    async def receive(self) -> Any:
        """None once the other end has gone."""
        try:
            return pickle.loads(await self._reader.readexactly(int.from_bytes(await self._reader.readexactly(4))))
        except asyncio.IncompleteReadError, OSError:
            return None

    def close(self) -> None:
        self._writer.close()


class _Worker:
    """Another process, as the first one sees it."""

    def __init__(self, link: _Link, on_line: Callable[[int], None], usage: Usage) -> None:
        self.link, self.first_usage, self.usage = link, usage, usage
        self.calls: dict[int, asyncio.Future[CallOutcome | InputError | None]] = {}
        self._on_line = on_line
        self.listening = asyncio.create_task(self._listen())

    async def place(self, outcome: CallOutcome) -> None:
        ended = self.calls[outcome.number] = asyncio.get_running_loop().create_future()
        self.link.send((outcome, time.monotonic()))
        try:
            await asyncio.wait([ended])
        finally:
            if not ended.done():
                self.link.send(outcome.number)
            placed = await asyncio.shield(ended)
            if isinstance(placed, CallOutcome):
                for name in {field.name for field in fields(outcome)} - {"case"}:
                    setattr(outcome, name, getattr(placed, name))
        if isinstance(placed, InputError):
            raise placed
        if placed is None:
            outcome.status, outcome.reason = "lost", "a process of the replayer stopped"

    async def _listen(self) -> None:
        on_line = 0
        while (message := await self.link.receive()) is not None:
            if isinstance(message, Usage):
                self.usage = message
            elif isinstance(message, int):
                on_line += message
                self._on_line(message)
            else:
                self.calls.pop(message[0]).set_result(message[1])
        self._on_line(-on_line)
        while self.calls:
            self.calls.popitem()[1].set_result(None)


class Placers:
    """Places each call in the process that has the fewest. With no `count`, it adds processes as they are needed."""

    def __init__(self, destination: Destination, count: int | None) -> None:
        self.on_line = self.peak_on_line = 0
        self.own = CallRunner(destination, self._count_on_line)
        self._destination, self._count = destination, count
        self._own_calls = 0
        self._first_usage = Usage.of(self.own)
        self._workers: list[_Worker] = []
        self._processes: list[multiprocessing.process.BaseProcess] = []
        self._growing: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await asyncio.gather(*(self._add() for _ in range(1, self._count or 1)))
        if self._count is None:
            self._growing = asyncio.create_task(self._grow())

    async def close(self) -> None:
        if self._growing:
            self._growing.cancel()
        for worker in self._workers:
            worker.link.close()
        for process in self._processes:
            await asyncio.to_thread(process.join, STOP_S)
            process.kill()
        await self.own.close()

    async def place(self, outcome: CallOutcome) -> None:
        living = (worker for worker in self._workers if not worker.listening.done())
        worker = min(living, key=lambda worker: len(worker.calls), default=None)
        if worker and len(worker.calls) <= self._own_calls:
            outcome.process = self._workers.index(worker) + 2
            await worker.place(outcome)
            return
        self._own_calls += 1
        try:
            await self.own.place(outcome)
        finally:
            self._own_calls -= 1

    def usage(self) -> list[Usage]:
        return [Usage.of(self.own), *(worker.usage for worker in self._workers)]

    def usage_since(self, earlier: Sequence[Usage]) -> list[tuple[Usage, Usage]]:
        """Each process's usage then and now. For one that was added since, `then` is when it was ready."""
        firsts = [self._first_usage, *(worker.first_usage for worker in self._workers)]
        return list(zip([*earlier, *firsts[len(earlier) :]], self.usage(), strict=True))

    def _count_on_line(self, change: int) -> None:
        self.on_line += change
        self.peak_on_line = max(self.peak_on_line, self.on_line)

    async def _grow(self) -> None:
        while True:
            earlier = self.usage()
            await asyncio.sleep(2 * LOOK_S)
            shares = [now.cpu_share_since(then) for then, now in self.usage_since(earlier)]
            if self.on_line and needs_another(shares, os.process_cpu_count() or 1):
                await self._add()

    async def _add(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            process = multiprocessing.get_context("spawn").Process(target=_work, args=(theirs,), daemon=True)
            await asyncio.to_thread(process.start)
        self._processes.append(process)
        link = _Link(*await asyncio.open_connection(sock=ours))
        link.send(self._destination)
        try:
            usage = await link.receive()
        except asyncio.CancelledError:
            process.kill()
            raise
        if usage is None:
            raise InputError("a process of the replayer stopped while starting")
        self._workers.append(_Worker(link, self._count_on_line, usage))


def _work(connection: socket.socket) -> None:
    # Ctrl-C reaches the whole group, and the first process decides what it means.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    logs.configure("warning")
    run_in_real_time(_place_for_the_first(connection))


async def _place_for_the_first(connection: socket.socket) -> None:
    link = _Link(*await asyncio.open_connection(sock=connection))
    if (destination := await link.receive()) is None:
        return
    placer = CallRunner(destination, link.send)
    calls: dict[int, asyncio.Task[None]] = {}

    def report(outcome: CallOutcome, call: asyncio.Task[None]) -> None:
        del calls[outcome.number]
        fault = None if call.cancelled() else call.exception()
        link.send(Usage.of(placer))
        link.send((outcome.number, InputError(str(fault) or repr(fault)) if fault else outcome))

    def begin(outcome: CallOutcome, sent_s: float) -> None:
        outcome.behind_ms += 1000 * (time.monotonic() - sent_s)
        calls[outcome.number] = asyncio.create_task(placer.place(outcome))
        calls[outcome.number].add_done_callback(lambda call: report(outcome, call))

    async def report_usage() -> None:
        while True:
            link.send(Usage.of(placer))
            await asyncio.sleep(LOOK_S / 2)

    settle()
    reporting = asyncio.create_task(report_usage())
    while (message := await link.receive()) is not None:
        if not isinstance(message, int):
            begin(*message)
        elif message in calls:
            calls[message].cancel()
    for task in (reporting, *calls.values()):
        task.cancel()
    await asyncio.gather(reporting, *calls.values(), return_exceptions=True)
    await placer.close()
