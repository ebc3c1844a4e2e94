"""Damaged AudioSocket and WebSocket messages cost their own call at most."""

import asyncio
import json
import logging
from contextlib import AsyncExitStack, closing, suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs
from websockets import ConnectionClosed

from ivr.frames import SILENCE
from ivr.transports import audiosocket
from ivr.transports.call_leg import KEYS, CallInfo, DtmfEvent, HangupEvent
from ivr.transports.dial import dial
from ivr.transports.stream import FRAME_BYTES
from tests.support.fake_router import TWILIO_TOKEN, front_desk, read_events
from tests.support.switch_messages import (
    asterisk_event,
    asterisk_socket,
    media_start,
    send_all,
    twilio_event,
    twilio_greeting,
    twilio_media,
    twilio_socket,
)

seeded = settings(derandomize=True, max_examples=120, deadline=None, suppress_health_check=list(HealthCheck))
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@st.composite
def spliced(draw, message):
    at = draw(st.integers(0, len(message)))
    insert = draw(st.text(max_size=4) if isinstance(message, str) else st.binary(max_size=4))
    return message[:at] + insert + message[at + draw(st.sampled_from([0, 1, 3, len(message)])) :]


@st.composite
def with_a_wrong_field(draw, message):
    part = whole = json.loads(message)
    name = draw(st.sampled_from(sorted(part)))
    while isinstance(part[name], dict) and part[name] and draw(st.booleans()):
        part = part[name]
        name = draw(st.sampled_from(sorted(part)))
    part[name] = draw(json_values)
    return json.dumps(whole)


@st.composite
def damaged(draw, messages):
    messages = list(messages)
    at = draw(st.integers(0, len(messages) - 1))
    ways = [spliced(messages[at]), st.binary(max_size=9), st.sampled_from(messages)]
    if isinstance(messages[at], str):
        ways += [with_a_wrong_field(messages[at])] * 3 + [st.just("[" * 5000)]
    messages[at] = draw(st.one_of(ways))
    return messages


class Faults(logging.Handler):
    """Collects every exception that uvicorn or asyncio had to catch."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.records = []

    def emit(self, record):
        self.records.append(self.format(record))


@pytest.fixture(scope="module")
def survives():
    """Runs a damaged call beside a sound one on each transport, and checks what became of both."""
    stack, faults, bystanders = AsyncExitStack(), Faults(), {}

    async def start():
        desk = await stack.enter_async_context(front_desk())
        for transport in "audiosocket", "asterisk", "twilio":
            dialled = await dial(desk.url(transport), CallInfo(transport), twilio_token=TWILIO_TOKEN)
            stack.push_async_callback(dialled.end, None)
            bystanders[transport] = dialled, await desk.answered()
        return desk

    async def serve(desk):
        while True:
            line, events = await desk.lines.get(), []
            while not (events and isinstance(events[-1], HangupEvent)):
                await asyncio.sleep(0.001)
                events += line.read()
            await line.end(None)
            for event in events[:-1]:
                assert event.key in KEYS if isinstance(event, DtmfEvent) else len(event) == FRAME_BYTES
            desk.lines.task_done()

    async def check(transport, damaged_call):
        serving = asyncio.create_task(serve(desk))
        async with asyncio.timeout(20):
            with suppress(ConnectionClosed):
                await damaged_call(desk)
            served = asyncio.create_task(desk.lines.join())
            done, _ = await asyncio.wait([serving, served], return_when=asyncio.FIRST_COMPLETED)
        serving.cancel()
        done.pop().result()
        dialled, answered = bystanders[transport]
        dialled.press("7")
        await asyncio.sleep(0.002)
        assert await read_events(answered, 1) == [DtmfEvent("7")]
        assert not faults.records

    logging.getLogger().addHandler(faults)
    with asyncio.Runner() as runner:
        desk = runner.run(start())

        def run(transport, damaged_call):
            with capture_logs() as logged:
                runner.run(check(transport, damaged_call))
            assert not [entry for entry in logged if entry.get("exc_info")]

        yield run
        runner.run(stack.aclose())
    logging.getLogger().removeHandler(faults)


AUDIO = audiosocket.message(audiosocket.AUDIO, SILENCE.pcm)
WIDEBAND = audiosocket.message(0x12, bytes(640))


@seeded
@given(damaged([b"\x01\x00\x10" + bytes(range(16)), AUDIO, b"\x03\x00\x015", WIDEBAND, AUDIO, b"\x00\x00\x00"]))
def test_damaged_audiosocket_messages(survives, messages):
    async def call(desk):
        reader, writer = await asyncio.open_connection("127.0.0.1", desk.audiosocket_port)
        with closing(writer):
            writer.writelines(messages)
            writer.write_eof()
            assert await reader.read() in (b"\x00\x00\x00", AUDIO + b"\x00\x00\x00")

    survives("audiosocket", call)


async def converse(connecting, messages):
    async with connecting as socket:
        await send_all(socket, messages)
        await (await socket.ping())


ASTERISK = [media_start("slin", IVR_ACCOUNT="7"), SILENCE.pcm, asterisk_event("DTMF_END", digit="5"), SILENCE.pcm]
TWILIO = [*twilio_greeting(token="t"), twilio_media(SILENCE.ulaw), twilio_event("dtmf", digit="5")]


@seeded
@given(damaged(ASTERISK))
def test_damaged_asterisk_messages(survives, messages):
    survives("asterisk", lambda desk: converse(asterisk_socket(desk.http), messages))


@seeded
@given(damaged([*TWILIO, twilio_event("mark", name="end"), twilio_event("stop")]))
def test_damaged_twilio_messages(survives, messages):
    survives("twilio", lambda desk: converse(twilio_socket(desk.http, TWILIO_TOKEN), messages))
