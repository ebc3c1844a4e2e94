"""What is kept, on SQLite or PostgreSQL.

`database` gives out connections and transactions, `tables` is the schema and `migrations/` upgrades it. Most other
modules are plain functions that take a connection, so the layers above (`speakers`, `records` and `backend`, which
alone may import this one) choose what shares a transaction. Speech and voiceprints are sealed under a key for each
voice, which is in turn wrapped by the master key in a file outside the data directory; see `voices` and `encryption`.
`backup` and `restore` copy a store, and `revocations` keeps outside it what a restore must not undo.
"""

import hmac
from pathlib import Path

from engine.errors import InputError
from ivr.store import backup_staging, checksums, site_state, voices
from ivr.store.database import SQLITE_FILE, Database
from ivr.store.encryption import KeyFile
from ivr.store.encryption_contexts import REVOCATIONS_FILE_ID, DigestPurpose
from ivr.store.revocations import Revocations


def revocations_of(secret: bytes, keys: KeyFile, folder: Path | None) -> Revocations:
    """Stores may share a key file, so the file is named after the site's secret, which a rotation does not change."""
    return Revocations(folder or keys.path.parent, hmac.digest(secret, REVOCATIONS_FILE_ID, "sha256")[:8].hex())


class Store:
    """A database together with the master key that is known to open it."""

    def __init__(
        self, folder: Path, url: str | None, key_file: Path, *, load_test: bool = False, revocations: Path | None = None
    ) -> None:
        """If the store is new, it is marked with `load_test`, and a key file is made for it unless there is one."""
        if (folder / checksums.FILE).is_file() and folder / SQLITE_FILE in checksums.listed(folder):
            # It would give out what was erased since, and would no longer match its checksums.
            raise InputError(f"{folder} is a backup: restore it to a new data directory with `ivr restore`")
        self.database = Database(folder, url)
        self.keys = KeyFile(key_file)
        try:
            backup_staging.discard_abandoned(folder)
            state = self._state() or self._create(load_test)
            self._secret = site_state.secret(state, self.keys)
        except BaseException:
            self.database.close()
            raise
        self.load_test = state.load_test
        self.revocations = revocations_of(self._secret, self.keys, revocations)

    def digest(self, purpose: DigestPurpose, *parts: str) -> bytes:
        """A keyed digest, so that a copy of the database does not give away a code of eight digits."""
        return hmac.digest(self._secret, ascii((purpose.value, *parts)).encode(), "sha256")

    def _state(self) -> site_state.State | None:
        with self.database.read() as connection:
            return site_state.state(connection) if site_state.exists(connection) else None

    def _create(self, load_test: bool) -> site_state.State:
        with self.database.write() as connection:
            if voices.count(connection) and not site_state.exists(connection):
                raise InputError("the store has voices but no record of its master key: restore it from a backup")
            self.keys.create_if_missing()
            site_state.create(connection, self.keys, load_test)
            return site_state.state(connection)
