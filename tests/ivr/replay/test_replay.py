"""`ivr replay` against a live load-test server."""

import asyncio
import csv
import json
import multiprocessing
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import pytest
import soundfile

from ivr.demo.voices import ALICE, BOB
from ivr.files.lists import write_list
from ivr.replay import worker_pool
from ivr.replay.call_runner import Destination
from ivr.replay.cases import Case, FilledStep
from ivr.replay.outcome import CallOutcome
from ivr.replay.scenario import Scenario, ScriptStep
from tests.support.captures import Call, frames, pcap
from tests.support.replay_fixtures import ROW
from tests.support.server import IVR, TRANSPORTS, Server

PLAN = """
name: quick
inputs: [account]
start: pin
steps:
  pin:
    collect: {say: "Thank you.", into: pin, digits: 2}
    next: {done: voice, else: end}
  voice:
    verify: {speaker: "{account}", mode: digits, digits: 6, trials: 1, pause_s: 0.8, say: "Thank you."}
    next: {accept: end, else: end}
  end:
    hangup: {}
"""
ECHO = """
name: echo
inputs: [site]
start: pin
steps:
  pin:
    collect: {say: "Thank you.", into: pin, digits: 6}
    next: {done: tell, else: end}
  tell:
    transfer: "sip:{pin}-{caller}-{site}@pbx.example"
  end:
    hangup: {}
"""
SCENARIO = """
calls: calls.csv
enrol: enrol.csv
plan: quick
variables: {account: "{speaker}"}
script:
  - wait: sound
  - press: "{keys}"
  - answer: "{audio}"
"""
DIGITS = "58203964"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    for name, samples in {"alice": ALICE.digits(DIGITS), "bob": BOB.digits(DIGITS)}.items():
        soundfile.write(folder / f"{name}.wav", samples, 8000)
    for number, said in enumerate(ALICE.enrolment()):
        soundfile.write(folder / f"take{number}.wav", said.samples, 8000)
    write_list(folder / "enrol.csv", [{"speaker": "007", "audio": f"take{number}.wav"} for number in range(6)])
    row = {"speaker": "007", "text": DIGITS, "keys": "12"}
    write_list(
        folder / "calls.csv",
        [row | {"audio": "alice.wav", "expect": "accept"}, row | {"audio": "bob.wav", "expect": "reject"}],
    )
    (folder / "quick.yaml").write_text(PLAN)
    (folder / "scenario.yaml").write_text(SCENARIO)
    (folder / "echo.yaml").write_text(ECHO)
    with Server(folder, folder / "quick.yaml", folder / "echo.yaml", load_test=True) as server:
        yield server


def arguments(server, out, transport="sip", scenario="scenario.yaml", plan="quick"):
    api = ["--api", server.api_url] if transport in ("sip", "audiosocket") else []
    return [
        "replay",
        server.folder / scenario,
        "--target",
        server.url(transport, plan),
        *api,
        "--out",
        out,
        "--json",
    ]


def results_in(out):
    with (out / "results.csv").open(newline="") as file:
        return sorted(csv.DictReader(file), key=lambda row: int(row["number"]))


def test_it_enrols_calls_over_every_transport_and_reports(server, tmp_path):
    # Together the runs fail more often than the lock-out allows, which in a load test must not block.
    with ThreadPoolExecutor(len(TRANSPORTS)) as pool:
        runs = {name: pool.submit(server.ivr, *arguments(server, tmp_path / name, name)) for name in TRANSPORTS}
    for transport, run in runs.items():
        done, out = run.result(), tmp_path / transport
        assert done.returncode == 0, (transport, done.stdout, done.stderr)
        summary = json.loads(done.stdout)
        assert summary == json.loads((out / "report.json").read_text())
        assert (summary["outcomes"], summary["not_enrolled"]) == ({"accept": 1, "reject": 1}, {})
        assert summary["latency_ms"]["decision"]["count"] == 2
        rows = results_in(out)
        assert [(row["verified"], row["decision"]) for row in rows] == [("007", "accept"), ("007", "reject")]
        assert server.api.get(f"/calls/{rows[0]['call_id']}").json()["decision"] == "accept"
        assert "Passed: 2 calls" in (out / "report.html").read_text()


def test_only_the_calls_that_went_wrong_are_placed_again(server, tmp_path):
    (server.folder / "wrong.csv").write_text("speaker,expect\n1,none\n2,accept\n3,none\n")
    (server.folder / "wrong.yaml").write_text("calls: wrong.csv\nscript: [wait: sound, hangup: {}]\nload: {count: 3}")
    first = server.ivr(*arguments(server, tmp_path / "first", scenario="wrong.yaml"), "--loss", "3%", "--jitter", 60)
    assert first.returncode == 1, first.stderr
    assert [row["ok"] for row in results_in(tmp_path / "first")] == ["yes", "no", "yes"]

    again = ["--again", tmp_path / "first"]
    assert server.ivr(*arguments(server, tmp_path / "first", scenario="wrong.yaml"), *again).returncode == 2
    assert server.ivr(*arguments(server, tmp_path / "second", scenario="wrong.yaml"), *again).returncode == 1
    assert [row["speaker"] for row in results_in(tmp_path / "second")] == ["2"]


