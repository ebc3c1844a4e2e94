"""Every row of the decision table, what holds over all of it, and the manual's copy."""

from dataclasses import astuple
from itertools import product
from typing import get_args

import pytest

from engine.deciding.verdict import Decision
from engine.policy import Mode
from ivr.speakers.decisions import TABLE, DecisionInputs, LockEffect, TerminationCause, count_for, rows_for, rule_on
from scripts.draw_decisions import PAGE, drawn
from tests.support.subprocesses import REPOSITORY

CLEAR, COUNT, NONE = LockEffect.CLEAR, LockEffect.COUNT, LockEffect.NONE


def facts(ending=TerminationCause.VERDICT, mode="digits", **others):
    return DecisionInputs(ending=ending, mode=mode, **others)


CASES = [
    (facts(verdict="accept", shadow=True), ("accept", None, CLEAR, False, ("shadow",))),
    (facts(verdict="reject", reason="voice", shadow=True), ("reject", "voice", COUNT, False, ("shadow",))),
    (facts(verdict="reject", reason="voice", counted=False), ("reject", "voice", NONE, False, ())),
    (facts(verdict="accept", watched=True), ("reject", "watch_list", NONE, False, ("watch_list",))),
    (facts(TerminationCause.AGENT, watched=True, scored=True), ("reject", "watch_list", NONE, False, ("watch_list",))),
    (facts(TerminationCause.LIMITED, "free"), ("locked", "too_many_tries", NONE, False, ())),
    (
        facts(verdict="accept", watched=True, shadow=True),
        ("reject", "watch_list", NONE, False, ("shadow", "watch_list")),
    ),
    (facts(TerminationCause.LOCKED), ("locked", None, NONE, False, ())),
    (facts(TerminationCause.OPTED_OUT), ("opted_out", None, NONE, False, ())),
    (facts(TerminationCause.NOT_ENROLLED), ("not_enrolled", None, NONE, False, ())),
    (
        facts(TerminationCause.UNSERVED, "phrase", lacks="no_passphrase"),
        ("not_enrolled", "no_passphrase", NONE, False, ()),
    ),
    (facts(verdict="reject", reason="wrong_words", lacks="no_digits"), ("reject", "no_digits", COUNT, False, ())),
    (facts(TerminationCause.HANGUP, scored=True, reason="voice"), ("reject", "hangup", COUNT, False, ())),
    (facts(TerminationCause.AGENT, scored=True), ("reject", "agent", COUNT, False, ())),
    (facts(TerminationCause.HANGUP, scored=True, gone="timeout"), ("reject", "timeout", COUNT, False, ())),
    (facts(TerminationCause.HANGUP, gone="error"), ("not_enough_speech", "error", NONE, False, ())),
    (facts(TerminationCause.HANGUP, gone="hold_limit"), ("not_enough_speech", "hold_limit", NONE, False, ())),
    (facts(TerminationCause.RENAMED, "free", scored=True), ("reject", "renamed", COUNT, False, ())),
    (facts(TerminationCause.NO_ACCOUNT, "free"), ("not_enrolled", "no_account", NONE, False, ())),
    (facts(TerminationCause.REVISED, "free", verdict="reject"), ("reject", "voice_changed", NONE, False, ())),
    (facts(TerminationCause.REVISED, "free", verdict="accept"), ("accept", None, NONE, False, ())),
    (facts(TerminationCause.REVISED, "free", watched=True), ("reject", "watch_list", NONE, False, ("watch_list",))),
    (facts(TerminationCause.HANGUP), ("not_enough_speech", "hangup", NONE, False, ())),
    (facts(TerminationCause.AGENT), ("not_enough_speech", "agent", NONE, False, ())),
    (facts(verdict="accept", changed=True), ("not_enrolled", "changed_during_call", NONE, False, ())),
    (facts(verdict="accept", mode="free"), ("accept", None, NONE, False, ())),
    (facts(verdict="accept"), ("accept", None, CLEAR, True, ())),
    (facts(verdict="accept", mode="phrase"), ("accept", None, CLEAR, True, ())),
    (facts(verdict="reject", reason="wrong_words"), ("reject", "wrong_words", COUNT, False, ())),
    (facts(verdict="not_enough_speech", had_chance=True), ("not_enough_speech", None, COUNT, False, ())),
    (facts(verdict="not_enough_speech", mode="phrase", scored=True), ("not_enough_speech", None, COUNT, False, ())),
    (facts(verdict="not_enough_speech", mode="phrase"), ("not_enough_speech", None, NONE, False, ())),
    (
        facts(verdict="not_enough_speech", reason="too_short", scored=True),
        ("not_enough_speech", "too_short", NONE, False, ()),
    ),
    (facts(TerminationCause.ERROR, scored=True, had_chance=True), ("error", None, NONE, False, ())),
    (facts(verdict=None), ("error", None, NONE, False, ())),
]


def all_facts():
    switches = ("scored", "had_chance", "changed", "watched", "shadow", "counted")
    for ending, mode, verdict in product(TerminationCause, get_args(Mode), (None, *get_args(Decision))):
        for values in product((False, True), repeat=len(switches)):
            yield facts(ending, mode, verdict=verdict, **dict(zip(switches, values, strict=True)))


@pytest.mark.parametrize(("given", "ruling"), CASES, ids=[rows_for(given)[0].description for given, _ in CASES])
def test_the_facts_give_their_decision_reason_lock_proof_and_flags(given, ruling):
    assert astuple(rule_on(given)) == ruling


def test_every_row_has_a_case():
    used = {row.description for given, _ in CASES for row in rows_for(given)}
    assert used == {row.description for row in TABLE}


def test_only_the_engines_accept_accepts_clears_the_count_or_proves():
    for given in all_facts():
        ruling = rule_on(given)
        if ruling.decision == "accept" or ruling.lock is CLEAR or ruling.proves:
            assert (given.verdict, given.changed) == ("accept", False)
            assert given.ending is TerminationCause.VERDICT or (given.ending, ruling.lock, ruling.proves) == (
                TerminationCause.REVISED,
                NONE,
                False,
            )
            assert not given.watched


def test_shadow_free_speech_and_an_operators_look_never_touch_the_prompted_count():
    for given in all_facts():
        if count_for(given.mode, shadow=given.shadow) == "prompted" and rule_on(given).lock is not NONE:
            assert (given.shadow, given.counted, given.mode == "free") == (False, True, False)


def test_the_manual_has_the_table_as_it_is():
    assert drawn() in (REPOSITORY / PAGE).read_text("utf-8"), "run: python -m scripts.draw_decisions"
