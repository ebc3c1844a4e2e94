"""Damaged SIP, SDP and RTP get a clean refusal, and another call does not notice."""

import asyncio
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from ivr.frames import SILENCE, decode_ulaw
from ivr.transports.sip.message import MAX_MESSAGE_BYTES, Framer, SipParseError
from tests.support.sip import Phone, drain, end_in, event, rtp, run_on_bench

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
SPLINTERS = [b"\r\n", b"\n", b"\r\n\r\n", b"\0", b'"', b"<", b">", b";", b",", b":", b"%", b"\\", b"\xff", b"-1", b" "]
SPLINTERS += [b"9" * 5000, b'"<' * 3000, "²٣".encode(), b"99999", b"[", b"@", b"m=audio 1", b";tag=", b"\xe2\x80\xa8"]
damage = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 12), st.sampled_from(SPLINTERS) | st.binary(max_size=6)),
    min_size=1,
    max_size=4,
)


def damaged(data, edits):
    for place, length, splinter in edits:
        at = place * 7919 % (len(data) + 1)
        data = data[:at] + splinter + data[at + length :]
    return data


def beside_another_call(harm):
    async def test(bench):
        bystander, line = await bench.call()
        await harm(bench)
        await asyncio.sleep(0.02)
        drain(bench.media)
        bench.media.sendto(rtp(1, 0, b"\x11" * 160), bystander.rtp_address)
        assert line.read() == [decode_ulaw(b"\x11" * 160)]
        line.send(SILENCE)
        assert len(drain(bench.media)) == 1
        assert await bench.status(bystander.request("BYE")) == 200
        await bench.call()
        for other in bench.switchboard.lines:
            await other.end(None)
        await asyncio.sleep(100)
        assert not bench.answerer.calls

    run_on_bench(test, strict=False)


@seeded
@given(damage)
def test_a_damaged_invite(edits):
    async def harm(bench):
        headers = "Record-Route: <sip:127.0.0.1:5080;lr>", "X-Account: 7", "Supported: timer", "Session-Expires: 90"
        replies = await bench.tell(damaged(Phone().request("INVITE", *headers, body=bench.offer), edits))
        assert all(reply.status in (100, 200, 513) or 400 <= reply.status < 500 for reply in replies)

    beside_another_call(harm)


@seeded
@given(damage, st.sampled_from(["INVITE", "UPDATE", "INFO", "NOTIFY", "BYE", "CANCEL", "ACK"]))
def test_a_damaged_request_in_a_call(edits, method):
    async def harm(bench):
        phone, line = await bench.call()
        body, kind = ("Signal=1", "application/dtmf-relay") if method == "INFO" else (bench.offer, "application/sdp")
        await bench.tell(damaged(phone.request(method, body=body, kind=kind), edits))
        assert method == "BYE" or not end_in(line.read())

    beside_another_call(harm)


@seeded
@given(damage, st.booleans())
def test_a_damaged_offer(edits, multipart):
    async def harm(bench):
        body, kind = bench.offer, "application/sdp"
        if multipart:
            body, kind = f"--b\r\nContent-Type: {kind}\r\n\r\n{body}\r\n--b--\r\n", "multipart/mixed;boundary=b"
        invite = Phone().request("INVITE", body=damaged(body.encode(), edits).decode(errors="replace"), kind=kind)
        assert await bench.status(invite) in (200, 415, 488, 513)

    beside_another_call(harm)


@seeded
@given(st.lists(st.tuples(st.booleans(), st.just([]) | damage, st.integers(0, 200)), max_size=25))
def test_damaged_rtp(packets):
    async def harm(bench):
        phone, line = await bench.call()
        frames = []
        for n, (is_key, edits, cut) in enumerate(packets):
            packet = rtp(n, 160 * n, event(1, 160), payload_type=101) if is_key else rtp(n, 160 * n, bytes(160))
            header = damaged(packet[:14], edits)
            bench.media.sendto((header + packet[14:])[: cut or None], phone.rtp_address)
            frames += line.read()
            await asyncio.sleep(0.002)
        assert not end_in(frames)
        assert {len(frame) for frame in frames if isinstance(frame, bytes)} <= {320}
        assert len(frames) <= 60 + 2 * len(packets)

    beside_another_call(harm)


@seeded
@given(st.lists(st.integers(1, 400), min_size=1))
def test_a_stream_cut_anywhere_gives_the_same_messages(sizes):
    messages = [Phone().request("INVITE", body="v=0\r\n\r\nl: 5"), Phone().request("BYE"), Phone().request("ACK")]
    stream, framer, found = b"\r\n\r\n".join(messages), Framer(), []
    for size in [*sizes, len(stream)]:
        found += framer.feed(stream[:size])
        stream = stream[size:]
    assert found == messages


@seeded
@given(damage)
def test_a_damaged_stream_holds_no_more_than_one_message(edits):
    framer, held = Framer(), 0
    with suppress(SipParseError):
        for data in [damaged(Phone().request("INVITE", body="v=0"), edits), *[b"x" * 4000] * 9]:
            held += len(data) - sum(map(len, framer.feed(data)))
    assert held <= MAX_MESSAGE_BYTES + 100
