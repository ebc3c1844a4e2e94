"""The site's own voices, against which each score is judged, as this node holds them."""

import threading
from dataclasses import dataclass

from engine import Cohort, Engine
from ivr.speakers.engine_registry import EngineRegistry, VoiceprintCache
from ivr.store import Store, cohort, voices

_NEXT_IN_LINE = 20
_TOLERATED_LAG = 0.25


@dataclass(frozen=True, slots=True, repr=False)
class Snapshot:
    """One version of the cohort, built for one engine."""

    engine: Engine
    version: int
    members: list[str]
    cohort: Cohort


class Cohorts:
    """A member counts with its enrolled speech alone, which never changes under one id.

    So a version means the same on every node, and what a member's voiceprint learns makes no node build anything.
    """

    def __init__(self, store: Store, models: EngineRegistry) -> None:
        self._database = store.database
        self._models = models
        self._loading = threading.Lock()
        self._shelf = VoiceprintCache(models)
        self._held: Snapshot | None = None

    def at_least(self, model: Engine, version: int) -> Snapshot:
        """The cohort as of `version` or later. After a change only the new members are read."""
        with self._loading:
            held = self._held
            if held is None or held.engine is not model or held.version < version:
                with self._database.read() as connection:
                    version, members = cohort.members(connection)
                self._held = held = Snapshot(model, version, members, model.cohort(self._shelf.stock(model, members)))
            return held

    def roughly(self, model: Engine, version: int) -> Cohort:
        """A cohort that may lack the newest members, so that a run of enrolments does not build one for each.

        It never has a voice that has been deleted.
        """
        held = self._held
        if held and held.engine is model and version - held.version <= _TOLERATED_LAG * len(held.members):
            with self._database.read() as connection:
                if voices.all_exist(connection, held.members):
                    return held.cohort
        return self.at_least(model, version).cohort

    def prepare_successors(self, model: Engine) -> None:
        """Build the voiceprints that the next members lack after an upgrade, so that no call has to."""
        with self._database.read() as connection:
            waiting = cohort.next_in_line(connection, _NEXT_IN_LINE)
        list(self._models.voiceprints(model, waiting))
