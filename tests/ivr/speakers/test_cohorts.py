"""The cohort that all nodes share: who is in it, when it changes, and what that costs."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from engine import Engine, Voiceprint
from engine.errors import EnrolmentError
from ivr.demo.voices import ALICE, BOB
from ivr.speakers import Proof
from ivr.store import cohort, site_state, tables, voices
from ivr.store.encryption import master_id
from tests.support.answers import takes_of
from tests.support.stores import (
    DAY_S,
    answer_of,
    begin,
    database_of,
    decide,
    enrol,
    erase,
    learn,
    rows_of,
    sealed_of,
    travel,
)


def spy_on(monkeypatch, owner, name):
    """Records the calls of a method, which still does its work."""
    real, spy = getattr(owner, name), Mock()

    def recorded(*arguments, **options):
        spy(*arguments, **options)
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, recorded)
    return spy


@pytest.fixture
def built(monkeypatch):
    """Gives the names in each cohort that any node has built since it was last asked."""
    spy = spy_on(monkeypatch, Engine, "cohort")

    def since():
        names = [set(call.args[1]) for call in spy.call_args_list]
        spy.reset_mock()
        return names

    return since


@pytest.fixture
def room_for_three(monkeypatch):
    monkeypatch.setattr(cohort, "MAX_COHORT_SIZE", 3)


def copies(node, original, *names):
    """Store an enrolment again under other names, which is far quicker than enrolling."""
    keys = node._store.keys
    with database_of(node).write() as connection:
        key_id = master_id(site_state.hold(connection).wrapped_secret)
        voice = voices.find(connection, "speakers", original)
        (opened,) = voices.open_ids(connection, keys, [voice.id], voices.slots_of(connection, voice))
        for name in names:
            voices.insert(connection, keys, key_id, voice._replace(id=name, name=name), opened.slots)


def version_seen(node):
    return begin(node, "nobody", shadow=True).cohort_version


def test_a_new_speaker_is_in_every_nodes_cohort_at_once_but_not_in_their_own(open_node):
    office, server = open_node(), open_node()
    assert len(begin(server, "alice", shadow=True).cohort) == 0
    enrol(office, "alice", ALICE)
    enrol(office, "bob", BOB)
    office.watch_list.add("fraudster", takes_of(BOB, 3), reason="case 1", actor="tests")
    assert [len(begin(server, name, shadow=True).cohort) for name in ("alice", "bob", "nobody")] == [1, 1, 2]


def test_calls_uploads_identification_and_the_watch_list_are_judged_against_it(node, monkeypatch):
    enrol(node, "alice", ALICE)
    enrol(node, "bob", BOB)
    node.watch_list.add("fraudster", takes_of(BOB, 3), reason="case 1", actor="tests")
    spies = {name: spy_on(monkeypatch, Engine, name) for name in ("session", "verify", "rank", "watched")}
    decide(node, "alice")
    node.search.identify(answer_of(BOB), 1, "tests")
    enrol(node, "alice", ALICE, act="replace")
    sizes = {name: {len(call.kwargs["cohort"]) for call in spy.call_args_list} for name, spy in spies.items()}
    assert sizes == {"session": {1}, "verify": {1}, "rank": {2}, "watched": {1}}


def test_the_audit_names_the_version_which_is_the_same_on_every_node(open_node):
    first, second = open_node(), open_node()
    enrol(first, "alice")
    decide(first, "alice")
    decide(second, "alice")
    enrol(first, "bob", BOB)
    decide(second, "alice")
    assert [entry.detail["cohort_version"] for entry in first.audit.entries(action="verified")] == [2, 1, 1]


def opt_out(node, speaker):
    node.enrolments.opt_out(speaker, proof=Proof("api", speaker), actor="tests")


def expire(node, speaker):
    with database_of(node).write() as connection:
        voices.touch(connection, voices.find(connection, "speakers", speaker), 0.0)
    assert node.enrolments.expire(1.0, 10) == 1


@pytest.mark.usefixtures("room_for_three")
@pytest.mark.parametrize("remove", [erase, opt_out, expire])
def test_a_member_who_leaves_is_not_in_any_later_attempt_and_the_next_in_line_joins(open_node, built, remove):
    office, server = open_node(), open_node()
    enrol(office, "original")
    copies(office, "original", "a", "b", "c", "d", "e")
    erase(office, "original")
    before = version_seen(server)
    remove(office, "b")
    assert version_seen(server) == before + 1
    assert built() == [{"a", "b", "c"}, {"a", "c", "d"}]


@pytest.mark.usefixtures("room_for_three")
def test_on_a_large_site_only_a_change_of_members_costs_anything(node, built, monkeypatch):
    enrol(node, "original")
    copies(node, "original", "b", "c", "d")
    erase(node, "original")
    before = version_seen(node)
    assert built() == [{"b", "c", "d"}]

    read = spy_on(monkeypatch, Voiceprint, "from_bytes")
    copies(node, "b", *(f"e{number}" for number in range(50)))
    erase(node, "e7")
    assert (version_seen(node), built(), read.call_count) == (before, [], 0)
    copies(node, "b", "a")
    assert (version_seen(node), built(), read.call_count) == (before + 1, [{"a", "b", "c"}], 1)


def test_adding_replacing_and_unlearning_keep_a_member_and_learning_builds_nothing(open_node, built):
    office, server = open_node(), open_node()
    enrol(office, "alice")
    enrol(office, "bob", BOB)
    before = version_seen(server), version_seen(office)
    built()
    assert learn(office, "alice", "call-1")
    assert ((version_seen(server), version_seen(office)), built()) == (before, [])
    for change in (
        lambda: office.learning.unlearn("alice", "tests"),
        lambda: enrol(office, "alice", takes=takes_of(ALICE, 4)[3:], act="add"),
        lambda: enrol(office, "alice", act="replace"),
    ):
        change()
        built()
        version_seen(server)
        assert built() == [{"alice", "bob"}]


def test_calls_that_begin_together_build_it_once(node, built):
    enrol(node, "alice")
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(version_seen, [node] * 6)) == {1}
    assert built() == [{"alice"}]


def test_erasures_on_several_nodes_at_once_each_make_a_version(open_node):
    nodes, names = [open_node() for _ in range(3)], list("abcdef")
    enrol(nodes[0], "original")
    copies(nodes[0], "original", *names)
    before = version_seen(nodes[0])
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(erase, nodes * 2, names))
    assert {version_seen(node) for node in nodes} == {before + 6}


@pytest.mark.parametrize("database_url", [None])
def test_a_run_of_enrolments_does_not_build_it_for_each_speaker(node, built):
    enrol(node, "original")
    copies(node, "original", *(f"a{number}" for number in range(20)))
    enrol(node, "unwatched")
    assert built() == []
    node.watch_list.add("fraudster", takes_of(BOB, 3), reason="case 1", actor="tests")
    for number in range(3):
        enrol(node, f"new {number}")
    assert len(built()) == 1
    erase(node, "a0")
    enrol(node, "last")
    assert ["a0" in names for names in built()] == [False]


@pytest.mark.usefixtures("room_for_three")
def test_under_a_new_model_no_call_rebuilds_a_members_voiceprint(open_node, built, monkeypatch):
    old, new = open_node(system="gmm"), open_node()
    enrol(old, "original")
    copies(old, "original", "a", "b", "c", "d")
    erase(old, "original")
    new.warm()
    assert [f"voiceprint:{new.engine.model_id}" in sealed_of(new, name) for name in "abcd"] == [True] * 3 + [False]
    new.upkeep()

    rebuilt = spy_on(monkeypatch, Engine, "enrol")
    version_seen(new)
    erase(old, "a")
    version_seen(new)
    assert (built(), rebuilt.call_count) == ([{"a", "b", "c"}, {"b", "c", "d"}], 0)


def test_a_member_whom_a_new_model_cannot_hear_is_left_out_and_not_tried_again(open_node, built, monkeypatch):
    old, new = open_node(system="gmm"), open_node()
    enrol(new, "bob", BOB)
    enrol(old, "unheard")
    rebuild = Mock(side_effect=EnrolmentError("not_enough_speech", "the takes hold no speech"))
    monkeypatch.setattr(Engine, "enrol", rebuild)
    version_seen(new)
    copies(new, "bob", "b")
    version_seen(new)
    assert (built(), rebuild.call_count) == ([{"bob"}, {"bob", "b"}], 1)


def test_upkeep_drops_an_erased_voiceprint_from_memory_without_a_call(open_node, built):
    office, server = open_node(), open_node()
    enrol(office, "alice")
    server.warm()
    travel(office, 4 * 365 * DAY_S)
    assert office.enrolments.expire(database_of(office).now(), 10) == 1
    server.upkeep()
    assert (built(), rows_of(server, tables.sealed)) == ([{"alice"}, set()], [])
