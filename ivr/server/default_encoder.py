"""Installs a new store's default encoder in the background, while the built-in models serve."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

import structlog

from ivr.speakers import ModelSelector, StoreError

FIRST_RETRY_S, MAX_RETRY_S = 30.0, 3600.0
_JOIN_TIMEOUT_S = 2.0

log = structlog.get_logger()


@contextmanager
def install_in_background(selector: ModelSelector) -> Iterator[None]:
    """A download cannot be interrupted, so this uses a daemon thread and not an executor, which would delay exit."""
    is_stopping = threading.Event()

    def raise_if_stopping(_done: int, _total: int) -> None:
        if is_stopping.is_set():
            raise CancelledError

    def install_with_retries() -> None:
        retry_s = FIRST_RETRY_S
        while True:
            try:
                if selector.install_default_encoder(raise_if_stopping):
                    return
            except CancelledError:
                return
            except StoreError as error:
                log.warning("the encoder's installation is waiting for the database", cause=str(error))
            except Exception:
                log.exception("the encoder's installation failed")
            if is_stopping.wait(retry_s):
                return
            retry_s = min(2 * retry_s, MAX_RETRY_S)

    thread = threading.Thread(target=install_with_retries, name="default-encoder", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_stopping.set()
        thread.join(_JOIN_TIMEOUT_S)
