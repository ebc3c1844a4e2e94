"""Retention, and changes of model."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from engine import Site
from engine.errors import InputError
from engine.scorers.encoder_file import EncoderFile
from engine.voices.site_config import CalibrationOverride
from ivr.demo.voices import ALICE, BOB
from ivr.result import Result
from ivr.store import tables
from tests.support.stores import DAY_S, begin, decide, enrol, rows_of, sealed_of, speak, travel


def test_everything_expires_at_its_stated_age_and_no_sooner(node):
    def left(days):
        travel(node, days * DAY_S)
        node.upkeep()
        names = ("codes", "orders", "outbox", "lockouts", "results", "voices", "audit")
        return [name for name in names if rows_of(node, tables.metadata.tables[name])]

    enrol(node, "1001")
    decide(node, "1001", BOB)
    node.codes.issue("1002", "tests")
    node.calls.order(None, {}, None, actor="tests")
    node.calls.save(Result("call-1"))
    assert left(0.9) == ["codes", "orders", "outbox", "lockouts", "results", "voices", "audit"]
    assert left(6.9) == ["outbox", "lockouts", "results", "voices", "audit"]
    assert left(29.9) == ["lockouts", "results", "voices", "audit"]
    assert left(89.9) == ["results", "voices", "audit"]
    assert left(3 * 365 - 1) == ["voices", "audit"]
    assert left(3 * 365 + 1) == ["audit"]
    assert node.audit.entries("1001")[0].action == "expired"
    assert left(10 * 365 + 2) == []


def test_a_speaker_enrolled_under_one_model_verifies_under_the_next_without_calling_again(open_node):
    old, new = open_node(), open_node(system="gmm")
    enrol(old, "1001")
    assert old.engine.model_id != new.engine.model_id
    assert (decide(new, "1001"), decide(new, "1001", BOB), decide(old, "1001")) == ("accept", "reject", "accept")
    assert len(sealed_of(new, "1001")) == 4
    assert new.rebuild() == 1
    assert set(sealed_of(new, "1001")) == {"key", "speech", f"voiceprint:{new.engine.model_id}"}


def stricter_site(engine):
    """The shipped score as it is, under thresholds that nobody reaches."""
    calibration = engine.fusion.calibration
    thresholds = [(rate, threshold + 1000) for rate, threshold in calibration.thresholds]
    return Site(
        system="default", refit=CalibrationOverride(model_id=engine.model_id, scale=1, offset=0, thresholds=thresholds)
    )


def test_a_running_node_follows_a_switch_and_a_call_under_way_ends_as_it_began(open_node):
    server, office, progress = open_node(), open_node(), Mock()
    enrol(server, "1001")
    under_way = begin(server, "1001")
    office.model_selector.switch_model(stricter_site(office.engine), "tests", progress)
    progress.assert_called_once_with(1, 1)
    assert decide(server, "1001") == "reject"
    assert server.attempts.finish(under_way, speak(under_way, ALICE)).decision == "accept"
    office.model_selector.switch_model(None, "tests")
    assert (server.site, decide(server, "1001")) == (None, "accept")


def test_a_switch_that_fails_or_is_interrupted_changes_nothing(node):
    enrol(node, "1001")
    site = stricter_site(node.engine)
    with pytest.raises(InputError):
        node.model_selector.switch_model(replace(site, encoder=EncoderFile("absent", "0" * 64)), "tests")
    with pytest.raises(KeyboardInterrupt):
        node.model_selector.switch_model(site, "tests", Mock(side_effect=KeyboardInterrupt))
    assert (node.site, decide(node, "1001")) == (None, "accept")
