import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from uuid import uuid4

from ivr.cdr.calls import FOLLOWED_S, MAX_MISSES
from ivr.result import Result
from ivr.speakers import Proof
from ivr.store import tables
from tests.support.records import begin_call
from tests.support.stores import rows_of, travel

RESULT = Result(
    "call-1", "pbx/1@host", "007", "accept", None, ("watch_list",), "sip:agents@pbx.example", "bank", "free"
)


def test_a_token_works_once_on_whichever_node_gets_it_first(open_node):
    nodes = open_node(), open_node()
    order = nodes[0].calls.order("bank", {"pin": "918273"}, "pbx-1", actor="key:pbx", proven="1001")
    assert b"918273" not in rows_of(nodes[0], tables.orders)[0].content
    with ThreadPoolExecutor(8) as pool:
        claims = list(pool.map(lambda n: nodes[n % 2].calls.claim(order.call_id.upper()), range(8)))
    assert [claim for claim in claims if claim] == [order]
    assert order.proof == Proof("api", "1001", "key:pbx")
    assert nodes[1].calls.was_ordered(order.call_id)
    assert not nodes[1].calls.was_ordered(str(uuid4()))


def test_a_token_expires(node):
    order = node.calls.order(None, {}, None, actor="tests")
    travel(node, 301)
    assert node.calls.claim(order.call_id) is None
    assert node.calls.was_ordered(order.call_id)


def test_a_token_that_is_given_back_works_once_more_on_any_node_and_lives_no_longer(open_node):
    nodes = open_node(), open_node()
    order = nodes[0].calls.order("bank", {"pin": "918273"}, "pbx-1", actor="key:pbx", proven="1001")
    travel(nodes[0], 200)
    nodes[0].calls.abandon(order.call_id, nodes[0].calls.claim(order.call_id))
    again = nodes[1].calls.claim(order.call_id)
    assert again == replace(order, misses=1)
    assert nodes[0].calls.claim(order.call_id) is None
    nodes[0].calls.abandon(order.call_id, again)
    travel(nodes[0], 301)
    assert nodes[0].calls.claim(order.call_id) is None


def test_a_token_is_not_given_back_for_ever(node):
    token = node.calls.order(None, {}, None, actor="tests").call_id
    for _ in range(1 + MAX_MISSES):
        node.calls.abandon(token, node.calls.claim(token))
    assert node.calls.claim(token) is None


def test_a_token_tells_how_its_order_stands_and_for_a_while_how_the_call_went(node):
    token, unused = (node.calls.order(None, {}, None, actor="tests").call_id for _ in range(2))
    assert node.calls.progress(token) == ("waiting", None)
    node.calls.claim(token)
    assert node.calls.progress(token) == ("in_call", None)
    node.calls.save(result := replace(RESULT, call_id=token))
    assert node.calls.progress(token.upper()) == ("used", result)
    node.calls.save(RESULT)
    assert node.calls.progress(RESULT.call_id) == node.calls.progress(RESULT.switch_id) == ("unknown", None)
    travel(node, 301 + FOLLOWED_S)
    assert [node.calls.progress(one) for one in (token, unused)] == [("used", None), ("expired", None)]


def test_any_node_finds_a_result_by_either_id_and_ours_comes_first(open_node):
    first, second = open_node(), open_node()
    first.calls.save(RESULT)
    first.calls.save(Result("call-2", "call-1", "666", "reject"))
    assert second.calls.result("call-1") == second.calls.result("pbx/1@host") == RESULT
    assert second.calls.result("%") is None
    first.calls.save(replace(RESULT, call_id="call-3", decision="reject"))
    assert second.calls.result("pbx/1@host").call_id == "call-3"


def test_a_result_that_is_saved_again_is_sent_again_only_if_it_changed(node):
    for result in (RESULT, RESULT, replace(RESULT, transfer=None)):
        node.calls.save(result)
    events = [json.loads(webhook.body) for webhook in node.outbox.claim(10, 10)]
    assert sorted(str(event["transfer"]) for event in events) == ["None", RESULT.transfer]
    assert events[0].items() >= {"event": "call.result", "speaker": "007", "flags": ["watch_list"]}.items()
    assert (events[0]["plan"], events[0]["mode"]) == ("bank", "free")


def test_no_switch_id_can_cost_a_call_its_result(node):
    for number, switch_id in enumerate(["a\0b", "\udcff", "".join(map(chr, range(0x10000, 0x12000))), "'--"]):
        node.calls.save(Result(str(number), switch_id, decision="reject"))
        assert node.calls.result(switch_id).call_id == str(number)


def test_a_switch_id_means_the_latest_call_to_begin_even_if_an_earlier_one_ends_later(open_node):
    first, second = open_node(), open_node()
    begin_call(first, "call-1", switch_id=RESULT.switch_id)
    begin_call(second, "call-2", switch_id=RESULT.switch_id)
    first.calls.save(RESULT)
    assert first.calls.result(RESULT.switch_id) is None
    second.calls.save(replace(RESULT, call_id="call-2"))
    assert first.calls.result(RESULT.switch_id).call_id == "call-2"
    first.calls.order(None, {}, RESULT.switch_id, actor="tests")
    assert (first.calls.result(RESULT.switch_id), first.calls.result("call-1")) == (None, RESULT)
