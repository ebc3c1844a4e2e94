"""What a run will place, from whatever the user named: a scenario, a folder of recordings or a packet capture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from engine.audio import channel_number
from engine.errors import InputError
from ivr.dialplan.templates import Template
from ivr.files.lists import Row, read_list
from ivr.files.yaml_files import Document
from ivr.frames import Frame
from ivr.replay.capture.dialogs import read_calls
from ivr.replay.capture.packets import is_capture
from ivr.replay.capture.skipped import Skipped, sentences
from ivr.replay.cases import CAPTURED_ID, Case, background_of, beside, captured_case, folder_of, make_cases
from ivr.replay.progress import Progress
from ivr.replay.recording_directory import files_in, rows_for
from ivr.replay.scenario import Scenario, ScriptStep, read_scenario

MAX_ANSWER_S = 30
LOAD_ONLY = "Nothing says who these callers are or what they say, so this run measures load and not verdicts."

_ANSWER_EVERY_PROMPT = [ScriptStep.model_validate({"answer": "{audio}"})]
_CLAIM = {"account": Template.parse("{speaker}")}


@dataclass(slots=True)
class Workload:
    scenario: Scenario
    cases: Sequence[Case]
    background: Sequence[Frame]
    enrolment: Sequence[Row] = ()
    notes: list[str] = field(default_factory=list)


def scenario_for(source: Path) -> tuple[Scenario, Document | None]:
    """A folder or a capture stands for a scenario that says nothing else."""
    if source.is_dir() or is_capture(source):
        return Scenario(calls=str(source)), None
    try:
        return read_scenario(source)
    except InputError as error:
        if source.suffix.lower() in (".yaml", ".yml") or not source.exists():
            raise
        raise InputError(f"{error}. Give a scenario in YAML, a folder of recordings, or a packet capture") from None


def lists_of(scenario: Scenario, document: Document | None) -> list[Path]:
    """Where the calls are, and then the enrolment list if there is one."""
    names = [scenario.calls, scenario.enrol] if scenario.enrol else [scenario.calls]
    return [beside(folder_of(document), name) for name in names]


def gather(scenario: Scenario, document: Document | None, earlier: Path | None, scratch: Path) -> Workload:
    """With `earlier` results, only the calls that went wrong in them. A capture's audio is kept in `scratch`."""
    source, *enrol = lists_of(scenario, document)
    files = files_in(source) if source.is_dir() else [source]
    captures = [path for path in files if is_capture(path)]
    wrong = None
    if earlier:
        results = read_list(earlier, required=(CAPTURED_ID if captures else "speaker", "ok"))
        wrong, scenario = [row for row in results if row.cells["ok"].lower() != "yes"], scenario.once_through()
    for key, applies, what in (
        ("script", not captures, "a list or a folder of recordings; a capture's callers do what they did then"),
        ("only_to", captures, "a capture"),
        ("channel", source.is_dir() and not captures, "a folder of recordings; a list has a column for it"),
    ):
        if getattr(scenario, key) and not applies:
            raise InputError(f"{source}: {key} is only for {what}")
    if wrong == []:
        return Workload(scenario, cases=(), background=())

    with Progress() as progress:
        if captures:
            cases, notes = _captured(scenario, document, source, captures, scratch, progress)
            cases = _among(cases, wrong) if wrong else cases
            if others := len(files) - len(captures):
                notes.append(f"Files in the folder that were skipped because they are not captures: {others}.")
        elif source.is_dir():
            channel = channel_number(scenario.channel) if scenario.channel else None
            max_s = None if scenario.script else MAX_ANSWER_S
            rows, notes = (wrong, []) if wrong else rows_for(source, files, channel, max_s, progress.show)
            scenario = _with_defaults(scenario, {"script": _ANSWER_EVERY_PROMPT, "variables": _CLAIM})
            cases = make_cases(scenario, document, rows, read=bool(wrong))
        elif document and not scenario.script:
            raise document.fault(("calls",), "a list of calls needs a script")
        else:
            cases, notes = make_cases(scenario, document, wrong or read_list(source, required=("speaker",))), []
    if captures or source.is_dir():
        notes.append(LOAD_ONLY)
    return Workload(scenario, cases, background_of(scenario, document), read_list(enrol[0]) if enrol else (), notes)


def _among(cases: Sequence[Case], results: Sequence[Row]) -> list[Case]:
    """The captured calls that the results name, in the capture's order."""
    known = {case.name for case in cases}
    for row in results:
        if row.cells[CAPTURED_ID] not in known:
            raise row.fault("this call is not in the capture")
    wanted = {row.cells[CAPTURED_ID] for row in results}
    return [case for case in cases if case.name in wanted]


def _with_defaults(scenario: Scenario, defaults: Mapping[str, object]) -> Scenario:
    return scenario.model_copy(
        update={key: value for key, value in defaults.items() if key not in scenario.model_fields_set}
    )


def _captured(
    scenario: Scenario,
    document: Document | None,
    source: Path,
    files: Sequence[Path],
    scratch: Path,
    progress: Progress,
) -> tuple[list[Case], list[str]]:
    skipped = Skipped()
    calls = read_calls(files, scratch, scenario.only_to, skipped, progress.show)
    notes = sentences(skipped)
    if not calls:
        causes = notes or ["It needs each call's SIP from the INVITE on, unencrypted, as well as its RTP."]
        raise InputError(" ".join([f"{source}: there is no call that can be replayed.", *causes]))
    cells = [{CAPTURED_ID: call.call_id, "captured_at_s": f"{call.began_s - calls[0].began_s:.2f}"} for call in calls]
    rows = [Row(source=source, line=0, speaker="", clip=None, text=None, target=None, cells=own) for own in cells]
    cases = [captured_case(*pair) for pair in zip(make_cases(scenario, document, rows), calls, strict=True)]
    span_s = max(call.began_s + call.track.length_s for call in calls) - calls[0].began_s
    return cases, [
        f"Captured calls that can be replayed: {len(calls)}, over {timedelta(seconds=round(span_s))}.",
        *notes,
    ]
