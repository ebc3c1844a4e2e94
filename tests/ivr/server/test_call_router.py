import asyncio

from ivr.dialplan.call.services import Services
from ivr.dialplan.plan_set import PlanSet
from ivr.prompts import Prompts
from ivr.result import Result
from ivr.server.admission import AdmissionController
from ivr.server.call_router import CallRouter
from ivr.transports.call_leg import CallInfo


async def test_an_earlier_accept_cannot_be_read_once_a_call_with_its_switch_id_is_let_in(node):
    node.calls.save(Result("first", "pbx-1", "1001", "accept"))
    prompts = Prompts()
    switchboard = CallRouter(PlanSet(["listen"], prompts), Services(node, prompts), AdmissionController(10, 10))
    ticket = await switchboard.admit(CallInfo("sip", "pbx-1"))
    assert await switchboard.result_of("pbx-1") is None
    node.calls.save(Result(ticket.call_id, "pbx-1", "1002", "reject"))
    assert (await switchboard.result_of("pbx-1")).speaker == "1002"


async def test_a_call_is_listed_and_renewed_from_its_admission_until_it_fails_to_connect(node):
    prompts = Prompts()
    switchboard = CallRouter(PlanSet(["listen"], prompts), Services(node, prompts), AdmissionController(10, 10))
    ticket = await switchboard.admit(CallInfo("sip", "pbx-1", "5550100", "200"))
    record = node.history.record("pbx-1")
    assert (record.state, record.caller, record.plan) == ("in_call", "5550100", "listen")
    assert switchboard.in_progress == {record.call_id}
    ticket.cancel()
    await asyncio.wait(switchboard._calls)
    assert not switchboard.in_progress
    assert (node.calls.find("pbx-1"), switchboard.admission.calls) == (None, 0)
