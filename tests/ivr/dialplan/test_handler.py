"""One result, committed before the line ends, whatever happens to the call."""

import asyncio
import gc
import json
import weakref
from dataclasses import asdict
from unittest.mock import Mock

import httpx
import pytest
from structlog.testing import capture_logs

from ivr import logs
from ivr.demo.voices import ALICE, BOB
from ivr.dialplan.loading import load_plan
from ivr.media.channel import Channel
from ivr.simulation.virtual_time import run_in_virtual_time
from ivr.speakers import StoreError
from ivr.transports.sip.headers import refer_to
from tests.support.stores import database_of

VERIFIED_TRANSFER = """
    inputs: [account]
    on_error: agent
    steps:
      voice:
        verify: "{account}"
        next: {accept: service, else: agent}
      service:
        transfer: sip:service@pbx.example
      agent:
        say: Thank you.
        next: queue
      queue:
        transfer: sip:agents@pbx.example
"""


async def alice_answers(phone):
    await phone.caller.wait_for_prompt()
    await phone.say(ALICE.digits(phone.words))


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def saves(desk, monkeypatch):
    spy = Mock(wraps=desk.speakers.calls.save)
    monkeypatch.setattr(desk.speakers.calls, "save", spy)
    return spy


def test_the_result_is_stored_before_the_transfer_and_the_end(desk, saves):
    stored = []

    def spied(real):
        def spy(result):
            stored.append(desk.speakers.calls.result(result.call_id) == result)
            return real(result)

        return spy

    async def script(phone):
        phone.answered.transfer, phone.answered.end = spied(phone.answered.transfer), spied(phone.answered.end)
        await alice_answers(phone)

    account = desk.account()
    phone = desk.call(VERIFIED_TRANSFER, script, account=account)
    assert (stored, saves.call_count) == ([True, True], 2)  # The second ends the record.
    assert phone.caller.ended.result == phone.result
    assert asdict(phone.result) | {"call_id": ""} == {
        "call_id": "",
        "switch_id": "switch-1",
        "speaker": account,
        "decision": "accept",
        "reason": None,
        "flags": (),
        "plan": "plan",
        "mode": "digits",
        "transfer": "sip:service@pbx.example",
    }


def test_a_failed_transfer_is_taken_out_of_the_stored_result(desk):
    phone = desk.call("steps: {out: {transfer: '200'}}", transfers=False)
    stored = desk.speakers.calls.result(phone.result.call_id)
    assert (stored.transfer, stored.reason, stored.decision) == (None, "transfer_failed", None)


def test_a_transfer_is_made_with_an_empty_value_after_the_host(desk):
    target = desk.call('steps: {out: {transfer: "sip:agents@pbx?X-Verdict={decision}"}}').result.transfer
    assert target == "sip:agents@pbx?X-Verdict="
    assert refer_to(target, None) == f"Refer-To: <{target}>"


@pytest.mark.parametrize(
    ("target", "transfers", "cause"),
    [("sip:{desk}@pbx", True, "value for desk"), ("9{desk}", True, "value for desk"), ("200", False, "refused")],
)
def test_a_failed_transfer_logs_why_and_goes_to_the_error_handler_with_its_decision(desk, target, transfers, cause):
    plan = f"""
        inputs: [account, desk]
        on_error: sorry
        steps:
          voice: {{verify: "{{account}}", next: {{else: out}}}}
          out: {{transfer: "{target}"}}
          sorry: {{hand_back: {{}}}}
    """
    with capture_logs() as logs:
        phone = desk.call(plan, alice_answers, account=desk.account(), transfers=transfers)
    assert (phone.steps, phone.result.decision, phone.result.transfer) == (["voice", "out", "sorry"], "accept", None)
    assert [cause in entry["cause"] for entry in logs if entry["event"] == "transfer failed"] == [True]


def bank_caller(account, choice, entry):
    async def script(phone):
        await phone.enter(choice, f"{account}#", entry)
        if choice == "2":
            await phone.enter("1")
        while await phone.caller.wait_for_prompt():
            if phone.words:
                await phone.say(ALICE.digits(phone.words, "enrol" if choice == "2" else "test"))
            else:
                await phone.caller.press({"services": "3", "confirm": "1"}.get(phone.steps[-1], ""))

    return script


