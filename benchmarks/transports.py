"""Does a caller get the same decision over every transport as their recording does from `ivr verify`?

    python benchmarks/transports.py                  # 100 genuine callers and 100 impostors a set
    python benchmarks/transports.py --calls 5 sip    # a sample, over one route

Real callers of ../shared/speech/eval are enrolled, and each recording is then played to a real server, in a call
with one trial. Exits with 1 if a target is missed.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import asyncio
import json
import random
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

sys.path.append(str(Path(__file__).resolve().parents[1]))  # The wheel has neither benchmarks/ nor tests/.

from benchmarks.tables import markdown
from engine.audio import RATE
from ivr.event_loop import run_in_real_time
from ivr.files.lists import Row, read_list
from ivr.frames import frames_of
from ivr.media.clock import Clock
from ivr.simulation.caller import Caller
from ivr.speakers import Proof, takes_from
from ivr.transports.call_leg import CallRejectedError
from ivr.transports.impairment import Impairment
from tests.support.server import TRANSPORTS, Server

EVAL = Path(__file__).resolve().parents[2] / "shared" / "speech" / "eval"
SETS = ("calls", "prompted")
"""They have the same speakers and enrolments. The first is verified as free speech, the second with its digits."""
ENROLMENTS = EVAL / SETS[0] / "enrol.csv"
BAD_NETWORK = Impairment(loss=0.03, jitter_ms=60)
ROUTES = {transport: (transport, None, 0.98) for transport in TRANSPORTS} | {"sip-lossy": ("sip", BAD_NETWORK, 0.95)}
PROMPT_GAP_S = 1.0
BUSY_TRIES = 30
MAX_LATE_SHARE = 0.05
"""Beyond this, prompts have gaps that the caller takes for their end, and the figures measure the machine."""

PLAN = """
name: {mode}
inputs: [account]
start: voice
steps:
  voice:
    verify: {{speaker: "{{account}}", mode: {mode}, trials: 1, reasks: 0, say: {{audio: beep.wav}}}}
    next: {{accept: end, else: end}}
  end: {{hangup: {{}}}}