def test_an_interrupted_run_still_reports_and_does_not_pass(server, tmp_path, monkeypatch):
    monkeypatch.setenv("IVR_API_KEY", server.key)
    (server.folder / "one.csv").write_text("speaker\n1\n")
    (server.folder / "long.yaml").write_text("calls: one.csv\nscript: [hangup: {}]\nload: {rate: 2, duration_s: 600}")
    command = [*IVR, *map(str, arguments(server, tmp_path, scenario="long.yaml"))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as replayer:
        assert "ended" in replayer.stderr.readline()
        replayer.send_signal(signal.SIGINT)
        summary = json.loads(replayer.communicate(timeout=60)[0])
    assert (replayer.returncode, summary["replayer"]["interrupted"]) == (1, True)
    assert summary["calls"] == len(results_in(tmp_path)) > 0


def test_a_captures_keys_number_and_headers_reach_the_server_and_the_keys_no_report(server, tmp_path):
    call = Call(headers="X-Site: north\r\n").invite()
    for index, key in enumerate("97531"):
        call.press(0.3 + 0.3 * index, key)
    (tmp_path / "a.pcap").write_bytes(pcap(frames(call.info(2, "8").bye(60))))
    done = server.ivr(*arguments(server, tmp_path / "out", scenario=tmp_path / "a.pcap", plan="echo"))
    assert done.returncode == 0, done.stderr
    (row,) = results_in(tmp_path / "out")
    transfer = server.api.get(f"/calls/{row['call_id']}").json()["transfer"]
    assert unquote(transfer) == "sip:975318-+15550101-north@pbx.example"
    assert "975318" not in "".join([done.stdout, done.stderr, *map(Path.read_text, (tmp_path / "out").iterdir())])


def test_several_processes_place_rows_with_their_own_numbers_and_headers(server, tmp_path):
    (tmp_path / "calls.csv").write_text("speaker,caller,site\n1,0101,north\n2,0102,south\n")
    (tmp_path / "s.yaml").write_text(
        "calls: calls.csv\nheaders: {X-Site: '{site}'}\nscript: [wait: sound, press: '111111']"
    )
    done = server.ivr(*arguments(server, tmp_path, scenario=tmp_path / "s.yaml", plan="echo"), "--processes", 2)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["replayer"]["processes"] == 2
    assert [(row["process"], row["transfer"]) for row in results_in(tmp_path)] == [
        ("2", "sip:111111-0101-north@pbx.example"),
        ("1", "sip:111111-0102-south@pbx.example"),
    ]


async def test_a_busy_replayer_adds_a_process_and_survives_its_loss(server, monkeypatch):
    monkeypatch.setattr(worker_pool, "BUSY_SHARE", 0)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    placers = worker_pool.Placers(Destination(Scenario(calls=""), server.url("sip", "quick"), None), None)
    case = Case(ROW, {}, [FilledStep(ScriptStep(pause_s=200))], frozenset())
    outcomes = [CallOutcome(case, number, 0) for number in range(3)]

    async def until(condition):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def placed(outcome):
        before, call = placers.on_line, asyncio.create_task(placers.place(outcome))
        await until(lambda: placers.on_line > before)
        return call

    await placers.start()
    try:
        first = await placed(outcomes[0])
        await until(lambda: len(placers.usage()) == 2)
        for call in (await placed(outcomes[1]), first):
            call.cancel()
            await asyncio.wait([call])
        third = await placed(outcomes[2])
        (worker,) = multiprocessing.active_children()
        worker.kill()
        await third
    finally:
        await placers.close()
    assert [(one.process, one.status) for one in outcomes[1:]] == [(2, "interrupted"), (2, "lost")]
    assert (outcomes[1].caller_was, placers.on_line) == ("pausing (script step 1)", 0)


def test_a_stalled_call_says_what_it_waited_for_and_is_compared(server, tmp_path):
    (tmp_path / "calls").mkdir()
    soundfile.write(tmp_path / "calls/alice.wav", ALICE.digits(DIGITS), 8000)
    (tmp_path / "s.yaml").write_text("calls: calls\nscript: [pause_s: 0.1, wait: end]\ntimeout_s: 3")
    for out, options in (("first", []), ("second", ["--compare", tmp_path / "first"])):
        done = server.ivr(*arguments(server, tmp_path / out, scenario=tmp_path / "s.yaml"), *options)
    assert done.returncode == 1, done.stderr
    summary = json.loads(done.stdout)
    (call,) = summary["wrong_calls"]
    assert (call["call"], call["outcome"]) == ("alice.wav", "timeout")
    assert call["caller_was"] == "waiting for the server to hang up (script step 2)"
    assert {"figure": "failed", "unit": "share", "earlier": 1, "now": 1, "change": 0} in summary["comparison"]


def test_the_search_finds_a_servers_limit(tmp_path):
    (tmp_path / "quick.yaml").write_text(PLAN)
    (tmp_path / "calls.csv").write_text("speaker\n1\n")
    (tmp_path / "scenario.yaml").write_text("calls: calls.csv\nscript: [hangup: {at_s: 2}]")
    with Server(tmp_path, tmp_path / "quick.yaml", load_test=True, max_calls=2) as server:
        options = "--find-limit", "--concurrency", 3, "--ramp", 0, "--duration", 1
        done = server.ivr(*arguments(server, tmp_path / "out"), *options)
    assert done.returncode == 0, done.stderr
    search = json.loads(done.stdout)["search"]
    assert (search["most_calls"], [level["passed"] for level in search["levels"]]) == (2, [True, True, False])
    assert "refused" in {row["status"] for row in results_in(tmp_path / "out/callers-3")}


def test_a_wrong_key_stops_it_before_any_call(server, tmp_path):
    command = [*IVR, *map(str, arguments(server, tmp_path))]
    done = subprocess.run(command, env=os.environ | {"IVR_API_KEY": "wrong"}, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "IVR_API_KEY" in done.stderr
    assert not (tmp_path / "results.csv").exists()
