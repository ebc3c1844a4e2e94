"""What a restore must not undo: erasures, opt-outs, undone learning and clearances, and revoked keys.

These entries of the audit are also kept in a file outside the store, by default beside the master key. A restore needs
that key, so it finds the file even when the store itself is lost.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa
import structlog
from sqlalchemy import Connection

from ivr.store import accounts, erasures, filesystem, voices, watch_list_exemptions
from ivr.store.tables import api_keys, audit

_ROSTERS: dict[str, voices.Roster] = {
    "erased": "speakers",
    "enrolment_replaced": "speakers",
    "watch_removed": "watch_list",
}
ACTIONS = (*_ROSTERS, "opted_out", "opted_in", "key_revoked", "unlearned", "watch_reinstated")

log = structlog.get_logger()


class Revocation(NamedTuple):
    at: float
    action: str
    speaker: str | None
    name: str | None
    """That of a key or of a watched voice."""


class Revocations:
    """One site's file, with a line of JSON for each revocation."""

    def __init__(self, folder: Path, site_id: str) -> None:
        self.path = folder / f"revocations-{site_id}.jsonl"

    def add(self, revocations: Iterable[Revocation]) -> None:
        """A failure is logged and stops nothing: a key must be revocable on a full disk too, and `catch_up` follows."""
        # The line break comes first, so that a line that was cut off cannot spoil the next.
        lines = "".join(f"\n{json.dumps(revocation._asdict())}" for revocation in revocations)
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self.path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(lines.encode())
            filesystem.sync(self.path)
            filesystem.sync(self.path.parent)
        except OSError as error:
            advice = "a restore would undo them; set IVR_REVOCATIONS to a folder that can be written to"
            log.error("revocations not recorded", file=str(self.path), cause=error.strerror, advice=advice)

    def catch_up(self, connection: Connection, since: float = 0) -> None:
        """Add those that the audit has and the file lacks, as when another machine made them."""
        audited = _audited(connection, since)
        if (missing := audited and audited - self._read()) or not self.path.exists():
            self.add(sorted(missing, key=lambda revocation: revocation.at))

    def repeat(self, connection: Connection) -> int:
        """Carry out, in a restored store, those that it has not seen. Returns how many."""
        # Its audit no longer has those that were past their retention, but it has seen them.
        oldest = connection.execute(sa.select(sa.func.min(audit.c.at))).scalar() or 0
        unseen = [revocation for revocation in self._read() - _audited(connection, 0) if revocation.at >= oldest]
        for revocation in sorted(unseen, key=lambda revocation: revocation.at):
            _carry_out(connection, revocation)
            at, action, speaker, name = revocation
            row = {"at": at, "action": action, "speaker": speaker, "detail": {"name": name} if name else {}}
            connection.execute(audit.insert(), {"actor": "restore", **row})
        return len(unseen)

    def _read(self) -> set[Revocation]:
        found = set()
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError):
                found.add(Revocation(**json.loads(line)))
        return found


def _audited(connection: Connection, since: float) -> set[Revocation]:
    rows = connection.execute(audit.select().where(audit.c.action.in_(ACTIONS), audit.c.at >= since))
    return {Revocation(row.at, row.action, row.speaker, row.detail.get("name")) for row in rows}


def _carry_out(connection: Connection, revocation: Revocation) -> None:
    """What was made later under the same name stays."""
    at, action, name = revocation.at, revocation.action, revocation.speaker or revocation.name or ""
    if action in ("erased", "opted_out"):
        erasures.forget(connection, name, at)
    if action == "key_revoked":
        connection.execute(api_keys.delete().where(api_keys.c.name == name, api_keys.c.created_at <= at))
    elif action == "opted_out":
        accounts.opt_out(connection, name, at)
    elif action == "opted_in":
        accounts.opt_in(connection, name)
    elif action == "unlearned":
        # The file does not say which calls were taken out, so all of them go.
        if voice := voices.find(connection, "speakers", name):
            voices.drop_learned(connection, voice)
    elif action == "watch_reinstated":
        if voice := voices.find(connection, "watch_list", revocation.name or ""):
            watch_list_exemptions.remove(connection, name, voice.id)
    elif (voice := voices.find(connection, _ROSTERS[action], name)) and voice.enrolled_at <= at:
        voices.delete(connection, voice)
        if action == "erased":
            watch_list_exemptions.remove_all(connection, name)
