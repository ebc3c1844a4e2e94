"""The one row that all nodes share: the master key in use, the model, and versions that tell a node what changed."""

import os
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from ivr.store.database import upsert
from ivr.store.encryption import KEY_BYTES, KeyFile, master_id
from ivr.store.encryption_contexts import SITE_SECRET
from ivr.store.tables import site

EncoderState = Literal["pending", "upgraded", "selected"]
"""A new store is `pending` until a model is selected. One that is older than the default encoder is `upgraded` until a
server has logged that, and keeps its model."""


class State(NamedTuple):
    load_test: bool
    wrapped_secret: bytes
    """The secret that keys the digests of codes and seals call orders.

    The master key that wraps it is also the one that wraps the keys of new voices.
    """
    retiring_keys: list[str]
    """The master keys that an unfinished rotation has yet to replace."""
    cohort_version: int
    watch_version: int
    model_version: int


_STATE = sa.select(*(site.c[name] for name in State._fields))


def exists(connection: Connection) -> bool:
    return connection.execute(sa.select(site.c.id)).first() is not None


def create(connection: Connection, keys: KeyFile, load_test: bool) -> None:
    """Create the row, unless another node got there first."""
    wrapped = keys.wrap(keys.newest(), os.urandom(KEY_BYTES), SITE_SECRET)
    connection.execute(
        upsert(connection, site, "id"),
        {
            "id": 1,
            "encoder_state": "pending",
            **State(
                load_test=load_test,
                wrapped_secret=wrapped,
                retiring_keys=[],
                cohort_version=0,
                watch_version=0,
                model_version=0,
            )._asdict(),
        },
    )


def state(connection: Connection) -> State:
    return State(*connection.execute(_STATE).one())


def hold(connection: Connection) -> State:
    """Lock the row to the end of the transaction. Every change to who is enrolled does, so they happen in turn."""
    return State(*connection.execute(_STATE.with_for_update()).one())


def share(connection: Connection) -> State:
    """Keep erasures and rotations waiting to the end of the transaction, but not others who share the row."""
    return State(*connection.execute(_STATE.with_for_update(read=True)).one())


def change(connection: Connection, **values: Any) -> None:
    connection.execute(site.update(), values)


def secret(current: State, keys: KeyFile) -> bytes:
    """Raises InputError unless `keys` has every key that the store needs."""
    for key_id in (master_id(current.wrapped_secret), *current.retiring_keys):
        keys.require(key_id)
    return keys.unwrap(current.wrapped_secret, SITE_SECRET)


def model(connection: Connection) -> tuple[int, str | None]:
    """The version and the JSON of the site's own encoder and calibration."""
    version, text = connection.execute(sa.select(site.c.model_version, site.c.model)).one()
    return version, text


def get_encoder_state(connection: Connection) -> tuple[EncoderState, str | None]:
    """Return the state, and the error of the latest failed installation of the default encoder."""
    state, error = connection.execute(sa.select(site.c.encoder_state, site.c.encoder_error)).one()
    return state, error
