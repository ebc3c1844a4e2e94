"""The voices of known fraudsters, against which each verification and enrolment is checked."""

import threading
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import Connection

from engine import Engine, Gallery, Take
from engine.audio import RATE
from engine.errors import InputError
from engine.voices.enrolment import MOST_HEARD_S
from ivr.speakers import voice_blobs
from ivr.speakers.engine_registry import EngineRegistry, VoiceprintCache, slot_of
from ivr.speakers.prompt_voice import prompt_voice
from ivr.speakers.recordings import speech_s_in
from ivr.speakers.search import VoiceSearchService
from ivr.speakers.speaker_id import check_name
from ivr.store import Store, duplicate_voices, site_state, voices, watch_list_exemptions
from ivr.store.audit import Audit
from ivr.store.encryption import master_id
from ivr.store.errors import ConflictError, NotFoundError
from ivr.store.outbox import Outbox
from ivr.store.times import iso


@dataclass(frozen=True, slots=True)
class Watched:
    name: str
    reason: str
    speech_s: float
    added_by: str
    added_at: str
    cleared: list[str]
    """The accounts that are not checked against this voice."""
    accounts: list[str]
    """The accounts that were found to be enrolled in this voice, and have not been cleared."""

    @classmethod
    def of(cls, voice: voices.VoiceRow, cleared: Sequence[str], accounts: Sequence[str]) -> Watched:
        return cls(
            name=voice.name,
            reason=voice.basis,
            speech_s=voice.speech_s,
            added_by=voice.enrolled_by,
            added_at=iso(voice.enrolled_at),
            cleared=list(cleared),
            accounts=[account for account in accounts if account not in cleared],
        )


@dataclass(frozen=True, slots=True)
class NewlyWatched(Watched):
    unsearched: int
    """How many voices could not be searched, because they have yet to be rebuilt for this model or are damaged."""


class WatchList:
    def __init__(
        self, store: Store, models: EngineRegistry, search: VoiceSearchService, audit: Audit, outbox: Outbox
    ) -> None:
        self._store = store
        self._database = store.database
        self._models = models
        self._search = search
        self._audit = audit
        self._outbox = outbox
        self._loading = threading.Lock()
        self._model_id, self._version = "", -1
        self._shelf = VoiceprintCache(models)
        self._gallery: Gallery | None = None

    def gallery(self, model: Engine, version: int) -> Gallery | None:
        """The list as of `version` or later, or None while it is empty. After a change only the new voices are read."""
        with self._loading:
            if self._model_id != model.model_id or self._version < version:
                ids = [voice.id for batch in self._models.pages("watch_list") for voice in batch]
                listed = self._shelf.stock(model, ids)
                self._gallery = model.gallery(listed) if listed else None
                self._model_id, self._version = model.model_id, version
            return self._gallery

    def gallery_for(self, speaker: str, model: Engine, version: int) -> Gallery | None:
        """The list without the voices that were cleared for this account, so that they cannot hide another match."""
        if (gallery := self.gallery(model, version)) is None:
            return None
        with self._database.read() as connection:
            cleared = watch_list_exemptions.names_for(connection, speaker)
        if not cleared:
            return gallery
        kept = [place for place, name in enumerate(gallery.names) if name not in cleared]
        models = {name: rows[kept] for name, rows in gallery.models.items()}
        return Gallery(tuple(gallery.names[place] for place in kept), models) if kept else None

    def report_match(
        self,
        connection: Connection,
        watched: str,
        speaker: str | None,
        actor: str,
        during: str,
        origin: Mapping[str, str | None],
    ) -> None:
        self._outbox.add(
            connection, "watch_list.matched", speaker=speaker, watched=watched, during=during, actor=actor, **origin
        )

    def clear(self, name: str, speaker: str, actor: str) -> None:
        """Stop checking one account against one watched voice. The account need not be enrolled yet."""
        check_name(speaker)
        with self._database.write() as connection:
            site_state.hold(connection)
            watch_list_exemptions.add(connection, speaker, _listed(connection, name).id)
            self._audit.record(connection, actor, "watch_cleared", speaker, name=name)

    def reinstate(self, name: str, speaker: str, actor: str) -> None:
        """Undo `clear`."""
        check_name(speaker)
        with self._database.write() as connection:
            if not watch_list_exemptions.remove(connection, speaker, _listed(connection, name).id):
                raise NotFoundError(f"{name} has not been cleared for speaker {speaker}")
            self._audit.record(connection, actor, "watch_reinstated", speaker, name=name)

    def add(self, name: str, takes: Sequence[Take], *, reason: str, actor: str) -> NewlyWatched:
        """Watch for a voice from now on, and report each account that is enrolled in it already."""
        check_name(name)
        if not reason.strip():
            raise InputError("give the reason for watching this voice, such as a case number")
        model, longest = self._models.current(), MOST_HEARD_S * RATE
        takes = [take if len(take.speech) <= longest else take.opening(longest) for take in takes]
        voiceprint = model.enrol(takes, prompts=prompt_voice(model))
        contents = {slot_of(model): voiceprint.to_bytes(), voice_blobs.SPEECH: voice_blobs.pack_takes(takes)}
        prepared = self._search.prepare(model, voiceprint.sketch, "watch_list")
        now, speech_s = self._database.now(), speech_s_in(voiceprint)
        voice = voices.VoiceRow(
            id=uuid.uuid4().hex,
            roster="watch_list",
            name=name,
            passphrase=False,
            takes=len(takes),
            speech_s=speech_s,
            basis=reason,
            proof="",
            watched=None,
            enrolled_by=actor,
            enrolled_at=now,
            used_at=now,
        )
        with self._database.write() as connection:
            state = site_state.hold(connection)
            if voices.find(connection, "watch_list", name):
                raise ConflictError("already_enrolled", f"{name} is on the watch list already: remove it first")
            voices.insert(connection, self._store.keys, master_id(state.wrapped_secret), voice, contents)
            site_state.change(connection, watch_version=state.watch_version + 1)
            self._audit.record(connection, actor, "watch_added", None, model.model_id, name=name, reason=reason)
            found = {one.speaker: one for one in self._search.admit(connection, voice, prepared) if one.speaker}
            for speaker, one in found.items():
                self._audit.record(
                    connection, actor, "watch_found", speaker, model.model_id, name=name, likeness=one.likeness
                )
                self.report_match(connection, name, speaker, actor, "search", {"plan": None, "mode": None})
        return NewlyWatched(**asdict(Watched.of(voice, (), sorted(found))), unsearched=prepared.unsearched)

    def remove(self, name: str, actor: str) -> None:
        with self._database.write() as connection:
            state = site_state.hold(connection)
            voices.delete(connection, _listed(connection, name))
            site_state.change(connection, watch_version=state.watch_version + 1)
            self._audit.record(connection, actor, "watch_removed", name=name)
        self._database.scrub()

    def all(self) -> list[Watched]:
        with self._database.read() as connection:
            cleared = watch_list_exemptions.speakers_by_voice(connection)
        listed = []
        for batch in self._models.pages("watch_list"):
            with self._database.read() as connection:
                accounts = duplicate_voices.accounts_for(connection, [voice.id for voice in batch])
            listed += [Watched.of(voice, cleared.get(voice.id, ()), accounts.get(voice.id, ())) for voice in batch]
        return sorted(listed, key=lambda watched: watched.name)


def _listed(connection: Connection, name: str) -> voices.VoiceRow:
    check_name(name)
    if (voice := voices.find(connection, "watch_list", name)) is None:
        raise NotFoundError(f"{name} is not on the watch list")
    return voice
