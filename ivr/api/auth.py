"""Who may do what over HTTP and WebSockets."""

import asyncio
import base64
import hmac
from collections.abc import Iterable
from urllib.parse import urlsplit

import structlog
from fastapi import HTTPException
from starlette.requests import HTTPConnection

from ivr.backend import Backend
from ivr.speakers import StoreError

log = structlog.get_logger()


class Guard:
    """No address is trusted, not even loopback: a proxy's request may look just like a local one.

    `origins` are other sites whose pages may use the port. `softphone_key` places calls, and opens no route of the API.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        origins: Iterable[str] = (),
        public_url: str | None = None,
        softphone_key: str | None = None,
    ) -> None:
        self._keys = backend.keys
        self.origins = frozenset(map(_origin_of, origins))
        self._public_origin = public_url and _origin_of(public_url)
        self._softphone_key = softphone_key

    def allows_origin(self, connection: HTTPConnection) -> bool:
        """False for a web page that is neither ours nor of one of `origins`. Only browsers send an origin."""
        origin, host = connection.headers.get("origin"), connection.headers.get("host")
        return origin is None or origin in {f"http://{host}", f"https://{host}", self._public_origin, *self.origins}

    async def admits(self, connection: HTTPConnection) -> bool:
        """Whether this peer may place a call."""
        presented = _secret_in(connection.headers.get("authorization", ""))
        if self._softphone_key and hmac.compare_digest(presented.encode(), self._softphone_key.encode()):
            return self.allows_origin(connection)
        try:
            await self.check(connection, "calls")
        except HTTPException, StoreError:
            return False
        return True

    async def check(self, connection: HTTPConnection, scope: str, *others: str) -> str:
        """Who is asking, for the audit. Any of the `others` will do in place of `scope`.

        The key's scopes are left in the connection's `state.scopes`.
        """
        if not self.allows_origin(connection):
            raise HTTPException(403, "this web page's origin is not in IVR_ORIGINS")
        credentials = connection.headers.get("authorization")
        if credentials is None:
            raise _unauthorised(f"this needs an API key: make one with `ivr keys create NAME --scope {scope}`")
        key = await asyncio.to_thread(self._keys.find, _secret_in(credentials))
        if key is None:
            log.warning("key refused", cause="wrong or revoked", scope=scope)
            raise _unauthorised("the API key is wrong or was revoked")
        if not {scope, *others} & set(key.scopes):
            log.warning("key refused", cause="lacks the scope", scope=scope, name=key.name)
            raise HTTPException(403, f"the API key lacks the scope `{scope}`")
        connection.state.scopes = key.scopes
        return f"key:{key.name}"


def _unauthorised(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _secret_in(credentials: str) -> str:
    """A bearer token, or the password of Basic authentication, which is all that some switches can send."""
    scheme, _, value = credentials.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip()
    try:
        return base64.b64decode(value).decode().partition(":")[2] if scheme.lower() == "basic" else ""
    except ValueError:
        return ""


def _origin_of(url: str) -> str:
    parts = urlsplit(url.lower())
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"
