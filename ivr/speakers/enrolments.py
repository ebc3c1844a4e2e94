"""Making, changing and removing enrolments. Each act needs proof, and is recorded in the same transaction."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from engine import Engine, Take
from engine.audio import RATE
from engine.errors import InputError
from ivr.speakers import voice_blobs
from ivr.speakers.authorization import Codes, Proof
from ivr.speakers.cohorts import Cohorts
from ivr.speakers.engine_registry import EngineRegistry, slot_of
from ivr.speakers.prompt_voice import prompt_voice
from ivr.speakers.recordings import speech_s_in
from ivr.speakers.search import SimilarVoice, VoiceSearchService
from ivr.speakers.speaker_id import check_name
from ivr.speakers.watch_list import WatchList
from ivr.store import Store, accounts, erasures, site_state, voices, watch_list_exemptions
from ivr.store.audit import Audit
from ivr.store.encryption import master_id
from ivr.store.errors import ConflictError, NotFoundError

Act = Literal["new", "add", "replace"]
MAX_SPEECH_S = 1800
MAX_CONSENT_LENGTH = 500
_AUDITED = {"new": "enrolled", "add": "enrolment_added", "replace": "enrolment_replaced"}


@dataclass(frozen=True, slots=True)
class Enrolled:
    speaker: str
    takes: int
    speech_s: float
    similar: list[SimilarVoice]
    """The other accounts and watched voices that were newly found to have this voice. Never tell the caller."""
    unsearched: int
    """How many voices could not be searched, because they have yet to be rebuilt for this model or are damaged."""


class Enrolments:
    def __init__(
        self,
        store: Store,
        models: EngineRegistry,
        cohorts: Cohorts,
        watch_list: WatchList,
        search: VoiceSearchService,
        codes: Codes,
        audit: Audit,
    ) -> None:
        self._store = store
        self._database = store.database
        self._models = models
        self._cohorts = cohorts
        self._watch_list = watch_list
        self._search = search
        self._codes = codes
        self._audit = audit

    def check(self, speaker: str, act: Act) -> voices.VoiceRow | None:
        """Raise now what `enrol` would raise for the speaker's state, before any audio is collected or read."""
        check_name(speaker)
        with self._database.read() as connection:
            return _allowed(connection, speaker, act)

    def enrol(
        self,
        speaker: str,
        takes: Sequence[Take],
        *,
        proof: Proof,
        consent: str,
        actor: str,
        act: Act = "new",
        passphrase: bool = False,
        plan: str | None = None,
    ) -> Enrolled:
        """`consent` says where the speaker's agreement is on record. Added takes must be the enrolled voice."""
        if not 0 < len(consent.strip()) <= MAX_CONSENT_LENGTH:
            raise InputError(f"consent needs a reference to its record, of up to {MAX_CONSENT_LENGTH} characters")
        before = self.check(speaker, act)
        if proof.kind in ("voice", "lookup"):
            raise ConflictError("no_proof", "enrolling needs proof other than the voice or a look-up")
        extended = before if act == "add" else None
        added, takes = takes, [*((extended and self._models.takes(extended)) or []), *takes]
        if sum(len(take.speech) for take in takes) > MAX_SPEECH_S * RATE:
            raise InputError(f"an enrolment holds at most {MAX_SPEECH_S} s of speech; 30 s is ample")

        with self._database.read() as connection:
            state = site_state.state(connection)
        model = self._models.at_least(state.model_version)
        if extended:
            self._check_addition(model, state, extended, added)
            passphrase = extended.passphrase
            voiceprint = model.enrol(takes, passphrase=passphrase, check=False)
        else:
            voiceprint = model.enrol(takes, passphrase=passphrase, prompts=prompt_voice(model))
        speech_s = speech_s_in(voiceprint)
        if watched := self._watched(model, state, speaker, added):
            with self._database.write() as connection:
                # A code is spent, or its holder could try until the match is missed.
                shown = self._codes.spend(connection, speaker, proof, first_enrolment=before is None)
                self._audit.record(
                    connection, actor, "watch_refused", speaker, model.model_id, proof=shown, name=watched
                )
                self._watch_list.report_match(
                    connection, watched, speaker, actor, "enrolment", {"plan": plan, "mode": None}
                )
            raise ConflictError(
                "watch_list", f"the voice matches {watched} on the watch list, so speaker {speaker} is unchanged"
            )
        contents = {voice_blobs.SPEECH: voice_blobs.pack_takes(takes), slot_of(model): voiceprint.to_bytes()}
        prepared = self._search.prepare(model, voiceprint.sketch, "speakers")

        with self._database.write() as connection:
            state, now = site_state.hold(connection), self._database.now()
            current = _allowed(connection, speaker, act)
            if (current and current.id) != (before and before.id):
                raise _changed(speaker)
            shown = self._codes.spend(connection, speaker, proof, first_enrolment=current is None)
            carried, learned_s = self._carried_over(connection, current, act) if current else ({}, 0.0)
            voice = voices.VoiceRow(
                id=uuid.uuid4().hex,
                roster="speakers",
                name=speaker,
                passphrase=passphrase,
                takes=len(takes),
                speech_s=speech_s,
                basis=consent,
                proof=shown,
                watched=extended.watched if extended else None,
                enrolled_by=actor,
                enrolled_at=now,
                used_at=now,
                learned_s=learned_s,
            )
            keys, key_id = self._store.keys, master_id(state.wrapped_secret)
            if extended:
                voices.renew(connection, keys, key_id, extended, voice, contents | carried)
            else:
                if current:
                    voices.delete(connection, current)
                voices.insert(connection, keys, key_id, voice, contents | carried)
                accounts.clear_lock_states(connection, speaker)
            detail = {"consent": consent, "proof": shown, "takes": len(takes), "speech_s": speech_s}
            if prepared.unsearched:
                detail["unsearched"] = prepared.unsearched
            self._audit.record(connection, actor, _AUDITED[act], speaker, model.model_id, **detail)
            if similar := self._search.admit(connection, voice, prepared):
                self._search.report(connection, speaker, similar, actor, plan)
        if current:
            self._database.scrub()
        if learned_s:
            list(self._models.voiceprints(model, [voice.id], learned=True))
        return Enrolled(speaker, len(takes), speech_s, similar, prepared.unsearched)

    def erase(self, speaker: str, *, proof: Proof, actor: str) -> bool:
        """Destroy the speaker's voice, and their calls' numbers and evidence. False if they were not enrolled."""
        return self._remove(speaker, proof, actor, opt_out=False)

    def opt_out(self, speaker: str, *, proof: Proof, actor: str) -> bool:
        """Erase, and refuse to enrol or verify the speaker until `opt_in`."""
        return self._remove(speaker, proof, actor, opt_out=True)

    def opt_in(self, speaker: str, actor: str) -> None:
        check_name(speaker)
        with self._database.write() as connection:
            if not accounts.opt_in(connection, speaker):
                raise NotFoundError(f"speaker {speaker} has not opted out")
            self._audit.record(connection, actor, "opted_in", speaker)

    def expire(self, unused_since: float, limit: int) -> int:
        """Erase up to `limit` enrolments. Returns how many."""
        with self._database.write() as connection:
            site_state.hold(connection)
            unused = voices.unused(connection, unused_since, limit)
            for voice in unused:
                voices.delete(connection, voice)
                erasures.forget(connection, voice.name, self._database.now())
                self._audit.record(connection, "retention", "expired", voice.name)
        return len(unused)

    def _remove(self, speaker: str, proof: Proof, actor: str, *, opt_out: bool) -> bool:
        check_name(speaker)
        with self._database.write() as connection:
            site_state.hold(connection)
            shown = self._codes.spend(connection, speaker, proof)
            accounts.delete_code(connection, speaker)
            watch_list_exemptions.remove_all(connection, speaker)
            in_calls = erasures.forget(connection, speaker, self._database.now())
            if voice := voices.find(connection, "speakers", speaker):
                voices.delete(connection, voice)
            if voice or in_calls:
                self._audit.record(connection, actor, "erased", speaker, proof=shown)
            if opt_out:
                accounts.opt_out(connection, speaker, self._database.now())
                self._audit.record(connection, actor, "opted_out", speaker, proof=shown)
        self._database.scrub()
        return voice is not None

    def _check_addition(
        self, model: Engine, state: site_state.State, voice: voices.VoiceRow, takes: Sequence[Take]
    ) -> None:
        """Added takes stay for good, so they must match the enrolled speech itself, whatever has been learned since."""
        enrolled = next(self._models.voiceprints(model, [voice.id]), None)
        if enrolled is None:
            raise _changed(voice.name)
        cohort = self._cohorts.at_least(model, state.cohort_version).cohort.without(voice.name)
        model.check_addition(enrolled[1], takes, cohort=cohort, prompts=prompt_voice(model))

    def _watched(self, model: Engine, state: site_state.State, speaker: str, takes: Sequence[Take]) -> str | None:
        if (gallery := self._watch_list.gallery_for(speaker, model, state.watch_version)) is None:
            return None
        return model.watched(takes, gallery, cohort=self._cohorts.roughly(model, state.cohort_version).without(speaker))

    def _carried_over(self, connection: Connection, voice: voices.VoiceRow, act: Act) -> tuple[dict[str, bytes], float]:
        """The slots that outlive a change of the enrolment, and the seconds of learned speech in them.

        A recording of an earlier call is as dangerous afterwards as before, so the fingerprints always do.
        """
        voices.hold(connection, voice)
        wanted = (*voice_blobs.FINGERPRINTS, voice_blobs.LEARNED) if act == "add" else voice_blobs.FINGERPRINTS
        (opened,) = voices.open_ids(connection, self._store.keys, [voice.id], wanted)
        return opened.slots, opened.voice.learned_s if act == "add" else 0.0


def _changed(speaker: str) -> ConflictError:
    return ConflictError("changed", f"speaker {speaker} was changed meanwhile: try again")


def _allowed(connection: Connection, speaker: str, act: Act) -> voices.VoiceRow | None:
    if accounts.opted_out_at(connection, speaker) is not None:
        raise ConflictError("opted_out", f"speaker {speaker} has opted out, and must opt in before enrolling")
    voice = voices.find(connection, "speakers", speaker)
    if voice and act == "new":
        raise ConflictError(
            "already_enrolled", f"speaker {speaker} is enrolled already: add to or replace the enrolment"
        )
    if not voice and act != "new":
        raise NotFoundError(f"speaker {speaker} is not enrolled")
    return voice
