"""Opens a site's store, and holds everything that works on it. Commands, servers and demos all start here."""

from pathlib import Path
from typing import Self

from engine.errors import InputError
from ivr.cdr.calls import Calls
from ivr.cdr.queries import History
from ivr.cdr.recordings import RecordingService
from ivr.cdr.statistics import Overviews
from ivr.cdr.status_links import Links
from ivr.settings import Settings
from ivr.speakers import Speakers
from ivr.store import Store, backup, calls, rotation, site_state
from ivr.store.api_keys import SCOPES, ApiKeys
from ivr.store.database import SQLITE_FILE
from ivr.store.encryption_contexts import DigestPurpose
from ivr.store.errors import StoreError
from ivr.store.restore import Restored, restore
from ivr.store.times import DAY_S

__all__ = ["SCOPES", "Backend"]

_PROBE_BYTES = 64 << 10
"""About what one call writes. A smaller write could still fit where a call's does not."""


class Backend(Speakers):
    """A site's speakers, together with the rest of what its store holds: calls, API keys and the master key.

    Code that only verifies or enrols asks for `Speakers`, and so cannot reach the rest.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__(store, settings)
        self.load_test = store.load_test
        self.console_secret = store.digest(DigestPurpose.CONSOLE_SESSION_KEY)
        """Seals the console's cookies, so that any node can open them."""
        self.keys = ApiKeys(store.database, self.audit)
        self.calls = Calls(store, self.audit, self.outbox, self.backlog, settings.evidence_retention_days * DAY_S)
        self.history = History(store, self.calls)
        self.overviews = Overviews(store.database)
        self.links = Links(store, self.calls)
        self.evidence = RecordingService(store, self.history, self._models, self._cohorts, self.watch_list, self.audit)

    @classmethod
    def open(cls, settings: Settings, *, serving: bool = False) -> Self:
        """Open the store, or create it. A load test needs a store of its own, which is never served otherwise."""
        try:
            store = Store(
                settings.data,
                settings.database_url,
                settings.key_file,
                load_test=settings.load_test,
                revocations=settings.revocations,
            )
        except StoreError as error:
            raise InputError(str(error)) from None
        if settings.load_test != store.load_test and (serving or settings.load_test):
            store.database.close()
            raise InputError(
                f"{settings.data} was created for load tests, and is served only with --load-test"
                if store.load_test
                else f"{settings.data} was not created for load tests: give --load-test a new data directory"
            )
        return cls(store, settings)

    @staticmethod
    def has_store(settings: Settings) -> bool:
        """Whether there is a store already. If not, `open` would start a new one in the data directory."""
        return settings.database_url is not None or (settings.data / SQLITE_FILE).exists()

    @classmethod
    def restore(cls, settings: Settings, source: Path, actor: str) -> Restored:
        """Fill a new store from a backup, and repeat the revocations made since."""
        restored = restore(source, settings.data, settings.database_url, settings.key_file, settings.revocations)
        with cls.open(settings) as backend:
            backend._record(actor, "restored", voices=restored.voices)
        return restored

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.backlog.close()
        self._store.database.close()

    def upkeep(self) -> None:
        super().upkeep()
        self.overviews.tally()
        if self._settings.evidence_retention_days:
            self.evidence.prepare()

    def ping(self) -> bool:
        """Whether the database answers."""
        try:
            with self._store.database.read() as connection:
                return site_state.exists(connection)
        except StoreError:
            return False

    def load_model(self) -> None:
        """Load the model that the site uses now, unless this node has it. Raises InputError if it cannot."""
        self._models.current()

    def try_writing(self) -> None:
        """Raises StoreError if the store could not take a call's records, as on a full disk."""
        with self._store.database.write() as connection:
            calls.add_and_drop_order(connection, _PROBE_BYTES)

    def back_up(self, target: Path, actor: str) -> int:
        """Copy the store to a new folder. Returns the number of voices."""
        count = backup.back_up(self._store, self._settings.data, target)
        self._record(actor, "backed_up", voices=count)
        return count

    def copy_revocations(self, since: float) -> None:
        """Bring this machine's file of revocations up to date with the audit from `since` on."""
        with self._store.database.snapshot() as connection:
            self._store.revocations.catch_up(connection, since)

    def add_master_key(self) -> str:
        """Add a key to the key file without using it yet. Returns its id."""
        return self._store.keys.add()

    def rotate_master_key(self, actor: str) -> tuple[str, int]:
        """Move the store to a new master key. Returns its id, and the number of voices that were moved to it."""
        return rotation.rotate(self._store, self.audit, actor)

    def _record(self, actor: str, action: str, *, voices: int) -> None:
        with self._store.database.write() as connection:
            self.audit.record(connection, actor, action, voices=voices)
