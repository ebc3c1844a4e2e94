"""A call's one result and its record, while its steps are still writing them."""

import asyncio
from collections.abc import MutableMapping
from dataclasses import replace
from typing import Any

import structlog

from engine.errors import InputError
from engine.policy import Mode
from ivr.cdr.builder import CallRecord
from ivr.cdr.calls import Calls
from ivr.dialplan.call.proofs import Proofs
from ivr.dialplan.call.threads import off_loop
from ivr.media.errors import CallAbortedError, EngineTimeoutError
from ivr.result import SHADOW, WATCH_LIST, Result
from ivr.speakers import StoreError

FAULTS = {EngineTimeoutError: "overload", StoreError: "store", TimeoutError: "timeout", InputError: "bad_input"}

log = structlog.get_logger()


class ResultBuilder:
    """It keeps the plan's variables `decision`, `reason` and `watch_list` in step with the result."""

    def __init__(
        self,
        result: Result,
        record: CallRecord,
        variables: MutableMapping[str, str],
        proofs: Proofs,
        calls: Calls,
        *,
        verifies: bool,
    ) -> None:
        """`verifies` says whether the plan has a step that verifies. If it has none, a call never has a decision."""
        self.result = result
        self.decision_s: float | None = None
        """The seconds that the latest verdict took. It is stored beside the result."""
        self.faults = 0
        """How many faults and limits of ours the call has met."""
        self._record = record
        self._variables = variables
        self._proofs = proofs
        self._calls = calls
        self._verifies = verifies
        self._committed: Result | None = None
        self._committing = asyncio.Lock()

    def record(self, **changes: Any) -> None:
        self.result = result = replace(self.result, **changes)
        if result.speaker:
            self._record.accounts.add(result.speaker)
        self._variables["decision"] = result.routing_word
        # Only an accept has no reason, so in shadow the reason too would let a plan act on the decision.
        self._variables["reason"] = "" if result.is_shadow else result.reason or ""

    def remark(self, **changes: str | None) -> None:
        """Record a speaker or a reason, unless there is a decision, in which case they belong to that."""
        if self.result.decision is None:
            self.record(**changes)

    def forget_decision(self, mode: Mode) -> None:
        """A new verification begins, and what an earlier one decided must never stand beside this speaker's name."""
        flags = tuple(flag for flag in self.result.flags if flag != SHADOW)
        self.record(speaker=None, decision=None, reason=None, flags=flags, mode=mode)

    def flag(self, name: str) -> None:
        if name not in self.result.flags:
            self.record(flags=(*self.result.flags, name))

    def note_watch_list(self) -> None:
        """Flag a match with the watch list, and let the plan see it."""
        self.flag(WATCH_LIST)
        self._variables["watch_list"] = "yes"

    def fail(self, error: Exception) -> None:
        """Fail closed: whatever was accepted or proven earlier in the call no longer is."""
        known = (reason for kind, reason in FAULTS.items() if isinstance(error, kind))
        reason = str(error) if isinstance(error, CallAbortedError) else next(known, "fault")
        log.error("call failed", reason=reason, error=str(error), exc_info=error if reason == "fault" else None)
        self.faults += 1
        self._proofs.clear()
        self.record(decision="error" if self._verifies else None, reason=reason)

    async def commit(self) -> bool:
        """Store the result if it has changed. If that fails, the result becomes an error and this returns False."""
        async with self._committing:
            result = self.result
            if result != self._committed:
                try:
                    await off_loop(self._calls.save, result, self._record, decision_s=self.decision_s)
                except Exception as error:
                    self.fail(error)
                    return False
                self._committed = result
            return True

    async def close(self) -> None:
        """Store the ended call, now or else when the store is back. A result that was stored before stays as it is."""
        if self.result != self._committed:
            stored = await self.commit()
        else:
            try:
                await off_loop(self._calls.save, self.result, self._record, decision_s=self.decision_s)
                stored = True
            except Exception as error:
                log.warning("the call's record must wait for the store", error=str(error))
                stored = False
        if not stored:
            self._calls.save_later(self.result, self._record)
