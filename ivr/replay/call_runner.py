"""Places one call: dials, follows the script or the capture, and fetches the verdict."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from time import perf_counter
from uuid import uuid4

from engine.errors import InputError
from ivr.files.lists import Clip
from ivr.frames import SILENCE, Frame
from ivr.media.clock import Clock
from ivr.replay.cases import Case, frames_in
from ivr.replay.outcome import CallOutcome
from ivr.replay.scenario import Scenario
from ivr.replay.script_runner import ScriptRunner
from ivr.replay.server_api import ServerApi
from ivr.simulation.caller import Caller
from ivr.transports.call_leg import CallInfo, CallLeg, CallRejectedError, HangupEvent
from ivr.transports.dial import dial, transport_of
from ivr.transports.impairment import Impairment

DEFAULT_CALLER = "replay"

Audio = Mapping[Clip | None, Sequence[Frame]]


@dataclass(frozen=True)
class Destination:
    """All that a process needs in order to place calls."""

    scenario: Scenario
    target: str
    api_url: str | None
    key: str | None = field(default=None, repr=False)
    twilio_token: str | None = field(default=None, repr=False)
    background: Sequence[Frame] = (SILENCE,)

    @property
    def transport(self) -> str:
        return transport_of(self.target)

    @property
    def impaired(self) -> bool:
        return any(self.scenario.network.model_dump().values())

    def __post_init__(self) -> None:
        if self.transport != "sip" and self.impaired:
            raise InputError("loss, jitter and reordering can be added only to SIP calls")
        if self.transport != "sip" and self.scenario.headers:
            raise InputError("headers can be added only to SIP calls; other transports take variables")
        if self.api_url is None and (self.transport != "sip" or self.scenario.enrol):
            raise InputError("give --api, the server's HTTP address: enrolments and verdicts go through it")
        if self.transport == "twilio" and not self.twilio_token:
            raise InputError("set IVR_TWILIO_AUTH_TOKEN as it is on the server, to call as Twilio")

    def notes(self, cases: Iterable[Case]) -> list[str]:
        """What the calls have that this transport cannot carry."""
        lost = set()
        for case in cases:
            if case.caller and self.transport == "audiosocket":
                lost.add("AudioSocket carries no caller's number, so none was sent.")
            if case.headers and self.transport != "sip":
                lost.add("The captured calls' X- headers can go only to a SIP target, and were not sent.")
        return sorted(lost)


class CallRunner:
    def __init__(self, destination: Destination, count_on_line: Callable[[int], None]) -> None:
        """`count_on_line` is called with 1 when a call is answered, and with -1 when it ends."""
        self.api = ServerApi(destination.api_url, destination.key) if destination.api_url else None
        self.clock = Clock()
        self._to, self._scenario, self._count_on_line = destination, destination.scenario, count_on_line

    async def close(self) -> None:
        if self.api:
            await self.api.close()

    async def place(self, outcome: CallOutcome) -> None:
        """Fills in `outcome`, whatever the server does."""
        case = outcome.case
        audio = await asyncio.to_thread(_audio_of, case)
        outcome.switch_id = switch_id = str(uuid4())
        outcome.caller_was = "waiting for the call to be answered"
        try:
            async with asyncio.timeout(self._scenario.timeout_s + (case.track.length_s if case.track else 0)):
                ended, hung_up = await self._converse(await self._dial(outcome, switch_id), audio, outcome)
        except CallRejectedError as refusal:
            outcome.status, outcome.reason = "refused", refusal.cause
            return
        except TimeoutError:
            outcome.status = "timeout"
        else:
            if ended.reason == "hangup":
                await self._fetch_result(outcome, switch_id, ended, hung_up)
                return
            outcome.status, outcome.reason = "lost", ended.reason
        if self.api and outcome.answer_ms is not None and (record := await self.api.result(switch_id, patient=False)):
            outcome.note_record(record)

    async def _fetch_result(self, outcome: CallOutcome, switch_id: str, ended: HangupEvent, hung_up: bool) -> None:
        said = asdict(ended.result) if ended.result else None
        result = await self.api.result(switch_id) if self.api else said
        # Without the API, a caller who hangs up is told nothing. That matters only if something was expected.
        unneeded = hung_up and not self.api and not outcome.case.expected
        outcome.status = "done" if result or unneeded else "no_result"
        if known := result or said:
            outcome.note_result(known)

    async def _dial(self, outcome: CallOutcome, switch_id: str) -> CallLeg:
        to, scenario, case = self._to, self._scenario, outcome.case
        transport, token = to.transport, None
        if self.api and transport == "audiosocket":  # It carries nothing but a UUID.
            token = await self.api.order(scenario.plan, case.variables, switch_id)
        info = CallInfo(
            transport=transport,
            switch_id=switch_id,
            caller=case.caller or DEFAULT_CALLER,
            dialled=scenario.plan or case.dialled,
            token=token,
            parameters=case.variables,
        )
        seed = scenario.seed << 32 | outcome.number
        began = perf_counter()
        line = await dial(
            to.target,
            info,
            key=to.key,
            twilio_token=to.twilio_token,
            impairment=Impairment(**scenario.network.model_dump(), seed=seed) if to.impaired else None,
            headers=case.headers if transport == "sip" else None,
        )
        outcome.answer_ms = 1000 * (perf_counter() - began)
        return line

    async def _converse(self, line: CallLeg, audio: Audio, outcome: CallOutcome) -> tuple[HangupEvent, bool]:
        """How the call ended, and whether it was the caller who hung up."""
        began = perf_counter()
        caller = Caller(line, self.clock, background=self._to.background)
        acting = ScriptRunner(caller, self._scenario, outcome)
        self._count_on_line(1)
        try:
            async with caller:
                if outcome.case.track:
                    await acting.repeat(outcome.case.track)
                for number, action in enumerate(outcome.case.actions, 1):
                    await acting.follow(number, action, audio[action.clip], perf_counter() - began)
                return await acting.wait_for_end(), acting.hung_up
        finally:
            self._count_on_line(-1)
            outcome.length_s = perf_counter() - began
            outcome.reply_ms = 1000 * max(caller.waits_s) if caller.waits_s else None


def _audio_of(case: Case) -> Audio:
    return {action.clip: frames_in(action.clip) if action.clip else () for action in case.actions}
