"""A link that shows one call's live state to an agent's desktop, which holds no API key.

Its token is the call's id and an expiry, sealed under the site's secret. So any node can read it, nothing is stored,
and it does not give away the id, which may still be an order's one-use token.
"""

import base64
import json
from dataclasses import dataclass
from typing import Literal

from engine.errors import InputError
from ivr.cdr.calls import Calls
from ivr.result import WATCH_LIST, Result
from ivr.store import Store, calls
from ivr.store.encryption import seal, unseal
from ivr.store.encryption_contexts import STATUS_LINK, DigestPurpose
from ivr.store.errors import DataIntegrityError, NotFoundError
from ivr.store.results import State
from ivr.store.times import iso

LIFE_S, LONGEST_LIFE_S = 900, 7200


@dataclass(frozen=True, slots=True)
class Link:
    token: str
    expires_at: str


@dataclass(frozen=True, slots=True)
class Live:
    """What an agent may see. It has no score, no number and no id."""

    state: State | Literal["waiting", "expired"]
    """An ordered call is `waiting` until it arrives, and `expired` if it never did."""
    plan: str | None
    speaker: str | None
    decision: str | None
    """A shadow decision reads `shadow`, and shows no reason and no flags."""
    reason: str | None
    flags: tuple[str, ...]
    watch_list: bool
    expires_at: str
    """When the link stops working."""


class Links:
    def __init__(self, store: Store, known: Calls) -> None:
        self._database = store.database
        self._key = store.digest(DigestPurpose.STATUS_LINK_KEY)
        self._calls = known

    def make(self, call_id: str, life_s: float = LIFE_S) -> Link:
        """For a call that is ordered, in progress or over, by our id or the switch's."""
        if not 0 < life_s <= LONGEST_LIFE_S:
            raise InputError(f"a link lasts at most {LONGEST_LIFE_S} s")
        expires_at = self._database.now() + life_s
        content = seal(self._key, json.dumps([self._our_id(call_id), expires_at]).encode(), STATUS_LINK)
        return Link(base64.urlsafe_b64encode(content).decode().rstrip("="), iso(expires_at))

    def live(self, token: str) -> Live | None:
        """None if the token is not ours or has expired."""
        try:
            call_id, expires_at = json.loads(unseal(self._key, base64.urlsafe_b64decode(token + "=="), STATUS_LINK))
        except ValueError, DataIntegrityError:
            return None
        if expires_at <= self._database.now():
            return None
        state: State | Literal["waiting", "expired"]
        # A peer may give its call another call's id as the switch's id, and that must not show under this link.
        if (found := self._calls.find(call_id)) and found.result.call_id == call_id:
            state, result = found.state, found.result
        else:
            coming = self._calls.progress(call_id)[0] in ("waiting", "in_call")
            state, result = "waiting" if coming else "expired", Result(call_id)
        flags, reason = ((), None) if result.is_shadow else (result.flags, result.reason)
        decision = result.routing_word or None
        return Live(state, result.plan, result.speaker, decision, reason, flags, WATCH_LIST in flags, iso(expires_at))

    def _our_id(self, call_id: str) -> str:
        if self._calls.progress(call_id)[0] != "unknown":
            return call_id.lower()
        if found := self._calls.find(call_id):
            return found.result.call_id
        with self._database.read() as connection:
            ordered = calls.call_of(connection, call_id)
        if ordered is None:
            raise NotFoundError("there is no call or order with that id")
        return ordered
