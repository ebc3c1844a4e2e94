"""The peer here is a plain aiortc connection, with aiortc's own tracks and codecs."""

import asyncio
import json
import re
import socket
import threading

import aioice.ice
import pytest
from aiortc import (
    AudioStreamTrack,
    VideoStreamTrack,
)

from ivr.result import Result
from ivr.transports.call_leg import HangupEvent
from ivr.transports.webrtc import signalling
from ivr.transports.webrtc.client_result import outcome_for_caller
from ivr.transports.webrtc.ice import without_candidates
from tests.support.fake_router import front_desk, read_end, read_events
from tests.support.webrtc import browser, call, offer


def decoder_threads():
    return sum(thread.name.endswith("-decoder") for thread in threading.enumerate())


async def test_a_server_on_loopback_answers_with_pcmu_on_loopback_alone():
    async with front_desk() as desk, browser() as peer:
        line, answer = await call(desk, peer)
        assert await read_events(line, 1)
    assert re.findall(r"a=rtpmap:\d+ (\S+)", answer) == ["PCMU/8000"]
    assert set(re.findall(r"a=candidate:\S+ 1 udp \d+ (\S+)", answer)) == {"127.0.0.1"}


async def test_tracks_that_we_do_not_use_are_never_received():
    before = decoder_threads()
    async with front_desk() as desk, browser(AudioStreamTrack(), VideoStreamTrack()) as peer:
        line, answer = await call(desk, peer)
        await read_events(line, 10)
        assert re.findall(r"a=(sendrecv|recvonly|inactive)", answer) == ["sendrecv", "inactive", "inactive"]
        assert decoder_threads() - before == 1  # It is the peer's.


async def test_notes_reach_the_page_and_the_last_one_is_the_outcome():
    async with front_desk() as desk, browser() as peer:
        line, _ = await call(desk, peer)
        line.show({"prompt": "Hello"})
        await line.end(Result("id", "s", "007", "accept", transfer="sip:service@pbx.example"))
        assert await peer.notes.get() == {"prompt": "Hello"}
        outcome = {"call_id": "id", "verified": True, "enrolled": False, "transferred": True, "cause": None}
        assert await peer.notes.get() == {"ended": outcome}


def test_the_caller_cannot_tell_why_they_were_not_verified_nor_what_a_shadow_call_decided():
    refusals = [Result("id", decision=decision) for decision in ("not_enrolled", "opted_out", "not_enough_speech")]
    wrong_voice = outcome_for_caller(Result("id", None, "007", "reject", "wrong_voice", ("watch_list",)))
    assert wrong_voice["verified"] is False
    assert all(outcome_for_caller(result) == wrong_voice for result in refusals)
    for decision in "accept", "reject", "locked", "error":
        assert outcome_for_caller(Result("id", decision=decision, flags=("shadow",))) == outcome_for_caller(
            Result("id")
        )


def test_a_refused_enrolment_does_not_show_the_watch_list():
    watched = Result("id", None, "007", reason="watch_list", flags=("watch_list",))
    assert outcome_for_caller(watched) == outcome_for_caller(Result("id", None, "007", reason="not_enough_speech"))


@pytest.mark.parametrize(
    ("fields", "verified", "cause"),
    [
        ({"decision": "locked"}, False, "locked"),
        ({"decision": "error", "reason": "bad_input"}, False, "fault"),
        ({"decision": "error", "reason": "time_limit"}, False, "time_limit"),
        ({"reason": "shutdown"}, None, "fault"),
        ({"decision": "accept", "mode": "free"}, None, "listened"),
        ({"decision": "not_enrolled", "mode": "free"}, None, "listened"),
    ],
)
def test_the_caller_is_told_of_a_lock_and_of_our_faults_and_nothing_of_free_speech(fields, verified, cause):
    outcome = outcome_for_caller(Result("id", **fields))
    assert (outcome["verified"], outcome["cause"]) == (verified, cause)


