"""`ivr audit`: who did what, and when."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from ivr.cli.calls import Since, Until
from ivr.cli.context import opened
from ivr.cli.options import Data, Json, report

app = typer.Typer()


@app.command()
def audit(
    speaker: Annotated[str | None, typer.Option("--speaker", metavar="ID", help="Only this speaker's.")] = None,
    action: Annotated[str | None, typer.Option(metavar="NAME", help="Only these, such as erased.")] = None,
    actor: Annotated[str | None, typer.Option(metavar="WHO", help="Only by this one, such as key:crm.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="Show at most so many.")] = 50,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show who did what and when, the newest first. --json adds the model and the policy."""
    with opened(data) as backend:
        entries = backend.audit.entries(speaker, action, limit=limit, actor=actor, since=since, until=until)
    if as_json:
        report([asdict(entry) for entry in entries], as_json)
        return
    rows = [
        {"at": it.at, "actor": it.actor, "action": it.action, "speaker": it.speaker, "detail": _brief(it.detail)}
        for it in entries
    ]
    report(rows, as_json, None if rows else "No entries.")


def _brief(detail: dict[str, object]) -> str:
    shown = {name: round(value, 2) if isinstance(value, float) else value for name, value in detail.items()}
    shown.pop("policy", None)
    return " ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in shown.items() if value)
