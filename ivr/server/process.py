"""A node as a process: it says when it is ready, and signals stop it."""

import asyncio
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from ivr.backend import Backend
from ivr.event_loop import run_in_real_time, settle
from ivr.server import malloc_tuning
from ivr.server.addresses import Addresses
from ivr.server.default_encoder import install_in_background
from ivr.server.node import Node, running
from ivr.settings import Settings


def serve(
    settings: Settings,
    plans: Sequence[Path],
    addresses: Addresses,
    softphone_key: str | None,
    on_ready: Callable[[Addresses], None],
) -> None:
    async def main() -> None:
        async with running(settings, backend, plans, addresses, softphone_key=softphone_key) as node:
            settle()
            malloc_tuning.give_back()
            await asyncio.to_thread(backend.model_selector.log_startup_status)
            background.enter_context(install_in_background(backend.model_selector))
            await until_stopped(node, settings.drain_s, lambda: on_ready(node.addresses))

    malloc_tuning.use_one_heap()
    with Backend.open(settings, serving=True) as backend, ExitStack() as background:
        run_in_real_time(main())


async def until_stopped(node: Node, drain_s: float, on_ready: Callable[[], None]) -> None:
    """SIGTERM or SIGINT starts a drain of at most `drain_s`. SIGINT during the drain cuts it short."""
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    on_ready()
    await stop.wait()
    drain = asyncio.create_task(node.drain())
    loop.add_signal_handler(signal.SIGINT, drain.cancel)
    await asyncio.wait([drain], timeout=drain_s)
    drain.cancel()
