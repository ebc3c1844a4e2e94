"""Who is in the site's cohort: the first `MAX_COHORT_SIZE` speakers in the order of their voices' random ids.

That is everybody on a small site and a fair sample on a large one. Only a version is stored. So a voice that is
deleted has left, and the next in line has joined, in the very transaction that deletes it.
"""

import sqlalchemy as sa
from sqlalchemy import Connection

from engine.voices.cohort import MAX_COHORT_SIZE
from ivr.store.tables import site, voices


def _first(count: int) -> sa.Select[str]:
    return sa.select(voices.c.id).where(voices.c.roster == "speakers").order_by(voices.c.id).limit(count)


def members(connection: Connection) -> tuple[int, list[str]]:
    """The version, and the ids of its voices. They are read by one statement, so that they belong together."""
    first = _first(MAX_COHORT_SIZE).subquery()
    query = sa.select(site.c.cohort_version, first.c.id).join_from(site, first, sa.true(), isouter=True)
    rows = connection.execute(query.order_by(first.c.id)).all()
    return rows[0].cohort_version, [row.id for row in rows if row.id is not None]


def next_in_line(connection: Connection, count: int) -> list[str]:
    """The ids of the voices that will join as members leave."""
    return list(connection.execute(_first(count).offset(MAX_COHORT_SIZE)).scalars())


def note_change(connection: Connection, voice_id: str) -> None:
    """A speaker's voice is inserted or deleted. If its place is in the cohort, that makes a new version."""
    ahead = sa.select(sa.func.count()).select_from(_first(MAX_COHORT_SIZE).where(voices.c.id < voice_id).subquery())
    newer = site.update().values(cohort_version=site.c.cohort_version + 1)
    connection.execute(newer.where(ahead.scalar_subquery() < MAX_COHORT_SIZE))
