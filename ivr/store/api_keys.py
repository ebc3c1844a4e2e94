"""The keys of the HTTP API. Only a digest is kept, and a revoked key stops working on every node at once."""

import hashlib
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from engine.errors import InputError
from ivr.store.audit import Audit
from ivr.store.database import Database
from ivr.store.errors import ConflictError, NotFoundError
from ivr.store.tables import api_keys
from ivr.store.times import iso

SCOPES = ("calls", "results", "verify", "speakers", "audit", "evidence", "metrics")
_ALL = sa.select(api_keys.c.name, api_keys.c.scopes, api_keys.c.created_at).order_by(api_keys.c.name)
_FIND = _ALL.where(api_keys.c.digest == sa.bindparam("digest"))


@dataclass(frozen=True, slots=True)
class ApiKey:
    name: str
    scopes: list[str]
    created_at: str


class ApiKeys:
    def __init__(self, database: Database, audit: Audit) -> None:
        self._database = database
        self._audit = audit

    def create(self, name: str, scopes: Collection[str], actor: str) -> str:
        """Make a key and return its secret, which cannot be read again."""
        _check_name(name)
        if not scopes or not set(scopes) <= set(SCOPES):
            raise InputError(f"a key's scopes are one or more of {', '.join(SCOPES)}; not {', '.join(scopes)!r}")
        secret, granted = f"ivr_{secrets.token_hex(24)}", [scope for scope in SCOPES if scope in scopes]
        row = {"name": name, "digest": _digest(secret), "scopes": granted, "created_at": self._database.now()}
        try:
            with self._database.write() as connection:
                connection.execute(api_keys.insert(), row)
                self._audit.record(connection, actor, "key_created", name=name, scopes=granted)
        except sa.exc.IntegrityError:
            raise ConflictError(
                "key_exists", f"there is already a key named {name}: revoke it or choose another"
            ) from None
        return secret

    def find(self, secret: str) -> ApiKey | None:
        with self._database.read() as connection:
            row = connection.execute(_FIND, {"digest": _digest(secret)}).first()
        return ApiKey(name=row.name, scopes=row.scopes, created_at=iso(row.created_at)) if row else None

    def all(self) -> list[ApiKey]:
        with self._database.read() as connection:
            return [
                ApiKey(name=name, scopes=scopes, created_at=iso(created_at))
                for name, scopes, created_at in connection.execute(_ALL)
            ]

    def revoke(self, name: str, actor: str) -> None:
        _check_name(name)
        with self._database.write() as connection:
            if not connection.execute(api_keys.delete().where(api_keys.c.name == name)).rowcount:
                raise NotFoundError(f"there is no key named {name}")
            self._audit.record(connection, actor, "key_revoked", name=name)


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[\w.@-]{1,64}", name):
        raise InputError(f"a key's name is up to 64 letters, digits and . _ @ -, not {name[:80]!r}")


def _digest(secret: str) -> bytes:
    # A key is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()
