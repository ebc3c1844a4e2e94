"""The pairs of voices that were found to be one voice when either was stored. A pair goes when either voice does."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy import Connection

from ivr.store.tables import metadata, voices

table = sa.Table(
    "same_voices",
    metadata,
    # Each pair is here both ways round.
    sa.Column("voice_id", sa.Text, sa.ForeignKey("voices.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("other_id", sa.Text, sa.ForeignKey("voices.id", ondelete="CASCADE"), primary_key=True),
    sa.Index("same_voices_by_other", "other_id"),
)

_ACCOUNTS = (
    sa.select(table.c.voice_id, voices.c.name)
    .join_from(table, voices, table.c.other_id == voices.c.id)
    .where(voices.c.roster == "speakers", table.c.voice_id.in_(sa.bindparam("ids", expanding=True)))
)


def add(connection: Connection, voice_id: str, other_ids: Collection[str]) -> None:
    if other_ids:
        pairs = [pair for other in other_ids for pair in ((voice_id, other), (other, voice_id))]
        connection.execute(table.insert(), [{"voice_id": one, "other_id": other} for one, other in pairs])


def ids_for(connection: Connection, voice_id: str) -> set[str]:
    return set(connection.execute(sa.select(table.c.other_id).where(table.c.voice_id == voice_id)).scalars())


def accounts_for(connection: Connection, voice_ids: Collection[str]) -> dict[str, list[str]]:
    """The speakers that each of these voices is paired with, in order. A voice with none is left out."""
    found: dict[str, list[str]] = {}
    for voice_id, name in sorted(map(tuple, connection.execute(_ACCOUNTS, {"ids": list(voice_ids)}))):
        found.setdefault(voice_id, []).append(name)
    return found