@pytest.mark.parametrize(
    ("choice", "step", "after_s"),
    [
        *(("1", step, 0) for step in ("menu", "account", "pin", "customer", "voice", "welcome", "services", "confirm")),
        ("1", "voice", 9),
        ("1", "opted_out", 0),
        ("2", "code", 0),
        ("2", "enrol", 1),
        ("2", "enrol", 25),
    ],
)
def test_a_hang_up_at_any_step_gives_one_result_and_leaves_nothing(desk, saves, choice, step, after_s):
    account = desk.account(ALICE if choice == "1" else None)
    entry = "4321" if choice == "1" else desk.speakers.codes.issue(account, "test").code
    channels = []

    async def bank(request):
        await asyncio.sleep(1)
        return httpx.Response(200, json={})

    async def script(phone):
        talking = asyncio.create_task(bank_caller(account, choice, entry)(phone))
        while step not in phone.steps:
            assert not phone.running.done()
            await asyncio.sleep(0.02)
        await asyncio.sleep(after_s)
        ticks = phone.services.clock._ticks
        channels.extend(weakref.ref(tick.__self__) for tick in ticks if isinstance(tick.__self__, Channel))
        await phone.caller.hang_up()
        await talking

    async def main():
        phone = await desk.place(load_plan("bank", desk.prompts), script, lookup=bank)
        assert len(asyncio.all_tasks()) == 1
        return phone

    phone = run_in_virtual_time(main())
    assert phone.steps[-1] == step
    assert (saves.call_count, len(phone.services.clock)) == (1, 0)
    assert desk.speakers.calls.result(phone.result.call_id) == phone.result
    assert (phone.result.decision == "accept") == ("welcome" in phone.steps)
    assert len(desk.verifications(account)) == ("voice" in phone.steps)
    assert (desk.speakers.status(account) == "enrolled") == (choice == "1" and step != "opted_out")
    gc.collect()
    assert [channel() for channel in channels] == [None]


def test_both_sides_hanging_up_at_once_gives_one_result(desk, saves):
    phone = desk.call("steps: {end: hangup}", lambda phone: phone.caller.hang_up())
    assert (saves.call_count, desk.speakers.calls.result(phone.result.call_id)) == (1, phone.result)


def test_twenty_parallel_impostors_who_hang_up_get_five_attempts(desk):
    account, plan = desk.account(), desk.plan(VERIFIED_TRANSFER)

    async def script(phone):
        await phone.caller.wait_for_prompt()
        if phone.words:
            await phone.say(BOB.digits(phone.words))
            await phone.caller.hang_up()

    async def main():
        return await asyncio.gather(*(desk.place(plan, script, account=account) for _ in range(20)))

    decisions = sorted(phone.result.decision for phone in run_in_virtual_time(main()))
    assert decisions == ["locked"] * 15 + ["reject"] * 5
    assert desk.speakers.status(account) == "locked"


def test_the_hang_up_handler_runs_until_it_needs_the_caller(desk):
    asked = []
    plan = """
        on_hangup: tell
        steps:
          hello: {say: Thank you.}
          tell:
            lookup: "https://crm.example/left?why={reason}"
            next: {else: mark}
          mark: {flag: abandoned, next: bye}
          bye: {say: Thank you., next: late}
          late: {flag: late, next: end}
          end: hangup
    """

    async def script(phone):
        await phone.caller.wait_for_sound()
        await phone.caller.hang_up()

    phone = desk.call(plan, script, lookup=lambda request: asked.append(str(request.url)) or httpx.Response(204))
    assert asked == ["https://crm.example/left?why=hangup"]
    assert phone.result.flags == ("abandoned",)


def test_an_engine_fault_is_an_error_and_costs_no_attempt(desk, monkeypatch):
    account = desk.account()
    monkeypatch.setattr(type(desk.speakers.engine), "advance", failing(ValueError("broken")))
    result = desk.call(VERIFIED_TRANSFER, alice_answers, account=account).result
    assert (result.decision, result.reason, result.transfer) == ("error", "fault", "sip:agents@pbx.example")
    assert desk.speakers.directory.account(account).failures == 0


def test_an_engine_fault_on_an_answer_that_was_cut_short_still_settles_the_attempt(desk, monkeypatch):
    async def script(phone):
        await phone.caller.wait_for_prompt()
        await phone.say(ALICE.digits("482071"))
        await phone.caller.hang_up()

    account = desk.account()
    monkeypatch.setattr(type(desk.speakers.engine), "advance", failing(ValueError("broken")))
    desk.call(VERIFIED_TRANSFER, script, account=account)
    assert [entry["decision"] for entry in desk.verifications(account)] == ["not_enough_speech"]


def test_an_engine_that_is_too_busy_is_an_error(desk):
    async def script(phone):
        phone.services.engine_thread.start = lambda _: asyncio.get_running_loop().create_future()
        await alice_answers(phone)

    result = desk.call(VERIFIED_TRANSFER, script, account=desk.account()).result
    assert (result.decision, result.reason) == ("error", "overload")


