"""Setting up a call, in virtual time and with no signalling socket."""

import pytest

from ivr.frames import SILENCE
from ivr.transports.call_leg import CallInfo, HangupEvent
from ivr.transports.sip.message import MAX_MESSAGE_BYTES
from tests.support.sip import (
    MULTIPART,
    Phone,
    description,
    drain,
    end_in,
    media_port,
    multipart,
    on_bench,
    response,
    udp,
)

TOKEN = "0b9f3c1e-5d5a-4c57-9f1e-3a8f6f1f2b10"


@on_bench()
async def test_a_call_brings_its_numbers_and_x_headers(bench):
    phone, line = await bench.call("X-Account-Id: 007", "x-note: a%20b", "X-Twice: 1", "X-Twice: 2", "Subject: no")
    parameters = {"account_id": "007", "note": "a b", "twice": "1,2"}
    assert line.info == CallInfo("sip", phone.call_id, "+15550100", "1000", None, parameters)


@on_bench()
async def test_a_token_comes_in_a_header_or_as_the_number(bench):
    _, line = await bench.call(f"X-IVR-Token: {TOKEN}", "X-IVR-Switch-Id: 17.3")
    assert (line.info.token, line.info.dialled, line.info.switch_id, line.info.parameters) == (
        TOKEN,
        "1000",
        "17.3",
        {},
    )
    _, line = await bench.call(phone=Phone(uri=f"sip:{TOKEN}@127.0.0.1"))
    assert (line.info.token, line.info.dialled) == (TOKEN, "")


@on_bench(strict=False)
async def test_messages_as_switches_really_write_them_are_read(bench):
    invite = (
        b"INVITE sip:*12#;phone-context=x@ivr1:5060;user=phone SIP/2.0\r\n"
        b"v: SIP/2.0/UDP pbx_1:5080;branch=z9hG4bKa;received=::1 ,\r\n SIP/2.0/TCP [::1];branch=z9hG4bKb\r\n"
        b'f: "M\xfcller; <Ann>;tag=x" <tel:+4930123;x=1>;tag=ann\r\n'
        b"t: sip:12@ivr1\r\ni: a@b\r\nCSEQ  : 1\tINVITE\r\nc: Application/SDP; charset=utf-8\r\n\r\n"
    )
    answer = (await bench.tell(invite + bench.offer.replace("\r\n", "\n").encode()))[-1]
    assert (answer.status, answer.from_tag, len(answer.items("via"))) == (200, "ann", 2)
    assert (bench.switchboard.infos[0].caller, bench.switchboard.infos[0].dialled) == ("+4930123", "*12#")


@on_bench()
async def test_a_repeated_invite_is_the_same_call(bench):
    bench.switchboard.gate.clear()
    invite = Phone().request("INVITE", body=bench.offer)
    assert [await bench.status(invite) for _ in range(2)] == [100, 100]
    bench.switchboard.gate.set()
    answers = await bench.wait(0.1)
    assert await bench.tell(invite) == answers
    assert len(bench.switchboard.infos) == len(bench.switchboard.lines) == 1


@on_bench()
async def test_an_invite_that_reaches_us_by_two_paths_is_one_call(bench):
    phone, _ = await bench.call()
    phone.to_tag = ""
    assert await bench.status(phone.request("INVITE", body=bench.offer, cseq=1)) == 482


@on_bench()
async def test_our_200_is_repeated_until_the_ack(bench):
    phone, _ = await bench.call(ack=False)
    assert await bench.wait(12) == [phone.answer] * 5
    assert bench.times_s[2:] == pytest.approx([0.5, 1.5, 3.5, 7.5, 11.5])
    await bench.tell(phone.request("ACK"))
    assert not await bench.wait(60)


@on_bench()
async def test_with_no_ack_the_call_ends(bench):
    _, line = await bench.call(ack=False)
    assert (await bench.wait(32.1))[-1].method == "BYE"
    assert end_in(line.read()) == HangupEvent("timeout")


@on_bench()
async def test_cancel_before_the_answer_gives_the_place_back(bench):
    bench.switchboard.gate.clear()
    phone = Phone()
    await bench.tell(phone.request("INVITE", body=bench.offer, branch="z9hG4bKi"))
    replies = await bench.tell(phone.request("CANCEL", branch="z9hG4bKi"))
    assert [(reply.method, reply.status) for reply in replies] == [("CANCEL", 200), ("INVITE", 487)]
    bench.switchboard.gate.set()
    assert await bench.wait(0.6) == replies[1:]
    await bench.tell(phone.request("ACK", branch="z9hG4bKi"))
    assert not await bench.wait(60)
    assert (bench.switchboard.cancelled, bench.switchboard.lines) == (1, [])


