"""What the handler puts in a call's record."""

import httpx
import pytest

from ivr import metrics
from ivr.demo.voices import ALICE, BOB
from ivr.speakers import StoreError
from ivr.transports.call_leg import HangupEvent, RtpStats
from tests.ivr.dialplan.test_verify import answering, asked, other_digits, verifying


@pytest.fixture
def saved(desk, monkeypatch):
    """The record at each save."""
    records, save = [], desk.speakers.calls.save

    def spy(result, record, **options):
        records.append(record)
        save(result, record, **options)

    monkeypatch.setattr(desk.speakers.calls, "save", spy)
    return records


def steps(record):
    return [(step.name, step.outcome) for step in record.steps]


def test_one_save_has_every_step_and_answer_and_the_lines_quality(desk, saved):
    async def script(phone):
        phone.answered.quality = lambda: RtpStats(100, 3, 1.5)
        await answering(lambda words: ALICE.digits(other_digits(words)), ALICE.digits)(phone)

    counted, account = metrics.STEPS.labels("plan", "voice", "accept"), desk.account()
    before = counted._value.get()
    phone = desk.call(verifying(), script, account=account)
    (record,) = saved
    wrong, right = record.answers
    assert steps(record) == [("voice", "accept"), ("end", "end")]
    assert record.steps[0].seconds == pytest.approx(record.seconds, abs=0.1) == pytest.approx(right.at_s, abs=0.1)
    assert (wrong.outcome, wrong.reason, right.outcome, right.speaker) == (
        "new_words",
        "wrong_words",
        "accept",
        account,
    )
    assert right.score > right.threshold > wrong.score
    assert (record.ended_by, record.quality.lost, record.speech(), counted._value.get()) == ("plan", 3, {}, before + 1)
    assert desk.speakers.calls.find(phone.result.call_id).state == "ended"


def test_a_site_that_keeps_evidence_gets_each_answers_speech_even_if_the_caller_leaves(desk, saved, monkeypatch):
    async def script(phone):
        await phone.caller.wait_for_prompt()
        await phone.say(BOB.digits(phone.words))
        await phone.caller.hang_up()

    monkeypatch.setattr(desk.speakers.calls, "_evidence_s", 60)
    phone = desk.call(verifying(), script, account=desk.account())
    (answer,), (take,) = saved[0].answers, saved[0].speech().values()
    assert (steps(saved[0]), saved[0].ended_by) == ([("voice", "hangup")], "caller")
    assert (answer.outcome, take.text) == ("hangup", asked(phone)[0])
    assert len(take.speech) > 2 * 8000


def test_a_call_that_fails_at_the_pin_names_its_account_and_nothing_that_was_typed(desk, saved):
    plan = """
        inputs: [account]
        steps:
          pin: {collect: {say: Thank you., into: pin, digits: 6, secret: true}, next: {done: sort, else: agent}}
          sort: {branch: "{pin}", next: {none: agent, else: check}}
          check:
            lookup: {url: "http://bank.example/pin", body: {pin: "{pin}"}, confirms: "{account}"}
            next: {done: agent, refused: agent, failed: agent}
          agent: {transfer: "2000"}
    """
    phone = desk.call(plan, lambda phone: phone.enter("975318"), lookup=lambda _: httpx.Response(403), account="77")
    record = saved[-1]
    assert (phone.result.speaker, phone.result.decision, phone.result.reason) == ("77", None, "wrong_secret")
    assert steps(record) == [("pin", "done"), ("sort", "else"), ("check", "refused"), ("agent", "end")]
    assert (record.ended_by, record.accounts) == ("transfer", {"77"})
    assert "975318" not in str(record.columns())


def test_a_line_that_we_give_up_during_an_attempt_is_no_hang_up(desk, saved):
    async def script(phone):
        await phone.caller.wait_for_prompt()
        phone.caller.line._deliver(HangupEvent("timeout"))

    account = desk.account()
    result = desk.call(verifying(), script, account=account).result
    assert (result.reason, desk.verifications(account)[0]["reason"], saved[0].ended_by) == (
        "timeout",
        "timeout",
        "line",
    )


def test_a_call_that_runs_out_of_time_was_ended_by_the_server(desk, saved):
    desk.call(verifying(), account=desk.account(), max_call_s=1)
    assert (steps(saved[0]), saved[0].ended_by) == ([("voice", "error")], "server")


def test_a_stored_result_stands_if_only_its_record_must_wait(desk, monkeypatch):
    save = desk.speakers.calls.save

    def failing_at_the_end(result, record, **options):
        if record.ended_by:
            raise StoreError("down")
        save(result, record, **options)

    with monkeypatch.context() as patch:
        patch.setattr(desk.speakers.calls, "save", failing_at_the_end)
        result = desk.call('steps: {agent: {transfer: "2000"}}').result
    assert (result.reason, result.transfer, desk.speakers.calls.find(result.call_id).state) == (None, "2000", "in_call")
    assert f"result/{result.call_id}" in desk.speakers.backlog._writes
