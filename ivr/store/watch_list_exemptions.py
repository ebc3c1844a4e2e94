"""The accounts whose match with a watched voice an operator has found to be false."""

import sqlalchemy as sa
from sqlalchemy import Connection

from ivr.store.database import upsert
from ivr.store.tables import clearances, voices

_OF_SPEAKER = clearances.c.speaker == sa.bindparam("who")
_NAMES = sa.select(voices.c.name).join_from(clearances, voices).where(_OF_SPEAKER)


def add(connection: Connection, speaker: str, voice_id: str) -> None:
    connection.execute(upsert(connection, clearances, "speaker"), {"speaker": speaker, "voice_id": voice_id})


def remove(connection: Connection, speaker: str, voice_id: str) -> bool:
    statement = clearances.delete().where(_OF_SPEAKER, clearances.c.voice_id == voice_id)
    return connection.execute(statement, {"who": speaker}).rowcount == 1


def remove_all(connection: Connection, speaker: str) -> None:
    connection.execute(clearances.delete().where(_OF_SPEAKER), {"who": speaker})


def names_for(connection: Connection, speaker: str) -> set[str]:
    """The watched voices that this account is not checked against."""
    return set(connection.execute(_NAMES, {"who": speaker}).scalars())


def speakers_by_voice(connection: Connection) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for speaker, voice_id in connection.execute(clearances.select().order_by(clearances.c.speaker)):
        found.setdefault(voice_id, []).append(speaker)
    return found
