"""Who is turned away from the transports that begin with an HTTP request, by the real server."""

import html
from base64 import b64encode
from xml.etree import ElementTree

import httpx
import pytest
from websockets import InvalidStatus

from ivr.transports.call_leg import CallInfo, CallRejectedError
from ivr.transports.dial import dial
from tests.support.server import TWILIO_TOKEN
from tests.support.switch_messages import (
    CALL_SID,
    asterisk_socket,
    close_reason,
    media_start,
    send_all,
    twilio_greeting,
    twilio_signature,
    twilio_socket,
)


def basic(password):
    return {"Authorization": "Basic " + b64encode(f"asterisk:{password}".encode()).decode()}


def post_offer(server, headers, **body):
    """The offer is empty, so a peer that is let in gets 400 and one that is not gets 403."""
    body = {"sdp": "", "dialled": "play"} | body
    return httpx.post(f"{server.api_url}/webrtc", json=body, headers=headers, trust_env=False, verify=False)


def list_plans(server, headers):
    return httpx.get(f"{server.api_url}/softphone/plans", headers=headers, trust_env=False, verify=False)


def twiml_at(url):
    form = {"CallSid": CALL_SID}
    return httpx.post(url, data=form, headers=twilio_signature(TWILIO_TOKEN, url, form), trust_env=False).text


def order(server, plan, **variables):
    return server.api.post("/calls", json={"plan": plan, "variables": variables}).raise_for_status().json()["call_id"]


async def assert_forbidden(server, headers):
    assert post_offer(server, headers).status_code == 403
    assert list_plans(server, headers).status_code == 403
    with pytest.raises(InvalidStatus, match="403"):
        await asterisk_socket(server.http, additional_headers=headers)


async def test_a_missing_or_wrong_key_is_refused(live_server):
    with live_server.speakers() as speakers:
        reading_key = speakers.keys.create("reader", ["results"], "tests")
    for credentials in {}, basic("wrong"), basic(reading_key), {"Authorization": "Basic !"}:
        await assert_forbidden(live_server, credentials)

    headers = basic(live_server.key)
    assert post_offer(live_server, headers).status_code == 400
    async with asterisk_socket(live_server.http, additional_headers=headers) as socket:
        await socket.send(media_start(IVR_DIALLED="play"))
        assert "ANSWER" in await socket.recv()


async def test_a_web_page_of_another_origin_is_refused_whatever_it_holds(live_server):
    for origin in "https://elsewhere.example", "null", "http://127.0.0.1:1":
        await assert_forbidden(live_server, {"Origin": origin})
        await assert_forbidden(live_server, {"Origin": origin} | basic(live_server.key))
        assert post_offer(live_server, {"Origin": origin}, token=order(live_server, "play")).status_code == 403
    renamed = f"elsewhere.example:{live_server.http.port}"
    assert post_offer(live_server, {"Host": renamed, "Origin": f"http://{renamed}"}).status_code == 403


def test_the_printed_link_places_calls_and_opens_no_route_of_the_api(live_server):
    page, _, key = live_server.softphone.partition("#key=")
    headers = {"Authorization": f"Bearer {key}"}
    assert page == f"{live_server.api_url}/"
    assert list_plans(live_server, headers).status_code == 200
    assert post_offer(live_server, headers).status_code == 400
    assert post_offer(live_server, headers | {"Origin": "https://elsewhere.example"}).status_code == 403
    for method, path in ("POST", "/calls"), ("GET", "/calls/1"), ("GET", "/metrics"):
        assert live_server.api.request(method, path, headers=headers).status_code == 401


def test_an_offer_with_an_unknown_field_or_parameter_is_refused(live_server):
    assert "may have only" in post_offer(live_server, basic(live_server.key), plan="voice").json()["detail"]
    assert live_server.api.post("/webrtc?dialled=voice", json={"sdp": ""}).status_code == 422


def test_our_own_page_and_an_allowed_origin_are_let_in(live_server):
    assert post_offer(live_server, {"Origin": live_server.api_url} | basic(live_server.key)).status_code == 400
    allowed = {"Origin": "https://bank.example"}
    answer = post_offer(live_server, allowed, token=order(live_server, "play"))
    preflight = httpx.options(f"{live_server.api_url}/webrtc", headers=allowed, trust_env=False)
    assert (answer.status_code, preflight.status_code) == (400, 204)
    assert {each.headers["Access-Control-Allow-Origin"] for each in (answer, preflight)} == {"https://bank.example"}


async def test_a_token_stands_for_a_key_once_and_nothing_else_that_its_holder_says_counts(live_server):
    info = CallInfo("webrtc", "made-up", dialled="play", token=order(live_server, "voice"), parameters={"account": "x"})
    line = await dial(live_server.url("webrtc"), info, key="not a key")
    await line.end(None)
    result = await live_server.result(info.token)
    assert (result["switch_id"], result["speaker"]) == (None, None)
    with pytest.raises(CallRejectedError, match="forbidden"):
        await dial(live_server.url("webrtc"), info, key="not a key")


async def test_a_twilio_token_opens_one_stream_and_then_finds_its_result(live_server):
    twiml = twiml_at(f"{live_server.api_url}/twilio/voice?plan=speech&next=https://bank.example/after")
    token = ElementTree.fromstring(twiml).find(".//Parameter[@name='token']").get("value")
    async with twilio_socket(live_server.http, TWILIO_TOKEN) as first:
        await send_all(first, twilio_greeting(token=token))
        assert "media" in await first.recv()
        for refused in token, "made-up":
            async with twilio_socket(live_server.http, TWILIO_TOKEN) as second:
                await send_all(second, twilio_greeting(token=refused))
                assert await close_reason(second) == (1008, "forbidden")

    await live_server.result(token)
    twiml = twiml_at(ElementTree.fromstring(twiml).findtext("Redirect"))
    assert f"https://bank.example/after?call_id={token}&switch_id={CALL_SID}&" in html.unescape(twiml)


async def test_an_audiosocket_token_opens_one_call(live_server):
    token = order(live_server, "speech")
    line = await live_server.dial("audiosocket", token=token)
    with pytest.raises(CallRejectedError):
        await live_server.dial("audiosocket", token=token)
    await line.end(None)
