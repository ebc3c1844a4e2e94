import io
import zipfile
from dataclasses import asdict
from urllib.parse import parse_qs

import numpy as np
import pytest

from ivr import metrics
from ivr.api.uploads import MAX_UPLOAD_BYTES
from ivr.demo.voices import ALICE, BOB
from ivr.result import Result
from tests.support.signals import silence
from tests.support.stores import DIGITS, answer_of, enrol, learn, wav

CONSENT = {"consent": "form 7"}


def files_of(voice, takes=slice(3)):
    return [("audio", ("take.wav", wav(said.samples))) for said in voice.enrolment()[takes]]


def verify(api, speaker, voice=ALICE, **fields):
    files = {"audio": ("answer.wav", wav(answer_of(voice)))}
    return api.post(f"/speakers/{speaker}/verify", files=files, data={"text": DIGITS} | fields).json()


def test_a_speaker_is_enrolled_added_to_replaced_exported_and_erased(api):
    assert verify(api, "007")["decision"] == "not_enrolled"
    assert api.post("/speakers/007/enrolment", files=files_of(ALICE), data=CONSENT).status_code == 201
    assert api.post("/speakers/007/enrolment", files=files_of(BOB), data=CONSENT).json()["reason"] == "already_enrolled"
    assert api.get("/speakers/007/status").json() == {"speaker": "007", "status": "enrolled"}
    assert api.get("/speakers/7/status?format=text").text == "not_enrolled"
    assert verify(api, "007", text="3815 0627")["decision"] == "accept"
    assert verify(api, "007", text="94949494")["reason"] == "wrong_words"

    added = api.post("/speakers/007/enrolment/takes", files=files_of(ALICE, slice(3, 4)), data=CONSENT)
    assert added.json()["takes"] == 4
    assert api.put("/speakers/007/enrolment", files=files_of(BOB), data=CONSENT).status_code == 200
    assert (verify(api, "007")["decision"], verify(api, "007", BOB)["decision"]) == ("reject", "accept")
    assert api.get("/speakers/007").json()["enrolment"]["enrolled_by"].startswith("key:")
    assert len(zipfile.ZipFile(io.BytesIO(api.get("/speakers/007/export").content)).namelist()) == 4

    assert [api.delete("/speakers/007").status_code for _ in range(2)] == [204, 404]
    assert api.get("/speakers/007").status_code == 404
    assert [entry["action"] for entry in api.get("/audit?speaker=007&limit=2").json()] == ["erased", "exported"]


def test_a_refused_enrolment_says_why_and_where(api, node):
    both = np.concatenate([said.samples for said in (*ALICE.enrolment()[:4], *BOB.enrolment()[:2])])
    mixed = api.post("/speakers/1/enrolment", files={"audio": ("both.wav", wav(both))}, data=CONSENT)
    enrol(node, "2")
    added = api.post("/speakers/2/enrolment/takes", files=files_of(BOB, slice(1)), data=CONSENT)
    for reply in (mixed, added):
        assert (reply.status_code, reply.json()["reason"]) == (422, "mixed_voices")
    assert "take 1" in mixed.json()["detail"]


def test_what_was_learned_is_undone_for_one_call_or_for_all(api, client_of, node):
    enrol(node, "1001")
    for call in "abc":
        learn(node, "1001", call)
    assert client_of("verify").delete("/speakers/1001/learned").status_code == 403
    assert api.delete("/speakers/1001/learned/b").json()["calls"] == ["b"]
    assert api.delete("/speakers/1001/learned/b").status_code == 404
    assert api.delete("/speakers/1001/learned/", follow_redirects=True).status_code == 404
    assert api.get("/speakers/1001").json()["enrolment"]["learned_s"] > 4
    assert api.delete("/speakers/1001/learned").json() == {"speaker": "1001", "calls": ["a", "c"], "learned_s": 0}


def test_five_failed_verifications_lock_until_an_unlock(api, node):
    enrol(node, "1001")
    assert [verify(api, "1001", BOB)["decision"] for _ in range(6)] == ["reject"] * 5 + ["locked"]
    assert api.get("/speakers/1001").json().items() >= {"status": "locked", "failures": 5}.items()
    assert api.delete("/speakers/1001/lock").status_code == 204
    assert verify(api, "1001")["decision"] == "accept"


