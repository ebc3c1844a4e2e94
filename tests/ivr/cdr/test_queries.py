import itertools
import random
import time
from contextlib import suppress

import pytest

from engine.errors import InputError
from ivr.cdr.builder import MOST_ANSWERS, StepRecord
from ivr.cdr.calls import LEASE_S
from ivr.cdr.queries import Filter, LineQuality
from ivr.store import tables
from ivr.store.times import iso, period
from tests.support.records import CALLER, answer, begin_call, end_call, whole_call
from tests.support.stores import DAY_S, bytes_in, database_of, erase, rows_of, travel

NOON = 1_800_014_400  # 2027-01-15T12:00:00Z


def at(node, moment):
    database_of(node).now = lambda: moment


def ids(calls):
    return [call.call_id for call in calls]


def test_a_record_has_the_calls_times_numbers_steps_answers_and_line(node):
    at(node, NOON)
    whole_call(node, "call-1", switch_id="pbx-1")
    record = node.history.record("pbx-1")
    assert (record.began_at, record.ended_at) == ("2027-01-15T12:00:00Z", "2027-01-15T12:00:12Z")
    assert (record.transport, record.caller, record.dialled, record.plan) == ("sip", CALLER, "8005550199", "bank")
    assert record.steps == [StepRecord("account", "done", 4.0), StepRecord("welcome", "done", 2.5)]
    assert [(it.speech_s, it.score, it.threshold, it.kept) for it in record.answers] == [(3.5, 6.0, 2.0, False)]
    assert (record.line, record.ended_by, record.state) == (LineQuality(600, 6, 0.01, 1.5), "plan", "ended")


