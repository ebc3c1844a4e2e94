"""Made-up outcomes of replayed calls, and their summary."""

from pathlib import Path

from ivr.files.lists import Row
from ivr.replay.cases import Case
from ivr.replay.outcome import CallOutcome
from ivr.replay.scenario import Thresholds
from ivr.replay.summary import GeneratorStats, summarise

ROW = Row(Path("calls.csv"), 2, "7", None, None, None, {"keys": "8642#", "captured_id": "call-1"})
CALM = GeneratorStats(elapsed_s=60, peak_calls=10, cpu_share=0.2, late_frame_share=0)


def call(expected, decision, at_s=0, status="done", track=None, **figures):
    return CallOutcome(
        Case(ROW, {}, [], frozenset(expected.split()), track=track),
        1,
        at_s,
        status=status,
        decision=decision,
        **figures,
    )


def summary_of(outcomes, effort=CALM, **thresholds):
    return summarise(outcomes, effort, Thresholds(**thresholds).limits(), {})
