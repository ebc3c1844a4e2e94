"""A server under load from `ivr replay`, for benchmarks/capacity.py."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from prometheus_client.parser import text_string_to_metric_families

from engine.audio import RATE
from engine.listener import speech_of
from ivr.files.lists import read_list, write_list
from ivr.server.periodic_tasks import UPKEEP_S
from tests.support.server import IVR, Server

CALL_S = 15
IMPOSTOR_EVERY = 4
MEGABYTE = 1e6

PLAN = """
name: bench
inputs: [account]
start: voice
steps:
  voice:
    verify: {speaker: "{account}", mode: digits, trials: 1, SETTINGS}
    next: {accept: goodbye, else: goodbye}
  goodbye:
    say: "Thank you. You are verified. Thank you. You are verified. Thank you. You are verified."
    next: end
  end:
    hangup: {}
"""
SCENARIO = """
calls: calls.csv
plan: bench
variables: {account: "{speaker}"}
background: noise.wav
load: {shuffle: true}
thresholds: {unexpected: 100%}
"""
WHOLE_CALL = f'script: [wait: prompt, play: "{{audio}}", wait: sound, hangup: {{at_s: {CALL_S}}}]'
SHORT_CALL = "script: [play: short.wav, hangup: {}]"


@dataclass
class Figure:
    measure: str
    ours: float
    target: float | None = None
    basis: str = ""

    @property
    def met(self):
        return self.target is None or self.ours <= self.target


@contextmanager
def on_core(core):
    """For this process meanwhile, and for good for those that it starts."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def recorded_calls(speech):
    """Every genuine string of eight digits, and an impostor for every few of them."""
    trials = [row for row in read_list(speech / "eval/prompted/trials.csv") if len(row.text.split()) == 8]
    genuine = [row for row in trials if row.target]
    impostors = {row.clip: row for row in trials if not row.target}
    calls = genuine + list(impostors.values())[::IMPOSTOR_EVERY]
    claimed = {row.speaker for row in calls}
    return calls, [row for row in read_list(speech / "eval/prompted/enrol.csv") if row.speaker in claimed]


class Rig:
    """A server on one core, and `ivr replay` on another."""

    def __init__(self, server, core, transport, calls, enrolment):
        self.server, self.core, self.folder, self.transport = server, core, server.folder, transport
        for name, rows in (("calls", calls), ("enrol", enrolment)):
            write_list(self.folder / f"{name}.csv", [{**row.cells, "audio": row.clip.path.resolve()} for row in rows])
        # A real line is never digitally silent, which would be cheaper to listen to.
        soundfile.write(self.folder / "noise.wav", np.random.default_rng(0).normal(0, 0.001, 5 * RATE), RATE)
        soundfile.write(self.folder / "short.wav", speech_of(calls[0].read_audio())[: 3 * RATE // 2], RATE)
        self.replay(f"enrol: enrol.csv\n{SHORT_CALL}", "--count", 5)

    def add_encoder(self, file):
        if (added := self.server.ivr("encoder", "add", file)).returncode:
            sys.exit(added.stderr)
        time.sleep(2 * UPKEEP_S)  # for the server to switch to it

    def sample(self):
        families = text_string_to_metric_families(self.server.api.get("/metrics").text)
        totals = {"ivr_calls_total": 0.0}
        for one in (one for family in families for one in family.samples):
            totals[one.name] = totals.get(one.name, 0) + one.value
        return totals

    def load(self, calls, seconds):
        """Whole calls arrive for `seconds`, at the rate that keeps `calls` on the line."""
        return self.replay(WHOLE_CALL, "--rate", calls / CALL_S, "--duration", seconds)

    def replay(self, script, *options):
        """The replayer's report, and the server's metrics from just before to just after its calls."""
        scenario = self.folder / "scenario.yaml"
        scenario.write_text(SCENARIO + script)
        target = ["--target", self.server.url(self.transport, "bench"), "--api", self.server.api_url]
        command = [*IVR, "replay", scenario, *target, "--out", self.folder / "out", "--json", *options]
        samples = [self.sample()]
        with on_core(self.core), (self.folder / "report").open("w") as report:
            environment = os.environ | {"IVR_API_KEY": self.server.key}
            replayer = subprocess.Popen(list(map(str, command)), env=environment, stdout=report)
            while replayer.poll() is None:
                time.sleep(2)
                samples.append(self.sample())
        if replayer.returncode not in (0, 1) or not (said := (self.folder / "report").read_text()):
            sys.exit("the replayer failed")
        summary = json.loads(said)
        print(f"{self.transport}: {summary['outcomes']}", *summary["notes"], file=sys.stderr)
        return summary, samples


@contextmanager
def rig_for(options, transport, *, encoder=False, verify="", **settings):
    """Each part has a new server, so that none inherits another's memory. `verify` adds to the plan's step."""
    with TemporaryDirectory() as folder:
        Path(folder, "bench.yaml").write_text(PLAN.replace("SETTINGS", verify))
        server = Server(folder, Path(folder, "bench.yaml"), load_test=True, **settings)
        with on_core(options.cores[0]):
            server.start()
        try:
            print(f"{transport}: the server is process {server.process.pid}", file=sys.stderr)
            rig = Rig(server, options.cores[1], transport, *recorded_calls(options.speech))
            if encoder:
                rig.add_encoder(options.encoder)
            yield rig
        finally:
            server.stop()


def growth(samples, name):
    return samples[-1][name] - samples[0][name]


def cpu_ms_in(samples):
    """The server's, for each second of call."""
    return 1000 * growth(samples, "process_cpu_seconds_total") / growth(samples, "ivr_call_seconds_total")


def late_percent(samples):
    return 100 * growth(samples, "ivr_frames_late_total") / growth(samples, "ivr_frames_total")