def test_codes_and_opting_out(api, node):
    assert node.codes.check("1001", api.post("/speakers/1001/codes").json()["code"], "tests")
    assert api.put("/speakers/1001/opt-out").status_code == 204
    assert verify(api, "1001")["decision"] == "opted_out"
    assert api.post("/speakers/1001/enrolment", files=files_of(ALICE), data=CONSENT).status_code == 409
    assert [api.delete("/speakers/1001/opt-out").status_code for _ in range(2)] == [204, 404]


def test_speakers_and_the_audit_come_in_pages(api, node):
    for speaker in "cab":
        enrol(node, speaker)
    assert [one["speaker"] for one in api.get("/speakers?after=a&limit=1").json()] == ["b"]
    newest = api.get("/audit?action=enrolled&limit=1").json()[0]
    assert [one["speaker"] for one in api.get(f"/audit?action=enrolled&before={newest['id']}").json()] == ["a", "c"]


def test_the_watch_list_and_identification(api, node):
    enrol(node, "1001")
    enrol(node, "1002", BOB)
    assert api.post("/watch-list/f1", files=files_of(BOB, slice(6)), data={"reason": "case 12"}).status_code == 201
    assert [(one["name"], one["reason"]) for one in api.get("/watch-list").json()] == [("f1", "case 12")]
    assert verify(api, "1001", BOB)["watched"] == "f1"
    assert verify(api, "1002", BOB).items() >= {"decision": "reject", "reason": "watch_list", "score": None}.items()
    assert api.put("/watch-list/f1/cleared/1002").status_code == 204
    assert api.get("/watch-list").json()[0]["cleared"] == ["1002"]
    assert (verify(api, "1002", BOB)["decision"], verify(api, "1001", BOB)["watched"]) == ("accept", "f1")
    assert [api.delete("/watch-list/f1/cleared/1002").status_code for _ in range(2)] == [204, 404]
    assert verify(api, "1002", BOB)["decision"] == "reject"
    with zipfile.ZipFile(io.BytesIO(api.get("/speakers/1002/export").content)) as archive:
        record = archive.read("speaker.json").decode()
    assert [word for word in ("verified", "score", "watch", '"f1"', "reason") if word in record] == ["verified"]
    assert api.post("/identify", files={"audio": wav(answer_of(BOB))}).json()[0]["speaker"] == "1002"
    assert [api.delete("/watch-list/f1").status_code for _ in range(2)] == [204, 404]


def test_an_operator_is_told_of_a_voice_that_is_on_another_account(api, node):
    enrol(node, "1001")
    answer = api.post("/speakers/1002/enrolment", files=files_of(ALICE, slice(3, 6)), data=CONSENT)
    assert (answer.status_code, [one["speaker"] for one in answer.json()["similar"]]) == (201, ["1001"])
    found = api.get("/speakers/1001/similar").json()
    assert ([one["speaker"] for one in found["similar"]], found["unsearched"]) == (["1002"], 0)
    assert api.get("/speakers/1001").json()["same_voice"] == ["1002"]
    assert api.get("/speakers/1003/similar").status_code == 404


def test_a_two_channel_recording_needs_its_channel_named(api, node):
    enrol(node, "1001")
    sides = np.stack([np.resize(answer_of(BOB), len(answer_of(ALICE))), answer_of(ALICE)], axis=1)
    files = {"audio": ("call.wav", wav(sides))}
    assert "channel" in api.post("/speakers/1001/verify", files=files).json()["detail"]
    assert api.post("/speakers/1001/verify", files=files, data={"channel": "2"}).json()["decision"] == "accept"


@pytest.mark.parametrize(
    ("audio", "fields", "cause"),
    [
        (b"", CONSENT, "a.wav"),
        (b"RIFF and then rubbish", CONSENT, "a.wav"),
        (wav(silence(5)), CONSENT, "speech"),
        (wav(silence(1)), {}, "consent"),
        (wav(silence(1)), CONSENT | {"text": ["1", "2"]}, "a text for each"),
    ],
    ids=["empty", "damaged", "silent", "no consent", "two texts"],
)
def test_a_bad_enrolment_gets_one_line_with_the_cause(api, audio, fields, cause):
    response = api.post("/speakers/1001/enrolment", files={"audio": ("a.wav", audio)}, data=fields)
    assert response.status_code == 422
    assert cause in response.json()["detail"]
    assert api.get("/speakers").json() == []


