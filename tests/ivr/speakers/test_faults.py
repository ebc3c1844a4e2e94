"""What is left after the store fails, a wait runs out, a model is slow to load, or stored bytes are damaged."""

import asyncio
import threading
from contextlib import contextmanager

import pytest

from engine import Policy, Site
from engine.deciding.verdict import Verdict
from engine.errors import InputError
from engine.voices.site_config import CalibrationOverride
from ivr.demo.voices import ALICE, BOB
from ivr.dialplan.call import threads
from ivr.dialplan.plan_set import PlanSet
from ivr.prompts import Prompts
from ivr.result import Result
from ivr.speakers import StoreError
from ivr.store import tables
from tests.support.answers import takes_of
from tests.support.records import begin_call
from tests.support.stores import answer_of, begin, database_of, decide, enrol, rows_of, sealed_of, travel


@contextmanager
def store_down(node):
    def refuse(**_):
        raise StoreError("down")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database_of(node), "write", refuse)
        yield


@pytest.mark.parametrize("upkeep", [True, False], ids=["by upkeep", "by the next call"])
def test_attempts_that_the_store_could_not_end_are_given_back_when_it_returns(node, upkeep):
    enrol(node, "1001")
    attempts = [begin(node, "1001") for _ in range(5)]
    with store_down(node):
        for attempt in attempts:
            with pytest.raises(StoreError):
                node.attempts.finish(attempt, Verdict("accept"))
        with pytest.raises(StoreError):
            node.upkeep()
    if upkeep:
        node.upkeep()
        assert rows_of(node, tables.lockouts) == []
    assert decide(node, "1001") == "accept"
    assert [entry.detail["reason"] for entry in node.audit.entries("1001", "verified")] == [None] + ["store"] * 5


def test_a_switch_id_means_the_new_call_even_if_the_store_was_down_as_it_began(node):
    node.calls.save(Result("first", "pbx-1", "1001", "accept"))
    with store_down(node):
        begin_call(node, "second", switch_id="pbx-1")
    assert node.calls.result("pbx-1") is None


async def test_an_enrolment_whose_wait_has_run_out_is_never_committed(node, monkeypatch):
    go_on, ended = threading.Event(), threading.Event()

    def slow_enrolment():
        go_on.wait(60)
        try:
            enrol(node, "1001")
        finally:
            ended.set()

    monkeypatch.setattr(threads, "STORE_TIMEOUT_S", 0.5)
    with pytest.raises(TimeoutError):
        await threads.with_model(slow_enrolment)
    go_on.set()
    assert await asyncio.to_thread(ended.wait, 120)
    assert node.status("1001") == "not_enrolled"


async def test_calls_that_wait_for_a_model_hold_up_no_work_on_the_store(node, monkeypatch):
    go_on, load = threading.Event(), node._models.load
    monkeypatch.setattr(node._models, "load", lambda site: go_on.wait(120) and load(site))
    monkeypatch.setattr(threads, "STORE_TIMEOUT_S", 60)
    calls = [threads.with_model(node.attempts.prepare, "1001", Policy(), actor="tests") for _ in range(40)]
    waiting = asyncio.gather(*calls)
    await asyncio.sleep(0)
    try:
        await threads.off_loop(node.calls.save, Result("call-1"))
        assert (node.calls.result("call-1"), waiting.done()) == (Result("call-1"), False)
    finally:
        go_on.set()
        await waiting


def test_a_plan_and_a_calibration_that_cannot_keep_its_rate_are_never_served_together(node, tmp_path):
    path = tmp_path / "strict.yaml"
    path.write_text("steps: {a: {listen: {speaker: '1', false_accept_rate: 0.005}, next: {else: b}}, b: hangup}")
    refit = CalibrationOverride(model_id=node.engine.model_id, scale=1, offset=0, thresholds=[(0.01, 4.0), (0.1, 2.0)])
    site = Site(system="default", refit=refit)
    node.served_rates.announce(PlanSet([path], Prompts(), node.lowest_rate).rates)
    with pytest.raises(InputError, match=r"'strict' is being served at a false-accept rate of 0\.005"):
        node.model_selector.switch_model(site, "tests")
    travel(node, 61)
    node.model_selector.switch_model(site, "tests")
    with pytest.raises(InputError, match=r"strict\.yaml:1: .* down to 0\.01, not 0\.005"):
        PlanSet([path], Prompts(), node.lowest_rate)


def damage(node, name, prefix):
    for slot, content in sealed_of(node, name).items():
        if slot.startswith(prefix):
            flipped = content[:-1] + bytes([content[-1] ^ 1])
            with database_of(node).write() as connection:
                connection.execute(
                    tables.sealed.update().where(tables.sealed.c.content == content).values(content=flipped)
                )


def test_a_damaged_voiceprint_is_rebuilt_from_the_speech(open_node):
    office = open_node()
    enrol(office, "1001")
    office.watch_list.add("fraudster", takes_of(BOB, 3), reason="case 1", actor="tests")
    damage(office, "1001", "voiceprint:")
    damage(office, "fraudster", "voiceprint:")
    node = open_node()
    assert decide(node, "1001") == "accept"
    assert node.attempts.verify("1001", answer_of(BOB), actor="tests").watched == "fraudster"
    damage(office, "1001", "voiceprint:")
    assert node.rebuild() == 2


@pytest.mark.parametrize("slots", [("key",), ("voiceprint:", "speech")])
def test_a_voice_that_is_beyond_repair_stops_nobody_else(open_node, slots):
    office = open_node()
    enrol(office, "1001")
    enrol(office, "1002", BOB)
    damage(office, "1002", slots)
    node = open_node()
    assert [match.speaker for match in node.search.identify(answer_of(ALICE), 5, "tests")] == ["1001"]
    assert (decide(node, "1001"), node.rebuild()) == ("accept", 1)
    with pytest.raises(StoreError, match="damaged"):
        decide(node, "1002", BOB)
