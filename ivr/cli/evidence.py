"""`ivr evidence`: what an analyst does with a call's kept speech."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from ivr.cli.calls import CallId, Since, Until, calls_table
from ivr.cli.context import actor, opened, progress_bar
from ivr.cli.options import Data, Json, System, check_output, report

app = typer.Typer()
group = typer.Typer(help="Hear and mark a call, watch its voice, and find its other calls.", no_args_is_help=True)
app.add_typer(group, name="evidence")


@group.command()
def hear(
    call_id: CallId,
    out: Annotated[Path, typer.Argument(metavar="OUT.wav", help="Where to write the speech, in the clear.")],
    answer: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only this answer.")] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Write a call's kept answers to a WAV file. This is audited."""
    check_output(out)
    with opened(data) as backend:
        audio = backend.evidence.hear(call_id, actor(), answer)
    with open(out, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(audio)
    report({"file": out}, as_json, f"Wrote {out}. Erasing the speaker will not erase this copy.")


@group.command()
def mark(
    call_id: CallId,
    mark: Annotated[Literal["genuine", "fraud", "none"], typer.Argument(help="none takes a mark back.")],
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Say whether a call was genuine or a fraud. `ivr calibrate --marked` learns from these."""
    given = None if mark == "none" else mark
    with opened(data) as backend:
        backend.evidence.mark(call_id, given, actor())
    report({"mark": given}, as_json, f"The call is marked {given}." if given else "The call has no mark.")


@group.command()
def watch(
    call_id: CallId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The voice's name on the watch list.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, such as a case number.")],
    answer: Annotated[list[int] | None, typer.Option(metavar="N", help="Only this answer. Repeat it.")] = None,
    also: Annotated[list[str] | None, typer.Option(metavar="ID", help="Another call in this voice. Repeat it.")] = None,
    system: System = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Put a call's voice on the watch list."""
    with opened(data, system) as backend:
        watched = backend.evidence.watch(
            call_id, name, reason=reason, actor=actor(), answers=answer or (), also=also or ()
        )
    report(asdict(watched), as_json)


@group.command()
def similar(
    call_id: CallId,
    since: Since = None,
    until: Until = None,
    system: System = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """List the other kept calls that are in a call's voice, the closest first."""
    with opened(data, system) as backend, progress_bar("Making voiceprints") as advance:
        found = backend.evidence.similar(call_id, actor(), since, until, advance)
    lines = [f"{len(found.matches)} of {found.searched} other calls are in this voice."]
    if found.matches:
        lines.append(calls_table([match.call for match in found.matches], match=[it.score for it in found.matches]))
    if found.reached:
        lines.append(f"Older calls were not searched. To go on, add --until {found.reached}.")
    report(asdict(found), as_json, "\n".join(lines))
