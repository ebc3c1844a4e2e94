"""Runs a script's callers against a plan in virtual time, with the real call handler and a store of its own."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import httpx

from engine import Take
from engine.audio import Samples, read_audio
from engine.errors import InputError
from ivr.backend import Backend
from ivr.dialplan.call.services import Services
from ivr.dialplan.call.turns import CallEvent
from ivr.dialplan.handler import run_call
from ivr.dialplan.loading import load_plan
from ivr.dialplan.plan import Plan
from ivr.dialplan.steps.asking import ChallengeStep
from ivr.files.suggestions import suggestion
from ivr.files.yaml_files import read_yaml
from ivr.frames import frames_of
from ivr.prompts import Prompts
from ivr.result import Result
from ivr.settings import Settings
from ivr.simulation.caller import Caller
from ivr.simulation.memory_line import MemoryLine
from ivr.simulation.scripts import Action, Expected, ScriptedCall, ScriptedClip, ScriptedEnrolment, parse_script
from ivr.simulation.stubs import CannedReplies, clock_from, seeded_digits, with_outcome
from ivr.simulation.virtual_time import run_in_virtual_time
from ivr.simulation.voices import Speaking, Use, Voices
from ivr.speakers import Proof
from ivr.transports.call_leg import LOAD_TEST_WORDS, CallInfo

ACTOR = "simulate"
MAX_CALL_S = 600.0


@dataclass(slots=True)
class Simulated:
    name: str
    line: int
    result: Result | None = None
    turns: list[CallEvent] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def observe(self, turn: CallEvent) -> None:
        self.turns.append(turn)
        if turn.kind == "step":
            self.steps.append(turn.text)

    @property
    def prompts(self) -> list[CallEvent]:
        return [turn for turn in self.turns if turn.kind == "prompt"]


def simulate(path: Path, prompts: Prompts, voices: Voices, system: str | None = None) -> Iterator[Simulated]:
    """Raises `InputError` for a fault in the script or its plan; a call that goes wrong has `failures`."""
    document = read_yaml(path)
    script = parse_script(document)
    beside = path.parent / script.plan
    plan = load_plan(beside if beside.is_file() else script.plan, prompts, for_callers=False)
    with Settings.temporary(system=system or "default") as settings, Backend.open(settings) as backend:
        place: tuple[str, str | int]
        try:
            for speaker, enrolment in script.speakers.items():
                place = "speakers", speaker
                _enrol(backend, speaker, enrolment, path.parent, voices)
            for index, call in enumerate(script.calls):
                place = "calls", index
                simulated = Simulated(call.name, document.line(place))
                stage = _Stage(plan, call, simulated, path.parent, voices)
                run_in_virtual_time(stage.run(backend, prompts, call.at or script.at))
                yield simulated
        except InputError as error:
            raise document.fault(place, str(error)) from None


def _read(clip: ScriptedClip, folder: Path) -> Samples:
    return read_audio(folder / clip.audio, channel=clip.channel, start_s=clip.start, end_s=clip.end)


def _enrol(backend: Backend, speaker: str, enrolment: ScriptedEnrolment, folder: Path, voices: Voices) -> None:
    said: list[tuple[str | None, Samples]] = [(clip.text, _read(clip, folder)) for clip in enrolment.recordings]
    if enrolment.voice is not None:
        voice = voices[enrolment.voice]
        said += [(None, take) for take in voice.passphrases("enrol")] if enrolment.passphrase else voice.enrolment()
    takes = [Take.of_recording(samples, text, enrolment.language) for text, samples in said]
    proof = Proof("operator", speaker)
    backend.enrolments.enrol(speaker, takes, proof=proof, consent=ACTOR, actor=ACTOR, passphrase=enrolment.passphrase)


class _Stage:
    """One call."""

    def __init__(self, plan: Plan, call: ScriptedCall, simulated: Simulated, folder: Path, voices: Voices) -> None:
        plan.check_inputs(call.inputs)
        lookups = [name for name, node in plan.nodes.items() if node.kind == "lookup"]
        for name in call.lookups.keys() - lookups:
            raise InputError(f"{name!r} is no lookup step of the plan; {suggestion(name, lookups)}")
        self._written = plan
        for name, outcome in call.outcomes.items():
            plan = with_outcome(plan, name, outcome)
        self._plan, self._call, self._simulated = plan, call, simulated
        self._clips = {action.play: frames_of(_read(action.play, folder)) for action in call.script if action.play}
        self._voices = voices
        self._prompts_heard = 0
        self._code = ""
        words = "|".join(action.play.text for action in call.script if action.play and action.play.text)
        info = CallInfo("simulate", caller=call.caller, dialled=call.dialled, parameters={LOAD_TEST_WORDS: words})
        self._answered, self._dialled = MemoryLine.pair(info, transfers=not call.transfers_fail)

    async def run(self, backend: Backend, prompts: Prompts, at: datetime) -> None:
        call, simulated = self._call, self._simulated
        self._staying: asyncio.Future[None] = asyncio.Future()
        if call.code_for is not None:
            self._code = backend.codes.issue(call.code_for, ACTOR).code
        http = httpx.AsyncClient(transport=CannedReplies(call.lookups, simulated.steps, simulated.failures))
        digits = seeded_digits(call.name)
        services = Services(
            backend, prompts, max_call_s=MAX_CALL_S, load_test=True, draw_digits=digits, http=http, now=clock_from(at)
        )
        proof = None if call.proven is None else Proof("api", call.proven)
        running = asyncio.create_task(
            run_call(self._answered, self._plan, call.inputs, services, proof=proof, observer=self._observe)
        )
        async with Caller(self._dialled, services.clock) as caller:
            for number, action in enumerate(call.script, 1):
                try:
                    failure = await self._act(caller, action)
                except TimeoutError:
                    failure = "no prompt came"
                if failure is not None:
                    simulated.failures.append(f"action {number}: {failure}")
                    await caller.hang_up()
                    break
            ends: list[asyncio.Future[Any]] = [running, self._staying]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if not running.done():
                await caller.pause(1)
                await caller.hang_up()
            simulated.result = await running
        await services.close()
        simulated.failures += _differences(call.expect, simulated, simulated.result)

    def _observe(self, turn: CallEvent) -> None:
        self._simulated.observe(turn)
        if turn.kind == "staying":
            self._staying.set_result(None)

    async def _act(self, caller: Caller, action: Action) -> str | None:
        if action.hear is not None or action.wait == "prompt":
            await caller.wait_for_prompt()
            prompts = self._simulated.prompts
            heard = " ".join(turn.text for turn in prompts[self._prompts_heard :])
            self._prompts_heard = len(prompts)
            if not _has(heard, action.hear or ""):
                return f"expected to hear {action.hear!r}, and heard {heard!r}"
        elif caller.ended is not None and not action.hangup:
            return "the call had already ended"
        elif action.wait == "sound":
            await caller.wait_for_sound()
        elif action.pause_s is not None:
            await caller.pause(action.pause_s)
        elif action.hold_s is not None:
            self._dialled.hold(True)
            await caller.pause(action.hold_s)
            self._dialled.hold(False)
            caller.forget_prompt()
            self._prompts_heard = len(self._simulated.prompts)
        elif action.press is not None:
            await caller.press(action.press.replace("{code}", self._code))
        elif action.play is not None:
            await caller.say(self._clips[action.play])
        elif action.answer_as is not None:
            return await self._answer(caller, self._voices[action.answer_as])
        else:
            await caller.hang_up()
        return None

    async def _answer(self, caller: Caller, voice: Speaking) -> str | None:
        """Begins after a prompt has been heard, and ends when the next step begins. After the plan, it just talks."""
        simulated = self._simulated
        await caller.pause(0.1)
        steps = len(simulated.steps)
        if self._staying.done():
            for _, samples in voice.sentences("test"):
                await caller.say(frames_of(samples))
            return None
        step = self._written.nodes[simulated.steps[-1]].step
        if isinstance(step, ChallengeStep) and step.phrases:
            return "the synthetic voices cannot repeat a plan's own phrases; use `play`"
        use: Use = "test" if step.verifies() else "enrol"
        for turn in count():
            asked = simulated.prompts
            if not isinstance(step, ChallengeStep) or step.mode == "free":
                answers = [samples for _, samples in voice.sentences(use)]
            elif step.mode == "phrase":
                answers = list(voice.passphrases(use))
            else:
                answers = [voice.digits(asked[-1].words or "0", use)]
            await caller.say(frames_of(answers[turn % len(answers)]))
            if isinstance(step, ChallengeStep):
                while caller.ended is None and (len(simulated.steps), len(simulated.prompts)) == (steps, len(asked)):
                    await caller.pause(0.1)
            if caller.ended is not None or len(simulated.steps) > steps:
                break
            if isinstance(step, ChallengeStep):
                await caller.wait_for_prompt()
        return None


def _has(heard: str, text: str) -> bool:
    return " ".join(text.casefold().split()) in " ".join(heard.casefold().split())


def _differences(expected: Expected, simulated: Simulated, result: Result) -> Iterator[str]:
    for name in ("decision", "reason", "speaker", "transfer", "flags", "steps"):
        wanted = getattr(expected, name)
        found = tuple(simulated.steps) if name == "steps" else getattr(result, name)
        same = set(wanted) == set(found) if name == "flags" else wanted == found
        if name in expected.model_fields_set and not same:
            yield f"expected {name} {_shown(wanted)}, and got {_shown(found)}"
    learned = any(turn.kind == "learn" for turn in simulated.turns)
    if "learned" in expected.model_fields_set and learned != expected.learned:
        yield f"expected the voiceprint {'to' if expected.learned else 'not to'} learn from the call"
    for text in expected.heard:
        if not any(_has(turn.text, text) for turn in simulated.prompts):
            yield f"expected to hear {text!r}, and no prompt had it"


def _shown(value: str | tuple[str, ...] | None) -> str:
    return "none" if not value else repr(value) if isinstance(value, str) else f"[{', '.join(value)}]"
