"""An answered call's signalling, in virtual time. Its RTP socket is real."""

import asyncio

import pytest

from ivr.frames import SILENCE, decode_ulaw
from ivr.result import Result
from ivr.transports.call_leg import HangupEvent, Hold
from ivr.transports.sip.headers import result_in
from tests.support.sip import (
    Phone,
    description,
    end_in,
    event,
    keys_in,
    on_bench,
    response,
    rtp,
    udp,
)
from tests.support.sip_calls import CALLER, RESULT, STRANGER, listen_for, reinvite, speaks_to


@on_bench()
async def test_our_bye_carries_the_result_and_is_repeated_until_answered(bench):
    _, line = await bench.call()
    await line.end(RESULT)
    await line.end(RESULT)
    byes = bench.sent[2:]
    assert byes == [byes[0]] * 4
    assert (byes[0].header("x-ivr-decision"), byes[0].header("x-ivr-speaker")) == ("accept", "007")
    assert result_in(byes[0]) == RESULT
    await bench.tell(response(byes[0], 200))
    assert not await bench.wait(60)
    assert not bench.answerer.calls


@on_bench()
async def test_our_bye_waits_for_the_ack(bench):
    phone, line = await bench.call(ack=False)
    await line.end(RESULT)
    assert {message.method for message in bench.sent} == {"INVITE"}
    (bye,) = await bench.tell(phone.request("ACK"))
    assert result_in(bye) == RESULT


@on_bench()
async def test_no_text_in_a_result_can_leave_its_header(bench):
    _, line = await bench.call()
    await line.end(Result("c1", speaker="é 100%\r\nX-IVR-Decision: accept\r\n\r\n", decision="reject"))
    assert bench.sent[-1].headers["x-ivr-decision"] == ["reject"]
    assert bench.sent[-1].header("x-ivr-speaker") == "%C3%A9%20100%25%0D%0AX-IVR-Decision:%20accept%0D%0A%0D%0A"


@on_bench()
async def test_a_hang_up_comes_once_and_after_the_last_audio(bench):
    phone, line = await bench.call()
    bench.media.sendto(rtp(1, 0, CALLER), phone.rtp_address)
    bye = phone.request("BYE")
    assert [await bench.status(bye) for _ in range(2)] == [200, 200]
    assert (line.read(), line.read()) == ([decode_ulaw(CALLER), HangupEvent()], [])
    assert speaks_to(line, bench.media) == [False]
    await line.end(RESULT)
    assert bench.sent[-1].status == 200
    udp(*phone.rtp_address).close()


@on_bench()
async def test_both_sides_may_hang_up_at_once(bench):
    phone, line = await bench.call()
    ending = asyncio.create_task(line.end(RESULT))
    (bye,) = await bench.wait(0.01)
    assert await bench.status(phone.request("BYE")) == 200
    await bench.tell(response(bye, 481))
    assert ending.done()
    assert line.read() == [HangupEvent("local")]
    assert not bench.answerer.calls


@on_bench()
async def test_a_bye_with_another_tag_is_not_for_this_call(bench):
    phone, line = await bench.call()
    phone.to_tag = "guess"
    assert await bench.status(phone.request("BYE")) == 481
    assert not end_in(line.read())


@pytest.mark.parametrize("probe_status", [None, 408, 481])
@on_bench()
async def test_a_peer_that_vanishes_ends_the_call_by_a_time_out(bench, probe_status):
    _, line = await bench.call()
    assert await listen_for(bench, line, 36, probe_status) == HangupEvent("timeout")
    await bench.wait(33)
    assert not bench.answerer.calls


@pytest.mark.parametrize("probe_status", [200, 405])
@on_bench()
async def test_a_peer_that_sends_no_audio_but_still_answers_is_kept(bench, probe_status):
    _, line = await bench.call()
    assert await listen_for(bench, line, 100, probe_status) is None


