"""The `ivr` command.

Each module has a few related commands, and `options` and `context` hold what they share. A command raises `InputError`
for bad input, which `main` prints as one line before it exits with status 2. These modules import heavy libraries only
inside a command, so that `--help` is quick.
"""

import atexit
import gc
import os
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from engine.errors import InputError
from ivr.cli import (
    audit,
    bulk,
    calibrate,
    calls,
    data,
    demo,
    evaluate,
    evidence,
    keys,
    plans,
    replay,
    serve,
    speakers,
    voices,
)
from ivr.cli.options import Data

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

app = typer.Typer(
    help="Voice verification for telephone calls. Start with: ivr demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # They would print local variables, which may be secrets.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for _module in (
    demo,
    serve,
    voices,
    bulk,
    plans,
    replay,
    evaluate,
    calibrate,
    calls,
    evidence,
    speakers,
    audit,
    keys,
    data,
):
    app.add_typer(_module.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("ivr-verify"))
        raise typer.Exit


@app.callback()
def _before(
    folder: Data = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    if folder:
        os.environ["IVR_DATA"] = str(folder)


def main() -> None:
    # Our matrices are small: a BLAS thread pool costs more than it saves, and spins on the media loop's core.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A quarter of a short command would go in searching the libraries for garbage, as they load and again at the exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        app(prog_name="ivr")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        # A full disk has no file's name, and must not end in status 1, which a script takes for a rejection.
        _fail(str(error) if error.filename is None else f"{error.filename}: {error.strerror}")


def _fail(message: str) -> None:
    print(f"ivr: {message}", file=sys.stderr)
    sys.exit(2)
