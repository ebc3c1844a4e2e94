"""Two real nodes on PostgreSQL behind Kamailio, as docker/compose.yaml starts them, under `ivr replay`."""

import asyncio
import csv
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import soundfile

from ivr.demo.voices import ALICE, BOB
from ivr.frames import frames_of
from ivr.media.clock import Clock
from ivr.simulation.caller import Caller
from ivr.transports import sip
from ivr.transports.call_leg import CallInfo
from tests.support.compose import FOLDER, Compose
from tests.support.postgres import Postgres
from tests.support.server import IVR, Server
from tests.support.subprocesses import installed, running, wait_for

# Free speech, because recordings can answer it with the lock-out in force, which --load-test would lift.
PLAN = """
name: free
inputs: [account]
start: voice
steps:
  voice:
    verify: {speaker: "{account}", mode: free, say: "one", pause_s: 0.6, trials: 1}
    next: {accept: end, else: end}
  end:
    hangup: {}
"""
WORDS = "3859162740"
SCENARIO = """
calls: calls.csv
variables: {account: "{speaker}"}
prompt_gap_s: 0.3
script:
  - answer: "{audio}"
"""


class Hooks(BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        up = self.server.up
        if up:
            self.server.events.append(event)
        self.send_response(200 if up else 503)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.postgres = stack.enter_context(Postgres())
        self.database_url = self.postgres.new_database()
        self.hooks = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Hooks))
        self.hooks.up, self.hooks.events = True, []
        Thread(target=self.hooks.serve_forever, daemon=True).start()
        stack.callback(self.hooks.shutdown)
        (folder / "free.yaml").write_text(PLAN)
        self.compose = Compose(
            IVR_PLANS=str(folder / "free.yaml"),
            IVR_WEBHOOK_URL=f"http://127.0.0.1:{self.hooks.server_port}/",
            IVR_WEBHOOK_SECRET="a secret for tests",
        )
        stack.enter_context(self.compose.kamailio(folder))
        self.target = f"sip:free@{self.compose.address}"
        with ThreadPoolExecutor() as together:
            self.nodes = list(together.map(self.start, ["node1", "node2"]))
        wait_for(lambda: self.compose.probe() == 200)
        soundfile.write(folder / "enrolment.wav", np.concatenate([said.samples for said in ALICE.enrolment()]), 8000)
        for voice in (ALICE, BOB):
            soundfile.write(folder / f"{voice.name}.wav", voice.digits(WORDS), 8000)

    def start(self, name):
        arguments, env = self.compose.service(name)
        settings = {key[4:].lower(): value for key, value in env.items() if key.startswith("IVR_")}
        node = Server(self.folder, **settings | {"database_url": self.database_url})
        node.command = [*IVR, *arguments, "--json"]
        return self.stack.enter_context(node)

    @property
    def living(self):
        return [node for node in self.nodes if node.process.poll() is None]

    def replay(self, speakers, *options):
        """Starts a run through Kamailio, which takes each verdict from the BYE."""
        (self.folder / "scenario.yaml").write_text(SCENARIO)
        (self.folder / "calls.csv").write_text("speaker,audio\n" + "".join(f"{one},alice.wav\n" for one in speakers))
        command = [*IVR, "replay", "scenario.yaml", "--target", self.target, "--out", "out", *options]
        return running(command, self.folder / "replay.log")

    def decisions(self, *calls):
        async def call(speaker, voice, clock):
            line = await sip.dial(self.target, CallInfo("sip", parameters={"account": speaker}))
            async with Caller(line, clock) as caller:
                while await caller.wait_for_prompt(gap_s=0.3):
                    await caller.say(frames_of(voice.digits(WORDS)))
                return caller.ended.result.decision

        async def together():
            clock = Clock()
            return await asyncio.gather(*(call(*one, clock) for one in calls))

        return asyncio.run(together())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


def test_with_the_database_down_calls_end_in_error_and_service_resumes_when_it_is_back(cluster):
    cluster.living[0].enrol("2001", cluster.folder / "enrolment.wav")
    cluster.postgres.stop()
    try:
        assert cluster.decisions(("2001", ALICE), ("2001", ALICE)) == ["error", "error"]
        assert {node.api.get("/ready").status_code for node in cluster.living} == {503}
    finally:
        cluster.postgres.start()
    wait_for(lambda: all(node.api.get("/ready").is_success for node in cluster.living))
    assert cluster.decisions(("2001", ALICE), ("2001", BOB)) == ["accept", "reject"]


def test_killing_a_node_loses_only_its_own_calls_in_progress(cluster):
    doomed, survivor = cluster.nodes
    callers, attacked = ["1001", "1002", "1003"], "1004"
    for speaker in (*callers, attacked):
        doomed.enrol(speaker, cluster.folder / "enrolment.wav")
    impostor = {"audio": (cluster.folder / "bob.wav").read_bytes()}
    for node in (doomed, survivor, doomed, survivor, doomed):
        assert node.api.post(f"/speakers/{attacked}/verify", files=impostor).json()["decision"] == "reject"

    # The receiver is down until the kill, so the dead node's webhooks are still in the store.
    cluster.hooks.up = False
    ended_before = doomed.log.count("call ended")
    with cluster.replay(callers, "--rate", 0.8, "--duration", 14) as replay:
        wait_for(lambda: doomed.log.count("call ended") > ended_before)
        doomed.process.kill()
        doomed.process.wait()
        cluster.hooks.up = True
        assert cluster.decisions((attacked, ALICE)) == ["locked"]
        assert replay.wait(120) == 1
    with (cluster.folder / "out/results.csv").open(encoding="utf-8-sig") as results:
        rows = list(csv.DictReader(results))

    lost, done = ([row for row in rows if row["status"] == status] for status in ("lost", "done"))
    assert len(lost) + len(done) == len(rows)
    assert {row["switch_id"] in doomed.log for row in lost} == {True}
    assert {row["switch_id"] in doomed.log for row in done} == {True, False}
    for row in done:
        result = survivor.api.get(f"/calls/{row['switch_id']}").json()
        assert (result["call_id"], result["speaker"], result["decision"]) == (row["call_id"], row["speaker"], "accept")
    events = cluster.hooks.events
    wait_for(lambda: {row["call_id"] for row in done} <= {event.get("call_id") for event in events})
    wait_for(lambda: "speaker.limited" in {event["event"] for event in events})


def test_the_images_health_check_passes_only_on_a_running_node(cluster):
    _, *arguments = json.loads(re.search(r"HEALTHCHECK.*\n\s+CMD (.*)", (FOLDER / "Dockerfile").read_text())[1])
    places = cluster.compose.service("node2")[1]["HEALTH_AT"], f"{cluster.compose.address}:8083"
    checks = [subprocess.run([sys.executable, *arguments], env={"HEALTH_AT": at}, capture_output=True) for at in places]
    assert [check.returncode for check in checks] == [0, 1]


def test_docker_compose_reads_the_file_as_these_tests_do():
    compose = Compose()
    command = [installed("docker-compose"), "--file", FOLDER / "compose.yaml", "config", "--format", "json"]
    read = json.loads(subprocess.run(command, env=compose.variables, capture_output=True, check=True).stdout)
    for name in ("node1", "node2", "kamailio"):
        assert (read["services"][name]["command"], read["services"][name]["environment"]) == compose.service(name)
