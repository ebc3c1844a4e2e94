"""What the commands that use the store share."""

import getpass
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from engine.errors import InputError
from ivr.cli.options import load_settings

if TYPE_CHECKING:
    from ivr.backend import Backend


def actor() -> str:
    """Who runs the command, for the audit."""
    try:
        return f"cli:{getpass.getuser()}"
    except KeyError, OSError:  # A container may run under a user id that has no name.
        return f"cli:{os.getuid()}"


@contextmanager
def store_errors() -> Iterator[None]:
    """A database that is down is one line and status 2, so that a script cannot take it for a rejection."""
    from ivr.speakers import StoreError

    try:
        yield
    except StoreError as error:
        raise InputError(str(error)) from None


@contextmanager
def opened(data: Path | None, system: str | None = None, *, create: bool = False) -> Iterator[Backend]:
    """A store is started only with `create`: a mistyped path must not give an opt-out or a backup that looks good."""
    from ivr import logs
    from ivr.backend import Backend

    logs.configure("warning")  # Otherwise a warning would go to standard output, into the middle of the JSON.
    settings = load_settings(data, system)
    if not create and not Backend.has_store(settings):
        raise InputError(f"{settings.data}: nothing is stored there; name the data directory with --data or IVR_DATA")
    with store_errors(), Backend.open(settings) as backend:
        yield backend


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of how many are done and of how many. The bar is on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
