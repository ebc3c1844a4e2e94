"""What the replayer asks of the server's HTTP API."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import httpx

from engine.errors import InputError
from ivr.files.lists import Row
from ivr.files.wav import encode_wav
from ivr.transports.call_leg import CallRejectedError
from ivr.transports.http import key_header

CONNECTIONS = 16
"""httpx's pool slows with every request that waits in it, so requests wait outside."""
RESULT_WAITS_S = (0.15, 0.2, 0.5, 1, 2, 4)
"""When the caller hangs up first, the result is committed a moment later."""


class ServerApi:
    def __init__(self, url: str, key: str | None) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"--api {url!r}: give the server's HTTP address, such as http://127.0.0.1:8080")
        try:
            self._http = httpx.AsyncClient(base_url=url, headers=key_header(key), timeout=60, trust_env=False)
        except httpx.InvalidURL, UnicodeError:
            raise InputError(f"--api {url!r} or its key has characters that do not belong there") from None
        self._turn = asyncio.Semaphore(CONNECTIONS)

    async def close(self) -> None:
        await self._http.aclose()

    async def check(self) -> None:
        """Stop now if the results could not be read later."""
        await self._needed("GET", "/calls/none")

    async def enrol(self, speaker: str, rows: Sequence[Row], *, passphrase: bool) -> str | None:
        """Enrol a speaker. Returns the server's reason for refusing, or None if they are now or already enrolled."""
        path = f"/speakers/{quote(speaker, safe='')}"
        status = await self._needed("GET", f"{path}/status")
        if status.is_success and status.json()["status"] in ("enrolled", "locked"):
            return None
        takes = await asyncio.to_thread(lambda: [encode_wav(row.read_audio()) for row in rows])
        files = [("audio", ("take.wav", take)) for take in takes]
        fields = {"consent": rows[0].cells.get("consent") or "ivr replay", "passphrase": passphrase}
        response = await self._needed("POST", f"{path}/enrolment", files=files, data=fields)
        # 409 is another replayer having enrolled the speaker meanwhile.
        enrolled = response.is_success or (response.status_code == 409 and response.json()["reason"] != "opted_out")
        return None if enrolled else _reason(response)

    async def order(self, plan: str | None, variables: Mapping[str, str], switch_id: str) -> str:
        """A one-use token."""
        order = {"plan": plan, "variables": variables, "switch_id": switch_id}
        try:
            response = await self._request("POST", "/calls", json=order)
        except httpx.TransportError as error:
            raise CallRejectedError(f"POST /calls: {type(error).__name__}") from None
        if not response.is_success:
            raise CallRejectedError(f"POST /calls: {_reason(response)}")
        return str(response.json()["call_id"])

    async def result(self, switch_id: str, *, patient: bool = True) -> dict[str, Any] | None:
        for wait_s in RESULT_WAITS_S if patient else RESULT_WAITS_S[:4]:
            await asyncio.sleep(wait_s)
            try:
                response = await self._request("GET", f"/calls/{switch_id}")
            except httpx.TransportError:
                continue
            if response.is_success:
                return dict(response.json())
        return None

    async def _request(self, method: str, path: str, **body: Any) -> httpx.Response:
        async with self._turn:
            return await self._http.request(method, path, **body)

    async def _needed(self, method: str, path: str, **body: Any) -> httpx.Response:
        try:
            response = await self._request(method, path, **body)
        except httpx.TransportError as error:
            raise InputError(f"the API at {self._http.base_url} does not answer ({type(error).__name__})") from None
        if response.status_code in (401, 403):
            raise InputError(
                f"the API refused {method} {path}: {_reason(response)}. "
                "Set IVR_API_KEY to a key with the scopes calls, results and speakers"
            )
        return response


def _reason(response: httpx.Response) -> str:
    is_json = response.headers.get("content-type") == "application/json"
    return str(response.json().get("detail", "") if is_json else "")[:200] or f"HTTP {response.status_code}"
