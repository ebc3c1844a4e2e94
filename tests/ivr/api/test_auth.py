import re

import pytest

from ivr.backend import SCOPES
from tests.support.signals import silence
from tests.support.stores import wav

PROBES = {("get", "/health"), ("get", "/ready")}


def scopes_by_route(client):
    """From the OpenAPI schema, so that no route can be added without these tests seeing it."""
    return {
        (method, re.sub(r"{\w+}", "1", path)): operation.get("security", [{}])[0].get("key", [None])[0]
        for path, operations in client.get("/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
    }


def reachable(client, **headers):
    routes = scopes_by_route(client)
    return {route for route in routes if client.request(*route, headers=headers).status_code not in (401, 403)}


@pytest.mark.parametrize("options", [{}, {"public_url": "https://ivr.example"}])
def test_without_a_key_only_the_probes_are_open_on_loopback_too(client_of, options):
    assert reachable(client_of(**options)) == PROBES


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:9999"},
        {"Host": "rebound.example:8080", "Origin": "http://rebound.example:8080"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "["},
        {"X-Forwarded-For": "203.0.113.9"},
        {"Authorization": "Bearer ivr_wrong"},
        {"Authorization": "Basic ==="},
    ],
    ids=str,
)
def test_a_foreign_page_a_rebound_name_a_proxy_or_a_wrong_key_gets_nothing_on_loopback(client_of, headers):
    assert reachable(client_of(), **headers) == PROBES


def test_our_own_page_and_a_listed_origin_are_let_in(client_of):
    client = client_of("calls", origins=["HTTPS://Bank.example:443/"])
    for headers in ({"Origin": "http://127.0.0.1:8080"}, {"Origin": "https://bank.example"}, {"Host": "[::1]:8080"}):
        assert client.post("/calls", headers=headers).status_code == 201


@pytest.mark.parametrize("scope", SCOPES)
def test_a_key_opens_the_routes_of_its_scope_and_no_others(client_of, scope):
    client = client_of(scope)
    own = {route for route, needed in scopes_by_route(client).items() if needed == scope}
    assert own
    also = {("get", "/calls/1")} if scope == "audit" else set()
    assert reachable(client) == PROBES | also | (own - {("get", "/evidence/1/similar")})


def test_a_key_works_as_a_basic_password_until_it_is_revoked(client_of, node):
    client, key = client_of(), node.keys.create("pbx", ["calls"], "tests")
    assert client.post("/calls", auth=("asterisk", key)).status_code == 201
    node.keys.revoke("pbx", "tests")
    assert client.post("/calls", auth=("asterisk", key)).status_code == 401


def test_vouching_for_a_speaker_takes_the_right_to_manage_speakers(client_of, node):
    assert client_of().post("/calls", json={"proven": "1001"}).status_code == 401
    assert client_of("calls").post("/calls", data={"proven": "1001"}).status_code == 403
    token = client_of("calls", "speakers").post("/calls", json={"proven": "1001"}).json()["call_id"]
    assert node.calls.claim(token).proof.speaker == "1001"


def test_verifying_past_the_lock_out_takes_the_right_to_lift_it(client_of):
    upload = {"files": {"audio": wav(silence(1))}, "data": {"shadow": "true"}}
    assert client_of("verify").post("/speakers/1/verify", **upload).status_code == 403
    assert client_of("verify", "speakers").post("/speakers/1/verify", **upload).status_code == 200


def test_a_strangers_upload_is_refused_unread(client_of):
    def body():
        pytest.fail("the body was read")
        yield b""

    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert client_of().post("/speakers/1/enrolment", content=body(), headers=headers).status_code == 401


def test_every_route_refuses_a_parameter_that_it_does_not_take(api):
    for method, path in scopes_by_route(api):
        response = api.request(method, f"{path}?verdict=accept")
        assert (response.status_code, response.json()["detail"][:26]) == (422, "verdict: unknown parameter"), path


def test_the_words_to_check_are_never_dropped_for_being_in_the_url(api, node):
    response = api.post("/speakers/1/verify?text=11112222", files={"audio": wav(silence(1))})
    assert (response.status_code, node.audit.entries("1")) == (422, [])
    assert response.json()["detail"].startswith("text: unknown parameter")


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        ("/identify", {"limit": "3"}, "limit"),
        ("/watch-list/a", {"reason": "case 7", "chanel": "2"}, "chanel"),
        ("/speakers/1/verify", {"text": ["1111", "2222"]}, "text: given 2 times"),
        ("/speakers/1/enrolment", {"consent": ["a", "b"]}, "consent: given 2 times"),
    ],
)
def test_an_upload_with_an_unknown_or_repeated_field_is_refused(api, path, fields, named):
    response = api.post(path, files={"audio": wav(silence(1))}, data=fields)
    assert (response.status_code, response.json()["detail"][: len(named)]) == (422, named)


def test_a_second_value_or_a_body_that_would_not_be_read_is_refused(api):
    assert api.get("/audit?action=erased&action=enrolled").status_code == 422
    assert api.post("/calls", data={"account": ["1001", "1002"]}).status_code == 422
    assert api.post("/speakers/1/codes", json={"life_s": 60}).status_code == 422
    assert api.request("GET", "/audit", data={"action": "erased"}).status_code == 422
