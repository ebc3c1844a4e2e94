"""A row of the call list with the script filled in from it. Every fault is found here, before the first call."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import get_args

from engine.asr.lexicon import as_digits
from engine.deciding.verdict import Decision
from engine.errors import InputError
from ivr.dialplan.templates import Template
from ivr.files.lists import Clip, Row
from ivr.files.yaml_files import Document, Place
from ivr.frames import SILENCE, Frame, frames_of
from ivr.replay.capture.dialogs import CapturedCall
from ivr.replay.capture.track import Track
from ivr.replay.scenario import Scenario, ScriptStep
from ivr.transports.call_leg import LOAD_TEST_WORDS
from ivr.transports.sip.headers import extra_headers

NO_DECISION = "none"
DECISIONS = frozenset((*get_args(Decision), NO_DECISION))
TURNED_AWAY = DECISIONS - {"accept", "error", NO_DECISION}
CACHED_CLIPS = 500
CAPTURED_ID = "captured_id"

_OWN_AUDIO = Template.parse("{audio}")
_ROW_CALLER = "caller"
_CALLER = re.compile(r"[\w+*#. ()-]{0,64}")
_KEYS = re.compile(r"[0-9A-D*#]*")


@dataclass(frozen=True, slots=True)
class FilledStep:
    step: ScriptStep
    keys: str = ""
    clip: Clip | None = None


@dataclass(frozen=True, slots=True)
class Case:
    row: Row
    variables: Mapping[str, str]
    actions: Sequence[FilledStep]
    expected: frozenset[str]
    """The decisions that count as right. It is empty where the list expects nothing."""
    caller: str = ""
    dialled: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    track: Track | None = None
    """What a captured caller said and pressed, in place of a script."""
    began_s: float = 0.0
    """When a captured call began, by the capture's clock."""

    @property
    def name(self) -> str:
        """Where a user finds the call in what they gave."""
        row = self.row
        return (
            row.cells[CAPTURED_ID] if self.track else f"{row.source.name}:{row.line}" if row.line else row.source.name
        )


@lru_cache(maxsize=CACHED_CLIPS)
def frames_in(clip: Clip) -> tuple[Frame, ...]:
    return frames_of(clip.read())


def beside(folder: Path, name: str) -> Path:
    return folder / Path(name.replace("\\", "/")).expanduser()


def folder_of(document: Document | None) -> Path:
    """What a scenario's paths are relative to. A bare folder or capture has no document."""
    return document.path.parent if document else Path()


def background_of(scenario: Scenario, document: Document | None) -> Sequence[Frame]:
    return frames_in(Clip(beside(folder_of(document), scenario.background))) if scenario.background else (SILENCE,)


def make_cases(scenario: Scenario, document: Document | None, rows: Sequence[Row], *, read: bool = True) -> list[Case]:
    """`read` is False where the rows' own recordings are already known to be readable."""
    if document:
        _check_scenario(scenario, document, rows[0])
    folder = folder_of(document)
    list_folder = beside(folder, scenario.calls).parent
    readable = set() if read else {row.clip for row in rows}
    cases = []
    for row in rows:
        try:
            case = _case(scenario, row, folder, list_folder)
            for action in case.actions:
                if action.clip and action.clip not in readable:
                    action.clip.read()
                    readable.add(action.clip)
        except InputError as error:
            raise row.fault(str(error)) from None
        cases.append(case)
    return cases


def captured_case(case: Case, call: CapturedCall) -> Case:
    """What the scenario sets takes the place of what was captured."""
    taken = {name.lower() for name in case.headers} | {f"x-{name.lower().replace('_', '-')}" for name in case.variables}
    headers = {name: value for name, value in call.headers.items() if name not in taken} | dict(case.headers)
    caller = case.caller or call.caller
    return replace(case, caller=caller, dialled=call.dialled, headers=headers, track=call.track, began_s=call.began_s)


def _check_scenario(scenario: Scenario, document: Document, row: Row) -> None:
    # The list reader puts the columns that it knows in lower case, so `{Speaker}` and `{PIN}` both find theirs.
    columns = {name.lower() for name in row.cells}
    for place, template in _templates(scenario):
        for name in template.variables:
            if name.lower() not in columns:
                source = row.source if row.line else Path(scenario.calls)
                raise document.fault(place, f"{source.name} has no column {name!r}")
    for name in scenario.headers:
        try:
            extra_headers({name: ""})
        except InputError as error:
            raise document.fault(("headers", name), str(error)) from None


def _templates(scenario: Scenario) -> Iterator[tuple[Place, Template]]:
    for section, templates in (("variables", scenario.variables), ("headers", scenario.headers)):
        for name, template in templates.items():
            yield (section, name), template
    if scenario.caller:
        yield ("caller",), scenario.caller
    for index, step in enumerate(scenario.script):
        if text := step.press or step.play or step.answer:
            yield ("script", index), text


def _case(scenario: Scenario, row: Row, folder: Path, list_folder: Path) -> Case:
    cells = {name.lower(): cell for name, cell in row.cells.items()}

    def fill(template: Template) -> str:
        return template.fill({name: cells[name.lower()] for name in template.variables})

    def action(step: ScriptStep) -> FilledStep:
        if step.press:
            keys = re.sub(r"[\s-]", "", fill(step.press)).upper()
            if not _KEYS.fullmatch(keys):
                raise InputError("the keys to press may be only 0 to 9, *, # and A to D")
            return FilledStep(step, keys=keys)
        audio = step.play or step.answer
        if audio == _OWN_AUDIO:
            # Such a row is more often a spreadsheet's total, or a note, than a silent caller.
            if row.clip is None and not row.cells.get("expect"):
                raise InputError("audio is empty; for a caller who says nothing, also fill in expect")
            return FilledStep(step, clip=row.clip)
        if audio and (name := fill(audio)):
            return FilledStep(step, clip=Clip(beside(list_folder if audio.variables else folder, name)))
        return FilledStep(step)

    variables = {name: fill(template) for name, template in scenario.variables.items()}
    if row.text:
        variables.setdefault(LOAD_TEST_WORDS, "|".join(map(_as_prompted, row.text.split("|"))))
    caller = fill(scenario.caller) if scenario.caller else cells.get(_ROW_CALLER, "")
    if not _CALLER.fullmatch(caller) or "E+" in caller.upper():
        raise InputError(f"caller {caller[:40]!r} is not a number or a SIP user; a spreadsheet must keep it as text")
    headers = {name: value for name, template in scenario.headers.items() if (value := fill(template))}
    extra_headers(headers)
    return Case(
        row=row,
        variables=variables,
        actions=[action(step) for step in scenario.script],
        expected=_expected(row),
        caller=caller,
        headers=headers,
    )


def _as_prompted(text: str) -> str:
    return as_digits(text) or " ".join(text.split())


def _expected(row: Row) -> frozenset[str]:
    """The decisions that a row expects, from its `expect` or else from a trial list's `label`."""
    if not (said := row.cells.get("expect")):
        return frozenset() if row.target is None else frozenset(["accept"]) if row.target else TURNED_AWAY
    words = frozenset(re.sub(r"[\s-]+", "_", word.strip()) for word in said.lower().split("|"))
    if not words <= DECISIONS:
        raise InputError(f"expect {said[:40]!r} must be one or more of {'|'.join(sorted(DECISIONS))}")
    return words
