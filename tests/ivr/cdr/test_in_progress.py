import asyncio
import json
from dataclasses import replace
from unittest.mock import Mock

import pytest

from ivr.cdr.calls import LEASE_S
from ivr.cdr.speaker_assignments import Namings, SpeakerAssignment
from ivr.result import Result
from ivr.speakers import ConflictError, NotFoundError
from tests.support.records import begin_call, end_call
from tests.support.stores import travel


def test_a_call_is_in_progress_then_listens_and_each_revision_is_numbered(node):
    record = begin_call(node, "call-1", switch_id="pbx-1")
    assert (node.calls.find("pbx-1").state, node.calls.result("pbx-1")) == ("in_call", None)
    record.listening = True
    node.calls.note(record)
    assert (node.calls.find("pbx-1").state, node.calls.result("pbx-1")) == ("listening", None)
    accepted = Result("call-1", "pbx-1", "1001", "accept", plan="bank")
    for result in (accepted, accepted, replace(accepted, decision="reject")):
        node.calls.save(result, record)
        assert (node.calls.find("pbx-1").state, node.calls.result("pbx-1")) == ("listening", result)
    end_call(node, record, decision="reject")
    node.calls.begin(record)  # As a late write would.
    assert node.calls.find("call-1").state == "ended"
    events = [json.loads(webhook.body) for webhook in node.outbox.claim(10, 10)]
    assert sorted((event["sequence"], event["decision"]) for event in events) == [(1, "accept"), (2, "reject")]


def test_a_call_whose_node_stops_renewing_it_is_lost(open_node):
    holder, other = open_node(), open_node()
    begin_call(holder, "renewed")
    begin_call(holder, "dropped")
    travel(holder, LEASE_S - 1)
    holder.calls.renew(["renewed"])
    travel(other, LEASE_S + 1)
    assert [other.calls.find(name).state for name in ("renewed", "dropped")] == ["in_call", "lost"]
    with pytest.raises(ConflictError, match="no longer in progress"):
        other.calls.name_speaker("dropped", "1001", "key:desk")


def test_a_call_that_never_connects_leaves_no_record(node):
    begin_call(node, "call-1")
    node.calls.abandon("call-1", None)
    assert node.calls.find("call-1") is None


async def test_any_node_can_name_the_speaker_and_the_holder_asks_once_for_all_its_calls(open_node):
    holder, other = open_node(), open_node()
    record = begin_call(holder, "call-1", switch_id="pbx-1")
    begin_call(holder, "call-2")
    holder.calls.namings = asked = Mock(wraps=holder.calls.namings)
    namings, told = Namings(holder.calls), asyncio.Queue()
    with namings.following("call-1", told.put_nowait), namings.following("call-2", told.put_nowait):
        for speaker in ("1001", "1002"):
            assert other.calls.name_speaker("pbx-1", speaker, "key:desk") == "call-1"
            assert await told.get() == SpeakerAssignment(speaker, "key:desk")
    assert all(call.args == (["call-1", "call-2"],) for call in asked.call_args_list)
    assert other.audit.entries("1002")[0].detail == {"call_id": "call-1"}
    end_call(holder, record)
    with pytest.raises(ConflictError):
        other.calls.name_speaker("call-1", "1001", "key:desk")
    with pytest.raises(NotFoundError):
        other.calls.name_speaker("nobody", "1001", "key:desk")
