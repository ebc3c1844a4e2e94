import asyncio
import json
from base64 import b64decode
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

import httpx
import pytest
from websockets import InvalidStatus

from ivr.frames import SILENCE, decode_ulaw
from ivr.result import Result
from ivr.transports.call_leg import CallInfo, DtmfEvent, HangupEvent
from ivr.transports.twilio.twiml import Onward, after_stream
from tests.support.fake_router import TWILIO_TOKEN, front_desk, read_events
from tests.support.switch_messages import (
    CALL_SID,
    STREAM_SID,
    close_reason,
    send_all,
    twilio_event,
    twilio_greeting,
    twilio_media,
    twilio_signature,
    twilio_socket,
)

PUBLIC = "https://ivr.example/voice-id"
STREAM_URL = "wss://ivr.example/voice-id/twilio/stream"
FORM = {"CallSid": CALL_SID, "From": "+15550100", "To": "+15550199", "CallerName": "Zoë", "FromCity": ""}
ULAW = bytes(range(160))


@pytest.fixture
async def desk():
    async with (
        front_desk(public_url=PUBLIC) as desk,
        httpx.AsyncClient(base_url=f"http://{desk.http}", trust_env=False, verify=False) as desk.client,
    ):
        yield desk


async def twiml(desk, path):
    response = await desk.client.post(path, data=FORM, headers=twilio_signature(TWILIO_TOKEN, PUBLIC + path, FORM))
    return ElementTree.fromstring(response.raise_for_status().text)


def parameters_of(stream):
    return {parameter.get("name"): parameter.get("value") for parameter in stream}


async def test_a_new_call_is_booked_and_gets_a_stream_and_then_a_redirect_to_its_result(desk):
    connect, redirect = await twiml(desk, "/twilio/voice?plan=bank&account=007&agent=%2B15550111")
    (stream,) = connect
    assert (connect.tag, stream.get("url")) == ("Connect", STREAM_URL)
    token = parameters_of(stream)["token"]
    assert desk.booked[token] == CallInfo("twilio", CALL_SID, "+15550100", "bank", parameters={"account": "007"})

    assert redirect.text.startswith(PUBLIC)
    result_path = redirect.text.removeprefix(PUBLIC)
    desk.results[CALL_SID] = Result("an earlier stream", CALL_SID, "8", "accept", transfer="sip:wrong@pbx.example")
    assert (await twiml(desk, result_path)).findtext("Dial/Number") == "+15550111"
    desk.results[token] = Result(token, CALL_SID, "007", "accept", transfer="sip:service@pbx.example")
    assert (await twiml(desk, result_path)).findtext("Dial/Sip") == "sip:service@pbx.example"


async def test_the_caller_reaches_the_agent_whenever_we_fail(desk):
    query = "?agent=%2B15550111"
    answers = [await twiml(desk, f"/twilio/result{query}"), await twiml(desk, f"/twilio/voice{query}&plan=nowhere")]
    desk.results = desk.booked = None  # Every use of them now raises, as the store does when its database is down.
    answers += [await twiml(desk, f"/twilio/result{query}"), await twiml(desk, f"/twilio/voice{query}")]
    desk.room = False
    answers.append(await twiml(desk, f"/twilio/voice{query}"))
    assert [[(verb.tag, verb.findtext("Number")) for verb in answer] for answer in answers] == [
        [("Dial", "+15550111")]
    ] * 5
    with pytest.raises(httpx.HTTPStatusError, match="503"):
        await twiml(desk, "/twilio/voice")


def test_the_next_url_is_given_every_field_of_the_result_as_data_but_no_shadow_decision():
    result = Result("id", CALL_SID, "a&decision=accept</Redirect>", "reject", flags=("watch_list", "shadow"))
    (redirect,) = ElementTree.fromstring(after_stream(result, Onward(next="https://bank.example/after?lang=en#ct=1")))
    assert parse_qsl(urlsplit(redirect.text).query, keep_blank_values=True) == [
        ("lang", "en"),
        ("call_id", "id"),
        ("switch_id", CALL_SID),
        ("speaker", result.speaker),
        ("decision", "shadow"),
        ("reason", ""),
        ("flags", "watch_list,shadow"),
        ("transfer", ""),
        ("plan", ""),
        ("mode", ""),
    ]


@pytest.mark.parametrize(
    ("transfer", "path", "text"),
    [("tel:+15550111", "Dial/Number", "+15550111"), ("client:desk", "Dial/Client", "desk"), (None, "Hangup", "")],
)
def test_the_plans_transfer_becomes_a_dial_and_its_hang_up_stays_one(transfer, path, text):
    answer = after_stream(Result("id", decision="accept", transfer=transfer), Onward(agent="+15550222"))
    assert ElementTree.fromstring(answer).findtext(path) == text


UUI = "?User-to-User=3031%3Bencoding%3Dhex&X-Note=a%26%3Cb"


