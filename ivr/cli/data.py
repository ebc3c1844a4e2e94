"""`ivr backup`, `restore` and `rotate-key`."""

import signal
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ivr.cli.context import actor, opened, store_errors
from ivr.cli.options import Data, Json, load_settings, report

app = typer.Typer()


@app.command()
def backup(
    target: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Copy the store while servers run. Keep the master key too, and apart."""
    _stop_as_on_ctrl_c()
    with opened(data) as backend:
        count = backend.back_up(target, actor())
    text = f"Backed up {count} voices to {target}. The master key is not in it, and it is useless without."
    report({"voices": count, "backup": target}, as_json, text)


@app.command()
def restore(
    source: Annotated[Path, typer.Argument(metavar="DIR", help="A folder made by `ivr backup`.")],
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Fill a new store from a backup."""
    from ivr.backend import Backend

    _stop_as_on_ctrl_c()
    with store_errors():
        restored = Backend.restore(load_settings(data), source, actor())
    if restored.revocations is None:
        since = f"{restored.revocations_file} is missing, so repeat any erasure, opt-out or key revocation"
    else:
        since = f"Repeated {restored.revocations} erasures, opt-outs and key revocations"
    report(asdict(restored), as_json, f"Restored {restored.voices} voices. {since} made since the backup.")


@app.command()
def rotate_key(
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Only add the new key to the key file, to copy to other machines first.")
    ] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Move to a new master key while servers run. If it is interrupted, run it again."""
    with opened(data) as backend:
        if prepare:
            key_id = backend.add_master_key()
            report({"key": key_id}, as_json, f"Added key {key_id}. Copy the key file to every node, then rotate.")
            return
        key_id, count = backend.rotate_master_key(actor())
    text = f"Moved {count} voices to key {key_id}. Older keys stay in the key file, for older backups."
    report({"key": key_id, "voices": count}, as_json, text)


def _stop_as_on_ctrl_c() -> None:
    """These signals would otherwise end the process before it has removed what it had half written."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
