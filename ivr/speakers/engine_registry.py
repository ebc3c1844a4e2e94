"""The engine in use, and voiceprints as a cache of the stored speech, by model."""

import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import get_args

import structlog

from engine import Engine, Site, Take, Voiceprint
from engine.errors import EnrolmentError
from engine.scorers.encoder import is_installed
from ivr.files.encoder_files import write_encoder
from ivr.speakers import lessons, voice_blobs
from ivr.store import Store, encoder_files, site_state, voices
from ivr.store.errors import DataIntegrityError
from ivr.store.voices import DecryptedVoice, Roster, VoiceRow

log = structlog.get_logger()

Progress = Callable[[int, int], None]
"""It is called with the number done so far and the total."""
_PAGE = 200


def slot_of(model: Engine, *, learned: bool = False) -> str:
    return (voice_blobs.LEARNED_VOICEPRINT if learned else voice_blobs.VOICEPRINT) + model.model_id


def slots_of(model: Engine) -> list[str]:
    return [slot_of(model), slot_of(model, learned=True)]


def lowest_rate_of(model: Engine) -> float:
    return min(rate for rate, _ in model.fusion.calibration.thresholds)


class EngineRegistry:
    def __init__(self, store: Store, system: str, folder: Path) -> None:
        self._store = store
        self._database = store.database
        self._system = system
        self._folder = folder
        self._loaded: tuple[int, Engine] | None = None
        self._loading = threading.Lock()

    def load(self, own: Site | None) -> Engine:
        """Load an engine, first fetching its encoder from the database if this node lacks the file."""
        if own and (encoder := own.encoder) and not is_installed(encoder, self._folder):
            write_encoder(encoder, self._folder, encoder_files.iterate_chunks(self._database, encoder.sha256))
        return Engine.load(self._system, own, self._folder)

    def stored_site(self) -> tuple[int, Site | None]:
        with self._database.read() as connection:
            version, text = site_state.model(connection)
        return version, None if text is None else Site.from_json(text)

    def at_least(self, version: int) -> Engine:
        """The engine, loaded again if it is older than `version`. If loading fails, the old one is not used instead."""
        if (loaded := self._loaded) and loaded[0] >= version:
            return loaded[1]
        with self._loading:
            if self._loaded is None or self._loaded[0] < version:
                version, own = self.stored_site()
                model = self.load(own)
                if self._loaded:
                    model.warm()
                self._loaded = version, model
            return self._loaded[1]

    def current(self) -> Engine:
        with self._database.read() as connection:
            version = site_state.state(connection).model_version
        return self.at_least(version)

    def voiceprint(self, model: Engine, opened: DecryptedVoice, *, learned: bool = False) -> Voiceprint | None:
        """The stored voiceprint for this model, or else a new one built from the speech and stored.

        With `learned` it has what the voice has learned from calls too. Returns None if the voice was erased meanwhile.
        """
        voice, learned = opened.voice, learned and bool(opened.voice.learned_s)
        slot = slot_of(model, learned=learned)
        if cached := opened.slots.get(slot):
            return Voiceprint.from_bytes(cached)
        if (
            speech := self._open(voice, [voice_blobs.SPEECH, voice_blobs.LEARNED] if learned else [voice_blobs.SPEECH])
        ) is None:
            return None
        voiceprint = model.enrol(
            voice_blobs.unpack_takes(speech[voice_blobs.SPEECH]),
            passphrase=voice.passphrase,
            check=False,
            learned=[take for lesson in lessons.unpack(speech.get(voice_blobs.LEARNED)) for take in lesson.takes],
        )
        with self._database.write(cache=True) as connection:
            if not voices.hold(connection, voice):
                return None
            # If another call was learned from meanwhile, this voiceprint will do for now but must not be kept.
            (now,) = voices.open_ids(connection, self._store.keys, [voice.id], [voice_blobs.LEARNED] if learned else [])
            if now.slots.get(voice_blobs.LEARNED) == speech.get(voice_blobs.LEARNED):
                voices.put(connection, opened, slot, voiceprint.to_bytes())
        return voiceprint

    def voiceprints(
        self, model: Engine, ids: Sequence[str], *, learned: bool = False
    ) -> Iterator[tuple[VoiceRow, Voiceprint]]:
        for opened in self._open_undamaged(ids, slots_of(model) if learned else [slot_of(model)]):
            try:
                voiceprint = self.voiceprint(model, opened, learned=learned)
            except (EnrolmentError, DataIntegrityError) as error:
                # One voice that is damaged, or that a new model cannot hear, must not stop the work for everyone.
                log.error(
                    "voiceprint not rebuilt", roster=opened.voice.roster, name=opened.voice.name, cause=str(error)
                )
                continue
            if voiceprint is not None:
                yield opened.voice, voiceprint

    def takes(self, voice: VoiceRow) -> list[Take] | None:
        """The enrolled speech, or None if the voice was erased meanwhile."""
        speech = self._open(voice, [voice_blobs.SPEECH])
        return None if speech is None else voice_blobs.unpack_takes(speech[voice_blobs.SPEECH])

    def lessons_of(self, voice: VoiceRow) -> list[lessons.AdaptationSample]:
        return lessons.unpack((self._open(voice, [voice_blobs.LEARNED]) or {}).get(voice_blobs.LEARNED))

    def pages(self, roster: Roster, size: int = _PAGE) -> Iterator[list[VoiceRow]]:
        """Go through a whole roster in batches, with no transaction open between them."""
        after = ""
        while True:
            with self._database.read() as connection:
                batch = voices.page(connection, roster, "id", after, size)
            if not batch:
                return
            yield batch
            after = batch[-1].id

    def sample(self, limit: int) -> list[VoiceRow]:
        """Speakers picked at random, and as far as possible the same ones each time."""
        return next(self.pages("speakers", limit), [])

    def rebuild(self, model: Engine, progress: Progress | None) -> int:
        """Give every voice a voiceprint for `model`. After an interruption those that have one are quickly passed."""
        with self._database.read() as connection:
            total = voices.count(connection)
        done = 0
        for roster in get_args(Roster):
            for batch in self.pages(roster):
                for voice, _ in self.voiceprints(model, [voice.id for voice in batch]):
                    if voice.learned_s:
                        list(self.voiceprints(model, [voice.id], learned=True))
                    done += 1
                    if progress:
                        progress(done, max(done, total))
        return done

    def drop_others(self, model: Engine) -> None:
        for roster in get_args(Roster):
            for batch in self.pages(roster):
                with self._database.write() as connection:
                    for prefix in (voice_blobs.VOICEPRINT, voice_blobs.LEARNED_VOICEPRINT):
                        voices.drop_slots(connection, [voice.id for voice in batch], prefix, prefix + model.model_id)

    def _open_undamaged(self, ids: Sequence[str], caches: Sequence[str]) -> list[DecryptedVoice]:
        try:
            with self._database.read() as connection:
                return voices.open_ids(connection, self._store.keys, ids, caches, caches=caches)
        except DataIntegrityError as error:
            if len(ids) > 1:
                return [opened for voice_id in ids for opened in self._open_undamaged([voice_id], caches)]
            log.error("damaged voice left out", cause=str(error))
            return []

    def _open(self, voice: VoiceRow, wanted: Sequence[str]) -> dict[str, bytes] | None:
        with self._database.read() as connection:
            found = voices.open_ids(connection, self._store.keys, [voice.id], wanted)
        return found[0].slots if found else None


class VoiceprintCache:
    """The voiceprints of a set of voices that changes little, kept in memory. Its owner guards it with a lock."""

    def __init__(self, models: EngineRegistry) -> None:
        self._models = models
        self._model_id = ""
        self._held: dict[str, tuple[str, Voiceprint] | None] = {}

    def stock(self, model: Engine, ids: Sequence[str]) -> dict[str, Voiceprint]:
        """Hold just these voices, reading only those that are new. Returns their voiceprints by name, in this order."""
        known = self._held if self._model_id == model.model_id else {}
        held = {voice_id: known.get(voice_id) for voice_id in ids}
        new = [voice_id for voice_id in ids if voice_id not in known]
        for page in batched(new, _PAGE, strict=False):
            for voice, voiceprint in self._models.voiceprints(model, page):
                held[voice.id] = voice.name, voiceprint
        self._model_id, self._held = model.model_id, held
        return dict(filter(None, held.values()))