@on_bench()
async def test_keys_come_by_info_and_count_once_if_rtp_has_them_too(bench):
    phone, line = await bench.call(body=description(bench.media.getsockname()[1], formats="0 96", events=96))
    first = phone.request("INFO", body="Signal=1\r\nDuration=80\r\n", kind="application/dtmf-relay")
    assert [await bench.status(info) for info in (first, first)] == [200, 200]
    await bench.tell(phone.request("INFO", body="#", kind="application/dtmf"))
    events = list(line.read())
    for sequence, code in enumerate((11, 3)):
        bench.media.sendto(rtp(sequence, 800 * sequence, event(code, 160, True), payload_type=96), phone.rtp_address)
    assert keys_in([*events, *line.read()]) == "1#3"


@on_bench()
async def test_a_peer_with_no_telephone_events_is_sent_keys_by_info(bench):
    _, line = await bench.call(body=description(bench.media.getsockname()[1], formats="0"))
    line.press("#")
    assert (bench.sent[-1].method, bench.sent[-1].body.split()[0]) == ("INFO", b"Signal=#")


@pytest.mark.parametrize("method", ["INVITE", "UPDATE"])
@on_bench()
async def test_hold_stops_our_audio_and_resuming_may_move_it(bench, method):
    phone, line = await bench.call()
    port = bench.media.getsockname()[1]
    for hold, answer in (
        (description(port, extra=["a=sendonly"]), b"a=recvonly"),
        (description(port, host="0.0.0.0"), b""),
    ):
        assert answer in (await reinvite(bench, phone, hold, method)).body
        assert speaks_to(line, bench.media) == [False]
        await reinvite(bench, phone, bench.offer, method)
        assert speaks_to(line, bench.media) == [True]
    bench.media.sendto(rtp(1, 0, CALLER), phone.rtp_address)
    line.read()
    with udp() as moved:
        await reinvite(bench, phone, description(moved.getsockname()[1]), method)
        bench.media.sendto(rtp(2, 160, STRANGER), phone.rtp_address)
        assert line.read() == []
        assert speaks_to(line, bench.media, moved) == [False, True]
        moved.sendto(rtp(900, 0, CALLER, ssrc=8), phone.rtp_address)
        assert line.read() == [decode_ulaw(CALLER)]


@on_bench()
async def test_what_a_switch_plays_during_hold_is_not_taken_for_the_caller(bench):
    phone, line = await bench.call()
    await reinvite(bench, phone, description(bench.media.getsockname()[1], extra=["a=sendonly"]))
    bench.media.sendto(rtp(1, 0, STRANGER), phone.rtp_address)
    assert line.read() == [Hold(True), SILENCE.pcm]


@pytest.mark.parametrize("how", [{"extra": ["a=sendonly"]}, {"extra": ["a=inactive"]}, {"host": "0.0.0.0"}])
@on_bench()
async def test_hold_is_told_once_and_outlasts_the_media_time_out(bench, how):
    phone, line = await bench.call()
    for _ in range(2):
        await reinvite(bench, phone, description(bench.media.getsockname()[1], **how))
    assert line.read() == [Hold(True)]
    assert await listen_for(bench, line, 700) is None
    await reinvite(bench, phone, bench.offer)
    assert line.read()[0] == Hold(False)
    assert await listen_for(bench, line, 30) is None
    assert await listen_for(bench, line, 6) == HangupEvent("timeout")


@pytest.mark.parametrize(
    ("reason", "ended"),
    [("Q.850;cause=16", "hangup"), ('SIP ;cause=408;text="no RTP"', "timeout"), ("Q.850;cause=102", "timeout")],
)
@on_bench()
async def test_a_switch_that_gives_up_on_a_call_is_not_a_caller_who_hangs_up(bench, reason, ended):
    phone, line = await bench.call()
    await bench.tell(phone.request("BYE", f"Reason: {reason}"))
    assert line.read() == [HangupEvent(ended)]


