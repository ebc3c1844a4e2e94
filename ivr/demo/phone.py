"""Enrols a synthetic voice, then calls over SIP as its owner, as an impostor, and with a recording of the owner."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from engine import Take
from engine.audio import Samples
from engine.deciding.verdict import Decision
from ivr.backend import Backend
from ivr.demo.voices import ALICE, BOB, Voice
from ivr.dialplan.call.turns import CallEvent, Observer
from ivr.event_loop import run_in_real_time
from ivr.frames import frames_of
from ivr.media.clock import Clock
from ivr.result import Result
from ivr.server.addresses import LOOPBACK, Address
from ivr.server.call_router import Observe
from ivr.server.node import running
from ivr.settings import Settings
from ivr.simulation.caller import Caller
from ivr.speakers import Enrolled, Proof
from ivr.transports import sip
from ivr.transports.call_leg import CallInfo

PLAN = Path(__file__).with_name("phone.yaml")
ACCOUNT = "1001"
RECORDED_DIGITS = "58203964"
CALL_TIMEOUT_S = 120

Tell = Callable[[str], None]


@dataclass
class Scene:
    name: str
    title: str
    voice: Voice
    expected: Decision
    expected_reason: str | None = None
    recording: str | None = None
    """The digits that this caller plays, whichever are asked for."""
    number: str = ""
    result: Result | None = None
    turns: list[str] = field(default_factory=list)
    _news: asyncio.Queue[str | None] = field(default_factory=asyncio.Queue)
    _asked: str = ""
    _score: float | None = None

    @property
    def as_expected(self) -> bool:
        result = self.result or Result("")
        return (result.speaker, result.decision, result.reason) == (ACCOUNT, self.expected, self.expected_reason)

    def observe(self, turn: CallEvent) -> None:
        """A synthetic caller cannot understand speech, so it learns the digits from the server's side of the call."""
        if turn.kind == "prompt":
            self._asked = turn.words or ""
            self._note("IVR", turn.text)
        elif turn.kind == "score":
            self._score = turn.score

    async def act(self, server: Address, clock: Clock) -> None:
        try:
            async with asyncio.timeout(CALL_TIMEOUT_S):
                async with await dial(server, clock, self.name, self.number) as caller:
                    await caller.wait_for_prompt(gap_s=0.4)
                    self._note("Caller", f"(presses {ACCOUNT}#)")
                    await caller.press(f"{ACCOUNT}#")
                    while await caller.wait_for_prompt():
                        if self._asked:
                            await caller.say(frames_of(self._answer()))
                    self.result = (await caller.wait_for_end()).result
            self._note("Result", self._verdict())
        except (TimeoutError, ConnectionError) as error:
            self._note("Result", f"the call failed: {str(error) or 'it took too long'}")
        finally:
            self._news.put_nowait(None)

    async def narrate(self, tell: Tell) -> None:
        while (text := await self._news.get()) is not None:
            tell(f"  {text}")

    def _answer(self) -> Samples:
        digits, self._asked = self.recording or self._asked, ""
        self._note("Caller", f"(plays a recording) {' '.join(digits)}" if self.recording else " ".join(digits))
        return self.voice.digits(digits)

    def _verdict(self) -> str:
        result = self.result or Result("")
        reason = f" ({result.reason})" if result.reason else ""
        score = f", score {self._score:+.1f}" if self._score is not None and not self.recording else ""
        remark = "as expected" if self.as_expected else f"UNEXPECTED: it should be {self.expected}"
        return f"{result.decision or 'no decision'}{reason}{score}, {remark}"

    def _note(self, who: str, text: str) -> None:
        self.turns.append(f"{who + ':':8}{text}")
        self._news.put_nowait(self.turns[-1])


async def dial(server: Address, clock: Clock, name: str, number: str) -> Caller:
    return Caller(await sip.dial(f"sip:demo@{server}", CallInfo("sip", switch_id=name, caller=number)), clock)


def usual_scenes() -> list[Scene]:
    return [
        Scene(name="genuine", title="Alice calls.", voice=ALICE, expected="accept", number="+12025550101"),
        Scene(
            name="impostor",
            title="Bob calls, with Alice's account number.",
            voice=BOB,
            expected="reject",
            expected_reason="voice",
            number="+12025550166",
        ),
        Scene(
            name="replayed",
            title="Somebody calls with a recording of Alice.",
            voice=ALICE,
            expected="reject",
            expected_reason="wrong_words",
            recording=RECORDED_DIGITS,
            number="+12025550177",
        ),
    ]


def enrol_alice(backend: Backend) -> Enrolled:
    takes = [Take.of_recording(said.samples, said.text) for said in ALICE.enrolment()]
    proof = Proof("operator", ACCOUNT)
    return backend.enrolments.enrol(ACCOUNT, takes, proof=proof, consent="a synthetic voice", actor="demo")


def observing(scenes: list[Scene]) -> Observe:
    observers: dict[str | None, Observer] = {scene.name: scene.observe for scene in scenes}
    return lambda info: observers.get(info.switch_id)


def run_demo(scenes: list[Scene], tell: Tell) -> None:
    tell("Alice and Bob are synthetic voices, so this shows how it works and not how accurate it is.")
    with Settings.temporary() as settings, Backend.open(settings) as backend:
        enrolled = enrol_alice(backend)
        tell(f"Enrolled Alice as account {ACCOUNT}, from {enrolled.speech_s:.0f} s of digits.")
        run_in_real_time(_place_calls(settings, backend, scenes, tell))


async def _place_calls(settings: Settings, backend: Backend, scenes: list[Scene], tell: Tell) -> None:
    listen = Address(LOOPBACK, 0)
    async with (
        running(settings, backend, [PLAN], {"sip": listen}, observe=observing(scenes), show_scores=True) as node,
        asyncio.TaskGroup() as calls,
    ):
        server, clock = node.addresses["sip"], Clock()
        tell(f"Placing {len(scenes)} calls at once to sip:demo@{server}. Each is asked for random digits.")
        for scene in scenes:
            calls.create_task(scene.act(server, clock))
        for number, scene in enumerate(scenes, 1):
            tell(f"\nCall {number}, {scene.name}. {scene.title}")
            await scene.narrate(tell)
