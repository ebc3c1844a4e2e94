"""Digits in the caller's language, and enrolments that cannot serve a step."""

from collections import Counter
from itertools import chain, repeat

import pytest

from ivr.demo.voices import ALICE
from tests.ivr.dialplan.test_enrol import agreeing, alice, enrolling, vouched_call
from tests.ivr.dialplan.test_verify import answering, asked, other_digits, verifying
from tests.support.espeak import SPANISH, digits_in, needs_espeak
from tests.support.plans import record_prompts

pytestmark = needs_espeak


@pytest.fixture(scope="module")
def spanish_prompts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompts") / "es"
    record_prompts(folder, "es")
    return folder


@pytest.fixture
def in_spanish(desk, spanish_prompts):
    desk.folder = spanish_prompts.parent
    return lambda plan: plan.replace("steps:", "language: es-MX\n        recordings: {es-MX: es}\n        steps:")


def spanish(words):
    return digits_in(SPANISH, words)


def test_an_enrolment_has_every_digit_several_times_however_little_speech_it_needs(desk):
    phone = vouched_call(desk, desk.account(None), enrolling("speech_s: 4, each_digit: 3"), agreeing(alice))
    said = Counter("".join(filter(None, asked(phone))))
    assert (phone.result.flags, len(said), min(said.values())) == (("enrolled",), 10, 3)


def test_a_misread_string_is_found_by_the_others_and_its_digits_are_asked_for_again(desk, in_spanish):
    answers = chain([spanish, lambda words: spanish(other_digits(words))], repeat(spanish))
    script = agreeing(lambda words: next(answers)(words))
    phone = vouched_call(desk, desk.account(None), in_spanish(enrolling("speech_s: 8")), script)
    strings = list(filter(None, asked(phone)))
    assert (phone.result.flags, len(strings), sorted(strings[-1])) == (("enrolled",), 6, sorted(strings[1]))


def test_a_caller_who_never_says_the_digits_is_not_enrolled(desk, in_spanish):
    account = desk.account(None)
    phone = vouched_call(desk, account, in_spanish(enrolling()), agreeing(lambda _: spanish("12345678")))
    assert (phone.result.reason, desk.speakers.status(account)) == ("wrong_words", "not_enrolled")


@pytest.fixture(params=["no_digits", "no_passphrase"])
def lack(request):
    return request.param


@pytest.fixture
def unservable(lack, in_spanish):
    return lambda exits="": (
        in_spanish(verifying(exits=exits)) if lack == "no_digits" else verifying("mode: phrase", exits)
    )


def test_an_enrolment_that_cannot_serve_sounds_like_an_unknown_account_and_costs_no_failure(desk, lack, unservable):
    account, script = desk.account(), answering(lambda words: ALICE.digits(words or "20481357"))
    known, unknown = (
        desk.call(unservable(), script, account=one, draw_digits=lambda _: "48207156")
        for one in (account, desk.account(None))
    )
    assert (known.prompts, known.texts("outcome")) == (unknown.prompts, unknown.texts("outcome"))
    assert (known.result.decision, known.result.reason) == ("reject", lack)
    assert desk.speakers.directory.account(account).failures == 0


def test_a_plan_may_branch_on_what_the_enrolment_lacks_and_still_hide_unknown_accounts(desk, lack, unservable):
    known, unknown = (desk.call(unservable(f"{lack}: end"), account=desk.account(one)) for one in (ALICE, None))
    assert (known.texts("outcome")[0], known.prompts) == (lack, [])
    assert (known.result.decision, known.result.reason) == ("not_enrolled", lack)
    assert unknown.texts("outcome")[0] == "not_enough_speech"


def test_only_phrases_and_too_few_digits_are_refused_outside_english(desk, in_spanish):
    assert desk.findings(in_spanish(verifying())) == desk.findings(in_spanish(enrolling())) == []
    assert "3 or more" in "".join(desk.findings(in_spanish(enrolling("each_digit: 2"))))
    assert "only in English" in "".join(desk.findings(in_spanish(verifying("mode: phrase, phrases: [Thank you.]"))))
