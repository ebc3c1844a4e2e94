"""Enrolled and watched voices. Each has a key of its own, which seals its slots: speech, voiceprints, fingerprints.

A voice's enrolled speech never changes. Adding to an enrolment stores a new voice, with a new id and key, in its
place. So a voiceprint that was built from one id's speech can never be attached to other speech. Whoever inserts or
deletes a voice holds the site's row, since that may change the cohort and the sketches.
"""

import os
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
import structlog
from sqlalchemy import Connection

from ivr.store import cohort, duplicate_voices, sketches
from ivr.store.database import upsert
from ivr.store.encryption import KEY_BYTES, KeyFile, master_id, seal, unseal
from ivr.store.encryption_contexts import format_voice_context
from ivr.store.errors import DataIntegrityError
from ivr.store.tables import sealed, voices

Roster = Literal["speakers", "watch_list"]
_KEY = "key"
LEARNED = "learned"
"""The name of every slot that holds what was learned from calls begins with this."""

log = structlog.get_logger()


class VoiceRow(NamedTuple):
    id: str
    """The id is random, so the first voices in the order of their ids are a fair sample."""
    roster: Roster
    name: str
    passphrase: bool
    takes: int
    speech_s: float
    basis: str
    """The reference of the speaker's consent, or the reason for watching."""
    proof: str
    watched: str | None
    enrolled_by: str
    enrolled_at: float
    used_at: float
    learned_s: float = 0.0

    def format_context(self, slot: str) -> str:
        return format_voice_context(self.roster, self.name, self.id, slot)


@dataclass(frozen=True, slots=True, repr=False)
class DecryptedVoice:
    """A voice with its key, and those of the slots asked for that it has."""

    voice: VoiceRow
    key: bytes
    slots: dict[str, bytes]


_VOICES = sa.select(*(voices.c[name] for name in VoiceRow._fields))
_NAMED = (voices.c.roster == sa.bindparam("roster"), voices.c.name == sa.bindparam("name"))
_FIND = _VOICES.where(*_NAMED)
_WITH_SLOTS = (
    _VOICES.add_columns(sealed.c.slot, sealed.c.content)
    .join_from(voices, sealed)
    .where(sealed.c.slot.in_(sa.bindparam("slots", expanding=True)))
)
_OPEN_NAMED = _WITH_SLOTS.where(*_NAMED)
_OPEN_IDS = _WITH_SLOTS.where(voices.c.id.in_(sa.bindparam("ids", expanding=True)))
_BY_ID = voices.c.id == sa.bindparam("voice_id")
_TOUCH = voices.update().where(_BY_ID).values(used_at=sa.bindparam("now"))
_HOLD = sa.select(voices.c.id).where(_BY_ID).with_for_update()


def find(connection: Connection, roster: Roster, name: str) -> VoiceRow | None:
    row = connection.execute(_FIND, {"roster": roster, "name": name}).first()
    return VoiceRow(*row) if row else None


def page(
    connection: Connection, roster: Roster, order: Literal["id", "name"], after: str, limit: int | None
) -> list[VoiceRow]:
    query = _VOICES.where(voices.c.roster == roster, voices.c[order] > after).order_by(voices.c[order]).limit(limit)
    return [VoiceRow(*row) for row in connection.execute(query)]


def with_ids(connection: Connection, ids: Sequence[str]) -> list[VoiceRow]:
    """Those of these voices that are still there."""
    return [VoiceRow(*row) for row in connection.execute(_VOICES.where(voices.c.id.in_(ids)))]


def unused(connection: Connection, before: float, limit: int) -> list[VoiceRow]:
    query = _VOICES.where(voices.c.roster == "speakers", voices.c.used_at < before).limit(limit)
    return [VoiceRow(*row) for row in connection.execute(query.with_for_update())]


def count(connection: Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(voices)).scalar_one()


def all_exist(connection: Connection, ids: Sequence[str]) -> bool:
    query = sa.select(sa.func.count()).select_from(voices).where(voices.c.id.in_(ids))
    return connection.execute(query).scalar_one() == len(ids)


def slots_of(connection: Connection, voice: VoiceRow) -> list[str]:
    query = sa.select(sealed.c.slot).where(sealed.c.voice_id == voice.id, sealed.c.slot != _KEY)
    return list(connection.execute(query).scalars())


def open_named(
    connection: Connection,
    keys: KeyFile,
    roster: Roster,
    name: str,
    slots: Sequence[str],
    *,
    caches: Container[str] = (),
) -> DecryptedVoice | None:
    rows = connection.execute(_OPEN_NAMED, {"roster": roster, "name": name, "slots": [_KEY, *slots]}).all()
    return next(iter(_opened(rows, keys, caches)), None)


def open_ids(
    connection: Connection, keys: KeyFile, ids: Sequence[str], slots: Sequence[str], *, caches: Container[str] = ()
) -> list[DecryptedVoice]:
    """Decrypt these slots of these voices. A voice that was erased meanwhile is left out.

    A damaged slot raises `DataIntegrityError`, unless it is one of the `caches`, which are left out to be built again.
    """
    return _opened(connection.execute(_OPEN_IDS, {"ids": ids, "slots": [_KEY, *slots]}).all(), keys, caches)


