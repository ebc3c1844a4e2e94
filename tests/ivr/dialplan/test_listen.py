"""Listening in: the first verdict, what follows it, and speakers whom the API names."""

import asyncio
from contextlib import contextmanager

import numpy as np
import pytest

from engine.audio import RATE
from engine.deciding.speaker_change import ContinuousVerifier
from ivr.demo.voices import ALICE, BOB
from ivr.speakers import Proof
from tests.ivr.dialplan.test_record import saved  # noqa: F401
from tests.support.answers import takes_of


def listening(settings="", end="hand_back"):
    return f"""
        inputs: [account]
        steps:
          listen: {{listen: {{speaker: "{{account}}", {settings}}}, next: {{else: end}}}}
          end: {end}
    """


class Talk:
    """A script that does each of `acts` and then hangs up. A voice talks for a while, and a text names a speaker."""

    def __init__(self, desk, *acts):
        self.calls, self.acts, self.after = desk.speakers.calls, acts, []

    async def __call__(self, phone):
        await phone.caller.pause(0.1)
        for act in self.acts:
            if isinstance(act, str):
                self.calls.name_speaker("switch-1", act, "key:desk")
            elif act in (ALICE, BOB):
                await phone.say(np.concatenate([said.samples for said in act.sentences()]))
            else:
                await act(phone)
            await phone.caller.pause(1)
            found = self.calls.find("switch-1")
            self.after.append((found.result.speaker, found.result.decision, found.result.reason))
            self.state = found.state
        await phone.caller.hang_up()


@contextmanager
def watching(desk, voice):
    desk.speakers.watch_list.add("fraudster", takes_of(voice, sentences=True), reason="test", actor="test")
    try:
        yield
    finally:
        desk.speakers.watch_list.remove("fraudster", "test")


def revisions(desk, account):
    entries = desk.speakers.audit.entries(speaker=account, action="revised")
    return sorted(entry.detail["decision"] for entry in entries)


def test_listening_in_posts_its_result_while_the_call_goes_on_and_plays_nothing(desk):
    plan = """
        inputs: [account]
        steps:
          listen: {listen: "{account}", next: {else: stay}}
          stay: {menu: {say: [], timeout_s: 60, tries: 1}, next: {1: end, else: end}}
          end: hangup
    """
    account, posted = desk.account(sentences=True), []

    async def script(phone):
        for said in ALICE.sentences():
            await phone.say(np.pad(said.samples, (0, 3 * RATE)))
        posted.append((desk.speakers.calls.result("switch-1"), phone.running.done()))
        await phone.caller.hang_up()

    phone = desk.call(plan, script, account=account)
    assert posted == [(phone.result, False)]
    assert (phone.result.decision, phone.result.speaker, phone.caller.prompt_frames) == ("accept", account, 0)


def test_an_accept_follows_the_voice_to_the_end_of_the_stream(desk, saved):  # noqa: F811
    account, talk = desk.account(sentences=True), Talk(desk, ALICE, ALICE, BOB, ALICE)
    phone = desk.call(listening(), talk, account=account)
    accepted = account, "accept", None
    assert talk.after == [accepted, accepted, (account, "reject", "voice_changed"), accepted]
    assert (phone.steps, phone.result.flags, talk.state) == (["listen", "end"], ("handed_back",), "listening")
    assert revisions(desk, account) == ["accept", "reject"]
    assert [one.outcome for one in saved[-1].answers if one.outcome != "listening"] == ["accept", "reject", "accept"]
    assert (saved[-1].ended_by, desk.speakers.calls.find("switch-1").state) == ("caller", "ended")


def test_the_speaker_who_takes_over_from_somebody_else_is_accepted(desk):
    account, talk = desk.account(sentences=True), Talk(desk, BOB, ALICE)
    desk.call(listening("false_accept_rate: 0.05"), talk, account=account)
    assert talk.after == [(account, "reject", "voice"), (account, "accept", None)]


def test_an_enrolment_that_was_erased_meanwhile_accepts_no_later_voice(desk):
    async def erase(_):
        desk.speakers.enrolments.erase(account, proof=Proof("operator", account), actor="test")

    account = desk.account(sentences=True)
    result = desk.call(listening("false_accept_rate: 0.05"), Talk(desk, BOB, erase, ALICE), account=account).result
    assert (result.decision, result.reason) == ("not_enrolled", "changed_during_call")


def test_speech_that_comes_after_the_steps_time_is_still_judged(desk):
    account = desk.account(sentences=True)
    talk = Talk(desk, lambda phone: phone.caller.pause(3), ALICE)
    desk.call(listening("max_s: 2"), talk, account=account)
    assert talk.after == [(account, "not_enough_speech", "no_speech"), (account, "accept", None)]


@pytest.mark.parametrize(
    ("settings", "end"), [("keep_listening: false", "hand_back"), ("", "{say: Thank you.}"), ("", '{transfer: "2000"}')]
)
def test_a_plan_that_speaks_or_transfers_or_says_so_ends_the_call_itself(desk, settings, end):
    phone = desk.call(
        listening(settings, end),
        lambda phone: phone.say(ALICE.sentences()[0].samples),
        account=desk.account(sentences=True),
    )
    assert (phone.result.decision, phone.length_s < 15) == ("accept", True)


def test_a_later_verification_has_the_result_to_itself(desk):
    async def script(phone):
        await phone.say(ALICE.sentences()[0].samples)
        await phone.answer(BOB.digits)

    plan = listening(end='{verify: "{other}", next: {accept: bye, else: bye}}\n          bye: hangup')
    first, other = desk.account(sentences=True), desk.account(BOB)
    result = desk.call(plan.replace("[account]", "[account, other]"), script, account=first, other=other).result
    assert (result.speaker, result.decision, result.mode, revisions(desk, first)) == (other, "accept", "digits", [])