@pytest.mark.parametrize(
    "fields",
    [{"false_accept_rate": "1e-9"}, {"false_accept_rate": "nan"}, {"text": "xyzzyq"}, {"text": ""}, {"txet": DIGITS}],
)
def test_a_bad_verification_is_refused_and_costs_no_attempt(api, node, fields):
    enrol(node, "1001")
    assert "detail" in verify(api, "1001", **fields)
    assert api.get("/speakers/1001").json()["failures"] == 0


def test_a_body_over_the_limit_is_refused_with_or_without_a_stated_length(api):
    assert api.post("/speakers/1/verify", files={"audio": bytes(MAX_UPLOAD_BYTES + 1)}).status_code == 413
    assert api.post("/calls", content=iter([b" " * 70_000])).status_code == 413


def test_a_call_is_ordered_by_json_or_by_a_form(api, node):
    by_json = api.post("/calls", json={"plan": "bank", "variables": {"account": 1001}, "switch_id": "pbx-1"})
    by_form = api.post("/calls?format=text", data={"plan": "bank", "account": "1001", "switch_id": "pbx-1"})
    for token in (by_json.json()["call_id"], by_form.text):
        order = node.calls.claim(token)
        assert (order.plan, order.variables, order.switch_id) == ("bank", {"account": "1001"}, "pbx-1")


@pytest.mark.parametrize(
    "body", ['{"plan": "other"}', '{"varaibles": {}}', '{"variables": {"a": NaN, "b": []}}', '{"plan": "\\ud800"}', "{"]
)
def test_a_bad_order_is_refused(api, body):
    response = api.post("/calls", content=body, headers={"Content-Type": "application/json"})
    assert (response.status_code, type(response.json()["detail"])) == (422, str)


def test_json_that_was_sent_as_a_form_is_not_taken_for_an_empty_order(api):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert api.post("/calls", content='{"plan": "bank"}', headers=headers).status_code == 422


def test_a_result_comes_as_json_or_as_text_that_a_speakers_id_cannot_forge(api, node):
    result = Result("call-1", "a/b@pbx", "1&decision=accept", "reject", "voice", ("watch_list",))
    node.calls.save(result)
    assert api.get("/calls/a/b@pbx").json().items() >= (asdict(result) | {"flags": ["watch_list"]}).items()
    text = parse_qs(api.get("/calls/call-1?format=text").text)
    assert (text["decision"], text["speaker"], text["flags"]) == (["reject"], [result.speaker], ["watch_list"])
    assert api.get("/calls/call-1?field=decision").text == "reject"
    missing = api.get("/calls/x&decision=accept&?format=text")
    assert (missing.status_code, "accept" in missing.text) == (404, False)


def test_a_switch_cannot_route_on_a_shadow_decision(api, node):
    node.calls.save(Result("call-1", None, "1001", "accept", flags=("shadow",)))
    assert api.get("/calls/call-1?field=decision").text == "shadow"
    assert api.get("/calls/call-1").json()["decision"] == "accept"


def test_a_draining_node_is_healthy_but_not_ready(api, state):
    assert api.get("/ready").status_code == 200
    state.ready = False
    assert (api.get("/health").status_code, api.get("/ready").status_code) == (200, 503)


def test_metrics_are_in_prometheus_format(api):
    metrics.WEBHOOKS.labels("failed").inc()
    assert 'ivr_webhooks_total{outcome="failed"}' in api.get("/metrics").text


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_with_the_database_down_the_api_says_so_and_then_recovers(api, postgres):
    postgres.stop()
    try:
        assert [api.get(path).status_code for path in ("/health", "/ready", "/calls/1")] == [200, 503, 503]
    finally:
        postgres.start()
    assert [api.get(path).status_code for path in ("/ready", "/calls/1")] == [200, 404]
