"""Twilio's part in a call: ask for TwiML, then open the stream that it names."""

from urllib.parse import urlencode
from uuid import uuid4
from xml.etree import ElementTree

from twilio.request_validator import RequestValidator

from ivr.transports import websocket
from ivr.transports.call_leg import CallInfo, CallRejectedError
from ivr.transports.http import post
from ivr.transports.twilio.media import Start, TwilioEvent, TwilioOutboundLeg
from ivr.transports.twilio.routes import SIGNATURE_HEADER, VOICE_PATH


async def dial(url: str, info: CallInfo, *, auth_token: str) -> TwilioOutboundLeg:
    """`url` is the server's `http://` or `https://` address, with no path."""
    validator = RequestValidator(auth_token)
    call_sid = info.switch_id or f"CA{uuid4().hex}"
    query = dict(info.parameters)
    if info.token:
        query["token"] = info.token
    if info.one_way:
        query |= {"one_way": "true", "agent": "client:agent"}
    voice_url = url + VOICE_PATH + (f"?{urlencode(query)}" if query else "")
    form = {"CallSid": call_sid, "From": info.caller, "To": info.dialled}
    signature = validator.compute_signature(voice_url, form)
    response = await post(voice_url, {SIGNATURE_HEADER: signature}, data=form)

    stream = ElementTree.fromstring(response.text).find(".//Stream")
    if stream is None:
        raise CallRejectedError("the TwiML opens no stream")
    stream_url = stream.attrib["url"]
    parameters = {parameter.attrib["name"]: parameter.attrib["value"] for parameter in stream}
    start = Start(call_sid=call_sid, stream_sid=f"MZ{uuid4().hex}", custom_parameters=parameters)
    greeting = [TwilioEvent(event="connected"), TwilioEvent(event="start", start=start)]
    socket = await websocket.open_socket(
        stream_url,
        {SIGNATURE_HEADER: validator.compute_signature(stream_url, {})},
        [event.model_dump_json(by_alias=True, exclude_none=True) for event in greeting],
        wait=not info.one_way,
    )
    line = TwilioOutboundLeg(info, socket, start.stream_sid)
    line.start()
    return line
