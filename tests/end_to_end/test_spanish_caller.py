"""A synthetic Spanish caller hears Spanish prompts over SIP, enrols, and is then verified on random digits."""

import asyncio
from collections import defaultdict

from ivr.backend import Backend
from ivr.frames import frames_of
from ivr.media.clock import Clock
from ivr.server.addresses import LOOPBACK, Address
from ivr.server.node import running
from ivr.settings import Settings
from ivr.simulation.caller import Caller
from ivr.simulation.stubs import seeded_digits
from ivr.transports import sip
from ivr.transports.call_leg import CallInfo
from tests.support.espeak import SPANISH, digits_in, needs_espeak
from tests.support.plans import record_prompts

PLAN = """
name: banco
inputs: [account, code]
language: es
recordings: {es: es}
steps:
  has_code: {branch: {value: "{code}", equals: ""}, next: {"yes": verify, "no": proof}}
  proof: {prove: {speaker: "{account}", code: "{code}"}, next: {done: enrol, failed: end}}
  enrol: {enrol: {speaker: "{account}", digits: 10, each_digit: 3, speech_s: 6, pause_s: 1.2}, next: {else: end}}
  verify: {verify: {speaker: "{account}", trials: 1, pause_s: 1.2}, next: {accept: end, else: end}}
  end: hangup
"""


async def call(server, clock, name, turns, say, **parameters):
    """The caller cannot understand speech, so it reads the digits from the server's `turns`."""
    line = await sip.dial(f"sip:banco@{server}", CallInfo("sip", switch_id=name, parameters=parameters))
    async with Caller(line, clock) as caller:
        if "code" in parameters:
            await caller.wait_for_sound()
            await caller.press("1")
        while await caller.wait_for_prompt(gap_s=0.8):
            if words := [turn.words for turn in turns[name] if turn.kind == "prompt"][-1]:
                await caller.say(frames_of(await asyncio.to_thread(digits_in, SPANISH, say(words))))
        return (await caller.wait_for_end()).result


@needs_espeak
async def test_a_spanish_caller_enrols_and_only_the_right_digits_are_accepted(tmp_path):
    record_prompts(tmp_path / "es", "es")
    (tmp_path / "plan.yaml").write_text(PLAN)
    turns, clock = defaultdict(list), Clock()
    with Settings.temporary() as settings, Backend.open(settings) as backend:
        code, addresses = backend.codes.issue("7", "test").code, {"sip": Address(LOOPBACK, 0)}
        async with running(
            settings, backend, [tmp_path / "plan.yaml"], addresses, observe=lambda info: turns[info.switch_id].append
        ) as node:
            node.switchboard._services.draw_digits = seeded_digits("banco")
            server = node.addresses["sip"]
            enrolled = await call(server, clock, "enrol", turns, str, account="7", code=code)
            right, wrong = await asyncio.gather(
                call(server, clock, "right", turns, str, account="7"),
                call(server, clock, "wrong", turns, lambda words: words[::-1], account="7"),
            )
    assert enrolled.flags == ("enrolled",)
    assert (right.decision, wrong.decision, wrong.reason) == ("accept", "reject", "wrong_words")
    assert any("dígitos" in turn.text for turn in turns["right"])
