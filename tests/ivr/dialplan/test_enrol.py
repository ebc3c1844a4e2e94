"""Enrolling and removing voices."""

from itertools import chain, cycle, repeat

import pytest

from ivr.demo.voices import ALICE, BOB, PASSPHRASES
from ivr.dialplan.loading import check_plan
from ivr.speakers import Proof
from tests.support import signals
from tests.support.answers import takes_of
from tests.support.plans import Echo


def proving(act):
    return f"""
        inputs: [account, code]
        steps:
          proof: {{prove: {{speaker: "{{account}}", code: "{{code}}"}}, next: {{done: act, failed: end}}}}
          act: {{{act}, next: {{else: end}}}}
          end: hangup
    """


def enrolling(settings=""):
    return proving(f'enrol: {{speaker: "{{account}}", {settings}}}')


def agreeing(speak):
    async def script(phone):
        await phone.enter("1")
        await phone.answer(speak)

    return script


def alice(words):
    return ALICE.digits(words, "enrol")


def vouched_call(desk, account, plan, script=None):
    return desk.call(plan, script, account=account, proof=Proof("api", account))


def verdict(desk, account, voice):
    return desk.speakers.attempts.verify(account, voice.digits("20481357"), actor="test", text="20481357").decision


def test_an_enrolment_records_its_consent_spends_its_code_and_verifies(desk):
    account = desk.account(None)
    code = desk.speakers.codes.issue(account, "test").code
    result = desk.call(enrolling(), agreeing(alice), account=account, code=code).result
    assert (result.speaker, result.flags, result.decision) == (account, ("enrolled",), None)
    consent = desk.speakers.directory.account(account).enrolment.consent
    assert result.call_id in consent
    assert "We will keep recordings of your voice" in consent
    assert (verdict(desk, account, ALICE), verdict(desk, account, BOB)) == ("accept", "reject")
    assert desk.call(enrolling("act: replace"), account=account, code=code).steps == ["proof", "end"]


def test_a_proof_for_one_account_is_none_for_another(desk):
    phone = desk.call(enrolling(), account=desk.account(None), proof=Proof("api", "someone else"))
    assert (phone.steps, phone.result.reason) == (["proof", "end"], "no_proof")


@pytest.mark.parametrize("act", ["enrol", "delete", "opt_out"])
def test_proof_is_enforced_in_the_call_as_well_as_by_the_checker(desk, act):
    unchecked = desk.write(f'{{inputs: [account], steps: {{act: {{{act}: "{{account}}"}}}}}}')
    account = desk.account()
    phone = desk.call(check_plan(unchecked, desk.prompts)[0], account=account)
    assert (phone.result.reason, desk.speakers.status(account)) == ("no_proof", "enrolled")


@pytest.mark.parametrize(("act", "status"), [("delete", "not_enrolled"), ("opt_out", "opted_out")])
def test_a_proven_caller_can_remove_their_voice(desk, act, status):
    account = desk.account()
    vouched_call(desk, account, proving(f'{act}: "{{account}}"'))
    assert desk.speakers.status(account) == status


def test_a_key_typed_before_the_question_is_no_consent(desk):
    plan = enrolling().replace("steps:", "steps:\n          hello: {say: Thank you., next: proof}")
    phone = vouched_call(desk, desk.account(None), plan, lambda phone: phone.caller.press("1"))
    assert phone.result.reason == "declined"


def test_only_a_plan_that_says_so_replaces_an_enrolment(desk):
    account = desk.account(BOB)
    assert vouched_call(desk, account, enrolling()).result.reason == "already_enrolled"
    vouched_call(desk, account, enrolling("act: replace"), agreeing(alice))
    assert verdict(desk, account, ALICE) == "accept"


def sentences(*voices):
    said = zip(cycle(voices), cycle(range(6)))
    return lambda _: next(voice.sentences("enrol")[index].samples for voice, index in said)


@pytest.mark.parametrize(
    ("settings", "script", "reason"),
    [
        ("mode: free", agreeing(lambda _: signals.hold_music(8)), "not_enough_speech"),
        ("mode: free", agreeing(lambda _: signals.road_noise(8)), "not_enough_speech"),
        ("mode: free", Echo(10, 0.4).script(lambda phone: phone.enter("1")), "not_enough_speech"),
        ("mode: digits", Echo(15, 0.1).script(lambda phone: phone.enter("1")), "not_enough_speech"),
        ("mode: digits", agreeing(lambda _: ALICE.sentences()[0].samples), "wrong_words"),
        ("mode: free", agreeing(sentences(ALICE, BOB)), "mixed_voices"),
    ],
    ids=["music", "road", "echo", "echo of digits", "other words", "two voices"],
)
def test_nothing_is_enrolled_from_what_is_not_one_callers_speech(desk, settings, script, reason):
    account = desk.account(None)
    code = desk.speakers.codes.issue(account, "test").code
    phone = desk.call(enrolling(settings), script, account=account, code=code)
    assert (phone.result.reason, phone.texts("outcome")[1]) == (reason, "failed")
    assert desk.speakers.status(account) == "not_enrolled"
    assert desk.speakers.codes.check(account, code, "test") is not None


def test_wrong_digits_are_named_at_once_and_are_the_reason(desk):
    wrong = agreeing(lambda words: alice("".join(str((int(digit) + 3) % 10) for digit in words)))
    phone = vouched_call(desk, desk.account(None), enrolling("retries: 1"), wrong)
    assert phone.prompts[2].startswith("Those were not the digits")
    assert (len(phone.prompts), phone.result.reason) == (3, "wrong_words")


def test_a_wasted_answer_is_asked_again(desk):
    answers = chain([lambda _: signals.cough()], repeat(alice))
    phone = vouched_call(desk, desk.account(None), enrolling(), agreeing(lambda words: next(answers)(words)))
    assert phone.prompts[2].startswith("I did not get anything")
    assert phone.result.flags == ("enrolled",)


def test_a_passphrase_must_be_the_same_each_time(desk):
    takes = iter([*ALICE.passphrases("enrol")[:2], *ALICE.passphrases("enrol", PASSPHRASES[1])])
    phone = vouched_call(desk, desk.account(None), enrolling("mode: phrase"), agreeing(lambda _: next(takes)))
    assert phone.result.reason == "mixed_phrases"


def test_listening_in_enrols_from_what_was_said_before_the_stream_ended(desk):
    async def script(phone):
        for said in ALICE.sentences("enrol")[:4]:
            await phone.say(said.samples)
        await phone.caller.hang_up()

    account = desk.account(None)
    plan = proving('listen: {speaker: "{account}", to: enrol, consent: ticket 7}')
    assert vouched_call(desk, account, plan, script).result.flags == ("enrolled",)
    assert desk.speakers.directory.account(account).enrolment.consent == "ticket 7"


def test_a_watched_voice_is_not_enrolled_and_its_code_is_spent(desk):
    account = desk.account(None)
    code = desk.speakers.codes.issue(account, "test").code
    desk.speakers.watch_list.add("fraudster", takes_of(ALICE), reason="test", actor="test")
    try:
        phone = desk.call(enrolling("speech_s: 6"), agreeing(alice), account=account, code=code)
    finally:
        desk.speakers.watch_list.remove("fraudster", "test")
    assert (phone.texts("outcome")[1], phone.result.reason, phone.result.flags) == (
        "failed",
        "watch_list",
        ("watch_list",),
    )
    assert (desk.speakers.status(account), desk.speakers.codes.check(account, code, "test")) == ("not_enrolled", None)