def test_any_mixture_of_filters_pages_through_just_the_calls_that_pass_it(node):
    draw, calls = random.Random(1), []
    choices = {
        "caller": ["+15550100111", "anonymous"],
        "speaker": ["1001", "1002"],
        "plan": ["bank", "listen"],
        "decision": ["accept", "reject", None],
    }
    for number in range(30):
        call = {name: draw.choice(words) for name, words in choices.items()}
        flags = draw.choice([(), ("watch_list",), ("watch_list", "shadow")])
        at(node, NOON + number // 3)  # Three calls begin at each moment.
        whole_call(node, f"{number:02}", flags=flags, **call)
        calls.insert(0, (f"{number:02}", call | {"decision": call["decision"] or "none"}, flags))
    asked = [(None, "anonymous"), (None, "1001"), (None, "bank"), (None, "none", "reject"), (None, "shadow")]
    for *given, flag in itertools.product(*asked):
        wanted = {name: word for name, word in zip(choices, given, strict=True) if word}
        found = []
        while page := ids(node.history.search(Filter(**wanted, flag=flag), found[-1] if found else None, 4)):
            found += page
        assert found == [name for name, call, flags in calls if call | wanted == call and flag in (None, *flags)]
    assert ids(node.history.every(Filter(since=iso(NOON + 1), until=iso(NOON + 2)))) == ["05", "04", "03"]


def test_a_number_is_found_however_it_is_punctuated_and_is_not_stored_in_the_clear(node, tmp_path):
    whole_call(node, "call-1")
    for written, found in (("+1 (555) 010-0111", ["call-1"]), ("15550100111", ["call-1"]), ("555", []), ("%\0", [])):
        assert ids(node.history.search(Filter(caller=written))) == found
    assert b"5550100111" not in bytes_in(tmp_path) + repr(rows_of(node, tables.results)).encode()


def test_a_call_that_tried_two_accounts_is_found_and_erased_under_either(node):
    record = begin_call(node, "call-1")
    answer(record, "1001", outcome="reject")
    end_call(node, record, "1002")
    assert [ids(node.history.search(Filter(speaker=name))) for name in ("1001", "1002")] == [["call-1"]] * 2
    assert node.history.search(Filter(speaker="1001", decision="reject")) == []
    erase(node, "1001")
    assert node.history.record("call-1").caller is None


def test_erasure_takes_the_numbers_of_the_speakers_calls_even_of_one_in_progress(node):
    whole_call(node, "earlier")
    whole_call(node, "another's", "1002")
    going_on = begin_call(node, "going on")
    erase(node, "1001")
    end_call(node, going_on)
    whole_call(node, "later")
    assert ids(node.history.search(Filter(caller=CALLER))) == ["later", "another's"]
    assert {(it.caller, it.dialled) for it in map(node.history.record, ("earlier", "going on"))} == {(None, None)}
    assert [entry.action for entry in node.audit.entries("1001")] == ["erased"]


def test_upkeep_finishes_an_erasure_that_overlapped_a_calls_last_write(node):
    whole_call(node, "call-1")
    whole_call(node, "another's", "1002")
    with database_of(node).write() as connection:
        connection.execute(tables.erasures.insert(), {"speaker": "1001", "at": time.time()})
    node.upkeep()
    assert ids(node.history.search(Filter(caller=CALLER))) == ["another's"]


def test_one_calls_damaged_numbers_do_not_spoil_a_list(node):
    whole_call(node, "call-1")
    with database_of(node).write() as connection:
        connection.execute(tables.results.update().values(numbers=b"damaged" * 9))
    whole_call(node, "call-2")
    assert [call.caller for call in node.history.search(Filter())] == [CALLER, None]


def test_a_long_call_keeps_its_first_answer_and_its_latest(node):
    record = begin_call(node, "call-1")
    for score in range(MOST_ANSWERS + 5):
        answer(record, score=float(score))
    assert [it.score for it in record.answers] == [0, *range(6, MOST_ANSWERS + 5)]


def test_the_overview_is_the_same_before_and_after_calls_are_tallied(node):
    at(node, NOON - 1800)
    whole_call(node, "a", score=5.0)
    whole_call(node, "b", score=8.0)
    at(node, NOON)
    whole_call(node, "c", decision="reject", flags=("watch_list",), score=-4.0)
    whole_call(node, "d", None, None, by="caller", last=("pin", "hangup"))
    begin_call(node, "lost", plan="listen")
    with database_of(node).write() as connection:
        node.audit.record(connection, "call:c", "locked", "1001")
    at(node, NOON + 1000)
    begin_call(node, "going on")
    seen = node.overviews.of("2h")
    assert [(it.calls, it.accepted_score, it.locks, it.watch_list) for it in seen.periods] == [
        (0, None, 0, 0),
        (2, 6.5, 0, 0),
        (3, None, 1, 1),
    ]
    assert (seen.total.decisions, seen.in_progress) == ({"accept": 2, "reject": 1, "none": 2}, 1)
    assert [(it.step, it.outcome, it.calls) for it in seen.plans[0].endings] == [
        ("welcome", "done", 3),
        ("pin", "hangup", 1),
    ]
    for _ in range(2):
        node.overviews.tally()
        assert node.overviews.of("2h") == seen
    assert sum(row.calls for row in rows_of(node, tables.tallies)) == 2 * 5
    assert (node.overviews.of("30d").period_s, node.overviews.of("30d").total.calls) == (DAY_S, 5)


def test_a_call_that_was_given_up_and_then_ends_is_counted_once(node):
    record = begin_call(node, "call-1")
    travel(node, LEASE_S + 700)
    node.overviews.tally()
    assert node.history.record("call-1").state == "lost"
    end_call(node, record)
    node.overviews.tally()
    assert (node.history.record("call-1").state, node.overviews.of().total.calls) == ("ended", 1)


def test_records_and_their_tallies_expire_with_the_results(node):
    whole_call(node, "call-1")
    node.upkeep()
    assert rows_of(node, tables.tallies)
    travel(node, 92 * DAY_S)
    node.upkeep()
    assert rows_of(node, tables.results) == rows_of(node, tables.tallies) == []


def test_the_audit_is_filtered_by_time_and_actor(node):
    for hour, actor in enumerate(("key:a", "key:b", "key:a")):
        at(node, NOON + 3600 * hour)
        node.attempts.unlock(str(hour), actor)
    assert [it.speaker for it in node.audit.entries(actor="key:a")] == ["2", "0"]
    assert [it.speaker for it in node.audit.entries(since="90m", until="2027-01-15T15:00+01:00")] == ["1"]


def test_any_text_is_a_time_or_is_refused_in_words():
    draw, pieces = (
        random.Random(2),
        ["2027", "0001", "9999", "-12", "-31", "-01", "T", "23:59", "+23:00", "Z", "h", "٣"],
    )
    assert period("2027-01-15T12:00", "", 0) == (NOON, None)
    for _ in range(3000):
        with suppress(InputError):
            since, _ = period("".join(draw.choices(pieces, k=draw.randint(1, 6))), None, time.time())
            assert iso(since) >= "1970"
    with pytest.raises(InputError, match="is before since"):
        period("1h", "2h", NOON)
