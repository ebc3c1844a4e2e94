"""What became of one call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ivr.replay.cases import NO_DECISION, Case
from ivr.transports.call_leg import KEYS

Status = Literal["done", "refused", "skipped", "timeout", "lost", "no_result", "interrupted"]

COLUMNS = (
    *("number", "at_s", "ok", "status", "decision", "reason", "verified", "flags", "transfer"),
    *("call_id", "switch_id", "length_s", "answer_ms", "decision_ms", "reply_ms", "behind_ms"),
    *("caller_was", "server_step", "server_step_outcome", "server_step_s", "process"),
)


@dataclass(slots=True)
class CallOutcome:
    case: Case
    number: int
    at_s: float
    """When the call was due, counted from the start of the run."""
    behind_ms: float = 0.0
    """How much later than that the replayer began it."""
    status: Status = "interrupted"
    decision: str | None = None
    reason: str | None = None
    verified: str | None = None
    """The speaker whom the result names."""
    flags: str = ""
    transfer: str | None = None
    call_id: str | None = None
    switch_id: str | None = None
    length_s: float | None = None
    answer_ms: float | None = None
    """The time from dialling to the answer."""
    decision_ms: float | None = None
    """The time from the detected end of speech to the call's last verdict, by the server's own clock."""
    reply_ms: float | None = None
    """The longest silence that the caller met after keys or speech."""
    caller_was: str | None = None
    """What the caller was doing or waiting for when the call ended."""
    server_step: str | None = None
    """The plan's last step, where the server's record of the call has its steps."""
    server_step_outcome: str | None = None
    server_step_s: float | None = None
    process: int = 1
    """Which of the replayer's processes placed the call."""

    def note_record(self, record: Mapping[str, Any]) -> None:
        """Take from the server's result only where the call got to."""
        self.call_id = record["call_id"]
        if steps := record.get("steps"):
            # A plan's hang-up handler runs after the step in which the caller gave up.
            last = next((step for step in steps if step.get("outcome") == "hangup"), steps[-1])
            self.server_step, self.server_step_s = last["name"], last.get("seconds")
            # A menu's outcome is the key that was pressed.
            if not (self.case.track and set(last.get("outcome") or "") <= set(KEYS)):
                self.server_step_outcome = last.get("outcome")

    def note_result(self, result: Mapping[str, Any]) -> None:
        self.note_record(result)
        self.decision, self.reason, self.flags = result["decision"], result["reason"], " ".join(result["flags"])
        if (decision_s := result.get("decision_s")) is not None:
            self.decision_ms = 1000 * decision_s
        # A plan makes these two from the caller's keys, and captured keys may be a PIN.
        if not self.case.track:
            self.verified, self.transfer = result["speaker"], result["transfer"]

    @property
    def name(self) -> str:
        """The decision, or the status of a call that did not get that far."""
        return self.decision or NO_DECISION if self.status == "done" else self.status

    @property
    def failed(self) -> bool:
        """The call did not go through, or the server had an error that the list does not expect."""
        return self.status != "done" or (self.decision == "error" and "error" not in self.case.expected)

    @property
    def checked(self) -> bool:
        return bool(self.case.expected) and not self.failed

    @property
    def unexpected(self) -> bool:
        return self.checked and (self.decision or NO_DECISION) not in self.case.expected

    @property
    def ok(self) -> str:
        return "no" if self.failed or self.unexpected else "yes"

    def cells(self) -> dict[str, object]:
        """The list's own cells and then ours: itself a row of a call list, wherever it is saved."""
        row = self.case.row
        own = {name: cell for name, cell in row.cells.items() if name not in COLUMNS}
        if row.clip:
            own["audio"] = str(row.clip.path.absolute())
        ours = {name: getattr(self, name) for name in COLUMNS}
        return own | {name: round(value, 2) if isinstance(value, float) else value for name, value in ours.items()}
