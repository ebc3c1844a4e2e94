"""The commands for those who write dialplans."""

import json
import shutil
import subprocess
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from engine.errors import InputError
from ivr.cli.context import opened
from ivr.cli.options import Data, Json, System, load_settings, report, table

app = typer.Typer()

_PLAN_HELP = "A file, or the name of a shipped plan."
_TRANSCRIPT = {
    "step": "[{}]",
    "prompt": "  plan:   {}",
    "keys": "  caller: {}",
    "learn": "  learns: {}",
    "outcome": "  -> {}",
}


class Language(StrEnum):
    dot = "dot"
    mermaid = "mermaid"


@app.command()
def check(
    plans: Annotated[list[Path], typer.Argument(metavar="PLAN...", help=_PLAN_HELP)],
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too, such as text with no audio.")] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Find the mistakes in dialplans. Where there is a store, their rates are checked against its calibration."""
    from ivr.backend import Backend
    from ivr.dialplan.loading import check_plan, locate
    from ivr.prompts import Prompts
    from ivr.simulation.scripts import parse_script

    prompts, lowest_rate = Prompts(), 0.0
    if data or Backend.has_store(load_settings(data, None)):
        with opened(data) as backend:
            lowest_rate = backend.lowest_rate() if backend.site else 0.0
    found = {
        plan: check_plan(locate(plan), prompts, lowest_rate=lowest_rate, check_script=parse_script)[1] for plan in plans
    }
    findings = [finding for findings in found.values() for finding in findings]
    passed = not any(finding.fatal or strict for finding in findings)
    lines = ["\n".join(map(str, findings)) or f"{plan}: ok" for plan, findings in found.items()]
    report({"ok": passed, "findings": list(map(asdict, findings))}, as_json, "\n".join(lines))
    raise typer.Exit(0 if passed else 1)


@app.command()
def graph(
    plan: Annotated[Path, typer.Argument(help=_PLAN_HELP)],
    language: Annotated[Language, typer.Option("--format", help="The language to print.")] = Language.dot,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Draw an .svg, .png or .pdf file, with Graphviz.")
    ] = None,
) -> None:
    """Draw a dialplan, mistakes and all."""
    from ivr.dialplan.graph import as_dot, as_mermaid
    from ivr.dialplan.loading import InvalidPlanError, check_plan, locate
    from ivr.prompts import Prompts
    from ivr.simulation.scripts import parse_script

    read, findings = check_plan(locate(plan), Prompts(), check_script=parse_script)
    if read is None:
        raise InvalidPlanError(plan, findings)
    if output is None:
        print(as_mermaid(read) if language is Language.mermaid else as_dot(read))
        return
    kind = output.suffix.lower().removeprefix(".")
    if kind not in ("svg", "png", "pdf"):
        raise InputError(f"{output}: name an .svg, .png or .pdf file, or leave --output out for the drawing's source")
    if shutil.which("dot") is None:
        raise InputError("--output needs Graphviz's `dot`; install it, or use --format mermaid")
    drawn = subprocess.run(["dot", f"-T{kind}"], input=as_dot(read).encode(), capture_output=True, check=False)
    if drawn.returncode:
        raise InputError(f"{plan}: Graphviz could not draw it: {' '.join(drawn.stderr.decode().split())}")
    output.write_bytes(drawn.stdout)


@app.command()
def prompts(
    language: Annotated[str, typer.Argument(help="A code such as es. Texts are shipped for en, es, fr and de.")],
    plan: Annotated[Path | None, typer.Option(help="List only what this plan uses and has no recording of.")] = None,
    as_json: Json = False,
) -> None:
    """List the built-in prompts to record for a language, each with its file's name and its text."""
    from ivr.dialplan.to_record import to_record

    listed = to_record(language, plan)
    rows = table([(prompt.file, prompt.text or f"(translate) {prompt.english}") for prompt in listed])
    report({"language": language, "prompts": list(map(asdict, listed))}, as_json, rows or "Nothing is left to record.")


@app.command()
def schema() -> None:
    """Print the JSON Schema of a dialplan, for an editor."""
    from ivr.dialplan.schema import plan_schema

    print(json.dumps(plan_schema(), indent=2))


@app.command()
def simulate(
    scripts: Annotated[list[Path], typer.Argument(metavar="SCRIPT...", help="Files of scripted callers.")],
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show the dialogue of passing calls too.")] = False,
    system: System = None,
    as_json: Json = False,
) -> None:
    """Test a dialplan with scripted callers, in virtual time. It touches no network and none of your data."""
    from ivr import logs
    from ivr.demo.voices import VOICES
    from ivr.prompts import Prompts
    from ivr.simulation import run as simulation

    logs.configure("warning" if verbose else "critical")
    prompts = Prompts()
    calls = [(script, call) for script in scripts for call in simulation.simulate(script, prompts, VOICES, system)]
    failed = sum(bool(call.failures) for _, call in calls)
    lines = []
    for script, call in calls:
        lines.append(f"{'FAIL' if call.failures else 'ok  '}  {call.name}")
        if call.failures or verbose:
            shown = (turn for turn in call.turns if turn.kind in _TRANSCRIPT)
            lines += ["        " + _TRANSCRIPT[turn.kind].format(turn.text) for turn in shown]
            fields = asdict(call.result).items() if call.result else ()
            rows = table([field for field in fields if field[1] and field[0] != "call_id"])
            lines += [f"        {row}" for row in rows.splitlines()]
        lines += [f"{script}:{call.line}: {failure}" for failure in call.failures]
    lines.append(f"{len(calls) - failed} passed, {failed} failed")
    listed = [{"file": script, **asdict(call)} for script, call in calls]
    report({"passed": len(calls) - failed, "failed": failed, "calls": listed}, as_json, "\n".join(lines))
    raise typer.Exit(1 if failed else 0)
