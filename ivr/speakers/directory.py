"""Looking speakers up: by id, and all that is held on one."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass
from typing import Any, Literal

from ivr.files.wav import encode_wav
from ivr.speakers.data_export import disclosed, disclosed_calls
from ivr.speakers.engine_registry import EngineRegistry
from ivr.speakers.speaker_id import check_name
from ivr.store import Store, accounts, voices
from ivr.store.audit import Audit
from ivr.store.errors import NotFoundError
from ivr.store.times import iso

Status = Literal["enrolled", "not_enrolled", "opted_out", "locked"]


@dataclass(frozen=True, slots=True)
class Enrolment:
    speaker: str
    passphrase: bool
    takes: int
    speech_s: float
    learned_s: float
    """The seconds that have been learned from calls, beside the enrolled speech."""
    consent: str
    proof: str
    watched: str | None
    enrolled_by: str
    enrolled_at: str
    used_at: str
    expires_at: str


@dataclass(frozen=True, slots=True)
class Account:
    speaker: str
    status: Status
    failures: int
    locked_until: str | None
    opted_out_at: str | None
    enrolment: Enrolment | None


class Directory:
    def __init__(self, store: Store, models: EngineRegistry, audit: Audit, retention_s: float) -> None:
        self._store = store
        self._database = store.database
        self._models = models
        self._audit = audit
        self._retention_s = retention_s

    def account(self, speaker: str) -> Account:
        check_name(speaker)
        with self._database.read() as connection:
            voice = voices.find(connection, "speakers", speaker)
            opted_out_at = accounts.opted_out_at(connection, speaker)
            lock_state = accounts.lock_state(connection, speaker)
        locked = lock_state.locked_until > self._database.now()
        status: Status = "opted_out" if opted_out_at else "locked" if locked else "enrolled"
        return Account(
            speaker=speaker,
            status=status if voice or opted_out_at else "not_enrolled",
            failures=lock_state.failures,
            locked_until=iso(lock_state.locked_until) if locked else None,
            opted_out_at=iso(opted_out_at) if opted_out_at else None,
            enrolment=self._enrolment(voice) if voice else None,
        )

    def known_account(self, speaker: str) -> Account:
        """Raises NotFoundError if nothing is held under this id."""
        account = self.account(speaker)
        if account.status == "not_enrolled" and not account.failures:
            raise NotFoundError(f"speaker {speaker} is not enrolled")
        return account

    def page(self, after: str = "", limit: int | None = None) -> list[Enrolment]:
        """List enrolments in the order of their ids, beginning with the one that follows `after`."""
        if after:
            check_name(after)
        with self._database.read() as connection:
            return [self._enrolment(voice) for voice in voices.page(connection, "speakers", "name", after, limit)]

    def export(self, speaker: str, actor: str) -> bytes:
        """A ZIP archive of the account, its audit, its calls and all its speech, for a subject access request."""
        account = self.account(speaker)
        entries = disclosed(self._audit.entries(speaker, limit=None))
        calls, spoken = disclosed_calls(self._store, speaker)
        if not entries and not account.enrolment and not calls:
            raise NotFoundError(f"nothing is held on speaker {speaker}")
        with self._database.write() as connection:
            voice = voices.find(connection, "speakers", speaker)
            self._audit.record(connection, actor, "exported", speaker)
        takes = {f"take-{n}.wav": take for n, take in enumerate((voice and self._models.takes(voice)) or [], 1)}
        taught = [
            (lesson, take) for lesson in (self._models.lessons_of(voice) if voice else []) for take in lesson.takes
        ]
        learned = {f"learned-{n}.wav": pair for n, pair in enumerate(taught, 1)}
        record: dict[str, Any] = {
            **asdict(account),
            "takes": [{"file": name, "text": take.text} for name, take in takes.items()],
            "learned": [
                {"file": name, "text": take.text, "call_id": lesson.call_id, "at": iso(lesson.at)}
                for name, (lesson, take) in learned.items()
            ],
            "calls": calls,
            "audit": entries,
        }
        if account.enrolment:
            del record["enrolment"]["watched"]
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("speaker.json", json.dumps(record, indent=2))
            for name, take in (takes | spoken | {name: take for name, (_, take) in learned.items()}).items():
                archive.writestr(name, encode_wav(take.speech))
        return content.getvalue()

    def _enrolment(self, voice: voices.VoiceRow) -> Enrolment:
        return Enrolment(
            speaker=voice.name,
            passphrase=voice.passphrase,
            takes=voice.takes,
            speech_s=voice.speech_s,
            learned_s=voice.learned_s,
            consent=voice.basis,
            proof=voice.proof,
            watched=voice.watched,
            enrolled_by=voice.enrolled_by,
            enrolled_at=iso(voice.enrolled_at),
            used_at=iso(voice.used_at),
            expires_at=iso(voice.used_at + self._retention_s),
        )
