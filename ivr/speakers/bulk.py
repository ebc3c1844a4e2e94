"""Enrolling from a list. Each speaker is one transaction, so a run that is repeated goes on where the last stopped."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from engine.asr.languages import ENGLISH
from engine.errors import InputError
from ivr.files.lists import Row, read_list
from ivr.files.text_files import InputFileError
from ivr.speakers import ConflictError, Proof, Speakers, takes_from


@dataclass(frozen=True, slots=True)
class Done:
    speaker: str
    outcome: Literal["enrolled", "already_enrolled", "opted_out", "failed"]
    note: str | None = None
    """Why it failed, or who else has the voice that was enrolled."""


def read_speakers(path: Path, consent: str | None) -> dict[str, list[Row]]:
    """Each speaker's rows. `consent` stands in for empty cells of that column."""
    rows = read_list(path)
    if not consent and not any(row.cells.get("consent") for row in rows):
        raise InputFileError(
            path, None, "no consent is given: fill a column named consent, or give --consent REFERENCE"
        )
    by_speaker: dict[str, list[Row]] = {}
    for row in rows:
        by_speaker.setdefault(row.speaker, []).append(row)
    return by_speaker


def enrol_all(
    speakers: Speakers,
    listed: Mapping[str, Sequence[Row]],
    *,
    consent: str | None,
    passphrase: bool,
    actor: str,
    language: str = ENGLISH,
) -> Iterator[Done]:
    """A speaker with a bad file is left out whole, so that a run after it is mended gives the full enrolment."""
    for speaker, rows in listed.items():
        try:
            speakers.enrolments.check(speaker, "new")
            references = dict.fromkeys(filter(None, (row.cells.get("consent") for row in rows)))
            if not references and not consent:
                raise InputError("consent is empty")
            enrolled = speakers.enrolments.enrol(
                speaker,
                takes_from((row.read_audio() for row in rows), [row.text for row in rows], language),
                proof=Proof("operator", speaker),
                consent="; ".join(references) or consent or "",
                actor=actor,
                passphrase=passphrase,
            )
        except ConflictError as error:
            if error.reason == "watch_list":
                yield Done(speaker, "failed", str(error))
            else:
                yield Done(speaker, "opted_out" if error.reason == "opted_out" else "already_enrolled")
        except InputError as error:
            yield Done(
                speaker=speaker,
                outcome="failed",
                note=str(error if isinstance(error, InputFileError) else rows[0].fault(str(error))),
            )
        else:
            others = ", ".join(map(str, enrolled.similar))
            yield Done(speaker, "enrolled", f"same voice as {others}" if others else None)
