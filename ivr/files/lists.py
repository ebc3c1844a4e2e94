"""Lists of recordings as spreadsheets save them: the one reader, and a writer whose cells cannot be formulas."""

import csv
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from engine.audio import Samples, channel_number, read_audio
from engine.errors import InputError
from ivr.files.text_files import InputFileError, read_text

MAX_BYTES = 128 << 20
MAX_ROWS = 2_000_000
MAX_COLUMNS = 100
COLUMNS = ("speaker", "audio", "channel", "start", "end", "text", "label", "consent", "keys", "expect")

_TITLE_LINES = 50
_SEPARATORS = ",;\t|"
_TIME_COLUMN = re.compile(r"(start|end)[ _]?(?:time)?[ _]?[(\[]?(?:s|secs?|seconds)?[)\]]?")
_LABELS = {"target": True, "nontarget": False}
_SECONDS = re.compile(r"(\d{1,9}([.,]\d*)?|[.,]\d+)(e[-+]?\d\d?)?", re.ASCII | re.IGNORECASE)
_PERHAPS_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_FORMULA = re.compile(r"'*\s*[-=+@]")
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Clip:
    """A stretch of a recording. Equal clips hold the same audio, so work on one can be shared."""

    path: Path
    channel: int | None = None
    start_s: float | None = None
    end_s: float | None = None

    def read(self) -> Samples:
        return read_audio(self.path, channel=self.channel, start_s=self.start_s, end_s=self.end_s)


@dataclass(frozen=True, slots=True)
class Row:
    source: Path
    line: int
    speaker: str
    clip: Clip | None
    """The row's recording. It is None only where `audio` is not required and its cell is empty."""
    text: str | None
    target: bool | None
    """Whether the `label` says that this is a target trial. It is None in a list that has no labels."""
    cells: Mapping[str, str]
    """Every column, trimmed. Those of `COLUMNS` are named in lower case, and times and labels have one spelling."""

    def fault(self, message: str) -> InputFileError:
        return InputFileError(self.source, self.line, message)

    def read_audio(self) -> Samples:
        if self.clip is None:
            raise self.fault("audio is empty")
        try:
            return self.clip.read()
        except InputError as error:
            raise self.fault(str(error)) from None


class _Header(NamedTuple):
    line: int
    separator: str
    columns: list[str]


def read_list(path: Path, required: Sequence[str] = ("speaker", "audio")) -> list[Row]:
    """One row or more. `required` names the columns that must be there and have no empty cell."""
    text = read_text(path, MAX_BYTES)
    if text.count("\n") > MAX_ROWS + _TITLE_LINES:
        raise InputFileError(path, None, f"more than the limit of {MAX_ROWS:,} rows")
    header = _find_header(path, text, required)
    _check_columns(path, header)
    records = list(_records(path, text, header))
    if not records:
        raise InputFileError(path, None, "there are no rows under the header")
    _spell_times(path, records, header.separator)
    labelled = any(cells.get("label") for _, cells in records)

    # A trial list names each clip many times.
    @cache
    def clip_of(audio: str, channel: str, start: str, end: str) -> Clip:
        return _clip(path.parent, audio, channel, start, end)

    rows = []
    for line, cells in records:
        try:
            _check_cells(cells, required)
            audio, channel, start, end = (cells.get(name, "") for name in ("audio", "channel", "start", "end"))
            clip = clip_of(audio, channel, start, end) if audio else None
            target = _target(cells) if labelled else None
        except InputError as error:
            raise InputFileError(path, line, str(error)) from None
        rows.append(
            Row(
                source=path,
                line=line,
                speaker=cells.get("speaker", ""),
                clip=clip,
                text=cells.get("text") or None,
                target=target,
                cells=cells,
            )
        )
    return rows


def write_list(path: Path, rows: Sequence[Mapping[str, object]], columns: Sequence[str] | None = None) -> None:
    """Write CSV that `read_list` reads back. Without `columns`, they are the rows' keys. None is an empty cell."""
    columns = columns or list(dict.fromkeys(name for row in rows for name in row))
    try:
        with path.open("w", encoding="utf-8", newline="") as file:
            write_rows(file, [columns])
            write_rows(file, ([row.get(name) for name in columns] for row in rows))
    except OSError as error:
        raise InputFileError(path, None, f"cannot be written: {error.strerror}") from None