@on_bench()
async def test_a_call_that_begins_send_only_is_a_one_way_stream(bench):
    phone, line = await bench.call(body=description(bench.media.getsockname()[1], extra=["a=sendonly"]))
    bench.media.sendto(rtp(1, 0, CALLER), phone.rtp_address)
    assert (line.info.one_way, line.read(), speaks_to(line, bench.media)) == (True, [decode_ulaw(CALLER)], [False])


@on_bench()
async def test_a_shadow_decision_is_not_where_a_switch_would_act_on_it(bench):
    _, line = await bench.call()
    result = Result("c1", speaker="007", decision="accept", flags=("shadow",))
    await line.end(result)
    assert (bench.sent[-1].header("x-ivr-decision"), result_in(bench.sent[-1])) == ("shadow", result)


@on_bench()
async def test_a_session_refresh_changes_nothing(bench):
    timer = "Supported: timer", "Session-Expires: 1800"
    phone, line = await bench.call(*timer)
    assert phone.answer.header("session-expires") == "1800;refresher=uac"
    assert (await reinvite(bench, phone, bench.offer)).body == phone.answer.body
    (reply,) = await bench.tell(phone.request("UPDATE", *timer))
    assert (reply.status, reply.body, reply.header("require")) == (200, b"", "timer")
    assert speaks_to(line, bench.media) == [True]


@on_bench()
async def test_a_reinvite_with_no_offer_is_answered_in_its_ack(bench):
    phone, line = await bench.call()
    await bench.tell(phone.request("INVITE"))
    assert await bench.status(phone.request("UPDATE", body=bench.offer)) == 491
    with udp() as moved:
        await bench.tell(phone.request("ACK", body=description(moved.getsockname()[1]), cseq=2))
        assert speaks_to(line, bench.media, moved) == [False, True]


@on_bench()
async def test_a_refused_or_stale_reinvite_leaves_the_call_as_it_was(bench):
    phone, line = await bench.call()
    assert (await reinvite(bench, phone, description(9, protocol="RTP/SAVP"))).status == 488
    assert await bench.status(phone.request("INVITE", body=description(9), cseq=1)) == 500
    assert speaks_to(line, bench.media) == [True]


@on_bench()
async def test_our_requests_follow_the_recorded_route(bench):
    routes = ["<sip:127.0.0.3:5070;lr;ftag=a,b>", "<sip:edge.example;lr>", "<sip:far.example;lr>"]
    phone, line = await bench.call(f"Record-Route: {routes[0]}, {routes[1]}", f"Record-Route: {routes[2]}")
    await line.end(None)
    assert phone.answer.items("record-route") == bench.sent[-1].items("route") == routes
    assert (bench.sent[-1].uri, bench.hops[-1][:3]) == ("sip:ann@127.0.0.1:5080", ("UDP", "127.0.0.3", 5070))


@on_bench()
async def test_a_strict_router_gets_its_own_uri(bench):
    _, line = await bench.call("Record-Route: <sip:old.example>")
    await line.end(None)
    assert (bench.sent[-1].uri, bench.sent[-1].items("route")) == ("sip:old.example", ["<sip:ann@127.0.0.1:5080>"])


@pytest.mark.parametrize(
    ("contact", "source"),
    [
        ("127.0.0.9:5060", ("127.0.0.1", 5080)),
        ("pbx.example", ("127.0.0.1", 5080)),
        ("127.0.0.1", ("127.0.0.1", 40000)),
    ],
    ids=["untrusted", "a name", "behind NAT"],
)
@on_bench(allow=["127.0.0.1"])
async def test_our_requests_go_back_the_way_the_call_came_if_its_contact_will_not_do(bench, contact, source):
    _, line = await bench.call(f"Contact: <sip:ann@{contact}>", source=source)
    await line.end(None)
    assert bench.hops[-1][1:3] == source


@on_bench()
async def test_over_tcp_a_request_is_sent_once(bench):
    _, line = await bench.call(phone=Phone(transport="TCP"))
    await line.end(None)
    await bench.wait(40)
    assert [message.method for message in bench.sent].count("BYE") == 1
    assert not bench.answerer.calls
