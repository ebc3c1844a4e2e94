"""What the API does around a call: `ivr order`, `name`, `link`, `result`, `calls` and `overview`."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from engine.errors import InputError
from ivr.cli.context import actor, opened
from ivr.cli.options import Data, Json, report, table

if TYPE_CHECKING:
    from ivr.cdr.queries import Listed

app = typer.Typer()

CallId = Annotated[str, typer.Argument(metavar="ID", help="Our id for the call, or the switch's.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2027-01-04T22:00 (UTC), or 12h for an age.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="The end of the period, written as for --since.")]
_SHOWN = ("began_at", "call_id", "caller", "plan", "speaker", "decision", "reason", "flags", "last_step", "state")


@app.command()
def order(
    plan: Annotated[str, typer.Argument(metavar="PLAN", help="The name of a plan that the server has.")],
    inputs: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="The plan's inputs.")] = None,
    switch_id: Annotated[str | None, typer.Option(metavar="ID", help="Your id for the call.")] = None,
    proven: Annotated[str | None, typer.Option(metavar="SPEAKER", help="Who may enrol with no code.")] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Print a one-use UUID that carries a plan and its inputs to a call."""
    if not all("=" in given for given in inputs or ()):
        raise InputError("give each input as NAME=VALUE, such as account=1001")
    variables = dict(given.split("=", 1) for given in inputs or ())
    with opened(data) as backend:
        call_id = backend.calls.order(plan, variables, switch_id, actor=actor(), proven=proven).call_id
    report({"call_id": call_id}, as_json, call_id)


@app.command()
def name(
    call_id: CallId,
    speaker: Annotated[str, typer.Argument(metavar="SPEAKER", help="The account that the call is about.")],
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Name the speaker of a call in progress, for its listen step to verify."""
    with opened(data) as backend:
        ours = backend.calls.name_speaker(call_id, speaker, actor())
    report({"call_id": ours, "speaker": speaker}, as_json)


@app.command()
def link(
    call_id: CallId,
    life_s: Annotated[int, typer.Option(metavar="SECONDS", help="How long it works.")] = 900,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Print a token that shows one call's live state, for an agent's desktop."""
    with opened(data) as backend:
        made = backend.links.make(call_id, life_s)
    report(asdict(made), as_json, made.token)


@app.command()
def result(
    call_id: CallId,
    record: Annotated[bool, typer.Option("--record", help="Show the whole record, even with no result yet.")] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show a call's result."""
    with opened(data) as backend:
        saved = backend.calls.find(call_id)
        if saved is None or not (saved.has_result or record):
            raise InputError(f"there is no result for {call_id!r}" + (f": its state is {saved.state}" if saved else ""))
        fields = saved.as_fields() | (asdict(backend.history.record_of(saved)) if record else {})
    tables = [] if as_json else [fields.pop(name, None) for name in ("steps", "answers")]
    report(fields, as_json)
    for rows in filter(None, tables):
        print()
        report(rows, as_json)


@app.command()
def calls(
    since: Since = None,
    until: Until = None,
    caller: Annotated[str | None, typer.Option(metavar="NUMBER", help="The caller's whole number.")] = None,
    speaker: Annotated[str | None, typer.Option("--speaker", metavar="ID", help="Calls about this account.")] = None,
    plan: Annotated[str | None, typer.Option(metavar="NAME", help="Calls of this plan.")] = None,
    decision: Annotated[str | None, typer.Option(metavar="WORD", help="Such as reject, or none.")] = None,
    flag: Annotated[str | None, typer.Option(metavar="NAME", help="Such as watch_list.")] = None,
    mark: Annotated[str | None, typer.Option(metavar="WORD", help="genuine or fraud.")] = None,
    before: Annotated[str | None, typer.Option(metavar="ID", help="The last call of the previous page.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, max=10**9, metavar="N", help="[default: 100; all in CSV]")] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with every column.")] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """List calls' records, the newest first."""
    from ivr.cdr.queries import Filter, as_csv

    if csv and as_json:
        raise InputError("choose one of --csv and --json")
    wanted = Filter(
        since=since, until=until, caller=caller, speaker=speaker, plan=plan, decision=decision, flag=flag, mark=mark
    )
    with opened(data) as backend:
        found = backend.history.every(wanted, before)
        if csv:
            sys.stdout.writelines(as_csv(islice(found, limit)))
            return
        page = list(islice(found, limit or 100))
        more = f"\nFor older calls, add --before {page[-1].call_id}." if next(found, None) else ""
    report([asdict(call) for call in page], as_json, calls_table(page) + more if page else "No calls.")


def calls_table(listed: Sequence[Listed], **first: Sequence[object]) -> str:
    """Each keyword is a column to put before the calls' own."""
    columns = {**first, **{name: [getattr(call, name) for call in listed] for name in _SHOWN}}
    return table([list(columns), *zip(*columns.values(), strict=True)])


@app.command()
def overview(since: Since = None, until: Until = None, data: Data = None, as_json: Json = False) -> None:
    """Count calls and their outcomes over time, and show where they ended. The last day by default."""
    with opened(data) as backend:
        seen = backend.overviews.of(since, until)
    words = list(seen.total.decisions)
    periods = [
        [it.at, it.calls, *(it.decisions.get(word, 0) for word in words), it.accepted_score, it.locks, it.watch_list]
        for it in seen.periods
        if it.calls or it.locks
    ]
    endings = [[plan.plan, *asdict(ending).values()] for plan in seen.plans for ending in plan.endings]
    parts = [f"{seen.total.calls} calls from {seen.since} to {seen.until}, and {seen.in_progress} in progress."]
    if periods:
        parts.append(table([["from", "calls", *words, "accepted_score", "locks", "watch_list"], *periods]))
    if endings:
        parts.append(table([["plan", "last_step", "outcome", "ended_by", "calls"], *endings]))
    report(asdict(seen), as_json, "\n\n".join(parts))
