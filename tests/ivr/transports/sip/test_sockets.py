"""`listen` and `dial` on real sockets."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest

from engine.errors import InputError
from ivr.frames import SILENCE
from ivr.result import Result
from ivr.transports import sip
from ivr.transports.call_leg import CallInfo, CallRejectedError, HangupEvent
from ivr.transports.dial import dial
from ivr.transports.sip.message import MAX_MESSAGE_BYTES, Framer, parse
from tests.support.sip import Phone, Switchboard, description, end_in, keys_in, response, udp, until

INFO = CallInfo("sip", "17.3", "+15550100", "1000", "token", {"account_id": "0 0\u00e97"})
RESULT = Result("c1", "17.3", "ann smith", "reject", "voice", ("watch_list",), "sip:agents@pbx1", "my bank", "digits")


@asynccontextmanager
async def listening(host="127.0.0.1", **options):
    switchboard = Switchboard()
    server = await sip.listen(switchboard, host, 0, **options)
    try:
        yield switchboard, server.port
    finally:
        await server.close()


async def receive(opened, method):
    while True:
        data, source = await asyncio.wait_for(asyncio.get_running_loop().sock_recvfrom(opened, 9999), 20)
        if parse(data).method == method:
            return parse(data), source


async def read_message(reader, matches):
    framer = Framer()
    while data := await asyncio.wait_for(reader.read(9999), 20):
        for message in map(parse, framer.feed(data)):
            if matches(message):
                return message
    return None


async def is_closed(reader):
    try:
        return await asyncio.wait_for(reader.read(), 20) == b""
    except ConnectionResetError:
        return True


def open_files():
    return len(os.listdir("/dev/fd"))  # noqa: PTH208


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("transport", ["udp", "tcp"])
async def test_a_dialled_call_carries_its_info_keys_transfer_and_result(host, transport):
    try:
        udp(host).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    async with listening(host) as (switchboard, port):
        dialled = await sip.dial(f"sip:{'[::1]' if ':' in host else host}:{port};transport={transport}", INFO)
        (line,) = switchboard.lines
        assert line.info == INFO
        dialled.press("#")
        dialled.send(SILENCE)
        assert await until(lambda: keys_in(line.read())) == "#"
        assert await line.transfer(RESULT)
        await line.end(RESULT)
        assert end_in(dialled.read()) == HangupEvent(result=RESULT)
        await dialled.end(None)


async def test_a_dialled_call_takes_extra_headers():
    async with listening() as (switchboard, port):
        dialled = await dial(f"sip:1@127.0.0.1:{port}", INFO, headers={"X-Branch": "north", "User-to-User": "00c8"})
        await dialled.end(None)
        assert switchboard.infos[0].parameters["branch"] == "north"
        for headers in ({"X-A": "b\r\nVia: c"}, {"X A": "b"}, {"Call-Id": "b"}, {"i": "b"}):
            with pytest.raises(InputError, match="SIP header"):
                await dial(f"sip:1@127.0.0.1:{port}", INFO, headers=headers)


async def test_many_dialled_calls_share_their_signalling_and_leave_nothing_open():
    async with listening() as (switchboard, port):
        before = open_files()
        lines = await asyncio.gather(*(sip.dial(f"sip:1@127.0.0.1:{port}", INFO) for _ in range(100)))
        assert open_files() - before <= 2 * 100 + 2
        await asyncio.gather(*(line.end(None) for line in lines))
        assert [end_in(line.read()) for line in switchboard.lines] == [HangupEvent()] * 100
        assert open_files() <= before


@pytest.mark.parametrize("cause", ["busy", "unknown_number", "forbidden"])
async def test_a_refusal_reaches_the_dialler_with_its_cause(cause):
    async with listening() as (switchboard, port):
        switchboard.refusal, before = cause, open_files()
        with pytest.raises(CallRejectedError) as refused:
            await sip.dial(f"sip:1@127.0.0.1:{port}", INFO)
        assert refused.value.cause == cause
        assert open_files() <= before


async def test_a_dialler_that_gives_up_cancels_and_hangs_up_on_a_200_that_crosses():
    with udp() as far:
        dialling = asyncio.create_task(sip.dial(f"sip:1@127.0.0.1:{far.getsockname()[1]}", INFO))
        invite, source = await receive(far, "INVITE")
        dialling.cancel()
        cancel, _ = await receive(far, "CANCEL")
        far.sendto(response(invite, 200, "Content-Type: application/sdp", body=description(9), tag="far"), source)
        ack, bye = (await receive(far, "ACK"))[0], (await receive(far, "BYE"))[0]
        assert (cancel.via.branch, ack.cseq, bye.to_tag) == (invite.via.branch, invite.cseq, "far")
        await asyncio.wait([dialling])


async def test_a_dialler_repeats_its_invite_and_answers_each_200_with_an_ack():
    with udp() as far:
        dialling = asyncio.create_task(sip.dial(f"sip:1@127.0.0.1:{far.getsockname()[1]}", INFO))
        invite, source = await receive(far, "INVITE")
        assert (await receive(far, "INVITE"))[0] == invite
        answer = description(far.getsockname()[1])
        for _ in range(2):
            far.sendto(response(invite, 200, "Content-Type: application/sdp", body=answer, tag="far"), source)
            assert (await receive(far, "ACK"))[0].to_tag == "far"
        ending = asyncio.create_task((await dialling).end(None))
        far.sendto(response((await receive(far, "BYE"))[0], 200), source)
        await ending


async def test_a_target_that_says_nothing_or_takes_no_connection_is_a_refusal():
    with udp() as silent:
        url = f"sip:1@127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(CallRejectedError, match="no answer"):
            await sip.dial(url, INFO, answer_timeout_s=0.05)
        with pytest.raises(CallRejectedError, match="no connection"):
            await sip.dial(url + ";transport=tcp", INFO)


@pytest.mark.parametrize("url", ["sip:", "sips:a@127.0.0.1", "sip:127.0.0.1;transport=tls", "sip:127.0.0.1:99999"])
async def test_a_target_that_is_no_sip_address_is_bad_input(url):
    with pytest.raises(InputError, match="not a SIP address"):
        await sip.dial(url, INFO)


async def test_off_loopback_we_do_not_listen_without_an_allow_list():
    with pytest.raises(InputError, match="needs an allow-list"):
        await sip.listen(Switchboard(), "0.0.0.0", 0)


async def test_the_advertised_address_is_in_contact_and_sdp():
    async with listening(advertise="127.0.0.77") as (_, port):
        with udp() as far:
            phone = Phone(far.getsockname())
            far.sendto(phone.request("INVITE", body=description(far.getsockname()[1])), ("127.0.0.1", port))
            await receive(far, "INVITE")
            answer, source = await receive(far, "INVITE")
            phone.to_tag = answer.to_tag
            far.sendto(phone.request("BYE"), source)
            await receive(far, "BYE")
    assert answer.header("contact") == f"<sip:ivr@127.0.0.77:{port}>"
    assert b"c=IN IP4 127.0.0.77\r\n" in answer.body


async def test_tcp_from_outside_the_allow_list_is_closed():
    async with listening(allow=["127.0.0.2"]) as (_, port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        assert await is_closed(reader)
        writer.close()


async def test_tcp_answers_a_keep_alive_and_is_closed_at_a_message_that_is_too_large():
    async with listening() as (_, port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"\r\n\r\n")
        assert await reader.readexactly(2) == b"\r\n"
        writer.write(Phone(transport="TCP").request("INVITE", body="x" * MAX_MESSAGE_BYTES)[:900])
        assert await is_closed(reader)
        writer.close()


async def test_a_tcp_peer_that_never_reads_is_dropped():
    async with listening() as (_, port):
        _, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.transport.pause_reading()
        probe = Phone(transport="TCP").request("OPTIONS", "Via: SIP/2.0/UDP a;x=" + "x" * 15000)

        async def flood():
            for _ in range(10_000):
                writer.write(probe)
                await writer.drain()

        with pytest.raises(ConnectionError):
            await flood()
        writer.close()


async def test_a_call_outlives_its_tcp_connection_and_our_bye_opens_another():
    connections = asyncio.Queue()
    switch = await asyncio.start_server(lambda *ends: connections.put_nowait(ends), "127.0.0.1", 0)
    async with listening() as (switchboard, port):
        phone = Phone(switch.sockets[0].getsockname(), "TCP")
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(phone.request("INVITE", body=description(9)))
        phone.to_tag = (await read_message(reader, lambda message: message.status == 200)).to_tag
        writer.write(phone.request("ACK"))
        writer.write_eof()
        await reader.read()
        writer.close()
        ending = asyncio.create_task(switchboard.lines[0].end(RESULT))
        reader, writer = await asyncio.wait_for(connections.get(), 20)
        bye = await read_message(reader, lambda message: message.method == "BYE")
        writer.write(response(bye, 200))
        await ending
        assert bye.header("x-ivr-decision") == "reject"
        writer.close()
    switch.close()