def _opened(rows: Sequence[Any], keys: KeyFile, caches: Container[str]) -> list[DecryptedVoice]:
    contents: dict[VoiceRow, dict[str, bytes]] = {}
    for *voice, slot, content in rows:
        contents.setdefault(VoiceRow(*voice), {})[slot] = content
    opened = []
    for voice, slots in contents.items():
        if _KEY not in slots:
            raise DataIntegrityError(f"stored data is missing: {voice.format_context(_KEY)}")
        key = keys.unwrap(slots.pop(_KEY), voice.format_context(_KEY))
        plain = {}
        for slot, content in slots.items():
            try:
                plain[slot] = unseal(key, content, voice.format_context(slot))
            except DataIntegrityError:
                if slot not in caches:
                    raise
                log.error("damaged voiceprint set aside", roster=voice.roster, name=voice.name)
        opened.append(DecryptedVoice(voice=voice, key=key, slots=plain))
    return opened


def insert(connection: Connection, keys: KeyFile, key_id: str, voice: VoiceRow, slots: Mapping[str, bytes]) -> None:
    key = os.urandom(KEY_BYTES)
    contents = {slot: seal(key, plain, voice.format_context(slot)) for slot, plain in slots.items()}
    contents[_KEY] = keys.wrap(key_id, key, voice.format_context(_KEY))
    connection.execute(voices.insert(), voice._asdict())
    connection.execute(sealed.insert(), [_row(voice, slot, content) for slot, content in contents.items()])
    _note_change(connection, voice)


def renew(
    connection: Connection, keys: KeyFile, key_id: str, old: VoiceRow, new: VoiceRow, slots: Mapping[str, bytes]
) -> None:
    """Put another version of the same person's voice in the place of one. It stays paired with the same others."""
    paired = duplicate_voices.ids_for(connection, old.id)
    delete(connection, old)
    insert(connection, keys, key_id, new, slots)
    duplicate_voices.add(connection, new.id, paired)


def hold(connection: Connection, voice: VoiceRow) -> bool:
    """Keep the voice from being erased until the transaction ends. False if it has been already."""
    return connection.execute(_HOLD, {"voice_id": voice.id}).first() is not None


def touch(connection: Connection, voice: VoiceRow, now: float) -> bool:
    """Hold the voice as `hold` does, and also put off its expiry."""
    return connection.execute(_TOUCH, {"voice_id": voice.id, "now": now}).rowcount == 1


def set_learned_s(connection: Connection, voice: VoiceRow, learned_s: float) -> None:
    connection.execute(voices.update().where(_BY_ID).values(learned_s=learned_s), {"voice_id": voice.id})


def put(connection: Connection, held: DecryptedVoice, slot: str, plain: bytes) -> None:
    content = seal(held.key, plain, held.voice.format_context(slot))
    connection.execute(upsert(connection, sealed), _row(held.voice, slot, content))


def drop_slots(connection: Connection, ids: Sequence[str], prefix: str, but: str = "") -> None:
    stale = sealed.c.voice_id.in_(ids), sealed.c.slot.startswith(prefix), sealed.c.slot != but
    connection.execute(sealed.delete().where(*stale))


def drop_learned(connection: Connection, voice: VoiceRow) -> None:
    drop_slots(connection, [voice.id], LEARNED)
    set_learned_s(connection, voice, 0.0)


def delete(connection: Connection, voice: VoiceRow) -> None:
    """Delete a voice. Call `Database.scrub` after the transaction, or its pages stay in SQLite's log."""
    connection.execute(voices.delete().where(_BY_ID), {"voice_id": voice.id})
    sketches.remove(connection, voice.roster, voice.id)
    _note_change(connection, voice)


def rewrap(connection: Connection, keys: KeyFile, key_id: str, batch: Sequence[VoiceRow]) -> int:
    """Wrap these voices' keys, and their sketches', under master key `key_id`. Returns how many voices were moved."""
    sketches.rewrap(connection, keys, key_id, {sketches.block_of(voice.roster, voice.id) for voice in batch})
    by_id = {voice.id: voice for voice in batch}
    query = sa.select(sealed.c.voice_id, sealed.c.content).where(sealed.c.voice_id.in_(by_id), sealed.c.slot == _KEY)
    rows = []
    for voice_id, wrapped in connection.execute(query).all():
        if master_id(wrapped) != key_id:
            associated_data = by_id[voice_id].format_context(_KEY)
            rows.append(
                _row(by_id[voice_id], _KEY, keys.wrap(key_id, keys.unwrap(wrapped, associated_data), associated_data))
            )
    if rows:
        connection.execute(upsert(connection, sealed), rows)
    return len(rows)


def _note_change(connection: Connection, voice: VoiceRow) -> None:
    if voice.roster == "speakers":
        cohort.note_change(connection, voice.id)


def _row(voice: VoiceRow, slot: str, content: bytes) -> dict[str, object]:
    return {"voice_id": voice.id, "slot": slot, "content": content}
