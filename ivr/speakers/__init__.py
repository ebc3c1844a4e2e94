"""Everything that is done to a speaker, for calls, the API and the command line alike. It joins engine and store.

`enrolments` makes and erases voices, and each such act needs a `authorization`. `attempts` reserves a verification
against the `lockout` before anything is scored, and when it ends looks its decision up in the table in `decisions`.
`engine_registry` holds the engine in use, and rebuilds a voiceprint from the stored speech whenever the model has
changed. `cohorts` holds the site's voices that every score is judged against, and `learning` adds accepted calls'
speech to a voice. `search` identifies a recording and finds one voice on many accounts, by the sketches that
`sketch_index` holds.

Everything here is synchronous and thread-safe, and async code calls it in a thread. An `actor` says who acts, for the
audit: `call:ID`, `key:NAME` or `cli:USER`.
"""

from dataclasses import dataclass, fields

from engine import Engine, Site
from ivr.settings import Settings
from ivr.speakers import retention
from ivr.speakers.active_rates import ServedRates
from ivr.speakers.attempt import Attempt
from ivr.speakers.attempts import Attempts, Verification
from ivr.speakers.authorization import Code, Codes, Proof
from ivr.speakers.cohorts import Cohorts
from ivr.speakers.directory import Account, Directory, Enrolment, Status
from ivr.speakers.engine_registry import EngineRegistry, Progress, lowest_rate_of
from ivr.speakers.enrolments import MAX_CONSENT_LENGTH, Act, Enrolled, Enrolments
from ivr.speakers.learning import AdaptationService, Unlearned
from ivr.speakers.lockout import Lockout
from ivr.speakers.model_selection import ModelSelector
from ivr.speakers.recordings import takes_from
from ivr.speakers.search import Match, Similar, SimilarVoice, VoiceSearchService
from ivr.speakers.sketch_index import SketchIndex
from ivr.speakers.watch_list import NewlyWatched, Watched, WatchList
from ivr.speakers.write_retry_queue import WriteRetryQueue
from ivr.store import Store, site_state
from ivr.store.audit import Audit, Entry
from ivr.store.commit_guard import CommitGuard, current_wait
from ivr.store.errors import ConflictError, NotFoundError, StoreError
from ivr.store.outbox import Outbox

__all__ = [
    "MAX_CONSENT_LENGTH",
    "Account",
    "Act",
    "Attempt",
    "Code",
    "CommitGuard",
    "ConflictError",
    "Enrolled",
    "Enrolment",
    "Entry",
    "Inspected",
    "Match",
    "ModelSelector",
    "NewlyWatched",
    "NotFoundError",
    "Proof",
    "Similar",
    "SimilarVoice",
    "Speakers",
    "Status",
    "StoreError",
    "Unlearned",
    "Verification",
    "Watched",
    "current_wait",
    "takes_from",
]

_EXPIRY_INTERVAL_S = 60
_SKETCHES_AT_ONCE = 20
"""After an upgrade a node makes so many in each such interval, which takes a few percent of its core."""


@dataclass(frozen=True, slots=True)
class Inspected(Account):
    """An account as an operator sees it, with what the speaker's own export must not have."""

    same_voice: list[str]
    """The accounts that were found to have this voice when either was enrolled."""


class Speakers:
    """The speakers of one site. `ivr.backend.Backend` opens the store for them."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._models = models = EngineRegistry(store, settings.system, settings.data)
        self._cohorts = cohorts = Cohorts(store, models)
        self._index = index = SketchIndex(store, models)
        self._expired_at = 0.0
        self.backlog = WriteRetryQueue()
        self.served_rates = ServedRates(store)
        self.audit = audit = Audit(store.database, store.revocations)
        self.model_selector = ModelSelector(store, settings, models, index, self.served_rates, audit)
        self.outbox = outbox = Outbox(store.database, enabled=settings.webhook_url is not None)
        self.codes = Codes(store, audit, settings.code_life_s)
        self.search = VoiceSearchService(store, models, index, cohorts, audit, outbox)
        self.watch_list = WatchList(store, models, self.search, audit, outbox)
        self.enrolments = Enrolments(store, models, cohorts, self.watch_list, self.search, self.codes, audit)
        self.learning = AdaptationService(store, models, self.codes, audit)
        self.directory = Directory(store, models, audit, settings.enrolment_retention_days * retention.DAY_S)
        lockout = Lockout(failures=settings.lockout_failures, first_s=settings.lockout_s, cap_s=settings.lockout_cap_s)
        self.attempts = Attempts(
            store, models, cohorts, self.watch_list, audit, outbox, lockout, settings.max_call_s + 60, self.backlog
        )

    def status(self, speaker: str) -> Status:
        return self.directory.account(speaker).status

    def inspect(self, speaker: str) -> Inspected:
        """Raises NotFoundError if nothing is held under this id."""
        account = self.directory.known_account(speaker)
        known = {field.name: getattr(account, field.name) for field in fields(account)}
        return Inspected(**known, same_voice=self.search.flagged_with(speaker))

    def load_engine(self, selected: Site | None) -> Engine:
        """Load an engine for another configuration than the one in use."""
        return self._models.load(selected)

    def lowest_rate(self) -> float:
        """The lowest false-accept rate that the site's calibration supports."""
        return lowest_rate_of(self._models.current())

    def rebuild(self, progress: Progress | None = None) -> int:
        """Build now the voiceprints that would otherwise be built at each speaker's next call, and drop the stale."""
        model = self._models.current()
        count = self._models.rebuild(model, progress)
        self._index.complete(model)
        self._models.drop_others(model)
        self._index.drop_others(model)
        return count

    def warm(self) -> None:
        """Load all that a call needs. After an upgrade this rebuilds the cohort's and the watch list's voiceprints."""
        self._follow().warm()

    def upkeep(self) -> None:
        """Call this every few seconds, in a thread that no call waits for. It is cheap when nothing is due."""
        self.backlog.flush()
        model = self._follow()
        if (now := self._store.database.now()) >= self._expired_at + _EXPIRY_INTERVAL_S:
            self._expired_at = now
            retention.expire(self._store, self.enrolments, self._settings)
            self._cohorts.prepare_successors(model)
            self._index.work_off(model, _SKETCHES_AT_ONCE)

    def _follow(self) -> Engine:
        """Bring the model, the watch list, the cohort and the sketches up to date with what any node has changed."""
        with self._store.database.read() as connection:
            state = site_state.state(connection)
        model = self._models.at_least(state.model_version)
        self.watch_list.gallery(model, state.watch_version)
        self._cohorts.at_least(model, state.cohort_version)
        self._index.follow(model)
        return model

    @property
    def site(self) -> Site | None:
        """The site's own calibration and encoder, if it has any."""
        return self._models.stored_site()[1]

    @property
    def engine(self) -> Engine:
        """The engine, which is loaded at first use. A switch of models shows at the next verification or upkeep."""
        return self._models.at_least(0)