def write_rows(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """Add rows to a list that is written as it grows. Open the file with `newline=""`."""
    csv.writer(file).writerows(map(_inert, row) for row in rows)


def _inert(value: object) -> str:
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _cell(text: str) -> str:
    text = text.strip()
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text


def _column(cell: str) -> str:
    name = _cell(cell)
    time = _TIME_COLUMN.fullmatch(name.lower())
    return time[1] if time else name.lower() if name.lower() in COLUMNS else name


def _find_header(path: Path, text: str, required: Sequence[str]) -> _Header:
    """What stands above it is a title."""
    nearest: list[str] = []
    for line, content in enumerate(islice(StringIO(text), _TITLE_LINES), 1):
        splits = [(next(csv.reader([content[:10_000]], delimiter=d, skipinitialspace=True)), d) for d in _SEPARATORS]
        for cells, separator in sorted(splits, key=lambda split: -len(split[0])):
            columns = [_column(cell) for cell in cells]
            if set(required) <= set(columns):
                return _Header(line=line, separator=separator, columns=columns)
            nearest = max(nearest, [name for name in required if name in columns], key=len)
    missing = " or ".join(name for name in required if name not in nearest)
    raise InputFileError(
        path, None, f"no column is named {missing}; the list needs a header with {', '.join(required)}"
    )


def _check_columns(path: Path, header: _Header) -> None:
    line, _, columns = header
    if len(columns) > MAX_COLUMNS:
        raise InputFileError(path, line, f"more than the limit of {MAX_COLUMNS} columns")
    absent = [name for name in COLUMNS if name not in columns]
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise InputFileError(path, line, f"two columns are named {name!r}")
        # Passing over a misspelt column would quietly read the wrong channel or span.
        if meant := difflib.get_close_matches(name.lower(), absent, 1, 0.8):
            raise InputFileError(
                path, line, f"column {name!r} looks like {meant[0]!r}; correct it, or give it another name"
            )


def _records(path: Path, text: str, header: _Header) -> Iterator[tuple[int, dict[str, str]]]:
    header_line, separator, columns = header
    width = max(place for place, name in enumerate(columns, 1) if name)
    reader = csv.reader(
        islice(StringIO(text), header_line, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    line, cells = header_line + 1, columns
    try:
        for record in reader:
            cells = [_cell(cell) for cell in record]
            if any(cells[width:]):
                raise InputFileError(
                    path, line, f"more cells than the header; put quotes round one that has {separator!r}"
                )
            # Lists that were joined end to end repeat their header.
            if any(cells) and not (cells[0].lower() == columns[0].lower() and list(map(_column, cells)) == columns):
                named = dict(zip(columns, cells + [""] * (len(columns) - len(cells)), strict=False))
                named.pop("", None)
                yield line, named
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputFileError(path, line, f"a quotation mark is out of place or never closed ({error})") from None
    if any(cells) and len(cells) < width and not text.endswith("\n"):
        raise InputFileError(path, line - 1, "the file ends in the middle of a row; it may be cut off")


def _spell_times(path: Path, records: list[tuple[int, dict[str, str]]], separator: str) -> None:
    """Give every time a decimal point. The list's other times, or else its separator, tell what `1,500` means."""
    names = [name for name in ("start", "end") if name in records[0][1]]
    times = {cells[name] for _, cells in records for name in names} - {""}
    marks = {mark for time in times if not _PERHAPS_THOUSANDS.fullmatch(time) for mark in ".," if mark in time}
    marks = marks or set("." if separator == "," else ".,")
    faults = {}
    for time in times:
        if not _SECONDS.fullmatch(time):
            faults[time] = "is not a number of seconds, such as 12.5, with no thousands separator"
        elif (match := _PERHAPS_THOUSANDS.fullmatch(time)) and match[1] not in marks:
            faults[time] = "could be thousands or a fraction; use one decimal mark, and no thousands separator"
    for line, cells in records:
        for name in names:
            if cells[name] in faults:
                raise InputFileError(path, line, f"{name} {cells[name][:40]!r} {faults[cells[name]]}")
            cells[name] = cells[name].replace(",", ".")


def _check_cells(cells: Mapping[str, str], required: Sequence[str]) -> None:
    for name in required:
        if not cells[name]:
            raise InputError(f"{name} is empty")
    for name in ("speaker", "text", "keys"):
        if _ROUNDED_ID.fullmatch(cells.get(name, "")):
            raise InputError(f"a spreadsheet has rounded {name} to {cells[name]}; format that column as text")


def _clip(folder: Path, audio: str, channel: str, start: str, end: str) -> Clip:
    if end and float(end) <= float(start or 0):
        raise InputError(f"end {end} is not after start {start or 0}")
    return Clip(
        path=folder / audio.replace("\\", "/"),
        channel=channel_number(channel) if channel else None,
        start_s=float(start) if start else None,
        end_s=float(end) if end else None,
    )


def _target(cells: dict[str, str]) -> bool:
    label = cells["label"].lower().replace("-", "").replace("_", "").replace(" ", "")
    if label not in _LABELS:
        raise InputError(f"label {cells['label'][:40]!r} must be target or nontarget")
    cells["label"] = label
    return _LABELS[label]
