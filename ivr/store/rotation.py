"""Moving a store to a new master key while servers run. Only keys are wrapped again, and not what they seal."""

from typing import get_args

from sqlalchemy import Connection

from ivr.store import Store, evidence, site_state, voices
from ivr.store.audit import Audit
from ivr.store.encryption import master_id
from ivr.store.encryption_contexts import SITE_SECRET
from ivr.store.errors import ConflictError

_BATCH = 500
_CALLS_AT_ONCE = 50


def rotate(store: Store, audit: Audit, actor: str) -> tuple[str, int]:
    """Move to the key file's newest key, which is first added if it is the one in use; or finish an interrupted move.

    Returns the new key's id and how many voices' keys were wrapped again.
    """
    key_id, moved = _switch(store), 0
    for roster in get_args(voices.Roster):
        after = ""
        while True:
            with store.database.write() as connection:
                _hold(connection, key_id)
                batch = voices.page(connection, roster, "id", after, _BATCH)
                moved += voices.rewrap(connection, store.keys, key_id, batch)
            if not batch:
                break
            after = batch[-1].id
    last_call: str | None = ""
    while last_call is not None:
        with store.database.write() as connection:
            _hold(connection, key_id)
            last_call = evidence.rewrap(connection, store.keys, key_id, last_call, _CALLS_AT_ONCE)
    with store.database.write() as connection:
        retired = _hold(connection, key_id).retiring_keys
        site_state.change(connection, retiring_keys=[])
        audit.record(connection, actor, "master_key_rotated", key=key_id, retired=retired, voices=moved)
    store.database.scrub()
    return key_id, moved


def _hold(connection: Connection, key_id: str) -> site_state.State:
    state = site_state.hold(connection)
    if master_id(state.wrapped_secret) != key_id:
        raise ConflictError("changed", "another rotation has overtaken this one")
    return state


def _switch(store: Store) -> str:
    """From here on new voices get the new key, and the store does not open without both."""
    with store.database.write() as connection:
        state = site_state.hold(connection)
        old = master_id(state.wrapped_secret)
        if state.retiring_keys:
            return old
        new = store.keys.newest()
        if new == old:
            new = store.keys.add()
        wrapped = store.keys.wrap(new, site_state.secret(state, store.keys), SITE_SECRET)
        site_state.change(connection, wrapped_secret=wrapped, retiring_keys=[old])
        return new
