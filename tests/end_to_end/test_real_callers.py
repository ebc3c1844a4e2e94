"""Real callers enrol by telephone, and then call as themselves and as each other, over SIP and over WebRTC.

Which recording gives which dialogue depends on the model. So the engine rehearses each call first, and a call is used
only if it goes the same way under a stricter and a laxer policy than the plan's.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass
from itertools import cycle, permutations, product

import numpy as np

from engine import Policy
from engine.audio import RATE, read_audio
from engine.listener import speech_of
from ivr.files.lists import read_list
from ivr.frames import frames_of
from ivr.media.clock import Clock
from ivr.simulation.caller import Caller
from tests.support.real_speech import EVAL, needs_real_speech
from tests.support.server import Server

pytestmark = needs_real_speech

TRANSPORTS = ("sip", "webrtc")
CALLERS = 4
STRICT = Policy("free", false_accept_rate=0.005, min_speech_s=2.3)
LAX = Policy("free", false_accept_rate=0.02, min_speech_s=1.7)
PLANS = {
    "enrol": """
name: enrol
inputs: [account, code]
start: proof
steps:
  proof:
    prove: {speaker: "{account}", code: "{code}"}
    next: {done: voice, failed: end}
  voice:
    enrol: {speaker: "{account}", mode: free, speech_s: 8, max_answer_s: 15, say: "Thank you."}
    next: {done: end, else: end}
  end:
    hangup: {}
""",
    "verify": """
name: verify
inputs: [account]
start: voice
steps:
  voice:
    verify: {speaker: "{account}", mode: free, say: "Thank you."}
    next: {accept: end, else: end}
  end:
    hangup: {}
""",
}


@dataclass
class Dialogue:
    asks: list[str]
    decision: str
    trials: int


DIALOGUES = {
    "accepted at once": Dialogue([], "accept", 1),
    "accepted on the second trial": Dialogue(["second_trial"], "accept", 2),
    "asked again": Dialogue(["more"], "accept", 1),
    "rejected": Dialogue(["second_trial"], "reject", 2),
}


def rehearse(engine, voiceprint, answers, policy):
    session, asks = engine.session(voiceprint, policy), []
    for answer in answers:
        session.begin_answer()
        session.feed(speech_of(answer).tobytes())
        session.end_answer()
        engine.advance([session])
        if session.verdict.decision:
            return Dialogue(asks, session.verdict.decision, session.verdict.trials)
        asks.append(session.verdict.ask)
    return None


def candidates(recordings):
    """For each dialogue, the accounts and the answers that might give it."""

    def part(speaker, start_s, end_s):
        return recordings[speaker][round(start_s * RATE) : round(end_s * RATE)]

    def disguised(samples, speed):
        """Higher or lower than usual, as with a cold."""
        return np.interp(np.arange(0, len(samples), speed), np.arange(len(samples)), samples).astype(np.int16)

    return {
        "accepted at once": ((one, [part(one, 0, 9)]) for one in recordings),
        "accepted on the second trial": (
            (one, [disguised(part(one, 0, first_s), speed), part(one, first_s, first_s + 12)])
            for speed, first_s, one in product((1.08, 0.92, 1.15, 0.85, 1.25), (5, 6.5), recordings)
        ),
        "asked again": ((one, [part(one, 0, 2.2), part(one, 2.2, 11)]) for one in recordings),
        "rejected": ((one, [part(other, 0, 6), part(other, 6, 12)]) for one, other in permutations(recordings, 2)),
    }


async def enrol_by_telephone(server, clock, transport, row):
    code = server.api.post(f"/speakers/{row.speaker}/codes").json()["code"]
    line = await server.dial(transport, "enrol", {"account": row.speaker, "code": code})
    async with Caller(line, clock) as caller:
        await caller.wait_for_sound()
        await caller.press("1")
        await caller.wait_for_prompt()
        await caller.say(frames_of(row.read_audio()))
        await caller.wait_for_end()
    return await server.result(line.info.switch_id)


async def call(server, clock, transport, account, answers):
    """The result, and how many answers were asked for."""
    line = await server.dial(transport, "verify", {"account": account})
    asked = 0
    async with Caller(line, clock) as caller:
        while await caller.wait_for_prompt() and (asked := asked + 1) <= len(answers):
            await caller.say(frames_of(answers[asked - 1]))
    return await server.result(line.info.switch_id), asked


async def test_real_callers_enrol_and_are_then_accepted_tried_again_asked_again_and_rejected(tmp_path):
    later = {row.clip.path: row.speaker for row in read_list(EVAL / "calls/trials.csv") if row.target}
    recordings = {
        speaker: np.concatenate([read_audio(path) for path in later if later[path] == speaker])
        for speaker, _ in Counter(later.values()).most_common(CALLERS)
    }
    enrolment = [row for row in read_list(EVAL / "calls/enrol.csv") if row.speaker in recordings]
    for name, text in PLANS.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    clock = Clock()

    # Several calls may claim one account at once, and each counts against it until it is settled.
    with Server(tmp_path, *(tmp_path / f"{name}.yaml" for name in PLANS), lockout_failures=20) as server:
        enrolling = [enrol_by_telephone(server, clock, *pair) for pair in zip(cycle(TRANSPORTS), enrolment)]
        results = await asyncio.gather(*enrolling)
        assert [(one["speaker"], one["flags"]) for one in results] == [(row.speaker, ["enrolled"]) for row in enrolment]

        with server.speakers() as speakers:
            engine = speakers.engine
            voiceprints = {
                one.name: engine.enrol(speakers._models.takes(one)) for one in speakers._models.sample(CALLERS)
            }
        chosen = {}
        for name, options in candidates(recordings).items():
            sure = (
                (account, answers)
                for account, answers in options
                if all(rehearse(engine, voiceprints[account], answers, one) == DIALOGUES[name] for one in (STRICT, LAX))
            )
            chosen[name] = next(sure, None)
            assert chosen[name], f"no recording is clearly {name}"

        cases = list(product(DIALOGUES, TRANSPORTS))
        ended = await asyncio.gather(*(call(server, clock, transport, *chosen[name]) for name, transport in cases))
        with server.speakers() as speakers:
            trials = {entry.actor: entry.detail["trials"] for entry in speakers.audit.entries(action="verified")}

    assert {
        case: (result["speaker"], result["decision"], asked, trials[f"call:{result['call_id']}"])
        for case, (result, asked) in zip(cases, ended, strict=True)
    } == {
        (name, transport): (chosen[name][0], dialogue.decision, 1 + len(dialogue.asks), dialogue.trials)
        for (name, dialogue), transport in product(DIALOGUES.items(), TRANSPORTS)
    }
