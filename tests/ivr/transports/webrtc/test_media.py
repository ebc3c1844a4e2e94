"""SRTP and RTCP, against an aiortc peer that sends the packets that each test makes up."""

import asyncio
import random
from contextlib import asynccontextmanager

import numpy as np

from ivr.frames import SILENCE, decode_ulaw, frames_of
from ivr.transports.call_leg import HangupEvent, quality_of
from ivr.transports.rtp.packets import Sender
from ivr.transports.webrtc import media, rtcp
from ivr.transports.webrtc import peer as our_peer
from tests.support.fake_router import front_desk, read_end, read_events, read_until
from tests.support.webrtc import browser, call

FRAMES = frames_of(np.random.default_rng(0).integers(-9000, 9000, 160 * 20).astype(np.int16))
HEARD = [decode_ulaw(frame.ulaw) for frame in FRAMES]


@asynccontextmanager
async def connected(*, silent=True):
    async with front_desk() as desk, browser(silent=silent) as peer:
        line, peer.answer = await call(desk, peer)
        line.read()
        dtls = peer.sctp.transport
        peer.protect, peer.send = dtls._tx_srtp.protect, dtls.transport._send
        yield line, peer


def stream(peer, frames=FRAMES, payload_type=0):
    sender = Sender()
    sender.use(payload_type, "PCMU", None)
    return [peer.protect(sender.audio(frame)) for frame in frames]


async def test_swapped_repeated_and_lost_packets_are_mended_and_counted():
    async with connected() as (line, peer):
        assert quality_of(line) is None
        packets = stream(peer)
        for index in 0, 2, 1, 1, 3, 4, *range(6, 20):
            await peer.send(packets[index])
        heard = (await read_events(line, 20))[:20]
        assert heard[:5] + heard[6:] == HEARD[:5] + HEARD[6:]
        assert any(heard[5])
    quality = quality_of(line)
    assert (quality.packets, quality.lost) == (20, 1)


async def test_audio_behind_a_hole_is_heard_before_the_hang_up():
    async with connected() as (line, peer):
        for packet in stream(peer)[:3:2]:
            await peer.send(packet)
        await peer.close()
        assert (await read_until(line, lambda _: False))[-2:] == [HEARD[2], HangupEvent("hangup")]


async def test_forged_damaged_and_foreign_packets_are_not_heard_and_do_no_harm():
    draw = random.Random(0)
    async with connected() as (line, peer):
        plain, packets = Sender().audio(FRAMES[9]), stream(peer)
        junk = [draw.randbytes(draw.choice((0, 1, 2, 11, 20, 200, 1500, 2000))) for _ in range(60)]
        flipped = packets[0][:-1] + bytes([packets[0][-1] ^ 1])
        for datagram in plain, flipped, b"\x80", b"\x80\xc8", *junk, *stream(peer, FRAMES[:3], 101), *packets:
            await peer.send(datagram)
        assert (await read_events(line, 20))[:20] == HEARD


async def test_a_peer_may_use_only_a_few_sources():
    async with connected() as (line, peer):
        for _ in range(3 * media.MAX_SOURCES):
            await peer.send(*stream(peer, FRAMES[:1]))
        peer.channel.send('{"ended": {}}')
        await read_end(line)
        assert media.MAX_SOURCES - 1 <= quality_of(line).packets <= media.MAX_SOURCES  # Its RTCP has a source too.


async def test_a_flood_of_audio_is_read_a_little_at_a_time_and_ends_the_call_in_error():
    async with connected() as (line, peer):
        packets, events = stream(peer, [SILENCE] * 4000), []
        for start in range(0, len(packets), 40):
            for packet in packets[start : start + 40]:
                await peer.send(packet)
            events += (read := line.read())
            assert len(read) <= 10
        assert events[-1] == HangupEvent("error")


async def test_a_peer_that_falls_silent_gives_silence_and_then_is_given_up(monkeypatch):
    async with connected() as (line, peer):
        await peer.send(stream(peer)[0])
        assert (await read_events(line, 2))[:2] == [HEARD[0], SILENCE.pcm]
        monkeypatch.setattr(our_peer, "IDLE_S", 0.1)
        assert await read_end(line) == HangupEvent("timeout")


async def test_our_reports_give_the_peer_our_count_its_loss_and_the_round_trip(monkeypatch):
    monkeypatch.setattr(rtcp, "INTERVAL_S", 0.1)
    async with connected(silent=False) as (line, peer), asyncio.timeout(20):
        assert "extmap" not in peer.answer
        for frame in FRAMES:
            line.send(frame)
        stats = {}
        while getattr(stats.get("remote-inbound-rtp"), "roundTripTime", None) is None:
            await read_events(line, 5)
            stats = {one.type: one for one in (await peer.getStats()).values()}
        assert stats["remote-outbound-rtp"].packetsSent == stats["inbound-rtp"].packetsReceived == len(FRAMES)
        assert stats["remote-inbound-rtp"].packetsLost == 0
