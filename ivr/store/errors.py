"""Why the store did not do as it was asked."""

from typing import Literal

from engine.errors import InputError

ConflictReason = Literal[
    "already_enrolled", "opted_out", "no_proof", "changed", "key_exists", "call_ended", "watch_list"
]


class StoreError(Exception):
    """The database is down, busy or damaged. The message is one line, with no secret in it."""


class DataIntegrityError(StoreError):
    """Something sealed is missing, or is not as it was written."""


class NotFoundError(InputError):
    """There is no such speaker, call or key."""


class ConflictError(InputError):
    """The request is well formed, but what is stored does not allow it."""

    def __init__(self, reason: ConflictReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