@on_bench()
async def test_a_cancel_that_crosses_our_200_changes_nothing(bench):
    phone = Phone()
    await bench.tell(phone.request("INVITE", body=bench.offer, branch="z9hG4bKi"))
    replies = await bench.tell(phone.request("CANCEL", branch="z9hG4bKi"))
    assert [(reply.method, reply.status) for reply in replies] == [("CANCEL", 200)]
    assert not end_in(bench.switchboard.lines[0].read())


@on_bench()
async def test_when_full_or_draining_probes_and_calls_get_503_and_calls_in_progress_go_on(bench):
    phone, _ = await bench.call()
    assert await bench.status(Phone().request("OPTIONS")) == 200
    bench.switchboard.room = False
    assert await bench.status(Phone().request("OPTIONS")) == 503
    assert await bench.status(Phone().request("INVITE", body=bench.offer)) == 503
    assert await bench.status(phone.request("OPTIONS")) == 200
    assert len(bench.switchboard.infos) == 1


@pytest.mark.parametrize(
    ("refusal", "status"), [("busy", 503), ("unknown_number", 404), ("forbidden", 403), (RuntimeError(), 503)]
)
@on_bench()
async def test_the_servers_refusals_have_their_statuses(bench, refusal, status):
    bench.switchboard.refusal = refusal
    assert await bench.status(Phone().request("INVITE", body=bench.offer)) == status


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (Phone().request("INVITE", body=description(9, protocol="RTP/SAVP")), 488),
        (Phone().request("INVITE", body=description(9, protocol="UDP/TLS/RTP/SAVPF")), 488),
        (Phone().request("INVITE", body=description(9, formats="18 101")), 488),
        (Phone().request("INVITE", body=description(9, formats="0", extra=["a=rtpmap:0 PCMU/16000"])), 488),
        (Phone().request("INVITE", body=description(70000)), 488),
        (Phone().request("INVITE", body="hello", kind="text/plain"), 415),
        (Phone().request("INVITE", "Require: 100rel, precondition", body=description(9)), 420),
        (Phone().request("INVITE", body=multipart(("application/isup", "\x01")), kind=MULTIPART), 415),
        (Phone(uri="sips:1000@127.0.0.1").request("INVITE", body=description(9)), 416),
        (Phone().request("INVITE", body=description(9))[:-9], 400),
        (Phone().request("INVITE", "X-Pad: " + "x" * MAX_MESSAGE_BYTES), 513),
        (Phone().request("INVITE", "Record-Route: <no route>", body=description(9)), 400),
        (Phone().request("INVITE", "X-IVR-Switch-Id: " + "7" * 256, body=description(9)), 400),
        (Phone().request("REGISTER"), 405),
        (Phone().request("REFER", "Refer-To: <sip:a@b>"), 405),
        (Phone().request("BYE"), 481),
        (Phone().request("CANCEL"), 481),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
@on_bench()
async def test_what_we_cannot_honour_is_refused_before_it_costs_anything(bench, data, status):
    assert await bench.status(data) == status
    assert not bench.switchboard.infos


@on_bench(allow=["127.0.0.1"])
async def test_a_peer_outside_the_allow_list_can_neither_call_nor_end_a_call(bench):
    phone, line = await bench.call()
    for request in (Phone().request("INVITE", body=bench.offer), Phone().request("OPTIONS"), phone.request("BYE")):
        assert await bench.status(request, source=("127.0.0.9", 5080)) == 403
    assert not await bench.wait(10)
    assert len(bench.switchboard.infos) == 1
    assert not end_in(line.read())


@on_bench()
async def test_the_answer_follows_the_offers_codec_and_event_type_and_declines_the_rest(bench):
    port = bench.media.getsockname()[1]
    secure = description(9, protocol="RTP/SAVP")
    plain = f"m=audio {port} RTP/AVP 9 8 0 97 96\r\na=rtpmap:97 telephone-event/16000\r\n"
    phone, line = await bench.call(body=secure + plain + "a=rtpmap:96 telephone-event/8000\r\nm=video 9 RTP/AVP 31\r\n")
    offered = [row.split(" ", 2) for row in phone.answer.body.decode().splitlines() if row.startswith("m=")]
    assert [(kind, port == "0", rest) for kind, port, rest in offered] == [
        ("m=audio", True, "RTP/SAVP 0"),
        ("m=audio", False, "RTP/AVP 8 96"),
        ("m=video", True, "RTP/AVP 31"),
    ]
    line.send(SILENCE)
    (packet,) = drain(bench.media)
    assert (packet[1] & 0x7F, packet[12:]) == (8, SILENCE.alaw)


