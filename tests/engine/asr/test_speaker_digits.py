from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise

import pytest

from engine import Policy, Take, Voiceprint
from engine.asr.text_verification import check_text
from engine.errors import EnrolmentError, InputError
from engine.policy import enrolment_strings
from engine.verifier import hear_recording
from ivr.demo.voices import ALICE
from tests.support.answers import answer, engine, takes_of, voiceprint
from tests.support.espeak import SPANISH, digit_takes, digits_in, needs_espeak, spoken

DIGITS = "48207156"
IN_SPANISH = Policy(language="es-MX")


@cache
def spanish():
    return Voiceprint.from_bytes(engine().enrol(digit_takes()).to_bytes())


def passes(samples, text, own, language="en"):
    return check_text(hear_recording(samples), text, language, own.digits.get(language)).said is not None


@needs_espeak
def test_digits_are_learnt_from_their_order_and_checked_in_noise():
    said = digits_in(SPANISH, DIGITS, snr_db=18)
    assert engine().verify(spanish(), said, IN_SPANISH, text=DIGITS).decision == "accept"
    for other in ("48933156", "65170284", "4820715693"):
        assert engine().verify(spanish(), said, IN_SPANISH, text=other).reason == "wrong_words"


@needs_espeak
def test_each_take_may_be_a_single_digit():
    takes = [
        Take.of_recording(spoken("es", digit, seed=seed), digit, "es") for seed in (1, 2) for digit in "0123456789"
    ]
    own, said = engine().enrol(takes, check=False), digits_in("es", DIGITS, group=1, snr_db=20)
    assert [passes(said, text, own, "es") for text in (DIGITS, "48933156")] == [True, False]


@needs_espeak
def test_wrong_digits_in_another_language_sound_as_an_unknown_account_does():
    for claimed in (spanish(), None):
        session = engine().session(claimed, IN_SPANISH)
        assert answer(session, digits_in(SPANISH, "65170284"), DIGITS).ask == "second_trial"


@needs_espeak
def test_strings_that_teach_no_digits_are_refused():
    takes = digit_takes()
    with pytest.raises(EnrolmentError, match="lack 7") as raised:
        engine().enrol([replace(take, text=take.text.replace("7", "1")) for take in takes])
    assert raised.value.reason == "missing_digits"
    with pytest.raises(EnrolmentError) as raised:
        engine().enrol([replace(take, speech=takes[0].speech, recording=None) for take in takes])
    assert raised.value.reason == "wrong_digits"


@needs_espeak
def test_a_take_with_other_digits_is_found_in_any_language():
    for takes in (digit_takes(), takes_of(ALICE, 3)):
        assert engine().wrong_takes(takes) == []
        assert engine().wrong_takes([takes[0], replace(takes[1], text=takes[1].text[::-1]), *takes[2:]]) == [1]


def test_own_digits_catch_one_wrong_digit_in_english():
    said = ALICE.digits(DIGITS)
    assert passes(said, DIGITS, voiceprint(ALICE))
    assert not any(passes(said, text, voiceprint(ALICE)) for text in ("48207196", "48307156", "18207156"))


def test_english_digits_are_learnt_without_a_text_but_not_from_other_speech():
    assert list(engine().enrol([Take(take.speech) for take in takes_of(ALICE)], check=False).digits) == ["en"]
    assert not engine().enrol([Take(take.speech) for take in takes_of(ALICE, sentences=True)], check=False).digits


@needs_espeak
@pytest.mark.parametrize(
    ("said", "digits", "other"),
    [
        ("twelve fifteen, forty two, sixty", "12154260", "17154930"),
        ("five hundred, double five, three oh one", "50055301", "52755391"),
    ],
)
def test_people_may_read_digits_as_numbers(said, digits, other):
    samples = spoken("en-us", *said.split(","))
    own = engine().enrol(digit_takes("en-us", "en"), check=False)
    assert own.digits
    for enrolled in (own, replace(own, digits={})):
        assert [passes(samples, text, enrolled) for text in (digits, other)] == [True, False]


@pytest.mark.parametrize("length", [6, 8, 16])
def test_enrolment_strings_cover_every_digit(length):
    strings = enrolment_strings(length)
    assert set(map(len, strings)) == {length}
    assert min(Counter("".join(strings))[digit] for digit in "0123456789") >= 4
    assert all(first != second for string in strings for first, second in pairwise(string))


@pytest.mark.parametrize("code", ["", "spanish", "e", "es-", "es\n", "../es"])
def test_a_language_is_a_code(code):
    with pytest.raises(InputError, match="not a code"):
        Policy(language=code)