@pytest.mark.parametrize("broken", ["attempts.prepare", "attempts.reserve", "attempts.finish", "calls.save"])
def test_with_the_store_down_the_caller_reaches_an_agent_and_never_the_service(desk, monkeypatch, broken):
    account = desk.account()
    part, method = broken.split(".")
    monkeypatch.setattr(getattr(desk.speakers, part), method, failing(StoreError("down")))

    async def script(phone):
        if broken != "attempts.prepare":
            await alice_answers(phone)

    told = desk.call(VERIFIED_TRANSFER, script, account=account).caller.ended.result
    assert (told.decision, told.reason, told.transfer) == ("error", "store", "sip:agents@pbx.example")


def test_an_accept_that_cannot_be_stored_is_not_told_to_the_switch(desk, monkeypatch):
    account = desk.account()
    monkeypatch.setattr(desk.speakers.calls, "save", failing(StoreError("down")))
    phone = desk.call(load_plan("verify", desk.prompts), alice_answers, account=account)
    assert "welcome" in phone.steps
    assert phone.caller.ended.result.decision == "error"


def test_a_result_that_the_store_refused_is_saved_when_it_returns(desk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(database_of(desk.speakers), "write", failing(StoreError("down")))
        result = desk.call(VERIFIED_TRANSFER, alice_answers, account="nobody").result
    assert (result.decision, result.reason, desk.speakers.calls.result(result.call_id)) == ("error", "store", None)
    desk.speakers.upkeep()
    assert desk.speakers.calls.result(result.call_id) == result


def test_a_line_that_breaks_fails_its_own_call_and_still_transfers(desk):
    async def script(phone):
        await phone.caller.wait_for_sound()
        phone.answered.send = failing(OSError("gone"))

    result = desk.call(VERIFIED_TRANSFER, script, account=desk.account(None)).result
    assert (result.decision, result.reason, result.transfer) == ("error", "media", "sip:agents@pbx.example")


def test_a_call_past_its_time_limit_goes_to_the_error_handler(desk):
    plan = """
        on_error: out
        steps:
          again: {menu: Thank you., next: {1: out, else: again}}
          out: {transfer: "200"}
    """
    phone = desk.call(plan, max_call_s=40)
    assert (phone.result.reason, phone.result.transfer, round(phone.length_s)) == ("time_limit", "200", 40)


def test_a_loop_that_never_waits_is_stopped(desk):
    plan = """
        steps:
          grow: {set: {x: "{x}{x}!"}, next: test}
          test: {branch: "{x}", next: {never: end, else: grow}}
          end: hangup
    """
    assert desk.call(plan).result.reason == "too_many_steps"


def test_a_cancelled_call_stores_an_error_and_ends_its_line(desk):
    account = desk.account()

    async def script(phone):
        await phone.caller.wait_for_prompt()
        phone.running.cancel()

    told = desk.call(VERIFIED_TRANSFER, script, account=account).caller.ended.result
    assert (told.decision, told.reason) == ("error", "shutdown")
    assert desk.speakers.calls.result(told.call_id) == told
    assert [entry["decision"] for entry in desk.verifications(account)] == ["error"]


def test_logs_carry_the_call_id_the_step_and_no_secret(desk, capsys):
    account = desk.account(None)

    def bank(request):
        raise httpx.ConnectError(f"could not send {request.content!r} to {request.url}")

    plan = load_plan("bank", desk.prompts)
    logs.configure("debug", as_json=True)
    phone = desk.call(plan, lambda phone: phone.enter("1", f"{account}#", "7391"), lookup=bank)
    lines = [json.loads(line) | {"timestamp": ""} for line in capsys.readouterr().err.splitlines()]
    assert {line["event"] for line in lines} == {"call started", "step done", "look-up failed", "call ended"}
    assert {line.pop("call_id") for line in lines} == {phone.result.call_id}
    assert [line["step"] for line in lines if line["event"] == "look-up failed"] == ["customer"]
    assert "7391" not in repr(lines) + repr(phone.turns)


def test_a_caller_is_shown_prompts_but_no_score_unless_it_is_the_demo(desk):
    def shown(**options):
        notes = []

        async def script(phone):
            phone.answered.show = notes.append
            await alice_answers(phone)

        desk.call(VERIFIED_TRANSFER, script, account=desk.account(), **options)
        return {key for note in notes for key in note}

    assert shown() == {"prompt", "words"}
    assert shown(show_scores=True) == {"prompt", "words", "score"}
