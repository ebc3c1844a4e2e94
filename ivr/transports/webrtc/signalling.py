"""Setting a WebRTC call up: the caller posts an offer, and the response is our answer."""

import asyncio
from dataclasses import asdict, replace
from urllib.parse import urlsplit

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError

from ivr.transports.call_leg import CallAcceptor, CallInfo, CallRejectedError, Refusal, SupportsReservation
from ivr.transports.http import HTTP_STATUS, Gate, key_header, post, read_body
from ivr.transports.parameters import ONLY_DECLARED
from ivr.transports.stream import ANSWER_S, ProtocolViolationError, check_details
from ivr.transports.webrtc.ice import address_towards, without_candidates
from ivr.transports.webrtc.peer import WebRtcLine

PATH = "/webrtc"
MAX_MEDIA_SECTIONS = 8
CONNECT_S = 10.0
"""How long an answered offer holds its place while the peer connects."""


class Offer(BaseModel, extra="forbid"):
    sdp: str
    switch_id: str | None = None
    caller: str = ""
    dialled: str = ""
    token: str | None = None
    parameters: dict[str, str] = {}
    one_way: bool = False


def _refuse(refusal: Refusal) -> HTTPException:
    return HTTPException(HTTP_STATUS[refusal], refusal)


def _cross_origin_headers(request: Request, gate: Gate) -> dict[str, str]:
    """What lets a page of another allowed site send its offer and read our answer."""
    origin = request.headers.get("origin", "")
    if origin not in gate.origins:
        return {}
    return {"Access-Control-Allow-Origin": origin, "Access-Control-Allow-Headers": "authorization, content-type"}


async def _read_offer(request: Request, gate: Gate) -> tuple[str, CallInfo] | None:
    """None if the peer may not call."""
    if not gate.allows_origin(request):
        return None
    try:
        offer = Offer.model_validate_json(await read_body(request))
    except ValidationError:
        others = ", ".join(name for name in Offer.model_fields if name != "sdp")
        raise HTTPException(400, f"the body must be JSON with the offer in `sdp`, and may have only {others}") from None
    if await gate.admits(request):
        info = CallInfo("webrtc", **offer.model_dump(exclude={"sdp"}))
    elif offer.token:
        # A page that holds only a token is the caller's own, so nothing else that it says is believed.
        info = CallInfo("webrtc", token=offer.token)
    else:
        return None
    check_details(info)
    if sum(line.startswith("m=") for line in offer.sdp.splitlines()) > MAX_MEDIA_SECTIONS:
        raise HTTPException(400, f"the offer has over {MAX_MEDIA_SECTIONS} media sections")
    return offer.sdp, info


async def _connect(line: WebRtcLine, ticket: SupportsReservation) -> None:
    connected = False
    try:
        connected = await line.connect(CONNECT_S)
    finally:
        if connected:
            ticket.connect(line)
        else:
            ticket.cancel()
            await line.end(None)


def router(
    switchboard: CallAcceptor, gate: Gate, *, media_host: str | None = None, stun: str | None = None
) -> APIRouter:
    """Audio uses `media_host`, or else the address that the request came to. `stun` is for a server behind NAT."""
    routes = APIRouter(include_in_schema=False, dependencies=[ONLY_DECLARED])
    connecting: set[asyncio.Task[None]] = set()

    async def answer(request: Request) -> str:
        if (offered := await _read_offer(request, gate)) is None:
            switchboard.note_refusal("webrtc", "forbidden")
            raise _refuse("forbidden")
        sdp, info = offered
        ticket = await switchboard.admit(info)
        if isinstance(ticket, str):
            raise _refuse(ticket)
        line = WebRtcLine(info, stun)
        try:
            await line.apply(without_candidates(sdp, behind_nat=stun is not None), "offer")
            reply = await line.describe(media_host or request.scope["server"][0])
        except BaseException:
            ticket.cancel()
            await line.end(None)
            raise
        task = asyncio.create_task(_connect(line, ticket))
        connecting.add(task)
        task.add_done_callback(connecting.discard)
        return reply

    @routes.post(PATH)
    async def offer(request: Request) -> Response:
        headers = _cross_origin_headers(request, gate)
        try:
            return JSONResponse({"sdp": await answer(request)}, headers=headers)
        except ProtocolViolationError as error:
            raise HTTPException(400, str(error), headers) from None
        except HTTPException as error:
            raise HTTPException(error.status_code, error.detail, headers) from None

    @routes.options(PATH)
    async def preflight(request: Request) -> Response:
        return Response(status_code=204, headers=_cross_origin_headers(request, gate))

    return routes


async def dial(url: str, info: CallInfo, *, key: str | None = None) -> WebRtcLine:
    """Call as a browser does. `url` is the server's `http://` or `https://` address, with no path."""
    # The flag mutes the end that answers; ours is the one that speaks.
    line = WebRtcLine(replace(info, one_way=False))
    try:
        sdp = await line.describe(await address_towards(urlsplit(url).hostname or ""))
        offer = Offer(sdp=sdp, **{name: value for name, value in asdict(info).items() if name != "transport"})
        response = await post(url + PATH, key_header(key), json=offer.model_dump())
        await line.apply(response.json()["sdp"], "answer")
        if not await line.connect(ANSWER_S):
            raise CallRejectedError("the audio did not connect")
    except BaseException:
        await line.end(None)
        raise
    return line
