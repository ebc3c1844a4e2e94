"""Serves the softphone's files, and tells the page what it may call and how its link stands."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Protocol

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel, Field, ValidationError

from ivr.cdr.calls import Calls
from ivr.transports.http import Gate, read_body
from ivr.transports.parameters import ONLY_DECLARED
from ivr.transports.stream import MAX_DETAIL_CHARACTERS
from ivr.transports.webrtc.client_result import outcome_for_caller
from ivr.web.assets import Assets


class Demo(Protocol):
    """Lets whoever opens the page enrol a voice of their own and then verify it. Every method may block."""

    softphone_key: str
    calling: bool
    """Whether its synthetic callers are still on the line."""

    def state(self) -> dict[str, object]:
        """The plans to `enrol` and `verify` with, the latest `account`, whether it is `locked`, and the `pass_mark`.

        `console` is the link that signs in to the console.
        """

    def new_account(self) -> dict[str, str]:
        """An unused `account` and its enrolment `code`."""

    def unlock(self) -> None:
        """Lift the lock on the account that was last enrolled."""


class SoftphoneLink(BaseModel, extra="forbid"):
    token: str = Field(max_length=MAX_DETAIL_CHARACTERS)


def router(
    gate: Gate, calls: Calls, site_name: str, plans: Callable[[], Iterable[str]], demo: Demo | None = None
) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    assets = Assets(site_name)

    async def authorise(request: Request) -> None:
        if not await gate.admits(request):
            raise HTTPException(403, "forbidden")

    @routes.get("/softphone/plans", dependencies=[Depends(authorise), ONLY_DECLARED])
    async def offered() -> dict[str, object]:
        return {"plans": list(plans()), "demo": demo and await asyncio.to_thread(demo.state)}

    @routes.post("/softphone/link", dependencies=[ONLY_DECLARED])
    async def link(request: Request) -> dict[str, object]:
        """The token is the credential, and comes in the body so that it stays out of a proxy's log."""
        try:
            token = SoftphoneLink.model_validate_json(await read_body(request)).token
        except ValidationError:
            raise HTTPException(400, "the body must be JSON with a link's `token`, and nothing else") from None
        stage, result = await asyncio.to_thread(calls.progress, token)
        return {"stage": stage, "outcome": result and outcome_for_caller(result)}

    if demo is not None:

        @routes.post("/softphone/accounts", dependencies=[Depends(authorise), ONLY_DECLARED])
        async def new_account() -> dict[str, str]:
            return await asyncio.to_thread(demo.new_account)

        @routes.post("/softphone/unlock", dependencies=[Depends(authorise), ONLY_DECLARED])
        async def unlock() -> None:
            await asyncio.to_thread(demo.unlock)

    routes.add_api_route("/softphone/{name}", assets.file)

    @routes.get("/")
    async def page() -> Response:
        return await assets.file("index.html")

    return routes
