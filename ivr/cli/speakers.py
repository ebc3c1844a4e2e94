"""Looking after speakers: what the API does without audio."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from engine.errors import InputError
from ivr.cli.context import actor, opened, progress_bar
from ivr.cli.options import Data, Json, System, report
from ivr.cli.voices import Speaker, make_searchable, warn_unsearched

app = typer.Typer()
group = typer.Typer(
    help="List, inspect, unlock, opt out, export and erase speakers, find a voice's accounts, and undo learning.",
    no_args_is_help=True,
)
app.add_typer(group, name="speakers")

_LISTED = ("speaker", "speech_s", "learned_s", "passphrase", "consent", "enrolled_at", "used_at")


@group.command("list")
def list_speakers(
    after: Annotated[str, typer.Option(metavar="SPEAKER", help="Start after this id.", show_default=False)] = "",
    limit: Annotated[int | None, typer.Option(min=1, max=10**9, metavar="N", help="Show at most so many.")] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """List the enrolled speakers, in the order of their ids."""
    with opened(data) as backend:
        rows = [asdict(enrolment) for enrolment in backend.directory.page(after, limit)]
    shown = rows if as_json else [{name: row[name] for name in _LISTED} for row in rows]
    report(shown, as_json, None if rows else "No speakers.")


@group.command()
def show(speaker: Speaker, data: Data = None, as_json: Json = False) -> None:
    """Show a speaker's status, lock and enrolment."""
    with opened(data) as backend:
        report(asdict(backend.inspect(speaker)), as_json)


@group.command()
def similar(speaker: Speaker, system: System = None, data: Data = None, as_json: Json = False) -> None:
    """List the other accounts and the watched voices that have this voice.

    A match is a reason to look, and no proof: one search in a hundred finds a stranger.
    """
    with opened(data, system) as backend:
        backend.search.enrolled(speaker)
        make_searchable(backend)
        found = backend.search.similar(speaker, actor())
    warn_unsearched(found.unsearched)
    rows = [asdict(one) for one in found.similar]
    report(rows, as_json, None if rows else f"No other account or watched voice was found to have {speaker}'s voice.")


@group.command()
def status(speaker: Speaker, data: Data = None, as_json: Json = False) -> None:
    """Print enrolled, not_enrolled, locked or opted_out."""
    with opened(data) as backend:
        word = backend.status(speaker)
    report({"speaker": speaker, "status": word}, as_json, word)


@group.command()
def unlock(speaker: Speaker, data: Data = None, as_json: Json = False) -> None:
    """Lift a speaker's lock and forget the failures."""
    with opened(data) as backend:
        backend.attempts.unlock(speaker, actor())
    report({"unlocked": speaker}, as_json, f"Unlocked {speaker}.")


@group.command()
def unlearn(
    speaker: Speaker,
    call: Annotated[str | None, typer.Option(metavar="CALL_ID", help="Only what this call taught it.")] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Erase the speech that a speaker's voiceprint has learned from calls.

    The enrolled speech stays. `ivr audit --action learned` lists the calls.
    """
    with opened(data) as backend:
        undone = backend.learning.unlearn(speaker, actor(), call)
    calls = f"{len(undone.calls)} call{'s' * (len(undone.calls) != 1)}"
    report(asdict(undone), as_json, f"Erased what {speaker} learned from {calls}; {undone.learned_s:.1f} s is left.")


@group.command()
def opt_out(speaker: Speaker, data: Data = None, as_json: Json = False) -> None:
    """Erase a speaker, and refuse to enrol or verify them."""
    from ivr.speakers import Proof

    with opened(data) as backend:
        erased = backend.enrolments.opt_out(speaker, proof=Proof("operator", speaker), actor=actor())
    text = f"{speaker} has opted out, and {'the enrolment is erased' if erased else 'was not enrolled'}."
    report({"opted_out": speaker, "erased": erased}, as_json, text)


@group.command()
def opt_in(speaker: Speaker, data: Data = None, as_json: Json = False) -> None:
    """Let a speaker who opted out enrol again."""
    with opened(data) as backend:
        backend.enrolments.opt_in(speaker, actor())
    report({"opted_in": speaker}, as_json, f"{speaker} may enrol again.")


@group.command()
def export(
    speaker: Speaker,
    target: Annotated[Path, typer.Argument(metavar="FILE.zip", help="A new file.")],
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Write a ZIP file that a speaker may be given, with no scores and nothing of the watch list.

    The enrolled and the learned speech are in it, in the clear.
    """
    with opened(data) as backend:
        archive = backend.directory.export(speaker, actor())
    with open(target, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(archive)
    report({"exported": speaker, "file": target}, as_json, f"Wrote {target}.")


@group.command()
def erase(speaker: Speaker, data: Data = None, as_json: Json = False) -> None:
    """Destroy a speaker's key, speech and voiceprints."""
    from ivr.speakers import Proof

    with opened(data) as backend:
        if not backend.enrolments.erase(speaker, proof=Proof("operator", speaker), actor=actor()):
            raise InputError(f"speaker {speaker} is not enrolled")
    report({"erased": speaker}, as_json, f"Erased {speaker}.")


@group.command()
def rebuild(system: System = None, data: Data = None, as_json: Json = False) -> None:
    """Rebuild all voiceprints after an upgrade.

    Otherwise each is rebuilt at the speaker's next call or by a server's slow upkeep, and until then an enrolment is
    not compared with it.
    """
    with opened(data, system) as backend, progress_bar("Rebuilding") as progress:
        count, model_id = backend.rebuild(progress), backend.engine.model_id
    report({"voices": count, "model_id": model_id}, as_json, f"{count} voices are ready for model {model_id}.")


@app.command()
def code(speaker: Speaker, data: Data = None, as_json: Json = False) -> None:
    """Print a one-use code for enrolling by telephone."""
    with opened(data, create=True) as backend:
        issued = backend.codes.issue(speaker, actor())
    report(asdict(issued), as_json, issued.code)
