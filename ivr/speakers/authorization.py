"""What shows, other than the voice, that an enrolment may be made, changed or removed."""

import hmac
import secrets
from dataclasses import dataclass, field
from typing import Literal

from sqlalchemy import Connection

from ivr.speakers.speaker_id import check_name
from ivr.store import Store, accounts
from ivr.store.audit import Audit
from ivr.store.encryption_contexts import DigestPurpose
from ivr.store.errors import ConflictError
from ivr.store.times import iso

CODE_DIGITS = 8
MAX_WRONG_TRIES = 5


@dataclass(frozen=True, slots=True)
class Proof:
    """Why we believe that we are dealing with this speaker.

    The `kind` is `code` when they gave their one-use code, `api` when a client with a key vouched for them, `voice`
    when their voice was accepted in this call, and `operator` when somebody acts on the command line. It is `lookup`
    when the site's own system checked a second factor such as a PIN, which allows learning and nothing else. It is
    `site_secret` when that system checked a one-use secret of its own, such as a texted code. That allows a first
    enrolment and nothing else.
    """

    kind: Literal["code", "api", "voice", "operator", "lookup", "site_secret"]
    speaker: str
    reference: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class Code:
    speaker: str
    code: str = field(repr=False)
    expires_at: str


class Codes:
    """One-use enrolment codes. A speaker has one at most, and a guesser has five tries in a hundred million at it."""

    def __init__(self, store: Store, audit: Audit, life_s: float) -> None:
        self._store = store
        self._database = store.database
        self._audit = audit
        self._life_s = life_s

    def issue(self, speaker: str, actor: str) -> Code:
        check_name(speaker)
        code = f"{secrets.randbelow(10**CODE_DIGITS):0{CODE_DIGITS}}"
        stored = accounts.StoredCode(
            digest=self._digest(speaker, code),
            wrong_tries=0,
            issued_by=actor,
            expires_at=self._database.now() + self._life_s,
        )
        with self._database.write() as connection:
            accounts.save_code(connection, speaker, stored)
            self._audit.record(connection, actor, "code_issued", speaker, expires_at=iso(stored.expires_at))
        return Code(speaker=speaker, code=code, expires_at=iso(stored.expires_at))

    def check(self, speaker: str, code: str, actor: str) -> Proof | None:
        """Check a code. It is spent only when the act that it allows succeeds, so a noisy line does not waste it."""
        check_name(speaker)
        digest = self._digest(speaker, code)
        with self._database.write() as connection:
            stored = accounts.hold_code(connection, speaker, self._database.now())
            if stored and hmac.compare_digest(stored.digest, digest):
                return Proof(kind="code", speaker=speaker, reference=digest.hex())
            voided = stored is not None and stored.wrong_tries + 1 >= MAX_WRONG_TRIES
            if voided:
                accounts.delete_code(connection, speaker)
            elif stored:
                accounts.save_code(connection, speaker, stored._replace(wrong_tries=stored.wrong_tries + 1))
            self._audit.record(connection, actor, "code_refused", speaker, voided=voided)
        return None

    def spend(self, connection: Connection, speaker: str, proof: Proof, *, first_enrolment: bool = False) -> str:
        """Use `proof` up in the act's own transaction. Returns what to record of it."""
        if proof.speaker != speaker:
            raise ConflictError("no_proof", f"the proof is not for speaker {speaker}")
        if proof.kind == "site_secret" and not first_enrolment:
            raise ConflictError("no_proof", "the site's own secret is proof for a first enrolment only")
        if proof.kind != "code":
            return f"{proof.kind} {proof.reference}".strip()
        stored = accounts.hold_code(connection, speaker, self._database.now())
        if stored is None or stored.digest.hex() != proof.reference:
            raise ConflictError("no_proof", f"the code of speaker {speaker} was used, replaced or has expired")
        accounts.delete_code(connection, speaker)
        return f"code from {stored.issued_by}"

    def _digest(self, speaker: str, code: str) -> bytes:
        return self._store.digest(DigestPurpose.ENROLMENT_CODE, speaker, code)
