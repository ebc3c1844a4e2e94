import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from engine import Policy
from engine.deciding.verdict import Verdict
from engine.errors import InputError
from ivr.backend import Backend
from ivr.demo.voices import ALICE, BOB
from ivr.speakers import takes_from
from ivr.store import tables
from tests.support.signals import silence
from tests.support.stores import (
    WEBHOOKS,
    answer_of,
    begin,
    database_of,
    decide,
    enrol,
    erase,
    rows_of,
    settings_in,
    speak,
    travel,
)

REJECT = Verdict("reject", reason="voice")


def fail(speakers, speaker, times):
    return [speakers.attempts.finish(begin(speakers, speaker), REJECT).decision for _ in range(times)]


def test_a_call_is_decided_and_audited_with_its_model_and_policy(node):
    enrol(node, "1001")
    attempt = begin(node, "1001")
    assert node.attempts.finish(attempt, speak(attempt, ALICE)).decision == "accept"
    entry = node.audit.entries("1001")[0]
    assert (entry.actor, entry.action, entry.model_id) == ("call:test", "verified", node.engine.model_id)
    assert (entry.detail["decision"], entry.detail["policy"]["false_accept_rate"]) == ("accept", 0.01)
    assert rows_of(node, tables.lockouts) == []


@pytest.mark.parametrize("speaker", ["1001", "nobody"])
def test_five_failures_lock_an_account_whether_or_not_it_exists_and_send_a_webhook(node, speaker):
    enrol(node, "1001")
    assert fail(node, speaker, 7) == ["reject"] * 5 + ["locked"] * 2
    (webhook,) = node.outbox.claim(10, 10)
    assert json.loads(webhook.body).items() >= {"event": "speaker.locked", "speaker": speaker, "failures": 5}.items()
    travel(node, 301)
    assert fail(node, speaker, 2) == ["reject", "locked"]
    travel(node, 302 + 301)
    assert fail(node, speaker, 1) == ["locked"]


def test_the_right_voice_is_refused_while_locked_and_clears_the_count_afterwards(node):
    enrol(node, "1001")
    fail(node, "1001", 5)
    assert (decide(node, "1001"), node.status("1001")) == ("locked", "locked")
    travel(node, 301)
    assert decide(node, "1001") == "accept"
    assert fail(node, "1001", 6) == ["reject"] * 5 + ["locked"]
    node.attempts.unlock("1001", "tests")
    assert decide(node, "1001") == "accept"


@pytest.mark.parametrize("ending", [REJECT, "hangup"], ids=["to the end", "hanging up"])
def test_twenty_parallel_impostors_on_two_nodes_get_five_attempts(open_node, ending):
    nodes = [open_node(), open_node()]
    enrol(nodes[0], "1001")

    def call(number):
        attempt = begin(nodes[number % 2], "1001")
        if not attempt.refusal:
            speak(attempt, BOB)
        return nodes[number % 2].attempts.finish(attempt, ending).decision

    with ThreadPoolExecutor(20) as pool:
        assert sorted(pool.map(call, range(20))) == ["locked"] * 15 + ["reject"] * 5
    assert decide(nodes[1], "1001") == "locked"


@pytest.mark.parametrize("ending", ["error", "hangup", Verdict("not_enough_speech")])
def test_an_attempt_is_given_back_if_the_fault_was_ours_or_nothing_was_scored(node, ending):
    fail(node, "1001", 4)
    for _ in range(3):
        assert node.attempts.finish(begin(node, "1001"), ending).decision in ("error", "not_enough_speech")
    assert fail(node, "1001", 2) == ["reject", "locked"]


def test_the_attempts_of_a_node_that_died_count_but_do_not_lock_for_ever(open_node):
    dead, alive = open_node(), open_node(max_call_s=100)
    enrol(alive, "1001")
    for _ in range(5):
        begin(dead, "1001")
    assert decide(alive, "1001") == "locked"
    travel(alive, 3600 + 60 + 301)
    assert fail(alive, "1001", 2) == ["reject", "locked"]


def test_shadow_is_recorded_but_neither_locks_nor_unlocks(node):
    enrol(node, "1001")
    assert [decide(node, "1001", BOB, shadow=True) for _ in range(6)] == ["reject"] * 6
    assert fail(node, "1001", 5) == ["reject"] * 5
    assert decide(node, "1001", shadow=True) == "accept"
    assert node.audit.entries("1001")[0].detail["shadow"]
    assert node.status("1001") == "locked"


def test_a_recording_with_no_text_says_its_mode_and_clears_no_failure(node):
    enrol(node, "1001")
    fail(node, "1001", 4)
    passed = node.attempts.verify("1001", answer_of(ALICE), actor="tests")
    assert (passed.decision, passed.mode, node.directory.account("1001").failures) == ("accept", "free", 4)
    assert fail(node, "1001", 2) == ["reject", "locked"]
    assert node.attempts.verify("1001", answer_of(ALICE), actor="tests").decision == "locked"


def try_aside(speakers, tries, verdict=REJECT):
    policy = Policy("free" if tries == "free" else "digits")
    return speakers.attempts.finish(
        speakers.attempts.begin("1001", policy, actor="tests", shadow=tries == "shadow"), verdict
    )


