"""What a replayed caller does on the line: the steps of a script, or what a captured caller did."""

from collections.abc import Sequence

from ivr.frames import Frame
from ivr.replay.capture.track import Track
from ivr.replay.cases import FilledStep
from ivr.replay.outcome import CallOutcome
from ivr.replay.scenario import Scenario
from ivr.simulation.caller import Caller
from ivr.transports.call_leg import HangupEvent

LINGER_S = 5.0
"""A captured caller who was hung up on waits this much longer for the server to do the same."""


class ScriptRunner:
    """Moves a caller, and keeps in the outcome what it is doing, in words that never hold its keys."""

    def __init__(self, caller: Caller, scenario: Scenario, outcome: CallOutcome) -> None:
        self.hung_up = False
        self._caller, self._scenario, self._outcome = caller, scenario, outcome

    async def follow(self, number: int, action: FilledStep, frames: Sequence[Frame], age_s: float) -> None:
        caller, step = self._caller, action.step
        timeout_s, gap_s = self._scenario.timeout_s, self._scenario.prompt_gap_s
        if step.wait == "prompt":
            self._is("waiting for a prompt to end", number)
            await caller.wait_for_prompt(timeout_s, gap_s)
        elif step.wait == "sound":
            self._is("waiting for a prompt to begin", number)
            await caller.wait_for_sound(timeout_s)
        elif step.wait == "end":
            await self.wait_for_end(number)
        elif step.pause_s:
            self._is("pausing", number)
            await caller.pause(step.pause_s)
        elif action.keys:
            self._is("pressing keys", number)
            await caller.press(action.keys)
        elif step.play and frames:
            self._is("playing a recording", number)
            await caller.say(frames)
        elif step.answer:
            answers = 0
            self._is("waiting for a prompt to answer", number)
            while await caller.wait_for_prompt(timeout_s, gap_s):
                answers += 1
                self._is(f"giving answer {answers}", number)
                await caller.say(frames)
                self._is(f"waiting for the reply to answer {answers}", number)
        elif step.hangup:
            self._is("waiting to hang up", number)
            await caller.pause(step.hangup.at_s - age_s)
            await self._hang_up(number)

    async def repeat(self, track: Track) -> None:
        self._is("replaying the captured call")
        await self._caller.say(await track.play(self._caller.line.press))
        if not track.caller_hung_up:
            self._is("waiting for the server to hang up")
            await self._caller.pause(LINGER_S)
        await self._hang_up()

    async def wait_for_end(self, number: int | None = None) -> HangupEvent:
        self._is("waiting for the server to hang up", number)
        return await self._caller.wait_for_end(self._scenario.timeout_s)

    async def _hang_up(self, number: int | None = None) -> None:
        self._is("hanging up", number)
        self.hung_up |= self._caller.ended is None
        await self._caller.hang_up()

    def _is(self, doing: str, number: int | None = None) -> None:
        if self._caller.ended is None:
            self._outcome.caller_was = f"{doing} (script step {number})" if number else doing
