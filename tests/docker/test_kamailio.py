"""The shipped Kamailio configuration in front of two SIP listeners."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from ivr.frames import SILENCE
from ivr.result import Result
from ivr.transports import sip
from ivr.transports.call_leg import CallInfo, CallRejectedError, HangupEvent
from tests.support.compose import Compose
from tests.support.sip import Switchboard, end_in, keys_in, until
from tests.support.subprocesses import wait_for

RESULT = Result("c1", speaker="007", decision="accept", transfer="sip:agents@pbx.example")


@pytest.fixture
async def proxied(tmp_path):
    compose = Compose(IVR_SWITCHES="127.0.0.1/32")
    nodes = [Switchboard(), Switchboard()]
    allow = compose.service("node1")[1]["IVR_ALLOW"].split(",")
    async with AsyncExitStack() as stack:
        for node, port in zip(nodes, (5071, 5072), strict=True):
            node.listening = await sip.listen(node, compose.address, port, allow=allow)
            stack.push_async_callback(node.listening.close)
        await asyncio.to_thread(stack.enter_context, compose.kamailio(tmp_path))

        async def dial(transport="udp"):
            line = await sip.dial(f"sip:1000@{compose.address};transport={transport}", CallInfo("sip"))
            stack.push_async_callback(line.end, None)
            return line

        yield compose, nodes, dial


@pytest.mark.parametrize("transport", ["udp", "tcp"])
async def test_keys_transfer_result_and_either_sides_hang_up_pass_through(proxied, transport):
    _, nodes, dial = proxied
    dialled = await dial(transport)
    (line,) = nodes[0].lines + nodes[1].lines
    assert line.dialog.routes
    dialled.press("5")
    dialled.send(SILENCE)
    assert await until(lambda: keys_in(line.read())) == "5"
    assert await line.transfer(RESULT)
    await line.end(RESULT)
    assert await until(lambda: end_in(dialled.read())) == HangupEvent(result=RESULT)

    await (await dial(transport)).end(None)
    (second,) = {*nodes[0].lines, *nodes[1].lines} - {line}
    assert await until(lambda: end_in(second.read())) == HangupEvent()


async def test_calls_are_shared_then_pass_over_a_full_node_and_are_busy_when_both_are(proxied):
    compose, nodes, dial = proxied
    for _ in range(4):
        await dial()
    assert [len(node.lines) for node in nodes] == [2, 2]
    nodes[0].room = False
    for _ in range(4):
        await dial()
    assert [len(node.lines) for node in nodes] == [2, 6]
    nodes[1].room = False
    with pytest.raises(CallRejectedError, match="busy"):
        await dial()
    await asyncio.to_thread(wait_for, lambda: compose.probe() == 503)
    nodes[0].room = True
    await asyncio.to_thread(wait_for, lambda: compose.probe() == 200)
    await dial()
    assert len(nodes[0].lines) == 3


async def test_a_call_sent_to_a_dead_node_is_answered_by_the_other(proxied):
    _, nodes, dial = proxied
    await nodes[0].listening.close()
    await asyncio.gather(dial(), dial())
    assert len(nodes[1].lines) == 2


async def test_a_stranger_cannot_reach_the_nodes_through_the_proxy(proxied):
    compose, _, _ = proxied
    assert await asyncio.to_thread(wait_for, lambda: compose.probe("127.0.0.9")) == 403
