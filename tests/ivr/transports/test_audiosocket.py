"""The peer here writes the bytes that Asterisk's res_audiosocket.c does."""

import asyncio
import random
import struct
from contextlib import asynccontextmanager, closing
from uuid import UUID

import numpy as np
import pytest

from engine.errors import InputError
from ivr.frames import SILENCE
from ivr.transports import audiosocket
from ivr.transports.call_leg import CallInfo, DtmfEvent, HangupEvent
from tests.support.fake_router import FrontDesk, front_desk, read_end, read_events, read_until

CALL_ID = "40325ec2-5efd-4bd3-805f-53576e581d13"
GREETING = b"\x01\x00\x10" + UUID(CALL_ID).bytes
HANG_UP = b"\x00\x00\x00"


def audio(pcm, kind=0x10):
    return struct.pack(">BH", kind, len(pcm)) + pcm


@asynccontextmanager
async def asterisk(desk, greeting=GREETING, **options):
    reader, writer = await asyncio.open_connection("127.0.0.1", desk.audiosocket_port, **options)
    with closing(writer):
        writer.write(greeting)
        yield reader, writer


async def test_the_uuid_is_both_the_token_and_the_switchs_id():
    async with front_desk() as desk, asterisk(desk):
        assert (await desk.answered()).info == CallInfo("audiosocket", switch_id=CALL_ID, token=CALL_ID)


async def test_reads_that_split_and_join_messages_lose_and_double_nothing():
    chance = random.Random(1)
    pcm = chance.randbytes(320 * 6)
    stream = audio(pcm[:640]) + b"\x03\x00\x017" + audio(pcm[640:800]) + audio(pcm[800:1120]) + audio(pcm[1120:])
    frames = [pcm[at : at + 320] for at in range(0, len(pcm), 320)]
    async with front_desk() as desk, asterisk(desk, GREETING[:2]) as (_, writer):
        await asyncio.sleep(0.02)
        writer.write(GREETING[2:])
        line = await desk.answered()
        for _ in range(100):
            at = 0
            while at < len(stream):
                size = chance.choice([1, 2, 3, 100, 323, 323, 900])
                line.receive(stream[at : at + size])
                at += size
            assert await read_events(line, 7) == [*frames[:2], DtmfEvent("7"), *frames[2:]]
            line.read()


async def test_wideband_audio_is_brought_down_to_8_khz():
    tone = (8000 * np.sin(2 * np.pi * 1000 * np.arange(16_000) / 16_000)).astype("<i2").tobytes()
    async with front_desk() as desk, asterisk(desk) as (_, writer):
        writer.writelines([*(audio(tone[at : at + 640], 0x12) for at in range(0, len(tone), 640)), HANG_UP])
        *frames, _ = await read_until(await desk.answered(), lambda _: False)
    heard = np.frombuffer(b"".join(frames), "<i2")
    assert 40 <= len(frames) <= 50
    assert np.abs(np.fft.rfft(heard)).argmax() * 8000 / len(heard) == pytest.approx(1000, abs=2)


async def test_we_send_only_whole_audio_messages_and_close_without_a_reset():
    async with front_desk() as desk, asterisk(desk) as (reader, writer):
        line = await desk.answered()
        line.send(SILENCE)
        line.show({"prompt": "Asterisk would hang up on this"})
        writer.write(audio(SILENCE.pcm))
        ending = asyncio.create_task(line.end(None))
        assert await reader.read() == audio(SILENCE.pcm) * 2 + HANG_UP
        for _ in range(3):  # Asterisk may have a frame or two on its way, and a failed write drops the caller.
            writer.write(audio(SILENCE.pcm))
            await asyncio.sleep(0.01)
            await writer.drain()
        writer.close()
        await ending


@pytest.mark.parametrize("damaged", [b"\xff\x00\x01\x04", b"\x42\x00\x00", audio(b"odd"), b"\x03\x00\x0212", GREETING])
async def test_a_message_that_the_protocol_does_not_allow_ends_the_call_in_error(damaged):
    async with front_desk() as desk, asterisk(desk) as (_, writer):
        writer.write(damaged)
        assert await read_end(await desk.answered()) == HangupEvent("error")


async def test_a_peer_that_never_reads_is_dropped_before_a_megabyte_waits_for_it():
    async with front_desk() as desk, asterisk(desk) as (_, writer):
        writer.transport.pause_reading()
        line = await desk.answered()
        for _ in range(1_000_000 // 323):
            line.send(SILENCE)
        assert line.read() == [HangupEvent("timeout")]


@pytest.mark.parametrize("greeting", [b"", GREETING[:10], audio(SILENCE.pcm), b"GET / HTTP/1.1\r\n\r\n"])
async def test_a_peer_that_does_not_name_its_call_is_hung_up_on(greeting, monkeypatch):
    monkeypatch.setattr(audiosocket, "GREETING_S", 0.1)
    async with front_desk() as desk, asterisk(desk, greeting) as (reader, _):
        assert await reader.read() == HANG_UP
        assert not desk.every_line


async def test_a_peer_outside_the_allow_list_is_refused():
    async with front_desk(allow=["127.0.0.2"]) as desk:
        async with asterisk(desk, b"") as (reader, _):
            assert await reader.read() == b""
        async with asterisk(desk, local_addr=("127.0.0.2", 0)):
            await desk.answered()
        assert len(desk.every_line) == 1


async def test_it_will_not_listen_beyond_loopback_without_an_allow_list():
    with pytest.raises(InputError, match="needs an allow-list"):
        await audiosocket.listen(FrontDesk(), "0.0.0.0", 0)


async def test_dialling_needs_a_uuid():
    with pytest.raises(InputError, match="needs a UUID"):
        await audiosocket.dial("audiosocket://127.0.0.1:1", CallInfo("audiosocket", switch_id="call-7"))
