"""What the console's pages show and do."""

import html
import re
from dataclasses import replace
from pathlib import Path

import pytest

from ivr.cdr.status_links import Live
from ivr.demo.voices import ALICE, BOB
from ivr.result import Result
from ivr.speakers import StoreError
from ivr.speakers.decisions import TABLE
from ivr.web.console import calls, labels, speakers
from tests.support.records import answer, begin_call, end_call, whole_call
from tests.support.stores import decide, enrol, travel

MARKUP = "=\"'><img src=x onerror=alert(1)>"


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def ids_in(response):
    return re.findall(r'<th scope="row"><a href="./call\?id=([^"]*)', response.text)


def next_of(response):
    return html.unescape(re.search(r'rel="next" href="([^"]*)', response.text)[1])


def refused_call(node, call_id, speaker="1001", **options):
    """It has two answers, which is enough speech for the watch list."""
    record = begin_call(node, call_id, **options)
    answer(record, speaker, BOB, outcome="second_trial", score=-3.0)
    answer(record, speaker, BOB, outcome="reject", score=-4.5)
    end_call(node, record, speaker, "reject")


@pytest.mark.parametrize(
    ("page", "says"),
    [
        ("", "No call has ended in this period"),
        ("calls", "no calls yet"),
        ("speakers", "Nobody is enrolled"),
        ("speaker?id=7", "No voice is enrolled"),
        ("watch-list", "No voice is being watched"),
    ],
)
def test_an_empty_page_says_so(analyst, page, says):
    assert says in text_of(analyst.get(page).raise_for_status())


def test_the_overview_has_its_figures_as_text_and_its_bars_to_scale(analyst, node):
    travel(node, -2 * 3600)
    for number, score in enumerate((4.0, 5.0, 9.0)):
        whole_call(node, f"accepted-{number}", score=score)
    whole_call(node, "refused", decision="reject", flags=("watch_list",))
    travel(node, 0)
    whole_call(node, "left", None, None, by="caller", last=("pin", "hangup"))
    page = analyst.get("")
    text = text_of(page)
    for figure in ("Calls 5 ", "Accepted 3 60%", "Refused 1 20%", "Watch list 1 ", "scored +6.0 on average"):
        assert figure in text
    assert "pin Dropped out 1 20%" in text
    assert " 4 3 1 0 0 +6.0 0 1 " in text
    heights = [float(height) for height in re.findall(r'<rect class="series-\d" x=.*height="([\d.]+)"', page.text)]
    assert [round(height / heights[1], 2) for height in heights] == [3, 1, 0, 0, 0, 0, 0, 1]
    assert "Calls each day" in analyst.get("?since=30d").text


def test_a_search_keeps_its_filters_from_page_to_page_and_in_its_export(analyst, node, monkeypatch):
    monkeypatch.setattr(calls, "PAGE", 2)
    for number in range(8):
        whole_call(node, f"c{number}", caller="+15550100111" if number % 2 else "+15550100222")
    first = analyst.get("calls", params={"caller": " 1 (555) 010-0111 ", "plan": ""})
    second = analyst.get(next_of(first))
    assert (ids_in(first), ids_in(second)) == (["c7", "c5"], ["c3", "c1"])
    assert "Older calls" not in second.text
    export = analyst.get(html.unescape(re.search(r'href="(./calls.csv[^"]*)', second.text)[1]))
    by_api = analyst.get("../calls?caller=15550100111&format=csv", headers={"Authorization": f"Bearer {analyst.key}"})
    assert (export.text, len(export.text.splitlines())) == (by_api.text, 5)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_bad_input_gets_a_page_that_names_it(analyst):
    for page, status, says in [
        ("calls?since=last+night", 422, "Since: give a time"),
        ("calls?before=none", 422, "no call with that id"),
        ("calls.csv?decision=maybe", 422, "Decision: choose from"),
        ("?since=9999d", 422, "at most"),
        ("call", 422, "Id: Field required"),
        ("call?id=none", 404, "no call with that id"),
        ("speaker?id=a/b", 422, "cannot be a speaker"),
        ("audio?id=none&answer=0", 422, "Answer:"),
    ]:
        response = analyst.get(page)
        assert (response.status_code, says in text_of(response)) == (status, True), page
    for page in ("calls?speaker=", "calls?caller=", "calls?before=", "call?id=", "speaker?id=", "speakers?after="):
        for odd in ("%00", "%ff%ed%a0%80", "x" * 5000):
            assert analyst.get(page + odd).status_code in (200, 404, 422), page + odd
    assert analyst.post("sign-in", data={"key": "x" * 100_000}).status_code == 413


