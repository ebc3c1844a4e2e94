"""What an export tells a speaker. Whoever asks for one may be an impostor, so it has nothing that would coach them.

Fields are named to be let through, so that one which is added to the audit later stays out.
"""

from collections.abc import Iterable
from typing import Any

from engine import Take
from ivr.speakers import voice_blobs
from ivr.store import Store, evidence, results
from ivr.store.audit import Entry
from ivr.store.phone_numbers import Numbers
from ivr.store.results import SavedResult
from ivr.store.times import iso

_ENROLMENT = ("consent", "proof", "takes", "speech_s")
_DETAILS = {
    "verified": ("decision", "speech_s"),
    "enrolled": _ENROLMENT,
    "enrolment_added": _ENROLMENT,
    "enrolment_replaced": _ENROLMENT,
    "learned": ("speech_s", "learned_s"),
    "unlearned": ("calls", "learned_s"),
    "locked": ("failures", "until"),
    **dict.fromkeys(("erased", "opted_out", "opted_in", "expired", "exported", "unlocked"), ()),
    **dict.fromkeys(("code_issued", "code_refused"), ()),
}


def disclosed(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """No entry keeps its id, since a gap in the ids would show that one was left out."""
    return [
        {"at": entry.at, "actor": entry.actor, "action": entry.action, "detail": _detail(entry)}
        for entry in entries
        if entry.action in _DETAILS
    ]


def _detail(entry: Entry) -> dict[str, Any]:
    detail = {name: entry.detail[name] for name in _DETAILS[entry.action] if name in entry.detail}
    return detail | {"decision": "shadow"} if entry.detail.get("shadow") else detail


def disclosed_calls(store: Store, speaker: str) -> tuple[list[dict[str, Any]], dict[str, Take]]:
    """The calls whose result names the speaker, and their kept speech by file name.

    Numbers and speech are given only of calls that were accepted or marked genuine. The others' may be a stranger's.
    """
    numbers, now = Numbers(store), store.database.now()
    calls: list[dict[str, Any]] = []
    files: dict[str, Take] = {}
    with store.database.snapshot() as connection:
        for row in results.of_speaker(connection, speaker):
            call_id, decision = row["call_id"], SavedResult.of(row, now).result.routing_word or None
            call = {"call_id": call_id, "at": iso(row["began_at"]), "seconds": row["seconds"], "decision": decision}
            if row["mark"] == "genuine" or (decision == "accept" and row["mark"] is None):
                call["caller"], call["dialled"] = numbers.opened(call_id, row["numbers"])
                kept = evidence.opened(
                    connection, store.keys, list(evidence.find(connection, [call_id], now)), "speech"
                )
                takes = [take for _, content in kept for take in voice_blobs.unpack_takes(content)]
                named = {f"call-{len(calls) + 1}-{n}.wav": take for n, take in enumerate(takes, 1)}
                call["files"] = list(named)
                files |= named
            calls.append(call)
    return calls, files
