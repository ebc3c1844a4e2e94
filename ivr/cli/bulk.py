"""`ivr bulk-enrol`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from ivr.cli.context import actor, opened, progress_bar
from ivr.cli.options import Data, Json, Language, System, check_output, report
from ivr.cli.voices import make_searchable

app = typer.Typer()


@app.command()
def bulk_enrol(
    source: Annotated[Path, typer.Argument(metavar="LIST.csv", help="speaker,audio,channel,start,end,text,consent")],
    consent: Annotated[str | None, typer.Option(metavar="REFERENCE", help="For speakers that have none.")] = None,
    passphrase: Annotated[bool, typer.Option("--passphrase", help="Each row is the speaker's passphrase.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Write each speaker's outcome here.")] = None,
    language: Language = "en",
    system: System = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Enrol the speakers of a list: status 1 if any failed.

    Those already enrolled are passed over, so after an interruption or a bad file just run it again.
    """
    from engine.asr.languages import language_of
    from ivr.files.lists import write_list
    from ivr.speakers import bulk

    language = language_of(language)
    check_output(out, source)
    listed = bulk.read_speakers(source, consent)
    done: list[bulk.Done] = []
    with opened(data, system, create=True) as backend, progress_bar("Enrolling") as progress:
        backend.engine.warm()  # So that a model that will not load is one error, and not one for each speaker.
        make_searchable(backend)
        for one in bulk.enrol_all(
            backend, listed, consent=consent, passphrase=passphrase, actor=actor(), language=language
        ):
            done.append(one)
            progress(len(done), len(listed))
            if one.outcome == "failed":
                print(f"speaker {one.speaker!r}: {one.note}", file=sys.stderr)
    if out:
        write_list(out, [{"speaker": one.speaker, "outcome": one.outcome, "note": one.note} for one in done])
    counts = Counter(one.outcome for one in done)
    if flagged := sum(one.outcome == "enrolled" and bool(one.note) for one in done):
        print(
            f"{flagged:,} flagged as a voice that was there already: see `ivr audit --action similar_voice`",
            file=sys.stderr,
        )
    report({name: counts[name] for name in ("enrolled", "already_enrolled", "opted_out", "failed")}, as_json)
    if counts["failed"]:
        raise typer.Exit(1)
