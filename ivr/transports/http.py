"""A call's set-up over HTTP: who may call, refusals as statuses, a bounded request, and the dialling end's POST."""

import asyncio
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, Protocol

import httpx
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect, HTTPConnection

from ivr.transports.call_leg import CallRejectedError, Refusal
from ivr.transports.stream import ANSWER_S, GREETING_S

HTTP_STATUS: dict[Refusal, int] = {"forbidden": 403, "unknown_number": 404, "busy": 503}
MAX_BODY_BYTES = 65_536

_tls = cache(httpx.create_ssl_context)
"""Loading the certificates takes longer than the rest of a call's set-up."""


class Gate(Protocol):
    """The server's check of who may place a call."""

    @property
    def origins(self) -> Collection[str]:
        """Other sites whose pages may call."""

    def allows_origin(self, connection: HTTPConnection) -> bool:
        """False for a web page that is neither ours nor of one of `origins`."""

    async def admits(self, connection: HTTPConnection) -> bool:
        """The origin is allowed, and the key is good or not needed."""


def key_header(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def refusal_of(status: int) -> str:
    return next((refusal for refusal, code in HTTP_STATUS.items() if code == status), f"HTTP {status}")


async def read_body(request: Request) -> bytes:
    """Read before the peer is known, since the credential may be in it: so its size and its time are limited."""
    body = bytearray()
    try:
        async with asyncio.timeout(GREETING_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, f"the request is over {MAX_BODY_BYTES} bytes")
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, "the request did not arrive whole") from None
    return bytes(body)


async def post(url: str, headers: Mapping[str, str], **body: Any) -> httpx.Response:
    try:
        async with httpx.AsyncClient(verify=_tls(), trust_env=False, timeout=ANSWER_S) as client:
            response = await client.post(url, headers=headers, **body)
    except httpx.TransportError as error:
        raise CallRejectedError(str(error) or type(error).__name__) from None
    if not response.is_success:
        raise CallRejectedError(refusal_of(response.status_code))
    return response
