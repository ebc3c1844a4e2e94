"""What this node could not write while the store was down, kept in memory until it can."""

import threading
from collections.abc import Callable

import structlog

from ivr.store.commit_guard import current_wait
from ivr.store.errors import StoreError

MOST_KEPT = 50_000

log = structlog.get_logger()


class WriteRetryQueue:
    def __init__(self) -> None:
        self._writes: dict[str, Callable[[], object]] = {}
        self._flushing = threading.Lock()

    def add(self, name: str, write: Callable[[], object]) -> None:
        """This never blocks. A write whose `name` is waiting already is not added again."""
        if len(self._writes) < MOST_KEPT:
            self._writes.setdefault(name, write)
        else:
            log.error("write dropped while the store is down", write=name)

    def flush(self, prefix: str = "") -> None:
        """Make the writes whose names begin so, the oldest first. Raises `StoreError` if the store is still down."""
        # They belong to no caller who may be waiting on this thread.
        waiter = current_wait.set(None)
        try:
            for name in [name for name in list(self._writes) if name.startswith(prefix)]:
                with self._flushing:
                    self._make(name)
        finally:
            current_wait.reset(waiter)

    def close(self) -> None:
        try:
            self.flush()
        except StoreError as error:
            log.error("writes lost while the store is down", count=len(self._writes), cause=str(error))

    def _make(self, name: str) -> None:
        if write := self._writes.get(name):
            try:
                write()
            except StoreError:
                raise
            except Exception:
                log.exception("late write failed", write=name)
            del self._writes[name]
