"""A folder of recordings with no list."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from engine.audio import RATE
from engine.errors import InputError
from ivr.files.lists import Clip, Row

MAX_FILES = 100_000
NAMED_FILES = 5


def files_in(folder: Path) -> list[Path]:
    """Those of its subfolders too, without hidden ones, in the order of their names."""
    files = []
    for path in folder.rglob("*"):
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts):
            files.append(path)
        if len(files) > MAX_FILES:
            raise InputError(f"{folder}: more than the limit of {MAX_FILES:,} files")
    return sorted(files)


def rows_for(
    folder: Path, files: Sequence[Path], channel: int | None, max_s: int | None, show: Callable[[str], None]
) -> tuple[list[Row], list[str]]:
    """A row for each recording, and notes on the other files.

    Each caller claims an account that nobody has, so that no real one is locked.
    """
    rows: list[Row] = []
    faults, cut = [], 0
    for number, path in enumerate(files, 1):
        show(f"reading file {number} of {len(files)}")
        clip, speaker = Clip(path, channel), f"replay-{len(rows) + 1}"
        try:
            length_s = len(clip.read()) / RATE
        except InputError as error:
            faults.append(str(error))
            continue
        if max_s and length_s > max_s:
            clip, cut = replace(clip, end_s=max_s), cut + 1
        cells = {"speaker": speaker, "audio": str(path), "channel": str(channel or ""), "end": str(clip.end_s or "")}
        rows.append(Row(source=path, line=0, speaker=speaker, clip=clip, text=None, target=None, cells=cells))
    notes = [f"Skipped {fault}." for fault in faults[:NAMED_FILES]]
    if more := len(faults[NAMED_FILES:]):
        notes.append(f"Skipped {more} more files that cannot be read as recordings.")
    if cut:
        notes.append(f"Recordings of which only the first {max_s} s are used as an answer: {cut}.")
    if not rows:
        raise InputError(" ".join([f"{folder}: there is no recording or capture that can be used.", *notes]))
    return rows, notes
