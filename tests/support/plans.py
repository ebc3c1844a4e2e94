"""A plan on an in-memory line in virtual time, with the real call handler, engine and store."""

import asyncio
import itertools
import subprocess
from collections import deque
from dataclasses import dataclass, field
from textwrap import dedent

import httpx
import numpy as np
import pytest

from engine.audio import RATE
from ivr.backend import Backend
from ivr.demo.voices import ALICE
from ivr.dialplan.call.services import Services
from ivr.dialplan.handler import run_call
from ivr.dialplan.loading import check_plan, load_plan
from ivr.dialplan.to_record import to_record
from ivr.frames import SILENCE, Frame, frames_of
from ivr.media.clock import FRAME_S
from ivr.prompts import Prompts, synthesis
from ivr.settings import Settings
from ivr.simulation.caller import Caller
from ivr.simulation.memory_line import MemoryLine
from ivr.simulation.stubs import seeded_digits
from ivr.simulation.virtual_time import run_in_virtual_time
from ivr.speakers import Proof
from ivr.transports.call_leg import CallInfo
from tests.support.answers import takes_of
from tests.support.signals import mix

_accounts = itertools.count(100_000)


@dataclass
class Phone:
    """The caller's end, and all that the call has done so far."""

    caller: Caller = None
    answered: MemoryLine = None
    services: Services = None
    running: asyncio.Task = None
    turns: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    result: object = None
    length_s: float = 0.0

    def texts(self, kind):
        return [turn.text for turn in self.turns if turn.kind == kind]

    @property
    def steps(self):
        return self.texts("step")

    @property
    def prompts(self):
        return self.texts("prompt")

    @property
    def words(self):
        """What the latest prompt asked for."""
        return next(turn.words for turn in reversed(self.turns) if turn.kind == "prompt")

    async def enter(self, *entries):
        for keys in entries:
            await self.caller.wait_for_prompt()
            await self.caller.press(keys)

    async def hold(self, seconds, music=None):
        """The switch plays `music` to us meanwhile."""
        self.caller.line.hold(True)
        await (self.caller.pause(seconds) if music is None else self.say(np.resize(music, round(seconds * RATE))))
        self.caller.line.hold(False)
        self.caller.forget_prompt()

    async def say(self, samples):
        await self.caller.say(frames_of(samples))

    async def answer(self, speak):
        """Says `speak(words)` after each prompt, until the call ends."""
        while await self.caller.wait_for_prompt():
            await self.say(speak(self.words))


@dataclass
class Echo:
    """A line that gives back what we play."""

    down_db: float
    late_s: float

    def script(self, then=None):
        async def script(phone):
            late = deque([SILENCE] * round(self.late_s / FRAME_S))
            to_caller, from_caller = phone.answered.send, phone.caller.line.send

            def play(frame):
                late.append(frame)
                to_caller(frame)

            def mix_in(frame):
                own, ours = (np.frombuffer(one.pcm, np.int16) for one in (frame, late.popleft() if late else SILENCE))
                from_caller(Frame(mix(own, ours * 10 ** (-self.down_db / 20)).tobytes(), b"", b""))

            phone.answered.send, phone.caller.line.send = play, mix_in
            if then is not None:
                await then(phone)

        return script


class Desk:
    def __init__(self, folder, speakers, prompts):
        self.folder, self.speakers, self.prompts = folder, speakers, prompts
        self._digits = seeded_digits("tests")

    def write(self, text, name="plan.yaml"):
        path = self.folder / name
        path.write_text(dedent(text).lstrip("\n"))
        return path

    def findings(self, text):
        return [f"{found.line}: {found.message}" for found in check_plan(self.write(text), self.prompts)[1]]

    def plan(self, text):
        return load_plan(self.write(text), self.prompts, for_callers=False)

    def account(self, voice=ALICE, sentences=False):
        """A new account, enrolled unless `voice` is None."""
        account = str(next(_accounts))
        if voice is not None:
            proof, takes = Proof("operator", account), takes_of(voice, sentences=sentences)
            self.speakers.enrolments.enrol(account, takes, proof=proof, consent="test", actor="test")
        return account

    def verifications(self, account):
        entries = self.speakers.audit.entries(speaker=account)
        return [entry.detail for entry in entries if entry.action == "verified"]

    def call(self, *arguments, **options):
        return run_in_virtual_time(self.place(*arguments, **options))

    async def place(self, plan, script=None, *, ordered=None, proof=None, transfers=True, lookup=None, **options):
        """`script(phone)` is the caller, who then waits for the end. Options are the Services' or else parameters."""
        loop = asyncio.get_running_loop()
        plan = self.plan(plan) if isinstance(plan, str) else plan
        settings = {name: options.pop(name) for name in list(options) if name in Services.__dataclass_fields__}
        phone = Phone()
        info = CallInfo(options.pop("transport", "test"), "switch-1", parameters=options)
        phone.answered, dialled = MemoryLine.pair(info, transfers=transfers)
        phone.answered.show = phone.notes.append
        settings.setdefault("http", httpx.AsyncClient(transport=httpx.MockTransport(lookup)))
        settings.setdefault("draw_digits", self._digits)
        phone.services = Services(self.speakers, self.prompts, **settings)
        began_s = loop.time()
        phone.running = asyncio.create_task(
            run_call(phone.answered, plan, ordered or {}, phone.services, proof=proof, observer=phone.turns.append)
        )
        async with Caller(dialled, phone.services.clock) as phone.caller:
            if script is not None:
                await script(phone)
            await asyncio.wait([phone.running])
            phone.length_s = loop.time() - began_s
            await phone.caller.wait_for_end()
        await phone.services.close()
        phone.result = None if phone.running.cancelled() else phone.running.result()
        return phone


def record_prompts(folder, language):
    """Every built-in prompt in espeak-ng's voice. It speaks very fast, since some tests wait for it in real time."""
    folder.mkdir()
    for wanted in to_record(language):
        manner = ["-v", f"{language}+f4", "-s", "400", "-z"]
        subprocess.run(["espeak-ng", *manner, "-w", folder / wanted.file, wanted.text], check=True)


@pytest.fixture(scope="session")
def speakers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speakers")
    with Backend.open(Settings.load(data=folder / "data", key_file=folder / "master.key")) as speakers:
        yield speakers


@pytest.fixture
def desk(tmp_path, speakers, monkeypatch):
    """As in the default install, there is no Piper."""
    monkeypatch.setattr(synthesis, "is_installed", lambda: False)
    yield Desk(tmp_path, speakers, Prompts(tmp_path / "cache"))
    speakers.backlog._writes.clear()  # They may hold this test's broken parts, and the next test shares the node.
