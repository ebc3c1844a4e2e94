"""Adding an accepted call's speech to an enrolment, and taking it out again.

Learned speech has a slot of its own beside the enrolled speech, which it never changes. The voice keeps its id, so a
verification that is under way goes on, and the cohort stays as it is.
"""

import uuid
from dataclasses import dataclass

from ivr.speakers import lessons, voice_blobs
from ivr.speakers.attempt import Attempt
from ivr.speakers.authorization import Codes, Proof
from ivr.speakers.decisions import DecisionResult
from ivr.speakers.engine_registry import EngineRegistry
from ivr.speakers.lessons import AdaptationSample
from ivr.speakers.speaker_id import check_name
from ivr.store import Store, site_state, voices
from ivr.store.audit import Audit
from ivr.store.encryption import master_id
from ivr.store.errors import ConflictError, NotFoundError


@dataclass(frozen=True, slots=True)
class Unlearned:
    speaker: str
    calls: list[str]
    """The calls whose speech was erased."""
    learned_s: float
    """The seconds of learned speech that are left."""


class AdaptationService:
    def __init__(self, store: Store, models: EngineRegistry, codes: Codes, audit: Audit) -> None:
        self._store = store
        self._database = store.database
        self._models = models
        self._codes = codes
        self._audit = audit

    def learn(self, attempt: Attempt, ruling: DecisionResult, *, proof: Proof, call_id: str) -> bool:
        """Keep the speech that a finished attempt was accepted on. `proof` is the second factor.

        Returns False if nothing is learned: the ruling does not allow it, the enrolment matched the watch list or has
        changed since the attempt began, or this call has taught it already.
        """
        if proof.kind == "voice":
            raise ConflictError("no_proof", "learning needs proof other than the voice")
        lesson = AdaptationSample(call_id, self._database.now(), lessons.opening_of(attempt.session.takes))
        if not ruling.teaches or not lesson.takes or attempt.opened is None or attempt.opened.voice.watched:
            return False
        voice = attempt.opened.voice
        with self._database.write() as connection:
            if not voices.hold(connection, voice):
                return False
            (opened,) = voices.open_ids(connection, self._store.keys, [voice.id], [voice_blobs.LEARNED])
            before = lessons.unpack(opened.slots.get(voice_blobs.LEARNED))
            if any(earlier.call_id == call_id for earlier in before):
                return False
            shown = self._codes.spend(connection, attempt.speaker, proof)
            kept = lessons.newest([*before, lesson])
            voices.put(connection, opened, voice_blobs.LEARNED, lessons.pack(kept))
            voices.drop_slots(connection, [voice.id], voice_blobs.LEARNED_VOICEPRINT)
            voices.set_learned_s(connection, voice, lessons.duration_s(kept))
            self._audit.record(
                connection,
                attempt.actor,
                "learned",
                attempt.speaker,
                attempt.engine.model_id,
                proof=shown,
                speech_s=lessons.duration_s([lesson]),
                learned_s=lessons.duration_s(kept),
                dropped=[old.call_id for old in before[: len(before) + 1 - len(kept)]],
            )
        # Now, or the speaker's next call would wait for it.
        list(self._models.voiceprints(self._models.current(), [voice.id], learned=True))
        return True

    def unlearn(self, speaker: str, actor: str, call_id: str | None = None) -> Unlearned:
        """Erase all that the speaker's voiceprint has learned, or what one call taught it.

        What is left is stored as a new voice, under a new key. So a call that is under way is neither accepted on the
        speech that was taken out, nor learned from.
        """
        check_name(speaker)
        with self._database.write() as connection:
            state = site_state.hold(connection)
            if (voice := voices.find(connection, "speakers", speaker)) is None:
                raise NotFoundError(f"speaker {speaker} is not enrolled")
            voices.hold(connection, voice)
            names = voices.slots_of(connection, voice)
            wanted = [name for name in names if not name.startswith(voice_blobs.LEARNED_VOICEPRINT)]
            caches = [name for name in names if name.startswith(voice_blobs.VOICEPRINT)]
            contents = voices.open_ids(connection, self._store.keys, [voice.id], wanted, caches=caches)[0].slots
            before = lessons.unpack(contents.pop(voice_blobs.LEARNED, None))
            calls = [lesson.call_id for lesson in before if call_id in (None, lesson.call_id)]
            if call_id is not None and not calls:
                raise NotFoundError(
                    f"speaker {speaker} holds no speech that was learned from the call {call_id[:100]!r}"
                )
            if kept := [lesson for lesson in before if lesson.call_id not in calls]:
                contents[voice_blobs.LEARNED] = lessons.pack(kept)
            renewed = voice._replace(id=uuid.uuid4().hex, learned_s=lessons.duration_s(kept))
            voices.renew(connection, self._store.keys, master_id(state.wrapped_secret), voice, renewed, contents)
            self._audit.record(connection, actor, "unlearned", speaker, calls=calls, learned_s=renewed.learned_s)
        self._database.scrub()
        return Unlearned(speaker, calls, renewed.learned_s)