def test_a_store_that_is_down_is_reported_and_signs_nobody_out(analyst, node, monkeypatch):
    def fail(*_):
        raise StoreError("down")

    with monkeypatch.context() as patch:
        patch.setattr(node.keys, "find", fail)
        response = analyst.get("calls")
    assert (response.status_code, "store is unavailable" in response.text) == (503, True)
    assert analyst.get("calls").url.path == "/console/calls"


def test_what_a_caller_or_a_switch_chose_stays_text(analyst, node):
    enrol(node, MARKUP, BOB, consent=MARKUP)
    refused_call(node, "one", MARKUP, caller=MARKUP, switch_id=MARKUP, plan=MARKUP)
    refused_call(node, "two", MARKUP, caller=MARKUP)
    whole_call(node, "three", MARKUP, flags=("watch_list", MARKUP), caller=MARKUP, last=(MARKUP, MARKUP))
    token = node.links.make("one").token
    for response in [
        analyst.post("watch?id=one", data={"name": MARKUP, "reason": MARKUP}),
        analyst.post("watch?id=one", data={"name": MARKUP, "reason": MARKUP}),
        analyst.post("clear", data={"name": MARKUP, "speaker": MARKUP}),
        analyst.post("same-voice?id=one"),
        analyst.post("similar", params={"id": MARKUP}),
        *(analyst.get(page) for page in ("", "calls", "call?id=three", "speakers")),
        *(analyst.get(page, params={"id": MARKUP}) for page in ("call", "speaker")),
        *(analyst.get("calls", params={name: MARKUP}) for name in ("caller", "since", "plan")),
        analyst.get("sign-in", params={"next": MARKUP}),
        analyst.get("live-state", headers={"Authorization": f"Bearer {token}"}),
    ]:
        assert ("<img src=x" in response.text, "&lt;img src=x" in response.text) == (False, True), response.url
    assert ",\"'=" in analyst.get("calls.csv").text


@pytest.mark.parametrize(
    ("result", "ending", "says"),
    [
        ({"decision": "accept"}, "plan", "Accepted The voice matched the account's enrolment. It scored +6.0, and"),
        ({"decision": "accept", "mode": "free"}, "plan", "which a recording of the speaker would pass"),
        ({"decision": "accept", "flags": ("shadow",)}, "plan", "it was recorded, and not acted on"),
        ({"decision": "reject", "reason": "voice"}, "plan", "This account has no enrolled voice now"),
        ({"decision": "reject", "reason": "hangup"}, "caller", "counts as a refusal. The caller hung up at the step"),
        ({"decision": "error", "reason": "timeout"}, "server", "on our side took too long. The server ended"),
        ({"reason": "timeout"}, "line", "No decision The line was silent"),
        (
            {"reason": "wrong_secret", "transfer": "sip:a@b"},
            "transfer",
            "PIN or code was refused. The plan transferred",
        ),
        ({"reason": "a_new_word"}, "plan", "The reason given is “a new word”"),
        ({"flags": ("enrolled",)}, "plan", "Enrolled The caller enrolled their voice."),
    ],
)
def test_a_calls_page_says_why_it_ended_as_it_did(analyst, node, result, ending, says):
    record = begin_call(node, "one")
    answer(record)
    record.add_step("voice", "done", 0.0)
    record.end(ending, 9.0, None)
    node.calls.save(Result("one", speaker="1001", **result), record)
    assert says in text_of(analyst.get("call?id=one"))


