"""What holds for both ends of every stream transport, with no dialplan behind them."""

import asyncio
import socket
from uuid import uuid4

import numpy as np
import pytest

from engine.errors import InputError
from ivr.frames import SILENCE, decode_ulaw, frames_of
from ivr.transports.call_leg import CallInfo, CallRejectedError, DtmfEvent, HangupEvent
from ivr.transports.dial import dial
from ivr.transports.impairment import Impairment
from tests.support.fake_router import TWILIO_TOKEN, front_desk, read_end, read_events, read_until

TRANSPORTS = ["audiosocket", "asterisk", "twilio", "webrtc"]
NOISE = frames_of(np.random.default_rng(0).integers(-9000, 9000, 20 * 160, dtype=np.int16))


async def connect(desk, transport, **details):
    dialled = await dial(desk.url(transport), CallInfo(transport, **details), twilio_token=TWILIO_TOKEN)
    return await desk.answered(), dialled


def sounds(events):
    return [event for event in events if isinstance(event, bytes) and any(event)]


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_audio_crosses_both_ways_sample_for_sample(transport):
    expected = [frame.pcm if transport == "audiosocket" else decode_ulaw(frame.ulaw) for frame in NOISE]
    async with front_desk() as desk:
        answered, dialled = await connect(desk, transport)
        for sender, receiver in (answered, dialled), (dialled, answered):
            for frame in [*NOISE, *[SILENCE] * 5]:
                sender.send(frame)
            assert sounds(await read_until(receiver, lambda events: len(sounds(events)) >= len(NOISE))) == expected
        await dialled.end(None)


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_every_key_arrives_once_and_then_the_hang_up(transport):
    async with front_desk() as desk:
        answered, dialled = await connect(desk, transport)
        for key in "1100*#A":
            dialled.press(key)
        assert await read_events(answered, 7) == [DtmfEvent(key) for key in "1100*#A"]
        await dialled.end(None)
        assert await read_end(answered) == HangupEvent("hangup")


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_both_ends_may_hang_up_at_once_and_again_and_leave_no_task(transport):
    async with front_desk() as desk:
        await asyncio.sleep(0.05)
        before = asyncio.all_tasks()
        ends = await connect(desk, transport)
        await asyncio.gather(*(line.end(None) for line in ends * 2))
        for line in ends:
            line.send(SILENCE)
            line.press("1")
            line.show({"prompt": "too late"})
            await line.end(None)
        if left := asyncio.all_tasks() - before:
            _, left = await asyncio.wait(left, timeout=5)
        assert not left


@pytest.mark.parametrize("transport", ["asterisk", "webrtc"])
async def test_the_details_of_the_call_reach_the_switchboard(transport):
    details = {"switch_id": "17.4", "caller": "+44 1&2", "dialled": "bank", "token": str(uuid4())}
    details["parameters"] = {"account": "007", "name": "Zoë & <b>"}
    async with front_desk() as desk:
        answered, dialled = await connect(desk, transport, **details)
        await dialled.end(None)
    assert answered.info == CallInfo(transport, **details)


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_refused_call_raises_and_gives_the_cause_where_the_protocol_can(transport):
    async with front_desk() as desk:
        for desk.refusal in "busy", "unknown_number", "forbidden":
            with pytest.raises(CallRejectedError) as refused:
                await connect(desk, transport)
            assert refused.value.cause == ("hung up before answering" if transport == "audiosocket" else desk.refusal)
        assert not desk.every_line


@pytest.mark.parametrize("scheme", ["audiosocket", "asterisk+ws", "twilio+http", "webrtc+http"])
async def test_a_port_where_nothing_listens_is_a_refusal(scheme):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(CallRejectedError):
            await dial(f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}", CallInfo("test"), twilio_token="any")


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("http://127.0.0.1:1", {}, "use one of sip:NUMBER@HOST:PORT, audiosocket://HOST:PORT"),
        ("audiosocket://127.0.0.1", {}, "not an address"),
        ("audiosocket://127.0.0.1:port", {}, "not an address"),
        ("webrtc+http://", {}, "not an address"),
        ("twilio+http://127.0.0.1:1", {}, "Twilio auth token"),
        ("asterisk+ws://127.0.0.1:1", {"impairment": Impairment(loss=0.1)}, "only to SIP"),
        ("asterisk+ws://127.0.0.1:1", {"headers": {"Subject": "a"}}, "only to SIP"),
    ],
)
async def test_a_call_that_cannot_be_placed_says_why(url, options, message):
    with pytest.raises(InputError, match=message):
        await dial(url, CallInfo("test"), **options)
