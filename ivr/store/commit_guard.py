"""Keeps work that nobody waits for any longer from being committed."""

import threading
from contextvars import ContextVar

from ivr.store.errors import StoreError


class CommitGuard:
    """One wait for work on another thread. Either the waiter gives up or the work commits, and never both."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._given_up = self._committing = False

    def give_up(self) -> bool:
        """False if it is too late, because the work has begun to commit."""
        with self._lock:
            self._given_up = not self._committing
            return self._given_up

    def before_commit(self) -> None:
        with self._lock:
            if self._given_up:
                raise StoreError("the work took too long, and was not stored")
            self._committing = True


current_wait: ContextVar[CommitGuard | None] = ContextVar("current_wait", default=None)
