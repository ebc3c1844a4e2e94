import asyncio
import json

import numpy as np
import pytest
from websockets import InvalidStatus

from ivr.frames import SILENCE, decode_alaw, decode_ulaw, frames_of
from ivr.transports import websocket
from ivr.transports.call_leg import CallInfo, DtmfEvent, HangupEvent
from tests.support.fake_router import front_desk, read_end, read_events
from tests.support.switch_messages import (
    CHANNEL_ID,
    asterisk_event,
    asterisk_socket,
    close_reason,
    media_start,
    send_all,
)

(FRAME,) = frames_of(np.arange(-8000, 8000, 100, dtype=np.int16))


async def start(desk, socket, *arguments, **variables):
    await socket.send(media_start(*arguments, **variables))
    assert json.loads(await socket.recv()) == {"command": "ANSWER"}
    return await desk.answered()


async def test_the_call_is_described_by_its_ivr_variables_and_not_by_what_an_earlier_call_left_in_the_uri():
    async with (
        front_desk() as desk,
        asterisk_socket(desk.http, "?account=1001&switch_id=A&token=spent&one_way=true") as socket,
    ):
        line = await start(
            desk, socket, IVR_CALLER="+4412", IVR_DIALLED="bank", IVR_ACCOUNT="007", IVR_BRANCH="Leeds", SECRET="x"
        )
        assert socket.subprotocol == "media"
    parameters = {"account": "007", "branch": "Leeds"}
    assert line.info == CallInfo("asterisk", CHANNEL_ID, "+4412", "bank", parameters=parameters)


async def test_with_no_variables_the_uri_describes_the_call():
    async with front_desk() as desk, asterisk_socket(desk.http, "?account=1001&switch_id=A") as socket:
        assert (await start(desk, socket)).info == CallInfo("asterisk", "A", parameters={"account": "1001"})


@pytest.mark.parametrize(
    ("codec", "wire", "decode"),
    [("ulaw", FRAME.ulaw, decode_ulaw), ("alaw", FRAME.alaw, decode_alaw), ("slin", FRAME.pcm, bytes)],
    ids=["ulaw", "alaw", "slin"],
)
async def test_audio_is_in_the_channels_codec_and_other_events_pass_by(codec, wire, decode):
    async with front_desk() as desk, asterisk_socket(desk.http) as socket:
        line = await start(desk, socket, codec)
        events = [asterisk_event("QUEUE_DRAINED"), asterisk_event("DTMF_END", digit="#")]
        await send_all(socket, [wire + wire[:80], wire[80:], *events])
        assert await read_events(line, 3) == [decode(wire), decode(wire), DtmfEvent("#")]
        line.send(FRAME)
        assert await socket.recv() == wire


async def test_nothing_is_sent_between_xoff_and_xon():
    async with front_desk() as desk, asterisk_socket(desk.http) as socket:
        line = await start(desk, socket)
        for event, frame in ("MEDIA_XOFF", SILENCE), ("MEDIA_XON", FRAME):
            await send_all(socket, [asterisk_event(event), SILENCE.ulaw])
            await read_events(line, 1)
            line.send(frame)
        assert await socket.recv() == FRAME.ulaw


async def test_we_close_only_when_asterisk_has_played_the_last_words(monkeypatch):
    monkeypatch.setattr(websocket, "FAREWELL_S", 60)
    async with front_desk() as desk, asterisk_socket(desk.http) as socket:
        line = await start(desk, socket)
        line.send(FRAME)
        ending = asyncio.create_task(line.end(None))
        assert await socket.recv() == FRAME.ulaw
        mark = json.loads(await socket.recv())
        assert mark["command"] == "MARK_MEDIA"
        await asyncio.sleep(0.1)
        assert not ending.done()
        await socket.send(asterisk_event("MEDIA_MARK_PROCESSED", correlation_id=mark["correlation_id"]))
        assert await asyncio.wait_for(close_reason(socket), 20) == (1000, "")


@pytest.mark.parametrize(
    ("greeting", "advice"),
    [
        ("MEDIA_START connection_id:ivr channel:WebSocket/ivr format:ulaw", "f(json)"),
        (media_start("g722"), "c(ulaw)"),
        (media_start(IVR_SWITCH_ID="7\x00"), "not printable"),
        (media_start(IVR_CALLER="1" * 257), "256 characters"),
        (asterisk_event("DTMF_END", digit="1"), "no valid greeting"),
        (None, "no valid greeting"),
    ],
    ids=["plain text", "wideband", "nul", "long", "no start", "nothing"],
)
async def test_a_channel_that_we_cannot_serve_is_closed_with_the_remedy(greeting, advice, monkeypatch):
    async with front_desk() as desk:
        if greeting is None:
            monkeypatch.setattr(websocket, "GREETING_S", 0.1)
        async with asterisk_socket(desk.http) as socket:
            await send_all(socket, [greeting] if greeting else [])
            code, reason = await close_reason(socket)
    assert code == 1008
    assert advice in reason
    assert not desk.every_line


async def test_a_full_server_refuses_the_handshake():
    async with front_desk() as desk:
        desk.room = False
        with pytest.raises(InvalidStatus, match="503"):
            await asterisk_socket(desk.http)


async def test_a_message_over_the_limit_ends_the_call():
    async with front_desk() as desk, asterisk_socket(desk.http) as socket:
        line = await start(desk, socket)
        await socket.send(bytes(websocket.MAX_MESSAGE_BYTES + 1))
        assert await read_events(line, 1) == [HangupEvent("error")]


async def test_a_peer_that_never_reads_is_dropped_before_a_megabyte_waits_for_it():
    async with front_desk() as desk, asterisk_socket(desk.http, compression=None) as socket:
        line = await start(desk, socket, "slin")
        socket.transport.pause_reading()
        for _ in range(1_000_000 // 320):
            line.send(FRAME)
            await asyncio.sleep(0)
        assert await read_end(line) == HangupEvent("timeout")
        await line.end(None)
        socket.transport.abort()
