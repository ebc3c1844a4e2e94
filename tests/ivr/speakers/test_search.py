"""One voice on many accounts, and the sketches that every search starts from."""

import io
import json
import zipfile

import pytest

from engine import Engine
from ivr.backend import Backend
from ivr.demo.voices import ALICE, BOB
from ivr.speakers import NotFoundError, search
from ivr.store import duplicate_voices, sketches, tables
from tests.ivr.speakers.test_cohorts import spy_on
from tests.support.answers import takes_of
from tests.support.stores import answer_of, database_of, enrol, erase, rows_of, settings_in, traces

on_sqlite = pytest.mark.parametrize("database_url", [None])


def again(node, speaker, voice=ALICE, **options):
    """Enrol from other recordings than `enrol` uses."""
    return enrol(node, speaker, takes=takes_of(voice, 6)[3:], **options)


def similar(node, speaker):
    found = node.search.similar(speaker, "tests")
    return [str(one) for one in found.similar], found.unsearched


def events(node):
    return [json.loads(webhook.body) for webhook in node.outbox.claim(99, 9)]


def in_memory(node):
    return sum(len(held.ids) for held in node._index._held.values())


def test_a_second_account_is_enrolled_and_flagged_on_any_node(open_node, node):
    other = open_node()
    assert enrol(node, "bob", BOB).similar == enrol(other, "first").similar == []
    (found,) = again(node, "second", plan="enrol").similar
    assert (found.speaker, node.status("second")) == ("first", "enrolled")
    assert [other.inspect(name).same_voice for name in ("first", "second", "bob")] == [["second"], ["first"], []]
    assert [similar(other, name) for name in ("first", "bob")] == [(["second"], 0), ([], 0)]
    ((entry,), (event,)) = node.audit.entries(action="similar_voice"), events(node)
    assert (entry.speaker, entry.detail["accounts"]) == ("second", ["first"])
    assert event.items() >= {"event": "speaker.similar_voice", "accounts": ["first"], "plan": "enrol"}.items()
    with zipfile.ZipFile(io.BytesIO(node.directory.export("second", "tests"))) as archive:
        assert b"first" not in archive.read("speaker.json")
    with pytest.raises(NotFoundError):
        similar(node, "nobody")


@on_sqlite
def test_the_flag_outlasts_added_speech_and_not_another_voice(node):
    enrol(node, "first")
    enrol(node, "second")
    assert again(node, "second", act="add").similar == []
    assert (node.inspect("first").same_voice, len(events(node))) == (["second"], 1)
    enrol(node, "second", BOB, act="replace")
    assert (node.inspect("first").same_voice, similar(node, "first")) == ([], ([], 0))


def test_an_enrolment_finds_one_that_was_stored_while_it_searched(open_node, node, monkeypatch):
    prepare = node.search.prepare

    def overtaken(*arguments):
        prepared = prepare(*arguments)
        enrol(open_node(), "first")
        return prepared

    monkeypatch.setattr(node.search, "prepare", overtaken)
    assert [one.speaker for one in again(node, "second").similar] == ["first"]


def test_a_watched_voice_is_searched_for_among_the_enrolled(node):
    enrol(node, "alice")
    again(node, "mule", BOB)
    assert node.watch_list.add("fraudster", takes_of(BOB, 3), reason="case 1", actor="tests").accounts == ["mule"]
    assert [(one["event"], one["speaker"], one["during"]) for one in events(node)] == [
        ("watch_list.matched", "mule", "search")
    ]
    assert [entry.speaker for entry in node.audit.entries(action="watch_found")] == ["mule"]
    assert (node.watch_list.all()[0].accounts, similar(node, "mule")) == (["mule"], (["fraudster (watched)"], 0))
    assert [match.speaker for match in node.search.identify(answer_of(BOB), 5, "tests")] == ["mule", "alice"]
    node.watch_list.clear("fraudster", "mule", "tests")
    assert (node.watch_list.all()[0].accounts, similar(node, "mule")) == ([], ([], 0))


@on_sqlite
def test_identification_opens_only_its_shortlist(node, monkeypatch):
    for name, voice in (("a1", ALICE), ("b1", BOB), ("a2", ALICE), ("b2", BOB)):
        enrol(node, name, voice)
    monkeypatch.setattr(search, "_SHORTLIST", 2)
    ranked = spy_on(monkeypatch, Engine, "rank")
    assert node.search.identify(answer_of(BOB), 1, "tests")[0].speaker in ("b1", "b2")
    assert [sorted(call.args[2].names) for call in ranked.call_args_list] == [["b1", "b2"]]


