"""`ivr keys`: the keys of the HTTP API."""

from dataclasses import asdict
from typing import Annotated

import typer

from ivr.cli.context import actor, opened
from ivr.cli.options import Data, Json, report

app = typer.Typer()
group = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)
app.add_typer(group, name="keys")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Who holds the key, as the audit will show it.")]


@group.command()
def create(
    name: Name,
    scopes: Annotated[
        list[str],
        typer.Option(
            "--scope", metavar="NAME", help="calls, results, verify, speakers, audit, evidence or metrics. Repeat it."
        ),
    ],
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Print a new key. It cannot be shown again."""
    wanted = " ".join(scopes).replace(",", " ").split()
    with opened(data, create=True) as backend:
        secret = backend.keys.create(name, wanted, actor())
    report({"name": name, "scopes": wanted, "key": secret}, as_json, secret)


@group.command("list")
def list_keys(data: Data = None, as_json: Json = False) -> None:
    """Show the keys' names and scopes."""
    with opened(data) as backend:
        keys = [asdict(key) for key in backend.keys.all()]
    report(keys, as_json, None if keys else "No keys.")


@group.command()
def revoke(name: Name, data: Data = None, as_json: Json = False) -> None:
    """Stop a key from working, on every node at once."""
    with opened(data) as backend:
        backend.keys.revoke(name, actor())
    report({"revoked": name}, as_json, f"Revoked {name}.")
