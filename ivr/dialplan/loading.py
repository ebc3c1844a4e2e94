"""Reads a plan's file and checks it. `ivr check` and the server find the same mistakes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import structlog

import dialplans
from engine.errors import InputError
from ivr.dialplan.audio_check import audio_mistakes, replacement_mistakes
from ivr.dialplan.flow_check import flow_mistakes
from ivr.dialplan.language_check import language_mistakes
from ivr.dialplan.parsing import parse_plan
from ivr.dialplan.plan import Plan, ValidationIssue
from ivr.dialplan.secret_check import secret_mistakes
from ivr.files.text_files import InputFileError
from ivr.files.yaml_files import Document, read_yaml
from ivr.prompts import Prompts

SHIPPED = Path(dialplans.__file__).parent

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, order=True)
class Finding:
    file: str
    line: int
    message: str
    fatal: bool = True

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {'' if self.fatal else 'warning: '}{self.message}"


class InvalidPlanError(InputError):
    def __init__(self, path: Path | str, findings: Sequence[object], recordings: Sequence[Path] = ()) -> None:
        first, *more = findings or [f"{path}: this is a script for `ivr simulate`, not a plan"]
        super().__init__(f"{first}" + f" (`ivr check` lists {len(more)} more)" * bool(more))
        self.recordings = recordings


def locate(plan: Path | str) -> Path:
    """A file, or else the shipped plan of that name."""
    path = Path(plan)
    shipped = SHIPPED / f"{path.name.removesuffix('.yaml')}.yaml"
    return shipped if not path.is_file() and path.name == str(plan) and shipped.is_file() else path


def _is_script(document: Document) -> bool:
    return isinstance(document.data, dict) and "calls" in document.data and "steps" not in document.data


def check_plan(
    path: Path,
    prompts: Prompts,
    *,
    render: bool = False,
    for_callers: bool = False,
    lowest_rate: float = 0.0,
    check_script: Callable[[Document], object] | None = None,
) -> tuple[Plan | None, list[Finding]]:
    """The plan, as far as it could be read, and its mistakes. Only one checked with `render` can be run.

    `for_callers` makes a text with no audio an error. Otherwise a tone stands in for it.
    `lowest_rate` is the lowest false-accept rate that the site's calibration supports.
    A simulation script, which often lies among plans, is no plan. It is given to `check_script` instead.
    Raises `InputError` if the file cannot be read as text at all.
    """
    try:
        document = read_yaml(path)
        if _is_script(document):
            if check_script is not None:
                check_script(document)
            return None, []
    except InputFileError as fault:
        if fault.line is None:
            raise
        return None, [Finding(file=str(path), line=fault.line, message=fault.message)]
    mistakes: list[ValidationIssue] = []
    plan, heading = parse_plan(document.data, path, prompts, mistakes) or (None, None)
    if plan is not None and heading is not None:
        plan.wording.tones = not for_callers
        mistakes += flow_mistakes(plan)
        mistakes += secret_mistakes(plan)
        mistakes += language_mistakes(plan, heading)
        mistakes += [
            ValidationIssue(
                ("steps", name),
                f"the site's calibration supports false-accept rates down to {lowest_rate:g}, not {rate:g}",
            )
            for name, rate in plan.rates.items()
            if rate < lowest_rate
        ]
        mistakes += replacement_mistakes(heading.prompts)
        mistakes += audio_mistakes(plan, heading.prompts, render=render and not mistakes)
    findings = {
        Finding(
            file=str(path),
            line=document.line(found.place),
            message=found.message,
            fatal=found.fatal or (for_callers and found.unspoken),
        )
        for found in mistakes
    }
    return plan, sorted(findings)


def load_plan(path: Path | str, prompts: Prompts, *, for_callers: bool = True, lowest_rate: float = 0.0) -> Plan:
    """A plan that is ready to run. Its audio is read or rendered here, so call this off the event loop."""
    plan, findings = check_plan(locate(path), prompts, render=True, for_callers=for_callers, lowest_rate=lowest_rate)
    fatal = [finding for finding in findings if finding.fatal]
    if plan is None or fatal:
        raise InvalidPlanError(path, fatal, plan.wording.files if plan else [])
    for finding in findings:
        log.warning("plan lacks audio", finding=str(finding))
    return plan
