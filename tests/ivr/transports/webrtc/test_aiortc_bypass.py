"""What `wire.py` relies on in aiortc and aioice. If one of these fails after an upgrade, read that module first."""

import asyncio
import socket

import aioice.ice
import pylibsrtp
import pytest
import uvloop
from aiortc import RTCRtpReceiver, RTCRtpSender

from ivr.frames import SILENCE
from ivr.transports.call_leg import HangupEvent
from ivr.transports.webrtc import aiortc_bypass
from tests.support.fake_router import front_desk, read_end, read_events, read_until
from tests.support.webrtc import browser, call


async def test_aiortc_still_starts_audio_through_send_and_receive_and_keeps_its_parts_where_we_look(monkeypatch):
    started = {}

    async def start(self, parameters):
        started[type(self)] = self.transport._rx_srtp, self.transport._tx_srtp

    monkeypatch.setattr(RTCRtpSender, "send", start)
    monkeypatch.setattr(RTCRtpReceiver, "receive", start)
    async with front_desk() as desk, browser() as peer:
        await call(desk, peer)
        (sender,) = peer.getSenders()
        ice = sender.transport.transport._connection
        assert started.keys() == {RTCRtpSender, RTCRtpReceiver}
        assert all(isinstance(session, pylibsrtp.Session) for pair in started.values() for session in pair)
        assert f"a=ssrc:{sender._ssrc} " in peer.localDescription.sdp
        assert ice._protocols == [ice._nominated[1].protocol]
        assert ice._nominated[1].remote_addr[0] == "127.0.0.1"
        assert isinstance(ice._queue, asyncio.Queue)


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_the_socket_is_read_only_by_the_clock_and_is_closed_at_the_end(run):
    async def scenario():
        async with front_desk() as desk, browser() as peer:
            line, _ = await call(desk, peer)
            await read_events(line, 5)
            opened = line._media.wire.socket
            address, packets = opened.getsockname(), line.quality().packets
            await asyncio.sleep(0.2)
            assert line.quality().packets == packets
            assert opened.recv(1, socket.MSG_PEEK)
            await peer.close()
            await line.end(None)
            with socket.socket(type=socket.SOCK_DGRAM) as successor:
                successor.bind(address)

    run(scenario())


async def test_consent_is_kept_up_both_ways_while_the_clock_reads(monkeypatch):
    monkeypatch.setattr(aioice.ice, "CONSENT_INTERVAL", 0.02)
    async with front_desk() as desk, browser() as peer:
        line, _ = await call(desk, peer)
        ends = line._media.wire._ice, peer.sctp.transport.transport._connection
        pairs = [end._nominated[1].stats for end in ends]
        enough = 2 * aioice.ice.CONSENT_FAILURES
        events = await read_until(line, lambda _: all(pair.responses_received > enough for pair in pairs))
        assert not isinstance(events[-1], HangupEvent)
        await peer.close()


async def test_a_peer_that_stops_consenting_is_given_up_and_sent_nothing_more(monkeypatch):
    monkeypatch.setattr(aioice.ice, "CONSENT_INTERVAL", 0.02)
    monkeypatch.setattr(aioice.ice, "CONSENT_FAILURES", 2)
    async with front_desk() as desk, browser() as peer:
        line, _ = await call(desk, peer)
        peer.sctp.transport.transport._connection.request_received = lambda *_: None
        assert isinstance(await read_end(line), HangupEvent)
        sent = []
        line._media.wire.sendto = lambda *packet: sent.append(packet)
        line._media.send(SILENCE)
        assert not sent


async def test_what_dtls_does_not_read_is_not_queued_without_bound():
    async with front_desk() as desk, browser(silent=True) as peer:
        line, _ = await call(desk, peer)
        ours = line._media.wire
        source = ours._ice._nominated[1].remote_addr
        await ours._dtls.stop()
        for _ in range(3 * aiortc_bypass.MAX_UNREAD_DATAGRAMS):
            ours.hand_over(b"\x17" * 100, source)
            await asyncio.sleep(0)
        assert ours._ice._queue.qsize() == aiortc_bypass.MAX_UNREAD_DATAGRAMS
