"""Calls' scored answers, where a site keeps them. Each call's are sealed under a key of its own, as a voice's are."""

import os
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

import sqlalchemy as sa
import structlog
from sqlalchemy import Connection

from ivr.store.database import upsert
from ivr.store.encryption import KEY_BYTES, KeyFile, master_id, seal, unseal
from ivr.store.encryption_contexts import format_recording_context
from ivr.store.errors import DataIntegrityError
from ivr.store.tables import evidence

Part = Literal["speech", "voiceprint"]
_OF_CALL = evidence.c.call_id == sa.bindparam("id")

log = structlog.get_logger()


class RecordingRow(NamedTuple):
    call_id: str
    at: float
    expires_at: float
    answers: list[int]
    """Which of the record's answers the speech is of, counted from 0."""
    model_id: str | None = None
    """The model that has made a voiceprint of the speech, or has found that it cannot."""


_KEPT = sa.select(*(evidence.c[name] for name in RecordingRow._fields))
_FIND = _KEPT.where(
    evidence.c.call_id.in_(sa.bindparam("ids", expanding=True)), evidence.c.expires_at > sa.bindparam("now")
)


def add(connection: Connection, keys: KeyFile, key_id: str, kept: RecordingRow, speech: bytes) -> None:
    key = os.urandom(KEY_BYTES)
    contents = {
        "wrapped_key": keys.wrap(key_id, key, format_recording_context(kept.call_id, "key")),
        "speech": seal(key, speech, format_recording_context(kept.call_id, "speech")),
    }
    connection.execute(upsert(connection, evidence), {**kept._asdict(), **contents})


def find(connection: Connection, call_ids: Collection[str], now: float) -> dict[str, RecordingRow]:
    return {row.call_id: RecordingRow(*row) for row in connection.execute(_FIND, {"ids": list(call_ids), "now": now})}


def latest(
    connection: Connection, since: float | None, until: float | None, limit: int, now: float
) -> list[RecordingRow]:
    query = _KEPT.where(evidence.c.at >= (since or 0), evidence.c.expires_at > now)
    if until is not None:
        query = query.where(evidence.c.at < until)
    return [RecordingRow(*row) for row in connection.execute(query.order_by(evidence.c.at.desc()).limit(limit))]


def unprepared(connection: Connection, model_id: str, among: int) -> list[str]:
    """Those of the latest calls that this model has not made a voiceprint of."""
    calls = _KEPT.order_by(evidence.c.at.desc()).limit(among).subquery()
    query = sa.select(calls.c.call_id).where(calls.c.model_id.is_distinct_from(model_id))
    return list(connection.execute(query).scalars())


def opened(connection: Connection, keys: KeyFile, call_ids: Collection[str], part: Part) -> Iterator[tuple[str, bytes]]:
    """Decrypt this part of each call that has it. A damaged voiceprint is left out, so that a search can go on."""
    query = sa.select(evidence.c.call_id, evidence.c.wrapped_key, evidence.c[part])
    for call_id, wrapped, content in connection.execute(query.where(evidence.c.call_id.in_(call_ids))).all():
        try:
            if content is not None:
                yield (
                    call_id,
                    unseal(
                        keys.unwrap(wrapped, format_recording_context(call_id, "key")),
                        content,
                        format_recording_context(call_id, part),
                    ),
                )
        except DataIntegrityError as error:
            if part == "speech":
                raise
            log.error("damaged voiceprint set aside", cause=str(error))


def put_voiceprint(connection: Connection, keys: KeyFile, call_id: str, model_id: str, plain: bytes | None) -> None:
    """Does nothing if the evidence was erased meanwhile."""
    wrapped = connection.execute(sa.select(evidence.c.wrapped_key).where(_OF_CALL), {"id": call_id}).scalar()
    if wrapped is not None:
        content = plain and seal(
            keys.unwrap(wrapped, format_recording_context(call_id, "key")),
            plain,
            format_recording_context(call_id, "voiceprint"),
        )
        connection.execute(
            evidence.update().where(_OF_CALL), {"id": call_id, "model_id": model_id, "voiceprint": content}
        )


def rewrap(connection: Connection, keys: KeyFile, key_id: str, after: str, limit: int) -> str | None:
    """Wrap the next calls' keys under master key `key_id`. Returns the last of their ids, or None at the end."""
    query = sa.select(evidence.c.call_id, evidence.c.wrapped_key).where(evidence.c.call_id > after)
    rows = connection.execute(query.order_by(evidence.c.call_id).limit(limit)).all()
    for call_id, wrapped in rows:
        if master_id(wrapped) != key_id:
            associated_data = format_recording_context(call_id, "key")
            moved = keys.wrap(key_id, keys.unwrap(wrapped, associated_data), associated_data)
            connection.execute(evidence.update().where(_OF_CALL), {"id": call_id, "wrapped_key": moved})
    return rows[-1].call_id if rows else None
