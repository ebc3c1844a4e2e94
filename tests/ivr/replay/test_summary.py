import json
from dataclasses import replace

import pytest

from engine.errors import InputError
from ivr.replay.comparison import compare, read_earlier
from ivr.replay.report import printed_tables, write_report_page
from tests.support.replay_fixtures import CALM, call, summary_of

MIXED = [
    *[call("accept", "accept")] * 8,
    *[call("accept", "reject"), call("accept", "not_enough_speech")],
    *[call("reject", "reject")] * 3,
    *[call("reject", "accept"), call("reject", "error"), call("reject", None, status="refused"), call("", "accept")],
]


def test_error_rates_count_only_the_calls_that_went_through():
    rates = summary_of(MIXED)["rates"]
    assert {name: (rate["count"], rate["of"]) for name, rate in rates.items()} == {
        "failed": (2, 17),
        "unexpected": (3, 14),
        "false_accepts": (1, 4),
        "false_rejects": (2, 10),
    }


@pytest.mark.parametrize(
    ("thresholds", "passed"),
    [
        ({"failed": 1}, False),
        ({"unexpected": 1}, False),
        ({"failed": 0.12, "false_accepts": 0.25, "false_rejects": 0.2}, True),
        ({"failed": 0.12, "false_accepts": 0.24}, False),
        ({"failed": 1, "unexpected": 1, "decision_p99_ms": 100}, False),
    ],
)
def test_a_run_passes_only_if_every_threshold_is_measured_and_met(thresholds, passed):
    assert summary_of(MIXED, **thresholds)["passed"] is passed


def test_a_list_that_expects_nothing_passes_if_its_calls_go_through():
    assert summary_of([call("", "reject")])["passed"]


def test_a_slowdown_shows_when_it_happened():
    outcomes = [call("", None, at_s, decision_ms=20 if at_s < 5 else 100 * at_s, length_s=3) for at_s in range(10)]
    summary = summary_of(outcomes)
    assert summary["latency_ms"]["decision"] == {"count": 10, "p50": 20, "p90": 800, "p99": 900, "max": 900}
    points = [
        (point["at_s"], point["on_line"], point["latency_ms"]["decision"]["p99"]) for point in summary["timeline"]
    ]
    assert points[3:7] == [(3, 3, 20), (4, 3, 20), (5, 3, 500), (6, 3, 600)]


@pytest.mark.parametrize(
    ("effort", "behind_ms", "bottleneck"),
    [
        (CALM, 5, False),
        (CALM, 400, True),
        (replace(CALM, cpu_share=0.97), 5, True),
        (replace(CALM, late_frame_share=0.1), 5, True),
    ],
)
def test_the_replayer_says_when_it_is_the_bottleneck(effort, behind_ms, bottleneck):
    summary = summary_of([call("", None, behind_ms=behind_ms)], effort)
    assert summary["replayer"]["bottleneck"] is bottleneck
    assert any("bottleneck" in note for note in summary["notes"]) is bottleneck


def test_what_a_server_says_stays_text_in_the_page(tmp_path):
    summary = summary_of([call("accept", "reject", reason="<script>x</script>", answer_ms=3)])
    write_report_page(tmp_path / "page.html", "<b>", summary)
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def result(*steps):
    fields = {"call_id": "id", "decision": "reject", "reason": None, "flags": [], "speaker": "8642"}
    return fields | {"transfer": "sip:8642@pbx", "steps": [{"name": n, "outcome": o, "seconds": 2.5} for n, o in steps]}


def test_a_wrong_call_is_listed_with_where_it_stalled_and_without_its_keys(tmp_path):
    stalled, good = call("accept", None, status="timeout", caller_was="pausing"), call("accept", "accept")
    stalled.note_record(result(("account", "done"), ("voice", "hangup"), ("tidy_up", "done")))
    summary = summary_of([good, stalled])
    assert summary["stalls"] == [
        {"where": "timeout in the plan's step voice, while the caller was pausing", "calls": 1}
    ]
    row = ["calls.csv:2", "accept", "timeout", "-", "voice (hangup, 2.5 s)", "pausing"]
    assert [row] in [rows[1:] for rows in printed_tables(summary)]
    write_report_page(tmp_path / "page.html", "", summary)
    assert "voice (hangup, 2.5 s)" in (tmp_path / "page.html").read_text()
    assert "8642" not in json.dumps(summary)


@pytest.mark.parametrize(("track", "kept"), [(None, ("8642", "sip:8642@pbx", "8")), ("captured", (None, None, None))])
def test_what_a_plan_makes_of_captured_keys_is_not_kept(track, kept):
    outcome = call("", None, track=track)
    outcome.note_result(result(("menu", "8")))
    assert (outcome.verified, outcome.transfer, outcome.server_step_outcome) == kept
    assert (outcome.decision, outcome.server_step) == ("reject", "menu")


def test_a_run_is_compared_with_an_earlier_one_of_another_size(tmp_path):
    earlier = summary_of([call("", "accept", answer_ms=10)])
    del earlier["stalls"]  # Version 0.1.0 wrote none.
    (tmp_path / "report.json").write_text(json.dumps(earlier))
    now = summary_of([call("", "accept", answer_ms=40, reply_ms=5)] * 3 + [call("", None, status="lost")])
    rows = compare(read_earlier(tmp_path / "report.json"), now)
    changes = {row["figure"]: row["change"] for row in rows}
    assert [changes[name] for name in ("failed", "answer p99", "reply p99", "accept")] == [0.25, 30, None, -0.25]
    assert "decision p99" not in changes
    assert ("answer p99 in ms", "10", "40", "+30") in printed_tables(now | {"comparison": rows})[-2]

    (tmp_path / "report.json").write_text('{"calls": 3}')
    with pytest.raises(InputError, match="not the report"):
        read_earlier(tmp_path / "report.json")
