"""A `verify` step that lets the voiceprint learn, and the second factor that it needs."""

import asyncio
import threading
from unittest.mock import Mock

import httpx
import pytest

from ivr.demo.voices import ALICE, BOB
from ivr.dialplan.call.background import MOST_WAITING, BackgroundWorker
from ivr.dialplan.graph import as_dot, as_mermaid
from ivr.dialplan.loading import check_plan
from ivr.speakers import Proof, StoreError
from ivr.speakers.learning import AdaptationService
from tests.support.answers import takes_of

PIN = 'lookup: {url: "https://bank.example/{account}", confirms: "{account}"}'
LEARN = 'verify: {speaker: "{account}", learn: true}'


def learning(factor=PIN, *, exits="done: between, else: end", between="c: 1", act=LEARN, top=""):
    return f"""
        inputs: [account, other]
        {top}
        steps:
          factor:
            {factor}
            next: {{{exits}}}
          between: {{set: {{{between}}}, next: act}}
          act:
            {act}
            next: {{else: end}}
          end: hangup
    """


def replying(status):
    return lambda request: httpx.Response(status)


def speaking(voice):
    return lambda phone: phone.answer(voice.digits)


def learned(desk, account):
    return [(entry.actor, entry.detail["proof"]) for entry in desk.speakers.audit.entries(account, "learned")]


@pytest.mark.parametrize("plan", [learning(), learning('prove: "{account}"'), learning(top="shadow: true")])
def test_a_look_up_that_confirms_or_a_proof_is_a_second_factor(desk, plan):
    assert desk.findings(plan) == []


@pytest.mark.parametrize(
    "plan",
    [
        learning('lookup: "https://bank.example/{account}"'),
        learning(PIN.replace('confirms: "{account}"', 'confirms: "{other}"')),
        learning(exits="done: between, failed: between"),
        learning(exits="else: between"),
        learning('verify: "{account}"', exits="accept: between, else: end"),
        learning(between='account: "{other}"'),
        learning(top="on_error: act"),
    ],
    ids=["plain look-up", "other speaker", "failed", "else", "voice twice", "renamed", "after a fault"],
)
def test_check_refuses_learning_on_a_path_with_no_second_factor(desk, plan):
    (finding,) = desk.findings(plan)
    assert "`verify` with `learn` is reachable with no proof" in finding
    assert "`lookup` step that `confirms`" in finding


def test_check_refuses_learning_from_free_speech(desk):
    (finding,) = desk.findings(learning(act=LEARN.replace("learn", "mode: free, learn")))
    assert finding.startswith("9: a recording passes `free` mode")


@pytest.mark.parametrize("act", ["enrol", "delete", "opt_out"])
def test_a_look_up_that_confirms_allows_nothing_but_learning(desk, act):
    account = desk.account()
    plan, (finding,) = check_plan(desk.write(learning(act=f'{act}: "{{account}}"')), desk.prompts)
    assert "reachable with no proof" in finding.message
    phone = desk.call(plan, account=account, lookup=replying(200))
    assert (phone.result.reason, desk.speakers.status(account)) == ("no_proof", "enrolled")


def test_a_drawing_shows_where_a_plan_confirms_and_learns(desk):
    plan = desk.plan(learning())
    for drawing in (as_dot(plan), as_mermaid(plan)):
        assert ("lookup, confirms" in drawing, "verify, learn" in drawing) == (True, True)


@pytest.mark.parametrize(("factor", "proof"), [(PIN, "lookup"), ('prove: "{account}"', "api")])
def test_a_call_with_both_factors_is_learned_from(desk, factor, proof):
    account = desk.account()
    options = {"account": account, "lookup": replying(200), "proof": Proof("api", account)}
    result = desk.call(learning(factor), speaking(ALICE), **options).result
    assert (result.decision, learned(desk, account)) == ("accept", [(f"call:{result.call_id}", proof)])
    assert desk.speakers.learning.unlearn(account, "tests", result.call_id).calls == [result.call_id]


def test_a_caller_who_hangs_up_as_they_are_accepted_is_learned_from(desk, monkeypatch):
    async def script(phone):
        await phone.caller.wait_for_prompt()
        await phone.say(ALICE.digits(phone.words))
        await finishing.wait()
        await phone.caller.hang_up()

    async def slowly(work, *arguments, **options):
        if work == desk.speakers.attempts.finish:
            finishing.set()
            await asyncio.sleep(5)
        return work(*arguments, **options)

    account, finishing = desk.account(), asyncio.Event()
    monkeypatch.setattr("ivr.dialplan.steps.attempting.off_loop", slowly)
    phone = desk.call(learning(), script, account=account, lookup=replying(200))
    assert (phone.steps[-1], phone.result.decision, len(learned(desk, account))) == ("act", "accept", 1)


@pytest.mark.parametrize(
    ("plan", "status", "voice", "decision"),
    [
        (learning(), 200, BOB, "reject"),
        (learning(top="shadow: true"), 200, ALICE, "accept"),
        (learning(act='verify: "{account}"'), 200, ALICE, "accept"),
        (learning(exits="else: between"), 403, ALICE, "accept"),
        (learning('verify: "{account}"', exits="else: between"), 200, ALICE, "accept"),
        (learning(act=LEARN.replace("learn", "mode: free, learn")), 200, ALICE, "accept"),
    ],
    ids=["impostor", "shadow", "not asked for", "wrong PIN", "voice twice", "free"],
)
def test_the_call_enforces_the_rules_as_well_as_the_checker(desk, monkeypatch, plan, status, voice, decision):
    monkeypatch.setattr("ivr.dialplan.loading.flow_mistakes", lambda plan: [])
    account = desk.account()
    script = lambda phone: phone.answer(lambda words: voice.digits(words or "40718352"))  # noqa: E731
    phone = desk.call(plan, script, account=account, lookup=replying(status))
    assert (phone.result.decision, phone.texts("learn"), learned(desk, account)) == (decision, [], [])


def test_a_watched_voice_is_not_learned(desk):
    account = desk.account()
    desk.speakers.watch_list.add("fraudster", takes_of(ALICE), reason="test", actor="test")
    try:
        phone = desk.call(learning(), speaking(ALICE), account=account, lookup=replying(200))
    finally:
        desk.speakers.watch_list.remove("fraudster", "test")
    assert (phone.result.decision, phone.result.flags, learned(desk, account)) == ("reject", ("watch_list",), [])


def test_a_failure_to_learn_does_not_touch_the_call(desk, monkeypatch):
    monkeypatch.setattr(AdaptationService, "learn", failing := Mock(side_effect=StoreError("the database is busy")))
    phone = desk.call(learning(), speaking(ALICE), account=desk.account(), lookup=replying(200))
    assert (failing.call_count, phone.result.decision, phone.steps[-1]) == (1, "accept", "end")


async def test_background_work_holds_nobody_up_is_bounded_and_is_finished_on_closing():
    background, go, done = BackgroundWorker(), threading.Event(), []
    for number in range(MOST_WAITING + 5):
        background.submit("test", lambda number=number: go.wait(10) and done.append(number))
    await asyncio.sleep(0.05)
    assert done == []
    go.set()
    await background.close()
    assert done == list(range(MOST_WAITING))


async def test_background_work_leaves_most_of_the_time_to_the_calls():
    background, loop, second = BackgroundWorker(), asyncio.get_running_loop(), asyncio.Event()
    began_s = loop.time()
    background.submit("test", lambda: threading.Event().wait(0.05))
    background.submit("test", lambda: loop.call_soon_threadsafe(second.set))
    await second.wait()
    assert loop.time() - began_s >= 0.19
    await background.close()
