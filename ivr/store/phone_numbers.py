"""A call's two telephone numbers. They are stored sealed, and a keyed digest of the caller's lets it be looked up.

SQLite can leave stale copies of a row or an index entry in its pages, so nothing that must be erasable is written to
one in the clear.
"""

import json
import re

import structlog

from ivr.store import Store
from ivr.store.encryption import seal, unseal
from ivr.store.encryption_contexts import DigestPurpose, format_phone_numbers_context
from ivr.store.errors import DataIntegrityError

_LONGEST = 200
_DIGEST_BYTES = 12
_TELEPHONE_NUMBER = re.compile(r"[+\d ().-]*\d[\d ().-]*")

log = structlog.get_logger()


class Numbers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._key = store.digest(DigestPurpose.PHONE_NUMBER_KEY)

    def columns(self, call_id: str, caller: str, dialled: str) -> dict[str, bytes | None]:
        plain = json.dumps([caller[:_LONGEST], dialled[:_LONGEST]]).encode()
        return {
            "numbers": seal(self._key, plain, format_phone_numbers_context(call_id)),
            "caller_digest": self.digest(caller) if caller else None,
        }

    def opened(self, call_id: str, content: bytes | None) -> tuple[str | None, str | None]:
        """The caller's number and the dialled one."""
        try:
            caller, dialled = (
                json.loads(unseal(self._key, content, format_phone_numbers_context(call_id))) if content else ("", "")
            )
        except DataIntegrityError as error:  # One call must not spoil a whole list.
            log.error("damaged numbers left out", cause=str(error))
            return None, None
        return caller or None, dialled or None

    def digest(self, caller: str) -> bytes:
        """A telephone number is known by its digits alone, so `+1 (555) 010-0111` finds `15550100111`."""
        caller = caller[:_LONGEST].strip()
        word = re.sub(r"\D", "", caller) if _TELEPHONE_NUMBER.fullmatch(caller) else caller
        return self._store.digest(DigestPurpose.CALLER_NUMBER, word)[:_DIGEST_BYTES]
