import json

import pytest

from engine import Policy
from engine.errors import InputError
from ivr.demo.voices import ALICE
from ivr.speakers import voice_blobs
from ivr.speakers.decisions import TerminationCause
from tests.support.espeak import SPANISH, digit_takes, digits_in, needs_espeak
from tests.support.stores import DIGITS, answer_of, decide, enrol, speak


@needs_espeak
def test_a_spanish_caller_is_verified_in_spanish_only(node):
    enrol(node, "1001", takes=digit_takes())
    said = digits_in(SPANISH, DIGITS)
    results = [node.attempts.verify("1001", said, text=DIGITS, actor="tests", language=code) for code in ("es", "fr")]
    assert [(one.decision, one.reason) for one in results] == [("accept", None), ("not_enrolled", "no_digits")]
    with pytest.raises(InputError, match="only digits"):
        node.attempts.verify("1001", said, text="hola", actor="tests", language="es")


@needs_espeak
def test_a_stored_take_keeps_its_language_and_a_bare_text_is_english():
    assert voice_blobs.unpack_takes(voice_blobs.pack_takes(digit_takes()))[0].language == "es"
    old = voice_blobs.pack([json.dumps(["12", None]).encode(), b"\0\0", b"\0\0"])
    assert [(take.text, take.language) for take in voice_blobs.unpack_takes(old)] == [("12", "en"), (None, "en")]


def test_what_an_enrolment_cannot_serve_locks_as_an_unknown_account_does_and_costs_nothing(node):
    enrol(node, "1001")

    def call(speaker):
        attempt = node.attempts.begin(speaker, Policy(trials=1, language="es"), actor="call:test")
        return node.attempts.finish(attempt, attempt.refusal or speak(attempt, ALICE))

    enrolled, unknown = ([call(speaker) for _ in range(7)] for speaker in ("1001", "1002"))
    assert [one.decision for one in enrolled] == [one.decision for one in unknown]
    assert (enrolled[0].reason, enrolled[-1].decision) == ("no_digits", "locked")
    assert (
        node.attempts.verify("1001", answer_of(ALICE), text=DIGITS, actor="tests", language="es").reason == "no_digits"
    )
    assert decide(node, "1001") == "accept"


def test_a_plan_may_be_told_that_there_is_no_passphrase(node):
    enrol(node, "1001")
    options = {"actor": "call:test", "passphrase": True, "tell_unserved": True}
    attempt = node.attempts.prepare("1001", Policy("phrase"), **options)
    ruling = node.attempts.finish(attempt, TerminationCause.ERROR)
    assert (ruling.decision, ruling.reason) == ("not_enrolled", "no_passphrase")
    assert node.attempts.prepare("1002", Policy("phrase"), **options).refusal is None