def test_no_later_voice_undoes_an_error(desk):
    plan = """
        inputs: [account]
        on_error: stay
        steps:
          listen: {listen: "{account}", next: {else: stay}}
          stay: {menu: {say: [], timeout_s: 60, tries: 1}, next: {1: end, else: end}}
          end: hangup
    """
    account, talk = desk.account(sentences=True), Talk(desk, BOB, lambda phone: phone.caller.pause(30), ALICE)
    result = desk.call(plan, talk, account=account, max_call_s=30).result
    assert (talk.after[0][1], result.decision, result.reason) == ("reject", "error", "time_limit")


def test_a_fault_while_listening_on_takes_the_accept_away_and_ends_the_call(desk, monkeypatch):
    monkeypatch.setattr(ContinuousVerifier, "hear", lambda *_, **__: 1 / 0)
    talk = Talk(desk, ALICE)
    result = desk.call(listening(), talk, account=desk.account(sentences=True)).result
    assert (result.decision, result.reason, talk.state) == ("error", "fault", "ended")


def test_a_shutdown_leaves_no_task_and_no_reservation(desk):
    async def script(phone):
        await phone.say(BOB.sentences()[0].samples)
        phone.running.cancel()
        await asyncio.wait([phone.running])
        await phone.caller.pause(0.1)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    account = desk.account(sentences=True)
    desk.call(listening(), script, account=account)
    assert desk.speakers.calls.result("switch-1").reason == "shutdown"
    assert [one["decision"] for one in desk.verifications(account)] == ["error"]


def test_the_limit_on_holds_does_not_end_listening_on(desk):
    account, talk = desk.account(sentences=True), Talk(desk, ALICE, lambda phone: phone.hold(5), BOB)
    plan = listening().replace("steps:", "max_hold_s: 2\n        steps:")
    assert desk.call(plan, talk, account=account).result.reason == "voice_changed"


def test_an_unknown_account_is_reported_and_never_locked(desk):
    account, plan = desk.account(None), desk.plan(listening())
    results = [desk.call(plan, Talk(desk), account=account).result for _ in range(6)]
    assert {(result.decision, result.plan, result.mode) for result in results} == {("not_enrolled", "plan", "free")}
    assert desk.speakers.directory.account(account).failures == 0


def account_that_is(desk, state):
    account = "" if state == "absent" else desk.account(None if state == "unknown" else ALICE, sentences=True)
    if state == "opted out":
        desk.speakers.enrolments.opt_out(account, proof=Proof("operator", account), actor="test")
    for _ in range(5 if state == "locked" else 0):
        desk.speakers.attempts.verify(account, BOB.digits("20481357"), actor="test", text="20481357")
    return account


@pytest.mark.parametrize(
    ("state", "settings", "voices"),
    [
        ("absent", "", [BOB]),
        ("unknown", "", [BOB]),
        ("locked", "", [BOB]),
        ("opted out", "watch_opted_out: true", [BOB]),
        ("enrolled", "", [ALICE, BOB]),
    ],
)
def test_a_watched_voice_is_found_whatever_the_account(desk, state, settings, voices):
    account, talk = account_that_is(desk, state), Talk(desk, *voices)
    with watching(desk, BOB):
        result = desk.call(listening(settings), talk, account=account).result
    assert (talk.after[-1], "watch_list" in result.flags) == ((account or None, "reject", "watch_list"), True)


def test_by_default_an_opted_out_callers_speech_is_not_looked_at(desk, monkeypatch):
    monkeypatch.setattr(ContinuousVerifier, "hear", lambda *_, **__: pytest.fail("the speech was scored"))
    with watching(desk, BOB):
        result = desk.call(listening(), Talk(desk, BOB), account=account_that_is(desk, "opted out")).result
    assert (result.decision, result.flags) == ("opted_out", ("handed_back",))


def test_a_speaker_who_is_named_late_is_judged_at_once_and_anew_if_the_name_changes(desk):
    bob, alice = desk.account(BOB, sentences=True), desk.account(sentences=True)
    talk = Talk(desk, ALICE, alice, bob, BOB)
    phone = desk.call(listening(), talk)
    assert talk.after[:3] == [(None, None, None), (alice, "accept", None), (bob, None, None)]
    assert (phone.texts("outcome")[0], phone.result.speaker) == ("accept", bob)
    assert [len(desk.verifications(one)) for one in (alice, bob)] == [1, 1]


def test_a_name_that_is_corrected_before_the_verdict_does_not_end_the_step(desk):
    wrong, alice = desk.account(BOB, sentences=True), desk.account(sentences=True)
    phone = desk.call(listening(), Talk(desk, alice, ALICE), account=wrong)
    assert (phone.texts("outcome")[0], phone.result.speaker) == ("accept", alice)
    assert [one["reason"] for one in desk.verifications(wrong)] == ["renamed"]


def test_with_no_name_in_time_the_step_ends_and_a_later_name_still_counts(desk):
    account = desk.account(sentences=True)
    talk = Talk(desk, ALICE, account)
    phone = desk.call(listening("max_s: 2"), talk)
    assert talk.after == [(None, "not_enrolled", "no_account"), (account, "accept", None)]
    assert phone.texts("outcome")[0] == "reject"


def test_a_name_does_not_undo_a_match_with_the_watch_list(desk):
    account = desk.account(sentences=True)
    with watching(desk, BOB):
        result = desk.call(listening(), Talk(desk, BOB, ALICE, account, ALICE)).result
    assert (result.speaker, result.decision, result.reason) == (account, "reject", "watch_list")