def test_a_call_with_no_record_or_no_end_has_a_page(analyst, node):
    begin_call(node, "going")
    node.calls.save(Result("bare", speaker="1001", decision="accept"))
    assert "In progress The call is still going on" in text_of(analyst.get("call?id=going"))
    assert "Only the result of this call was recorded" in text_of(analyst.get("call?id=bare"))
    travel(node, 60)
    assert "Lost The server that held the call stopped" in text_of(analyst.get("call?id=going"))


def test_every_reason_in_the_manual_and_the_decision_table_has_a_sentence():
    manual = (Path(__file__).parents[4] / "docs" / "dialplan.md").read_text()
    listed = " ".join(re.findall(r"(?m)^\| `reason` \|.*|The reason is then [^.]*", manual)).removeprefix("| `reason`")
    reasons = {*re.findall(r"`(\w+)`", listed), *(row.reason for row in TABLE if row.reason)}
    assert len(reasons) > 25
    assert reasons - set(labels.REASONS) == set()


def test_an_agent_reads_verified_only_for_an_accept_that_stands():
    accepted = Live("listening", "listen", "1001", "accept", None, (), False, "")
    assert labels.advise(accepted).headline == labels.advise(replace(accepted, state="ended")).headline == "Verified"
    others = [{"decision": word} for word in (*labels.DECISIONS, "shadow", None) if word not in ("accept", "none")]
    for change in [*others, {"state": "lost"}, {"watch_list": True}, {"state": "waiting"}, {"state": "expired"}]:
        notice = labels.advise(replace(accepted, **change))
        assert (notice.mood == "good", notice.headline == "Verified") == (False, False), change


def test_an_analyst_marks_a_call_and_finds_its_voice(analyst, node):
    refused_call(node, "one")
    refused_call(node, "two", "1002")
    whole_call(node, "other", voice=ALICE)
    assert "Marked fraud" in analyst.post("mark?id=one", data={"mark": "fraud"}).text
    assert ids_in(analyst.get("calls?mark=fraud")) == ["one"]
    assert "Marked" not in analyst.post("mark?id=one", data={"mark": ""}).text
    assert ids_in(analyst.post("same-voice?id=one")) == ["two"]
    assert node.audit.entries(action="call_heard") == []


def test_a_voice_is_watched_cleared_for_an_account_and_taken_off_the_list(analyst, node):
    enrol(node, "2002", BOB)
    refused_call(node, "one")
    mistaken = analyst.post("watch?id=one", data={"name": "a/b", "reason": "case 7"})
    assert (mistaken.status_code, "was not added" in mistaken.text, 'value="case 7"' in mistaken.text) == (422, 1, 1)
    listed = text_of(analyst.post("watch?id=one", data={"name": "bob", "reason": "case 7"}))
    assert ("bob is on the watch list" in listed, "enrolled on the account 2002" in listed) == (True, True)
    assert "left out 3 voices" in analyst.get("watch-list?added=bob&unsearched=3").text
    match = {"name": "bob", "speaker": "2002"}
    assert "2002 is not checked against it" in text_of(analyst.post("clear", data=match))
    assert "enrolled on the account 2002" in text_of(analyst.post("reinstate", data=match))
    assert "No voice is being watched" in analyst.post("unwatch", data={"name": "bob"}).text


def test_a_speakers_page_shows_a_lock_and_the_same_voice_and_unlocks(analyst, node, monkeypatch):
    monkeypatch.setattr(speakers, "PAGE", 1)
    enrol(node, "1001")
    enrol(node, "1002")
    for _ in range(5):
        decide(node, "1001", BOB)
    assert "Account 1001 , after 5 failures" in text_of(analyst.get(""))
    page = text_of(analyst.get("speaker?id=1001"))
    assert ("locked until" in page, "Account 1002 found at enrolment" in page) == (True, True)
    assert "Account 1002 likeness 1.00" in text_of(analyst.post("similar?id=1001"))
    assert "locked until" not in text_of(analyst.post("unlock?id=1001"))
    assert node.status("1001") == "enrolled"
    assert "id=1002" in analyst.get(next_of(analyst.get("speakers"))).text
