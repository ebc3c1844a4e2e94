"""Whose packets an answered call takes for the caller, and what it makes of them. Its RTP socket is real."""

import asyncio

import pytest

from ivr.frames import decode_ulaw
from ivr.transports.call_leg import quality_of
from ivr.transports.stream import StreamLine
from tests.support.sip import (
    audio_in,
    event,
    on_bench,
    rtp,
    udp,
)
from tests.support.sip_calls import CALLER, STRANGER, reinvite, speaks_to, stream


@on_bench()
async def test_a_stream_that_goes_on_from_another_port_is_followed_with_nothing_lost(bench):
    phone, line = await bench.call()
    with udp() as moved:
        events = await stream(bench, phone, line, range(9)) + await stream(bench, phone, line, range(9, 20), moved)
        assert events == [decode_ulaw(CALLER)] * 20
        assert speaks_to(line, bench.media, moved) == [False, True]


@pytest.mark.parametrize(("host", "ssrc", "first"), [("127.0.0.2", 7, 9), ("127.0.0.1", 8, 9), ("127.0.0.1", 7, 9000)])
@on_bench()
async def test_no_other_stream_is_followed_when_the_callers_stops(bench, host, ssrc, first):
    phone, line = await bench.call()
    await stream(bench, phone, line, range(9))
    with udp(host) as other:
        for number in range(first, first + 20):
            other.sendto(rtp(number, 160 * number, STRANGER, ssrc=ssrc), phone.rtp_address)
            assert not any(audio_in(await stream(bench, phone, line, [None])))


@on_bench()
async def test_loss_can_be_read_after_the_end(bench):
    phone, line = await bench.call()
    assert quality_of(line) is None
    await stream(bench, phone, line, [0, 1, 3, 2, 2, None, *range(5, 20), *range(100, 200)])
    await line.end(None)
    quality = quality_of(line)
    assert (quality.packets, quality.lost, quality.loss) == (200, 81, 0.405)
    assert quality.jitter_ms is not None
    assert quality_of(StreamLine(line.info)) is None


@on_bench()
async def test_behind_nat_we_answer_to_where_the_audio_comes_from_and_no_later_stranger_gets_in(bench):
    phone, line = await bench.call()
    with udp("127.0.0.2") as nat, udp("127.0.0.2") as stranger:
        assert speaks_to(line, bench.media, nat) == [True, False]
        stranger.sendto(b"\x80\xc8 not audio at all", phone.rtp_address)
        nat.sendto(rtp(1, 0, CALLER), phone.rtp_address)
        stranger.sendto(rtp(2, 160, STRANGER), phone.rtp_address)
        stranger.sendto(rtp(3, 160, event(1, 160), payload_type=101), phone.rtp_address)
        assert line.read() == [decode_ulaw(CALLER)]
        await reinvite(bench, phone, bench.offer)
        stranger.sendto(rtp(2, 160, STRANGER), phone.rtp_address)
        assert line.read() == []
        assert speaks_to(line, bench.media, nat, stranger) == [False, True, False]


@on_bench(allow=["127.0.0.1"])
async def test_a_stranger_who_is_quicker_than_the_caller_does_not_get_the_call(bench):
    phone, line = await bench.call()
    with udp("127.0.0.9") as untrusted, udp() as neighbour:
        untrusted.sendto(rtp(1, 0, STRANGER), phone.rtp_address)
        assert line.read() == []
        neighbour.sendto(rtp(1, 0, STRANGER, ssrc=9), phone.rtp_address)
        line.read()
        bench.media.sendto(rtp(1, 0, CALLER), phone.rtp_address)
        neighbour.sendto(rtp(2, 160, STRANGER, ssrc=9), phone.rtp_address)
        assert line.read() == [decode_ulaw(CALLER)]
        assert speaks_to(line, bench.media, untrusted, neighbour) == [True, False, False]


@on_bench()
async def test_a_burst_on_a_steady_stream_leaves_no_lasting_delay(bench):
    phone, line = await bench.call()
    sent, events = 0, []
    for burst in [1] * 6 + [9] + [1] * 5:
        for _ in range(burst):
            bench.media.sendto(rtp(sent, sent * 160, CALLER), phone.rtp_address)
            sent += 1
        events += line.read()
        await asyncio.sleep(0.02)
    assert audio_in(events) == decode_ulaw(CALLER) * sent