@pytest.mark.parametrize(
    "bend",
    [
        pytest.param(lambda body: body, id="by the book"),
        pytest.param(lambda body: body.replace("\r\n", "\n"), id="bare line feeds"),
        pytest.param(lambda body: "A preamble.\r\n" + body.removesuffix("--b--\r\n"), id="no last boundary"),
        pytest.param(lambda body: body.replace("Type: application/sdp", "TYPE :\r\n Application/SDP"), id="folded"),
        pytest.param(
            lambda body: multipart(("multipart/alternative;boundary=c", body.replace("--b", "--c"))), id="nested"
        ),
    ],
)
@on_bench()
async def test_an_offer_is_found_in_a_multipart_body(bench, bend):
    body = multipart(("application/isup", "\x01"), ("application/sdp", bench.offer))
    _, line = await bench.call(body=bend(body), kind=MULTIPART)
    line.send(SILENCE)
    assert drain(bench.media)


@pytest.mark.parametrize("wrapped", [False, True])
@on_bench()
async def test_a_body_of_nothing_but_optional_isup_is_no_offer(bench, wrapped):
    optional = "Content-Disposition: signal; Handling=Optional"
    if wrapped:
        body = multipart((f"application/isup\r\n{optional}", "\x01"))
        phone, _ = await bench.call(body=body, kind=MULTIPART, ack=False)
    else:
        phone, _ = await bench.call(optional, body="\x01", kind="application/isup", ack=False)
    await bench.tell(phone.request("ACK", body=bench.offer))
    assert bench.switchboard.lines


@on_bench()
async def test_a_media_line_with_no_format_is_declined(bench):
    phone, _ = await bench.call(body=bench.offer + "m=application 9 TCP/MRCPv2\r\n")
    assert phone.answer.body.endswith(b"m=application 0 TCP/MRCPv2 0\r\n")


@on_bench()
async def test_a_caller_that_requires_100rel_gets_no_response_that_it_would_have_to_acknowledge(bench):
    phone, _ = await bench.call("Require: 100REL")
    assert [message.status for message in bench.sent] == [100, 200]
    assert await bench.status(phone.request("PRACK", "RAck: 1 1 INVITE")) == 481


@on_bench()
async def test_with_no_offer_we_make_one_and_the_call_starts_with_the_ack(bench):
    phone, line = await bench.call(body="", ack=False)
    assert b"RTP/AVP 0 8 9 101" in phone.answer.body
    assert line is None
    await bench.tell(phone.request("ACK", body=description(bench.media.getsockname()[1], formats="8")))
    bench.switchboard.lines[0].send(SILENCE)
    assert drain(bench.media)[0][12:] == SILENCE.alaw


@on_bench()
async def test_an_ack_with_no_usable_answer_ends_the_call(bench):
    phone, _ = await bench.call(body="", ack=False)
    (bye,) = await bench.tell(phone.request("ACK", body=description(9, formats="18")))
    await bench.tell(response(bye, 200))
    assert (bye.method, bench.switchboard.cancelled, bench.switchboard.lines) == ("BYE", 1, [])
    assert not bench.answerer.calls


@on_bench(rtp_ports=range(9701, 9706))
async def test_rtp_keeps_to_the_free_even_ports_of_its_range_and_503_follows_the_last(bench):
    with udp(port=9702):
        phone, _ = await bench.call()
        assert media_port(phone.answer) == 9704
        assert await bench.status(Phone().request("INVITE", body=bench.offer)) == 503
        assert bench.switchboard.cancelled == 1
        await bench.tell(phone.request("BYE"))
        assert media_port((await bench.call())[0].answer) == 9704


@on_bench()
async def test_responses_go_to_the_host_that_asked_and_with_rport_to_its_port(bench):
    request = Phone(("127.0.0.8", 5080)).request("OPTIONS")
    (reply,) = await bench.tell(request, source=("127.0.0.2", 40000))
    await bench.tell(request.replace(b";rport", b""), source=("127.0.0.2", 40000))
    assert reply.header("via").endswith(";rport=40000;received=127.0.0.2")
    assert [hop[1:3] for hop in bench.hops] == [("127.0.0.2", 40000), ("127.0.0.2", 5080)]