@pytest.mark.parametrize("tries", ["free", "shadow"])
def test_free_and_shadow_tries_have_a_limit_that_leaves_the_prompted_route_open(node, tries):
    enrol(node, "1001")
    with ThreadPoolExecutor(8) as pool:
        rulings = list(pool.map(lambda _: try_aside(node, tries), range(8)))
    assert sorted(ruling.reason for ruling in rulings) == ["too_many_tries"] * 3 + ["voice"] * 5
    (event,) = (json.loads(webhook.body) for webhook in node.outbox.claim(10, 10))
    assert (event["event"], event["tries"], event["plan"]) == ("speaker.limited", tries, None)
    assert (node.status("1001"), decide(node, "1001")) == ("enrolled", "accept")
    assert try_aside(node, tries).decision == "locked"
    node.attempts.unlock("1001", "tests")
    assert try_aside(node, tries).decision == "reject"


def test_free_failures_are_cleared_by_no_recording_and_are_forgiven_one_a_day(node):
    enrol(node, "1001")
    verdicts = [REJECT] * 4 + [Verdict("accept"), REJECT, REJECT]
    assert [try_aside(node, "free", verdict).decision for verdict in verdicts][-3:] == ["accept", "reject", "locked"]
    travel(node, 3 * 24 * 3600 + 60)
    assert [try_aside(node, "free").decision for _ in range(4)] == ["reject"] * 3 + ["locked"]


def test_a_speaker_erased_during_the_call_is_not_accepted(node):
    enrol(node, "1001")
    attempt = begin(node, "1001")
    verdict = speak(attempt, ALICE)
    erase(node, "1001")
    assert (verdict.decision, node.attempts.finish(attempt, verdict).decision) == ("accept", "not_enrolled")


def test_a_clip_too_short_to_cost_an_attempt_gets_no_score(node):
    enrol(node, "1001")
    for clip in (answer_of(ALICE)[:8000], silence(1)):
        outcome = node.attempts.verify("1001", clip, actor="tests")
        assert (outcome.decision, outcome.score) == ("not_enough_speech", None)


def test_a_recording_of_a_passphrase_call_is_refused_on_any_node_even_after_many_failures(open_node):
    first, second = open_node(lockout_failures=100), open_node()
    enrol(first, "1001", takes=takes_from(ALICE.passphrases("enrol")[:3]), passphrase=True)
    recorded, fresh = ALICE.passphrases()[:2]
    assert first.attempts.verify("1001", recorded, actor="tests").decision == "accept"
    for number in range(3):
        attempt = first.attempts.begin("1001", Policy("phrase"), actor="tests")
        fingerprints = tuple(bytes([number, answer]) * 200 for answer in range(10))
        first.attempts.finish(attempt, Verdict("reject", fingerprints=fingerprints))
    enrol(first, "1001", takes=takes_from(ALICE.passphrases("enrol")[3:]), act="add")
    assert second.attempts.verify("1001", recorded, actor="tests").reason == "repeated_audio"
    assert second.attempts.verify("1001", fresh, actor="tests").decision == "accept"


def test_in_a_load_test_the_lock_and_the_repeat_check_run_but_do_not_block(open_node):
    speakers = open_node(load_test=True, **WEBHOOKS)
    enrol(speakers, "1001", takes=takes_from(ALICE.passphrases("enrol")), passphrase=True)
    assert fail(speakers, "1001", 7) == ["reject"] * 7
    assert speakers.audit.entries(action="locked")
    for _ in range(2):
        assert speakers.attempts.verify("1001", ALICE.passphrases()[0], actor="tests").decision == "accept"
    assert speakers.attempts.begin("1001", Policy("phrase"), actor="tests").earlier


def test_a_load_test_store_and_a_real_one_cannot_stand_in_for_each_other(tmp_path):
    Backend.open(settings_in(tmp_path / "real")).close()
    with pytest.raises(InputError, match="not created for load tests"):
        Backend.open(settings_in(tmp_path / "real", load_test=True), serving=True)
    Backend.open(settings_in(tmp_path / "load", load_test=True), serving=True).close()
    with pytest.raises(InputError, match="served only with --load-test"):
        Backend.open(settings_in(tmp_path / "load"), serving=True)


@pytest.mark.parametrize("database_url", [None])
def test_a_call_finds_every_row_by_an_index_however_many_are_enrolled(node):
    enrol(node, "1001")
    statements, database = [], database_of(node)
    decide(node, "1001")
    sa.event.listen(database._engine, "before_cursor_execute", lambda *call: statements.append(call[2:4]))
    assert (decide(node, "1001"), decide(node, "1001", BOB), decide(node, "2")) == ("accept", "reject", "not_enrolled")
    with database.read() as connection:
        plans = [connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values).all() for sql, values in statements[:]]
    steps = {step.detail for plan in plans for step in plan}
    assert {step for step in steps if step.startswith("SCAN")} == {"SCAN site"}
    assert not [step for step in steps if step.endswith("(roster=?)")]