@pytest.mark.parametrize(
    ("transfer", "agent", "noun", "text", "attributes"),
    [
        ("tel:+1-555-555-0111", "", "Number", "+15555550111", {}),
        ("+1.555.555.0111", "", "Number", "+15555550111", {}),
        ("tel:%2B1%20%28555%29%20555-0111", "", "Number", "+15555550111", {}),
        ("555-555-0111", "sip:desk@pbx.example", "Number", "5555550111", {}),
        ("tel:+15555550111;ext=20-00", "", "Number", "+15555550111", {"sendDigits": "2000"}),
        ("tel:+15555550111" + UUI, "", "Number", "+15555550111", {}),
        ("sip:a@pbx.example" + UUI, "", "Sip", "sip:a@pbx.example" + UUI, {}),
        (
            "2000" + UUI,
            "sip:desk@pbx.example;transport=tls?X-A=1",
            "Sip",
            "sip:2000@pbx.example;transport=tls" + UUI,
            {},
        ),
        ("*20#", "sip:pbx.example", "Sip", "sip:*20%23@pbx.example", {}),
        ("2000", "+1 555 555 0222", "Number", "+15555550222", {}),
        ("tel:2000", "client:desk", "Client", "desk", {}),
        ("2000", "", "Client", "2000", {}),
        ("front-desk", "sip:desk@pbx.example", "Client", "front-desk", {}),
    ],
)
def test_each_kind_of_target_becomes_one_that_twilio_can_dial(transfer, agent, noun, text, attributes):
    ((dialled,),) = ElementTree.fromstring(after_stream(Result("id", transfer=transfer), Onward(agent=agent)))
    assert (dialled.tag, dialled.text, dialled.attrib) == (noun, text, attributes)


@pytest.mark.parametrize("result", [Result("id", flags=("handed_back",)), Result("id", reason="store")])
def test_a_call_that_is_handed_back_or_fails_with_no_decision_goes_to_the_agent(result):
    answer = after_stream(result, Onward(agent="+15550222"))
    assert ElementTree.fromstring(answer).findtext("Dial/Number") == "+15550222"


async def test_a_missing_or_wrong_signature_is_refused_at_every_address(desk):
    for path in "/twilio/voice?account=1", "/twilio/result?agent=1":
        for headers in (
            {},
            twilio_signature("another token", PUBLIC + path, FORM),
            twilio_signature(TWILIO_TOKEN, PUBLIC + path.replace("=1", "=2"), FORM),
            twilio_signature(TWILIO_TOKEN, PUBLIC + path, {**FORM, "From": "+15550000"}),
        ):
            assert (await desk.client.post(path, data=FORM, headers=headers)).status_code == 403
    for auth_token in None, "another token":
        with pytest.raises(InvalidStatus, match="403"):
            await twilio_socket(desk.http, auth_token, STREAM_URL)
    assert not desk.booked


async def test_a_request_over_the_limit_is_refused(desk):
    assert (await desk.client.post("/twilio/voice", content=bytes(70_000))).status_code == 413


async def test_a_signed_stream_without_a_token_is_refused(desk):
    async with twilio_socket(desk.http, TWILIO_TOKEN, STREAM_URL) as socket:
        await send_all(socket, twilio_greeting())
        assert await close_reason(socket) == (1008, "the stream has no token")


async def test_a_stream_carries_audio_and_keys_and_is_closed_after_its_last_words(desk):
    async with twilio_socket(desk.http, TWILIO_TOKEN, STREAM_URL + "/") as socket:
        key = twilio_event("dtmf", track="inbound_track", digit="4")
        await send_all(socket, [*twilio_greeting(token="t", caller="+1"), twilio_media(ULAW), key])
        line = await desk.answered()
        assert line.info == CallInfo("twilio", CALL_SID, "+1", token="t")
        assert await read_events(line, 2) == [decode_ulaw(ULAW), DtmfEvent("4")]

        ending = asyncio.create_task(line.end(None))
        media, mark = json.loads(await socket.recv()), json.loads(await socket.recv())
        assert b64decode(media["media"].pop("payload")) == SILENCE.ulaw
        assert media == {"event": "media", "streamSid": STREAM_SID, "media": {}}
        assert mark == {"event": "mark", "streamSid": STREAM_SID, "mark": {"name": "end"}}
        await socket.send(twilio_event("mark", name="end"))
        assert await close_reason(socket) == (1000, "")
        await ending


async def test_a_one_way_stream_is_never_spoken_to_and_leaves_out_the_agents_track(desk):
    start, dial = await twiml(desk, "/twilio/voice?plan=listen&one_way=true&agent=sip:desk@pbx.example")
    assert (start.tag, dial.findtext("Sip")) == ("Start", "sip:desk@pbx.example")
    async with twilio_socket(desk.http, TWILIO_TOKEN, STREAM_URL) as socket:
        tracks = [twilio_media(ULAW[::-1], "outbound"), twilio_media(ULAW)]
        await send_all(socket, [*twilio_greeting(**parameters_of(start[0])), *tracks])
        line = await desk.answered()
        line.send(SILENCE)
        await socket.send(twilio_event("stop", callSid=CALL_SID))
        assert await read_events(line, 2) == [decode_ulaw(ULAW), HangupEvent("hangup")]
        await line.end(None)
        assert [message async for message in socket] == []
