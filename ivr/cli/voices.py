"""The commands that take recordings: `enrol`, `verify`, `identify` and `watch`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.errors import EnrolmentError, InputError
from ivr.cli.context import actor, opened, progress_bar
from ivr.cli.options import Data, Json, Language, System, report

if TYPE_CHECKING:
    from ivr.backend import Backend
    from ivr.speakers import Act

app = typer.Typer()
watch = typer.Typer(help="The watch list of known fraudsters' voices.", no_args_is_help=True)
app.add_typer(watch, name="watch")

Speaker = Annotated[str, typer.Argument(metavar="SPEAKER", help="The speaker's id, such as an account number.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="Your name for the voice.")]
File = Annotated[Path, typer.Argument(metavar="FILE", help="A recording.")]
Files = Annotated[list[Path], typer.Argument(metavar="FILE", help="Recordings of one voice.")]
Channel = Annotated[str | None, typer.Option(metavar="1|2", help="The caller's side of a two-channel recording.")]
Start = Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Use the recording from here.")]
End = Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Use the recording up to here.")]


@app.command()
def enrol(
    speaker: Speaker,
    files: Files,
    consent: Annotated[str, typer.Option(metavar="REFERENCE", help="Where the speaker's agreement is on record.")],
    text: Annotated[list[str] | None, typer.Option(metavar="WORDS", help="What is said: once for each file.")] = None,
    passphrase: Annotated[bool, typer.Option("--passphrase", help="Each file is the speaker's passphrase.")] = False,
    add: Annotated[bool, typer.Option("--add", help="Add to an enrolment. It must be the same voice.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an enrolment.")] = False,
    language: Language = "en",
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    system: System = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Enrol a speaker from recordings. Give 15 s of speech or more."""
    from engine.audio import read_audio
    from ivr.speakers import Proof, takes_from

    if add and replace:
        raise InputError("give --add or --replace, not both")
    act: Act = "add" if add else "replace" if replace else "new"
    with opened(data, system, create=True) as backend:
        backend.enrolments.check(speaker, act)
        takes = takes_from(
            (read_audio(file, channel=channel, start_s=start, end_s=end) for file in files), text or (), language
        )
        proof = Proof("operator", speaker)
        with _naming(files, start):
            enrolled = backend.enrolments.enrol(
                speaker, takes, proof=proof, consent=consent, actor=actor(), act=act, passphrase=passphrase
            )
    warn_unsearched(enrolled.unsearched)
    told = f"Enrolled {speaker} from {enrolled.speech_s:.1f} s of speech."
    if enrolled.similar:
        told += f" This also seems to be the voice of {', '.join(map(str, enrolled.similar))}."
    report(asdict(enrolled), as_json, told)


@app.command()
def verify(
    speaker: Speaker,
    file: File,
    text: Annotated[str | None, typer.Option(metavar="WORDS", help="The digits or words that must be said.")] = None,
    false_accept_rate: Annotated[float, typer.Option(metavar="RATE", help="The share of impostors let in.")] = 0.01,
    language: Language = "en",
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    system: System = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Decide on a recording: status 0 if it is accepted, 1 if not.

    A locked speaker is refused, but a failure here does not count towards a lock.
    """
    from engine.audio import read_audio

    samples = read_audio(file, channel=channel, start_s=start, end_s=end)
    with opened(data, system, create=True) as backend:
        verification = backend.attempts.verify(
            speaker,
            samples,
            actor=actor(),
            text=text,
            false_accept_rate=false_accept_rate,
            counted=False,
            language=language,
        )
    fields = asdict(verification)
    report(fields if as_json else {name: value for name, value in fields.items() if value is not None}, as_json)
    if verification.decision != "accept":
        raise typer.Exit(1)


@app.command()
def identify(
    file: File,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many to show.")] = 5,
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    system: System = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Rank the enrolled speakers by how well they match a recording.

    A score is a natural-log likelihood ratio. Somebody comes first even if the voice is a stranger's.
    """
    from engine.audio import read_audio

    samples = read_audio(file, channel=channel, start_s=start, end_s=end)
    with opened(data, system) as backend:
        if not backend.directory.page(limit=1):
            raise InputError("nobody is enrolled yet: see `ivr enrol --help`")
        make_searchable(backend)
        matches = backend.search.identify(samples, top, actor())
    if not matches:
        raise InputError(f"{file}: there is no speech in it")
    report([asdict(match) for match in matches], as_json)


@watch.command("add")
def add_watched(
    name: Name,
    files: Files,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, such as a case number.")],
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    system: System = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Refuse every verification and enrolment in this voice, and find the accounts that are enrolled in it."""
    from engine.audio import read_audio
    from ivr.speakers import takes_from

    takes = takes_from(read_audio(file, channel=channel, start_s=start, end_s=end) for file in files)
    with opened(data, system, create=True) as backend, _naming(files, start):
        watched = backend.watch_list.add(name, takes, reason=reason, actor=actor())
    warn_unsearched(watched.unsearched)
    told = f"Watching for {name}, from {watched.speech_s:.1f} s of speech."
    if watched.accounts:
        told += f" This also seems to be the voice of {', '.join(watched.accounts)}."
    report(asdict(watched), as_json, told)


@watch.command("list")
def list_watched(data: Data = None, as_json: Json = False) -> None:
    """Show the watch list."""
    with opened(data) as backend:
        listed = [asdict(watched) for watched in backend.watch_list.all()]
    report(listed, as_json, None if listed else "The watch list is empty.")


@watch.command("remove")
def remove_watched(name: Name, data: Data = None, as_json: Json = False) -> None:
    """Erase a voice from the watch list."""
    with opened(data) as backend:
        backend.watch_list.remove(name, actor())
    report({"removed": name}, as_json, f"Removed {name} from the watch list.")


@watch.command("clear")
def clear_watched(
    name: Name,
    speaker: Speaker,
    undo: Annotated[bool, typer.Option("--undo", help="Check the account against this voice again.")] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Stop checking one account against a watched voice that it matches falsely."""
    with opened(data) as backend:
        (backend.watch_list.reinstate if undo else backend.watch_list.clear)(name, speaker, actor())
    text = f"Speaker {speaker} is {'again' if undo else 'no longer'} checked against {name}."
    report({"name": name, "speaker": speaker, "cleared": not undo}, as_json, text)


def make_searchable(backend: Backend) -> None:
    """It takes long only after an upgrade."""
    with progress_bar("Rebuilding") as progress:
        backend.search.complete(progress)


def warn_unsearched(count: int) -> None:
    if count:
        advice = "run `ivr speakers rebuild`, which also names any that are damaged"
        print(f"warning: {count:,} of the stored voices could not be searched: {advice}", file=sys.stderr)


@contextmanager
def _naming(files: list[Path], start_s: float | None) -> Iterator[None]:
    """The engine knows what is wrong with the speech, but not which files it came from."""
    try:
        yield
    except EnrolmentError as error:
        others = f" and {len(files) - 1} more" if len(files) > 1 else ""
        origin = f", counting from {start_s:g} s" if start_s else ""
        raise InputError(f"{files[0]}{others}{origin}: {error}") from None
