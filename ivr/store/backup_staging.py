"""A backup that is being written. Its process may be killed, so the data directory has a note of where it is."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import structlog

from ivr.store import filesystem

PREFIX = ".unfinished-"

log = structlog.get_logger()


@contextmanager
def draft_of(target: Path, folder: Path) -> Iterator[Path]:
    """A new folder beside `target`, which gets that name when the block ends well. `folder` is the data directory."""
    draft = target.absolute().with_name(PREFIX + uuid4().hex)
    note = folder / draft.name
    # The lock is the sign of life: the system drops it however the process ends.
    with filesystem.locked(folder):
        held = note.open("xb", buffering=0)
        fcntl.flock(held, fcntl.LOCK_EX)
    with held:
        try:
            held.write(os.fsencode(draft.parent))
            filesystem.sync(note)
            draft.mkdir(mode=0o700)
            yield draft
            for path in (*draft.rglob("*"), draft):
                filesystem.sync(path)
            draft.rename(target)
            filesystem.sync(draft.parent)
        finally:
            _discard(note)


def discard_abandoned(folder: Path) -> None:
    """Delete what killed backups of this data directory have left."""
    with filesystem.locked(folder):
        for note in filter(Path.is_file, folder.glob(f"{PREFIX}*")):
            try:
                with suppress(BlockingIOError, FileNotFoundError), note.open("rb") as held:
                    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _discard(note)
            except OSError as error:  # Another user's, perhaps. That must not keep the store from opening.
                log.error("an unfinished backup cannot be removed", cause=str(error))


def _discard(note: Path) -> None:
    if parent := note.read_bytes():
        with suppress(FileNotFoundError):
            shutil.rmtree(Path(os.fsdecode(parent), note.name))
    note.unlink()
