"""Searching all the site's voices: for who speaks in a recording, and for one voice on many accounts."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

from sqlalchemy import Connection

from engine import Engine
from engine.audio import Samples
from engine.verifier import hear_recording
from engine.voices.sketches import nearest, shipped_limits, sketch_of
from ivr.speakers.cohorts import Cohorts
from ivr.speakers.engine_registry import EngineRegistry, Progress
from ivr.speakers.sketch_index import Scan, SketchIndex
from ivr.speakers.speaker_id import check_name
from ivr.store import Store, duplicate_voices, site_state, voices, watch_list_exemptions
from ivr.store.audit import Audit
from ivr.store.errors import ConflictError, NotFoundError
from ivr.store.outbox import Outbox

MOST_LISTED = 1000
_MOST_FLAGGED = 20
"""By one enrolment. Otherwise a voice on very many accounts would fill the store with their pairs."""
_SHORTLIST = 32
_OPENED_AT_ONCE = 200
_MADE_FOR_AN_ENROLMENT, _MADE_FOR_AN_OPERATOR = 5, 50
"""A search first makes the sketches that are missing, if there are no more than this."""


@dataclass(frozen=True, slots=True)
class Match:
    speaker: str
    score: float


@dataclass(frozen=True, slots=True)
class SimilarVoice:
    speaker: str | None
    watched: str | None
    """A voice is either a speaker's or on the watch list, and the other field is empty."""
    likeness: float
    """A cosine, which is 1 for the same recording. It is not a score."""

    def __str__(self) -> str:
        return self.speaker or f"{self.watched} (watched)"


@dataclass(frozen=True, slots=True)
class Similar:
    speaker: str
    similar: list[SimilarVoice]
    """The nearest comes first."""
    unsearched: int
    """How many voices could not be searched, because they have yet to be rebuilt for this model or are damaged."""


class Prepared(NamedTuple):
    """A search for a voice that is about to be stored."""

    scan: Scan
    unsearched: int