"""


@dataclass(frozen=True)
class Trial:
    row: Row
    from_file: str
    """The decision of `ivr verify`."""


def draw_rows(count, seed):
    chance, drawn = random.Random(seed), []
    for name in SETS:
        rows = read_list(EVAL / name / "trials.csv")
        for genuine in True, False:
            alike = [row for row in rows if row.target is genuine]
            drawn += chance.sample(alike, min(count, len(alike)))
    return drawn


def decide_from_files(speakers, rows):
    """By the calls that `ivr enrol` and `ivr verify` make, without starting a process for each recording."""
    for name in sorted({row.speaker for row in rows}):
        takes = takes_from((row.read_audio() for row in read_list(ENROLMENTS) if row.speaker == name), ())
        speakers.enrolments.enrol(name, takes, proof=Proof("operator", name), consent="benchmark", actor="benchmark")
    verify = partial(speakers.attempts.verify, actor="benchmark", counted=False)
    return [Trial(row, verify(row.speaker, row.read_audio(), text=row.text).decision) for row in rows]


async def decide_by_call(server, clock, transport, impairment, row, speech):
    parameters = {"account": row.speaker} | ({"load_test_words": row.text.replace(" ", "")} if row.text else {})
    for _ in range(BUSY_TRIES):
        try:
            line = await server.dial(transport, "digits" if row.text else "free", parameters, impairment)
            break
        except CallRejectedError:
            await asyncio.sleep(1)
    else:
        return {"decision": "refused", "reason": None}
    async with Caller(line, clock) as caller:
        await caller.wait_for_prompt(gap_s=PROMPT_GAP_S)
        await caller.say(speech)
        # Wrong words earn a new string, which a recording cannot answer. Hanging up is then the rejection.
        if await caller.wait_for_sound():
            await caller.hang_up()
    return await server.result(line.info.switch_id)


async def call_over(routes, trials, at_once):
    """`routes` gives the server to call for each."""
    clock = Clock()
    speech = {trial.row.clip: frames_of(trial.row.read_audio()) for trial in trials}

    async def over(route):
        transport, impairment, _ = ROUTES[route]
        places = asyncio.Semaphore(at_once)

        async def one(number, row):
            await asyncio.sleep(0.3 * min(number, at_once))
            async with places:
                network = impairment and replace(impairment, seed=number)
                return await decide_by_call(routes[route], clock, transport, network, row, speech[row.clip])

        return await asyncio.gather(*(one(number, trial.row) for number, trial in enumerate(trials)))

    return dict(zip(routes, await asyncio.gather(*map(over, routes)), strict=True))


def compare(route, genuine, trials, results):
    pairs = [pair for pair in zip(trials, results, strict=True) if pair[0].row.target is genuine]
    differing = [
        f"{trial.row.source.relative_to(EVAL)}:{trial.row.line}: {trial.from_file} from the file, "
        f"{result['decision']} ({result['reason']}) by call"
        for trial, result in pairs
        if result["decision"] != trial.from_file
    ]
    return {
        "route": route,
        "callers": "genuine" if genuine else "impostors",
        "calls": len(pairs),
        "accepted_from_file": sum(trial.from_file == "accept" for trial, _ in pairs),
        "accepted_by_call": sum(result["decision"] == "accept" for _, result in pairs),
        "same": (len(pairs) - len(differing)) / len(pairs),
        "target": ROUTES[route][2],
        "differing": differing,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("routes", nargs="*", metavar="ROUTE", help=f"any of {', '.join(ROUTES)} (default: all)")
    parser.add_argument("--calls", type=int, default=100, help="genuine callers from each set, and as many impostors")
    parser.add_argument("--at-once", type=int, default=20, help="calls at once on each route")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--system", default="default")
    parser.add_argument("--json", action="store_true", help="also lists each call that differed")
    options = parser.parse_args()
    if unknown := set(options.routes) - set(ROUTES):
        parser.error(f"no such route: {', '.join(unknown)}")
    if not EVAL.is_dir():
        parser.error(f"{EVAL} is missing")

    rows = draw_rows(options.calls, options.seed)
    with TemporaryDirectory() as name:
        folder = Path(name)
        soundfile.write(folder / "beep.wav", 0.2 * np.sin(2 * np.pi * 440 * np.arange(RATE // 5) / RATE), RATE)
        plans = [folder / "free.yaml", folder / "digits.yaml"]
        for plan in plans:
            plan.write_text(PLAN.format(mode=plan.stem))
        node = partial(Server, folder, *plans, load_test=True, system=options.system)
        with node().speakers() as speakers:
            trials = decide_from_files(speakers, rows)
        # aiortc has a thread for each call, which on a busy machine holds up the other calls of its process.
        with node() as server, node() as webrtc_server:
            routes = {route: webrtc_server if route == "webrtc" else server for route in options.routes or ROUTES}
            decided = run_in_real_time(call_over(routes, trials, options.at_once))
            late = max(one.metric("ivr_frames_late_total") / one.metric("ivr_frames_total") for one in routes.values())
    if late > MAX_LATE_SHARE:
        print(f"{late:.0%} of the frames were late: use an idle machine, or a lower --at-once.", file=sys.stderr)

    figures = [compare(route, genuine, trials, decided[route]) for route in decided for genuine in (True, False)]
    if options.json:
        print(json.dumps(figures, indent=2))
    else:
        columns = ("Route", "Callers", "Calls", "Accepted from the file", "By call", "Same decision", "Target")
        cells = [[*list(each.values())[:5], f"{each['same']:.1%}", f"{each['target']:.0%}"] for each in figures]
        print(markdown(columns, cells))
    return int(any(each["same"] < each["target"] for each in figures))


if __name__ == "__main__":
    sys.exit(main())