def test_an_erased_voice_leaves_its_block_and_every_nodes_memory(open_node, node, tmp_path, monkeypatch):
    monkeypatch.setattr(sketches, "block_of", lambda roster, _: (roster, "00"))
    enrol(node, "first")
    (alone,) = rows_of(node, sketches.table)
    again(node, "second")
    enrol(node, "bob", BOB)
    other = open_node()
    other.upkeep()
    assert in_memory(other) == 3
    erase(node, "first")
    other.upkeep()
    assert (in_memory(other), rows_of(node, duplicate_voices.table), similar(other, "second")) == (2, [], ([], 0))
    assert alone.content not in rows_of(node, sketches.table)[0].content
    assert traces([alone.content, node.engine.enrol(takes_of(BOB, 3)).sketch], tmp_path / "data") == 0


@on_sqlite
def test_a_node_reads_only_the_blocks_that_changed(open_node, node, monkeypatch):
    enrol(node, "first")
    node.upkeep()
    enrol(open_node(), "bob", BOB)
    read = spy_on(monkeypatch, sketches, "read")
    similar(node, "first")
    similar(node, "first")
    assert read.call_count == 1


def test_sketches_and_flags_survive_rotation_backup_and_restore(node, tmp_path):
    for name in ("first", "second", "erased"):
        enrol(node, name)
    node.rotate_master_key("tests")
    node.back_up(tmp_path / "backup", "tests")
    erase(node, "erased")
    key_file = tmp_path / "master.key"
    key_file.write_text(key_file.read_text().splitlines()[-1])
    settings = settings_in(tmp_path, data=tmp_path / "new")
    Backend.restore(settings, tmp_path / "backup", "tests")
    with Backend.open(settings) as restored:
        assert (restored._index.missing(restored.engine), in_memory(restored)) == (0, 2)
        assert (restored.inspect("first").same_voice, similar(restored, "first")) == (["second"], (["second"], 0))


@pytest.mark.parametrize("mend", [Backend.rebuild, Backend.upkeep, lambda node: node.search.complete()])
def test_voices_of_an_earlier_model_are_counted_until_they_can_be_searched(open_node, node, monkeypatch, mend):
    enrol(open_node(system="gmm"), "first")
    monkeypatch.setattr(search, "_MADE_FOR_AN_ENROLMENT", 0)
    monkeypatch.setattr(search, "_MADE_FOR_AN_OPERATOR", 0)
    enrolled = again(node, "second")
    assert (enrolled.similar, enrolled.unsearched, similar(node, "second")) == ([], 1, ([], 1))
    assert node.audit.entries("second", "enrolled")[0].detail["unsearched"] == 1
    mend(node)
    assert similar(node, "second") == (["first"], 0)


@on_sqlite
def test_a_few_missing_sketches_are_made_by_the_search_itself(open_node, node):
    enrol(open_node(system="gmm"), "first")
    assert [one.speaker for one in again(node, "second").similar] == ["first"]
    node.learning.unlearn("first", "tests")
    assert similar(node, "second") == (["first"], 0)


@on_sqlite
@pytest.mark.parametrize("column", ["content", "wrapped_key"])
def test_damaged_sketches_are_made_again_and_a_damaged_voice_is_counted(open_node, node, column):
    for name in ("first", "second", "damaged"):
        enrol(node, name)
    with database_of(node).write() as connection:
        for row in rows_of(node, sketches.table):
            spoilt = {column: row._mapping[column][:4] + bytes(len(row._mapping[column]) - 4)}
            connection.execute(sketches.table.update().where(sketches.table.c.prefix == row.prefix).values(spoilt))
        (voice,) = (row for row in rows_of(node, tables.voices) if row.name == "damaged")
        its_data = (tables.sealed.c.voice_id == voice.id, tables.sealed.c.slot != "key")
        connection.execute(tables.sealed.update().where(*its_data).values(content=bytes(64)))
    assert similar(open_node(), "first") == (["second"], 1)


@on_sqlite
def test_a_load_tests_accounts_are_not_flagged(open_node):
    node = open_node(load_test=True)
    assert enrol(node, "first").similar == enrol(node, "second").similar == []
