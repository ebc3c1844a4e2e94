"""Serves the console on a few synthetic callers' calls, and the softphone, where a newcomer tries their own voice."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from ivr.backend import Backend
from ivr.demo import phone
from ivr.dialplan.loading import SHIPPED, load_plan
from ivr.event_loop import run_in_real_time
from ivr.media.clock import Clock
from ivr.prompts import Prompts
from ivr.server.addresses import LOOPBACK, Address
from ivr.server.node import running
from ivr.server.process import until_stopped
from ivr.settings import Settings
from ivr.web.link import link, new_key

VERIFY, ENROL = SHIPPED / "verify.yaml", Path(__file__).with_name("enrol.yaml")


class BrowserDemo:
    """The accounts are kept here and not on the page, so a reload or a second tab finds the same one."""

    def __init__(self, backend: Backend) -> None:
        self.softphone_key = new_key()
        self.console_key = backend.keys.create("demo", ("results", "speakers", "audit", "evidence"), "demo")
        self.calling = True
        self._backend = backend
        self._numbers = map(str, count(2001))
        self._accounts: list[str] = []
        (self._false_accept_rate,) = load_plan(VERIFY, Prompts()).rates.values()

    def state(self) -> dict[str, object]:
        account = self._enrolled()
        return {
            "enrol": "enrol",
            "verify": "verify",
            "account": account,
            "locked": account is not None and self._backend.status(account) == "locked",
            "pass_mark": self._backend.engine.fusion.calibration.threshold(self._false_accept_rate),
            "console": f"console/#key={self.console_key}",
        }

    def new_account(self) -> dict[str, str]:
        self._accounts.append(account := next(self._numbers))
        return {"account": account, "code": self._backend.codes.issue(account, "demo").code}

    def unlock(self) -> None:
        if account := self._enrolled():
            self._backend.attempts.unlock(account, "demo")

    async def place_calls(self, scenes: list[phone.Scene], server: Address) -> None:
        """Give the console something to show: the scenes' calls, and one whose caller gives up."""
        clock = Clock()

        async def give_up() -> None:
            with suppress(TimeoutError, ConnectionError):  # The softphone must outlive a call that fails.
                async with await phone.dial(server, clock, "impatient", "+12025550123") as caller:
                    await caller.wait_for_prompt()

        await asyncio.gather(give_up(), *(scene.act(server, clock) for scene in scenes))
        self.calling = False

    def _enrolled(self) -> str | None:
        return next((name for name in self._accounts[::-1] if self._backend.status(name) != "not_enrolled"), None)


def serve_demo(port: int, on_ready: Callable[[str, str], None]) -> None:
    """`on_ready` is given the links to the softphone and the console.

    Both are on loopback only, because the demo enrols anybody and shows the score.
    """

    async def main() -> None:
        plans, scenes, key = (VERIFY, ENROL, phone.PLAN), phone.usual_scenes(), demo.softphone_key
        addresses, observe = {"http": Address(LOOPBACK, port), "sip": Address(LOOPBACK, 0)}, phone.observing(scenes)
        async with (
            running(
                settings, backend, plans, addresses, observe=observe, softphone_key=key, demo=demo, show_scores=True
            ) as node,
            asyncio.TaskGroup() as tasks,
        ):
            calls, http = (
                tasks.create_task(demo.place_calls(scenes, node.addresses["sip"])),
                str(node.addresses["http"]),
            )
            await until_stopped(node, 0, lambda: on_ready(link(http, key), link(http, demo.console_key, "console/")))
            calls.cancel()

    webrtc_host = os.environ.get("IVR_WEBRTC_HOST") or None  # Some browsers send no audio to loopback.
    with (
        Settings.temporary(webrtc_host=webrtc_host, site_name="ivr-verify demo", evidence_retention_days=1) as settings,
        Backend.open(settings) as backend,
    ):
        phone.enrol_alice(backend)
        demo = BrowserDemo(backend)
        run_in_real_time(main())