async def test_a_page_that_hangs_up_and_stays_is_told_the_outcome():
    async with front_desk() as desk, browser() as peer:
        line, _ = await call(desk, peer)
        line.show({})
        await peer.notes.get()
        peer.channel.send('{"ended": {}}')
        assert await read_end(line) == HangupEvent("hangup")
        await line.end(Result("id", decision="accept"))
        assert (await peer.notes.get())["ended"]["verified"]


async def test_a_page_that_is_closed_without_a_word_is_a_hang_up():
    async with front_desk() as desk:
        async with browser() as peer:
            line, _ = await call(desk, peer)
        assert await read_end(line) == HangupEvent("hangup")


@pytest.mark.parametrize("message", ["{", '{"key": 5}', json.dumps({"key": "1" * 20_000})], ids=["cut", "type", "size"])
async def test_a_damaged_message_on_the_data_channel_ends_the_call_in_error(message):
    async with front_desk() as desk, browser() as peer:
        line, _ = await call(desk, peer)
        line.show({})
        await peer.notes.get()
        peer.channel.send(message)
        assert await read_end(line) == HangupEvent("error")


async def test_an_offer_that_we_cannot_serve_is_refused_with_the_cause_and_holds_no_place():
    async with front_desk() as desk, browser() as peer:
        sdp = peer.localDescription.sdp
        audio = sdp[sdp.index("m=audio") : sdp.index("m=application")]
        for damaged, status, cause in [
            ("m=audio", 400, "not valid SDP"),
            (sdp.replace("PCMU/8000", "GSM/8000"), 400, "PCMU"),
            (sdp.replace("a=sendrecv", "a=recvonly"), 400, "must send"),
            (sdp[: sdp.index("m=application")].replace("BUNDLE 0 1", "BUNDLE 0"), 400, "data channel"),
            (sdp + audio * 8, 400, "media sections"),
            (sdp + "a=x\r\n" * 20_000, 413, "65536 bytes"),
            (None, 400, "must be JSON"),
        ]:
            response = await offer(desk, damaged)
            assert (response.status_code, cause in response.text, desk.held) == (status, True, 0), cause


async def test_with_no_port_for_the_audio_a_call_never_connects_and_gives_its_place_back(monkeypatch):
    monkeypatch.setattr(signalling, "CONNECT_S", 0.1)
    async with front_desk() as desk, browser() as peer:
        monkeypatch.setattr(aioice.ice, "get_host_addresses", lambda use_ipv4, use_ipv6: [])
        response = await offer(desk, peer.localDescription.sdp)
        assert "a=candidate" not in response.json()["sdp"]
        await asyncio.sleep(0.3)
        assert (desk.held, desk.every_line) == (0, [])


async def test_an_offer_that_never_connects_gives_its_place_back_and_cannot_aim_our_packets(monkeypatch):
    monkeypatch.setattr(signalling, "CONNECT_S", 0.5)
    with socket.socket(type=socket.SOCK_DGRAM) as bystander:
        bystander.bind(("127.0.0.1", 0))
        bystander.setblocking(False)
        async with front_desk() as desk, browser() as peer:
            port = bystander.getsockname()[1]
            sdp = re.sub(r"127\.0\.0\.1 \d+ typ", f"127.0.0.1 {port} typ", peer.localDescription.sdp)
            assert (await offer(desk, sdp)).status_code == 200
            await asyncio.sleep(1)
            assert (desk.held, desk.every_line) == (0, [])
        with pytest.raises(BlockingIOError):
            bystander.recv(1)


def test_behind_nat_only_the_public_candidates_of_an_offer_are_kept():
    lines = [f"a=candidate:1 1 udp 1 {host} 5000 typ host" for host in ("10.0.0.7", "x.local", "127.0.0.1", "1.2.3.4")]
    assert without_candidates("\n".join(["v=0", *lines, "a=candidate"]), behind_nat=True).split("\r\n") == [
        "v=0",
        lines[-1],
        "",
    ]
