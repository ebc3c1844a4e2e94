"""The plans that a server runs. A call keeps the plan that it began with, whatever is loaded later."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import structlog

from engine.errors import InputError
from ivr.dialplan.loading import InvalidPlanError, load_plan, locate
from ivr.dialplan.plan import Plan
from ivr.prompts import Prompts

POLL_S = 1.0

Stamps = dict[Path, tuple[int, int, int] | None]

log = structlog.get_logger()


class PlanSet:
    def __init__(
        self, paths: Iterable[Path | str], prompts: Prompts, lowest_rate: Callable[[], float] = lambda: 0.0
    ) -> None:
        self._lowest_rate = lowest_rate
        self._prompts = prompts
        self._seen: dict[Path, Stamps] = {}
        self._plans = {path: self._load(path) for path in dict.fromkeys(map(locate, paths))}
        self._dialled = _by_number(self._plans)

    @property
    def names(self) -> list[str]:
        return [plan.name for plan in self._plans.values()]

    @property
    def rates(self) -> dict[str, float]:
        """The lowest false-accept rate of each plan that verifies."""
        return {plan.name: min(plan.rates.values()) for plan in self._plans.values() if plan.rates}

    def named(self, name: str) -> Plan | None:
        return next((plan for plan in self._plans.values() if plan.name == name), None)

    def pick(self, dialled: str) -> Plan | None:
        """The plan with this number or name, or else the first that lists no numbers."""
        fallback = (plan for plan in self._plans.values() if not plan.numbers)
        return self._dialled.get(_plain(dialled)) or next(fallback, None)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_S)
            await asyncio.to_thread(self.reload)

    def reload(self) -> None:
        """Load each plan whose file or recordings have changed. A broken one is refused, and the old one stays."""
        for path, seen in list(self._seen.items()):
            if _stamps(seen) == seen:
                continue
            try:
                plans = self._plans | {path: self._load(path)}
                self._plans, self._dialled = plans, _by_number(plans)
            except Exception as error:
                log.error("plan refused", error=str(error), exc_info=not isinstance(error, InputError))
            else:
                log.info("plan reloaded", plan=plans[path].name)

    def _load(self, path: Path) -> Plan:
        # If the store is down this raises before the stamp is renewed, so the change is tried again.
        lowest_rate = self._lowest_rate()
        # Stamped before it is read, so that a change meanwhile is not missed.
        seen = self._seen[path] = _stamps([path])
        try:
            plan = load_plan(path, self._prompts, lowest_rate=lowest_rate)
        except InvalidPlanError as broken:
            seen |= _stamps(broken.recordings)
            raise
        seen |= _stamps(plan.wording.files)
        return plan


def _plain(number: str) -> str:
    """Switches differ on the plus, and people write numbers with spaces and dashes."""
    digits = number.translate(dict.fromkeys(map(ord, "+ ()-.")))
    return digits if digits.isdecimal() else number


def _by_number(plans: Mapping[Path, Plan]) -> dict[str, Plan]:
    dialled: dict[str, Plan] = {}
    for plan in plans.values():
        for number in (plan.name, *plan.numbers):
            other = dialled.setdefault(_plain(number), plan)
            if other is not plan:
                raise InputError(f"{plan.path}: {number!r} is also the name or a number of {other.path}")
    return dialled


def _stamps(files: Iterable[Path]) -> Stamps:
    stamps: Stamps = dict.fromkeys(files)
    for path in stamps:
        with suppress(OSError):
            status = path.stat()
            stamps[path] = status.st_mtime_ns, status.st_size, status.st_ino
    return stamps