class VoiceSearchService:
    def __init__(
        self, store: Store, models: EngineRegistry, index: SketchIndex, cohorts: Cohorts, audit: Audit, outbox: Outbox
    ) -> None:
        self._store = store
        self._database = store.database
        self._models = models
        self._index = index
        self._cohorts = cohorts
        self._audit = audit
        self._outbox = outbox

    def complete(self, progress: Progress | None = None) -> None:
        """Make every voice searchable, however long that takes."""
        self._index.complete(self._models.current(), progress=progress)

    def identify(self, samples: Samples, top: int, actor: str) -> list[Match]:
        """The best-scoring speakers, or none if there is no speech. Only those with the nearest sketches are scored."""
        with self._database.read() as connection:
            state = site_state.state(connection)
        model = self._models.at_least(state.model_version)
        cohort = self._cohorts.at_least(model, state.cohort_version).cohort
        heard, ids = hear_recording(samples), []
        if heard.speech_s:
            self._index.complete(model)
            with self._database.read() as connection:
                near = Scan(self._index, model, sketch_of([heard])).likenesses(connection, roster="speakers")
            ids = near.get_ids(nearest(near.values, max(_SHORTLIST, 2 * top)))
        best: list[tuple[str, float]] = []
        for page in batched(ids, _OPENED_AT_ONCE, strict=False):
            found = self._models.voiceprints(model, page, learned=True)
            ranked = model.rank(heard, model.gallery({voice.name: it for voice, it in found}), top, cohort=cohort)
            best = heapq.nlargest(top, [*best, *ranked], key=lambda match: match[1])
        with self._database.write() as connection:
            self._audit.record(connection, actor, "identified", best[0][0] if best else None, model.model_id)
        return [Match(*match) for match in best]

    def similar(self, speaker: str, actor: str) -> Similar:
        """The other accounts and the watched voices that have this speaker's enrolled voice, as of now."""
        model, voice = self._models.current(), self.enrolled(speaker)
        if (own := next(self._models.voiceprints(model, [voice.id]), None)) is None:
            raise ConflictError("changed", f"speaker {speaker} was changed meanwhile, or the enrolment is damaged")
        unsearched = self._index.complete(model, _MADE_FOR_AN_OPERATOR)
        with self._database.read() as connection:
            found = _matches(connection, Scan(self._index, model, own[1].sketch), voice, MOST_LISTED)
        with self._database.write() as connection:
            self._audit.record(connection, actor, "searched", speaker, model.model_id, found=len(found))
        return Similar(speaker, list(found.values()), unsearched)

    def enrolled(self, speaker: str) -> voices.VoiceRow:
        check_name(speaker)
        with self._database.read() as connection:
            if (voice := voices.find(connection, "speakers", speaker)) is None:
                raise NotFoundError(f"speaker {speaker} is not enrolled")
        return voice

    def flagged_with(self, speaker: str) -> list[str]:
        """The accounts that were found to have this speaker's voice when either was enrolled. It searches nothing."""
        check_name(speaker)
        with self._database.read() as connection:
            voice = voices.find(connection, "speakers", speaker)
            return duplicate_voices.accounts_for(connection, [voice.id]).get(voice.id, []) if voice else []

    def prepare(self, model: Engine, sketch: bytes, roster: voices.Roster) -> Prepared:
        """Do the slow part of `admit`, before its transaction."""
        within = _MADE_FOR_AN_ENROLMENT if roster == "speakers" else _MADE_FOR_AN_OPERATOR
        prepared = Prepared(Scan(self._index, model, sketch), self._index.complete(model, within))
        with self._database.read() as connection:
            prepared.scan.likenesses(connection)
        return prepared

    def admit(self, connection: Connection, voice: voices.VoiceRow, prepared: Prepared) -> list[SimilarVoice]:
        """Make a new voice searchable, and pair it with those that are the same. Returns the ones not paired before.

        The site's row is held, so of two enrolments at one moment the later finds the earlier.
        """
        scan, most = prepared.scan, _MOST_FLAGGED if voice.roster == "speakers" else MOST_LISTED
        # A load test puts a few voices on all its accounts.
        found = {} if self._store.load_test else _matches(connection, scan, voice, most)
        self._index.add(connection, scan.model, voice.roster, {voice.id: scan.sketch})
        known = duplicate_voices.ids_for(connection, voice.id) if found else set()
        new = {other_id: one for other_id, one in found.items() if other_id not in known}
        duplicate_voices.add(connection, voice.id, new)
        return list(new.values())

    def report(
        self, connection: Connection, speaker: str, found: Sequence[SimilarVoice], actor: str, plan: str | None
    ) -> None:
        """Flag an enrolment whose voice is there already."""
        accounts = [one.speaker for one in found if one.speaker]
        watched = [one.watched for one in found if one.watched]
        detail = {"accounts": accounts, "watched": watched, "likeness": found[0].likeness, "plan": plan}
        self._audit.record(connection, actor, "similar_voice", speaker, None, **detail)
        self._outbox.add(connection, "speaker.similar_voice", speaker=speaker, actor=actor, **detail)


def _matches(connection: Connection, scan: Scan, voice: voices.VoiceRow, most: int) -> dict[str, SimilarVoice]:
    """By their voices' ids, the nearest first. A watched voice that was cleared for the account is left out."""
    near = scan.likenesses(connection, but=voice)
    places = shipped_limits().matches(near.values, near.get_directions)[:most]
    if not (likenesses := dict(zip(near.get_ids(places), near.values[places].tolist(), strict=True))):
        return {}
    cleared = watch_list_exemptions.names_for(connection, voice.name) if voice.roster == "speakers" else set()
    found = {}
    for other in sorted(voices.with_ids(connection, list(likenesses)), key=lambda other: -likenesses[other.id]):
        likeness = round(likenesses[other.id], 3)
        if other.roster == "speakers":
            found[other.id] = SimilarVoice(other.name, None, likeness)
        elif other.name not in cleared:
            found[other.id] = SimilarVoice(None, other.name, likeness)
    return found
