"""The options that commands share, and the one way to print a report."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.errors import InputError

if TYPE_CHECKING:
    from ivr.settings import Settings

Data = Annotated[Path | None, typer.Option("--data", metavar="DIR", help="The data directory. [default: $IVR_DATA]")]
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
System = Annotated[str | None, typer.Option("--system", metavar="NAME", help="The scoring system. [default: default]")]
Language = Annotated[str, typer.Option("--language", metavar="CODE", help="The language of the digits, such as es.")]

Report = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def load_settings(data: Path | None = None, system: str | None = None, **options: Any) -> Settings:
    """The environment's settings, overridden by the options that were given. Also sets up logging."""
    from ivr import logs
    from ivr.settings import Settings

    settings = Settings.load(data=data, system=system, **options)
    logs.configure(settings.log_level, as_json=settings.log_json)
    return settings


def check_output(output: Path | None, *lists: Path) -> None:
    """Before a long run: its outcome must have somewhere to go, and not in place of what it reads."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise InputError(f"{output}: there is no folder {output.parent}")
    if output.is_dir():
        raise InputError(f"{output}: this is a folder; name a file")
    if output.resolve() in (path.resolve() for path in lists):
        raise InputError(f"{output}: this is one of the lists; name another file")


def report(content: Report, as_json: bool, text: str | None = None) -> None:
    """Print JSON, or else `text`, or else a mapping as `name  value` lines and a list of mappings as a table."""
    if as_json:
        print(json.dumps(content, default=str))
    elif text is not None:
        print(text)
    elif isinstance(content, Mapping):
        print(table(list(_flattened(content))))
    elif content:
        print(table([list(content[0]), *(list(row.values()) for row in content)]))
    sys.stdout.flush()


def table(rows: Sequence[Sequence[object]]) -> str:
    """Rows of values in aligned columns."""
    cells = [[_shown(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def _flattened(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in content.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _shown(value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
        case list() | tuple():
            return ", ".join(map(_shown, value)) or "-"
    # A speaker's id must not be able to drive the terminal.
    return str(value) if str(value).isprintable() else repr(str(value))
