"""The three addresses that Twilio calls: for a new call, for its audio, and for its result."""

from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl, urlencode

import structlog
from fastapi import APIRouter, HTTPException, Request, Response, WebSocket
from fastapi.datastructures import FormData
from fastapi.requests import HTTPConnection
from twilio.request_validator import RequestValidator

from ivr.result import Result
from ivr.transports import websocket
from ivr.transports.call_leg import CallAcceptor, CallInfo, Refusal
from ivr.transports.http import HTTP_STATUS, read_body
from ivr.transports.twilio import media, twiml

VOICE_PATH, STREAM_PATH, RESULT_PATH = "/twilio/voice", "/twilio/stream", "/twilio/result"
SIGNATURE_HEADER = "X-Twilio-Signature"

log = structlog.get_logger()


def router(
    switchboard: CallAcceptor,
    *,
    auth_token: str,
    book: Callable[[CallInfo], Awaitable[str | None]],
    result_of: Callable[[str], Awaitable[Result | None]],
    public_url: str | None = None,
) -> APIRouter:
    """`book` gives a one-use token that any node will honour, or None if no plan answers `info.dialled`.
    The token becomes the call's id, which `result_of` takes.

    `public_url` is our address as Twilio knows it, which is what it signs. It is needed behind a proxy.
    """
    routes = APIRouter(include_in_schema=False)
    validator = RequestValidator(auth_token)

    def url_of(connection: HTTPConnection, path: str) -> str:
        secure = connection.scope["scheme"] in ("https", "wss")
        base = public_url or f"{'https' if secure else 'http'}://{connection.headers.get('host', '')}"
        url = base.rstrip("/") + path
        return "ws" + url.removeprefix("http") if path == STREAM_PATH else url

    def signed(connection: HTTPConnection, url: str, form: FormData) -> bool:
        try:
            return bool(validator.validate(url, form, connection.headers.get(SIGNATURE_HEADER, "")))
        except ValueError:  # A Host header that makes no URL.
            return False

    async def signed_form(request: Request, path: str) -> dict[str, str]:
        fields = parse_qsl((await read_body(request)).decode("latin-1"), keep_blank_values=True)
        query = request.scope["query_string"].decode("latin-1")
        if not signed(request, url_of(request, path) + (f"?{query}" if query else ""), FormData([*fields])):
            log.warning("twilio signature refused", url=url_of(request, path))
            if path == VOICE_PATH:
                switchboard.note_refusal("twilio", "forbidden")
            raise HTTPException(403, "the Twilio signature is missing or wrong")
        form = dict(fields)
        if not form.get("CallSid"):
            raise HTTPException(400, "CallSid is missing")
        return form

    async def token_for(info: CallInfo) -> tuple[str, None] | tuple[None, Refusal]:
        if switchboard.turns_away("twilio"):
            return None, "busy"
        try:
            token = info.token or await book(info)
        except Exception:
            log.exception("twilio call could not be booked", switch_id=info.switch_id)
            switchboard.note_refusal("twilio", "busy")
            return None, "busy"
        if not token:
            switchboard.note_refusal("twilio", "unknown_number")
            return None, "unknown_number"
        return token, None

    @routes.post(VOICE_PATH)
    async def voice(request: Request) -> Response:
        form = await signed_form(request, VOICE_PATH)
        said = dict(request.query_params)
        onward = twiml.Onward(said.pop("next", ""), said.pop("agent", ""))
        info = CallInfo(
            "twilio",
            switch_id=form["CallSid"],
            caller=form.get("From", ""),
            dialled=said.pop("plan", "") or form.get("To", ""),
            token=said.pop("token", None),
            one_way=said.pop("one_way", "") == "true",
            parameters=said,
        )
        if info.one_way and not onward.query:
            raise HTTPException(400, "a one-way stream needs `next` or `agent`, or the call would end at once")
        token, refusal = await token_for(info)
        if token:
            parameters = media.stream_parameters(info, token)
            stream_url = url_of(request, STREAM_PATH)
            # Not by CallSid: one call can have several streams, and one that failed must not get an earlier result.
            result_url = f"{url_of(request, RESULT_PATH)}?{urlencode({'call_id': token})}"
            return _xml(twiml.start_stream(stream_url, parameters, result_url, onward, one_way=info.one_way))
        if refusal and not onward.query:
            raise HTTPException(HTTP_STATUS[refusal], refusal)  # Twilio then tries the number's fallback URL.
        return _xml(twiml.after_stream(Result("", info.switch_id, decision="error", reason=refusal), onward))

    @routes.websocket(STREAM_PATH)
    async def stream(socket: WebSocket) -> None:
        url = url_of(socket, STREAM_PATH)
        # Twilio sometimes signs the address with a slash at its end.
        if signed(socket, url, FormData()) or signed(socket, f"{url}/", FormData()):
            await websocket.answer(switchboard, "twilio", socket, media.greet)
        else:
            log.warning("twilio signature refused", url=url)
            await websocket.forbid(switchboard, "twilio", socket)

    @routes.post(RESULT_PATH)
    async def result(request: Request) -> Response:
        call_sid = (await signed_form(request, RESULT_PATH))["CallSid"]
        onward = twiml.Onward(request.query_params.get("next", ""), request.query_params.get("agent", ""))
        try:
            found = await result_of(request.query_params.get("call_id", ""))
        except Exception:
            log.exception("twilio result could not be read", switch_id=call_sid)
            found = None
        return _xml(twiml.after_stream(found or Result("", call_sid, decision="error", reason="no_result"), onward))

    return routes


def _xml(document: str) -> Response:
    return Response(document, media_type="text/xml")
