"""Calls ordered ahead through the API, and what a call writes: its one result, and its record beside that."""

import json
import uuid
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Literal

from sqlalchemy import Connection

from ivr.cdr.builder import CallRecord
from ivr.result import Result
from ivr.speakers import voice_blobs
from ivr.speakers.authorization import Proof
from ivr.speakers.speaker_id import check_name
from ivr.speakers.write_retry_queue import WriteRetryQueue
from ivr.store import Store, calls, erasures, evidence, results, site_state
from ivr.store.audit import Audit
from ivr.store.encryption import master_id, seal, unseal
from ivr.store.encryption_contexts import CALL_REGISTRATION, DigestPurpose
from ivr.store.errors import ConflictError, NotFoundError, StoreError
from ivr.store.outbox import Outbox
from ivr.store.phone_numbers import Numbers
from ivr.store.results import SavedResult, SpeakerAssignment, State
from ivr.transports.call_leg import CallInfo

__all__ = ["LEASE_S", "CallRegistration", "Calls", "State"]

ORDER_LIFE_S = 300
MAX_MISSES = 10
"""How often a token is given back, so that its holder cannot keep a node setting up calls that never begin."""
FOLLOWED_S = 3600
"""For this long after an order expires, its token tells how the call went."""
LEASE_S = 30.0
"""A call counts as lost when its node has not renewed it for this long."""

Stage = Literal["unknown", "waiting", "expired", "in_call", "used"]


@dataclass(frozen=True, slots=True)
class CallRegistration:
    call_id: str
    """This is first the one-use token and then the call's id, so a switch that can pass only a UUID needs no more."""
    plan: str | None
    variables: Mapping[str, str] = field(repr=False)
    switch_id: str | None
    proof: Proof | None
    misses: int = 0
    """How many calls have presented the token and never connected."""


class Calls:
    def __init__(self, store: Store, audit: Audit, outbox: Outbox, backlog: WriteRetryQueue, evidence_s: float) -> None:
        """`evidence_s` is how long scored answers are kept. With 0 none are."""
        self._store = store
        self._database = store.database
        self._outbox = outbox
        self._backlog = backlog
        self._audit = audit
        self._evidence_s = evidence_s
        self._numbers = Numbers(store)

    def order(
        self,
        plan: str | None,
        variables: Mapping[str, str],
        switch_id: str | None,
        *,
        actor: str,
        proven: str | None = None,
    ) -> CallRegistration:
        """`proven` is the speaker whom `actor` has identified by other means, and who may therefore enrol."""
        if proven is not None:
            check_name(proven)
        order = CallRegistration(
            call_id=str(uuid.uuid4()),
            plan=plan,
            variables=dict(variables),
            switch_id=switch_id,
            proof=Proof(kind="api", speaker=proven, reference=actor) if proven else None,
        )
        content = self._sealed(order)
        with self._database.write() as connection:
            digest = self._store.digest(DigestPurpose.REGISTRATION_TOKEN, order.call_id)
            calls.add_order(connection, digest, content, self._database.now() + ORDER_LIFE_S)
            if switch_id:
                calls.assign_switch_id(connection, switch_id, order.call_id, self._database.now())
        return order

    def new_record(self, call_id: str, plan: str, info: CallInfo) -> CallRecord:
        """An empty record for a call that begins now. This does not touch the store."""
        return CallRecord(call_id, plan, info, self._database.now(), keeps_speech=self._evidence_s > 0)

    def begin(self, record: CallRecord, ordered_switch_id: str | None = None) -> None:
        """List the call as in progress. From now on its switch's id means it, and finds no earlier call's result."""
        switch_id = ordered_switch_id or record.info.switch_id

        def write() -> None:
            with self._database.write() as connection:
                if switch_id and not ordered_switch_id:
                    calls.assign_switch_id(connection, switch_id, record.call_id, record.began_at)
                self._add_row(connection, Result(record.call_id, switch_id), record)

        try:
            write()
        except StoreError:  # The caller must still reach an agent.
            self._backlog.add(f"begin/{record.call_id}", write)

    def abandon(self, call_id: str, order: CallRegistration | None) -> None:
        """The call never connected. It leaves no record, and another may present its token."""
        self._backlog.flush(f"begin/{call_id}")
        with self._database.write() as connection:
            results.drop_unanswered(connection, call_id)
            if order and order.misses < MAX_MISSES:
                content = self._sealed(replace(order, misses=order.misses + 1))
                calls.put_order_back(
                    connection, self._store.digest(DigestPurpose.REGISTRATION_TOKEN, order.call_id), content
                )

    def renew(self, call_ids: Collection[str]) -> None:
        """These calls are still in progress on this node."""
        with self._database.write() as connection:
            results.renew(connection, call_ids, self._database.now() + LEASE_S)

    def claim(self, token: str) -> CallRegistration | None:
        """Give the order to the first line, on any node, that presents its token. Later ones get None."""
        token = token.lower()
        with self._database.write() as connection:
            content = calls.take_order(
                connection, self._store.digest(DigestPurpose.REGISTRATION_TOKEN, token), self._database.now()
            )
        if content is None:
            return None
        fields = json.loads(
            unseal(self._store.digest(DigestPurpose.REGISTRATION_KEY, token), content, CALL_REGISTRATION)
        )
        return CallRegistration(**{**fields, "proof": fields["proof"] and Proof(**fields["proof"])})

    def progress(self, token: str) -> tuple[Stage, Result | None]:
        """What has become of an order, and its call's result if that is recent. This spends nothing."""
        token, now = token.lower(), self._database.now()
        with self._database.read() as connection:
            row = calls.find_order(connection, self._store.digest(DigestPurpose.REGISTRATION_TOKEN, token))
            if row is None:
                return "unknown", None
            if not row.taken:
                return "waiting" if row.expires_at > now else "expired", None
            if now > row.expires_at + FOLLOWED_S:
                return "used", None
            saved = results.by_our_id(connection, token, now)
        if saved and saved.has_result:
            return "used", saved.result
        return "used" if saved and saved.state == "lost" else "in_call", None

    def was_ordered(self, token: str) -> bool:
        """Whether this is, or was, a token of ours or a call's id."""
        token = token.lower()
        with self._database.read() as connection:
            ordered = (
                calls.find_order(connection, self._store.digest(DigestPurpose.REGISTRATION_TOKEN, token)) is not None
            )
            return ordered or results.by_our_id(connection, token, self._database.now()) is not None

    def save(self, result: Result, record: CallRecord | None = None, *, decision_s: float | None = None) -> None:
        """Commit the result, its webhook, the record and, once the call has ended, its evidence, all together.

        A result that is saved again is sent again only if it changed. With no record the call counts as ended.
        """
        now = self._database.now()
        speech = record.speech() if record and record.ended_by else {}
        others = record.accounts - {result.speaker} if record else set()
        values = results.columns_of(result) | {"decision_s": decision_s, "at": now}
        values |= record.columns() if record else {"state": "ended"}
        with self._database.write() as connection:
            # Before the call's own row, in the order in which an erasure takes them.
            key_id = master_id(site_state.share(connection).wrapped_secret) if speech else ""
            before = results.by_our_id(connection, result.call_id, now) if self._outbox.enabled else None
            changed = before is None or not before.has_result or before.result != result
            revise = partial(results.revise, connection, result.call_id, values, now + LEASE_S, changed=changed)
            if (revised := revise()) is None:
                self._add_row(connection, result, record)
                revised = revise()
                assert revised is not None
            if changed:
                self._outbox.add(connection, "call.result", **asdict(result), sequence=revised.sequence)
            erasures.note_accounts(connection, result.call_id, others)
            if revised.erased or erasures.any_since(connection, others, revised.began_at):
                erasures.forget_call(connection, result.call_id)
            elif speech and not erasures.any_opted_out(connection, result.call_id):
                content, expires_at = voice_blobs.pack_takes(list(speech.values())), now + self._evidence_s
                kept = evidence.RecordingRow(result.call_id, now, expires_at, list(speech))
                evidence.add(connection, self._store.keys, key_id, kept, content)

    def save_later(self, result: Result, record: CallRecord | None = None) -> None:
        """Keep what a call that has ended must write, but not its speech, until the store can take it. Never blocks."""
        if record:
            record.drop_speech()
        self._backlog.add(f"result/{result.call_id}", partial(self.save, result, record))

    def note(self, record: CallRecord) -> None:
        """Commit the record of a call in progress, as when it begins to listen, and leave its result as it is."""
        with self._database.write() as connection:
            self._add_row(connection, Result(record.call_id, record.info.switch_id), record)
            results.note(connection, record.call_id, record.columns(), self._database.now() + LEASE_S)

    def find(self, call_id: str) -> SavedResult | None:
        """Find a call by our id, or else by the switch's. In that order a peer cannot hide one behind its own id."""
        self._backlog.flush("begin/")
        with self._database.read() as connection:
            row = results.row_by_either_id(connection, call_id)
        return None if row is None else SavedResult.of(row, self._database.now())

    def require(self, call_id: str) -> SavedResult:
        if (found := self.find(call_id)) is None:
            raise NotFoundError("there is no call with that id")
        return found

    def saved(self, call_id: str) -> SavedResult | None:
        """As `find`, but only if the call has a result."""
        found = self.find(call_id)
        return found if found and found.has_result else None

    def result(self, call_id: str) -> Result | None:
        saved = self.saved(call_id)
        return saved.result if saved else None

    def name_speaker(self, call_id: str, speaker: str, actor: str) -> str:
        """Say whose account a call in progress is about, on whichever node it is. Returns our id for the call."""
        check_name(speaker)
        call_id = self.require(call_id).result.call_id
        with self._database.write() as connection:
            if not results.name(connection, call_id, SpeakerAssignment(speaker, actor), self._database.now()):
                raise ConflictError("call_ended", "the call is no longer in progress")
            erasures.note_accounts(connection, call_id, [speaker])
            self._audit.record(connection, actor, "call_named", speaker, call_id=call_id)
        return call_id

    def namings(self, call_ids: Collection[str]) -> dict[str, SpeakerAssignment]:
        """The latest naming of each of these calls that has one, in a single query."""
        with self._database.read() as connection:
            return results.namings(connection, call_ids)

    def _add_row(self, connection: Connection, result: Result, record: CallRecord | None) -> None:
        """A row with no result, unless the call has one already."""
        began_at = record.began_at if record else self._database.now()
        row = results.columns_of(Result(result.call_id, result.switch_id, plan=record.plan if record else None))
        if record:
            info = record.info
            row |= {"transport": info.transport, **self._numbers.columns(record.call_id, info.caller, info.dialled)}
        results.add(connection, result.call_id, row, began_at, self._database.now() + LEASE_S)

    def _sealed(self, order: CallRegistration) -> bytes:
        """Variables may hold a PIN. They are sealed under a key that comes from the token, which is not stored."""
        return seal(
            self._store.digest(DigestPurpose.REGISTRATION_KEY, order.call_id),
            json.dumps(asdict(order)).encode(),
            CALL_REGISTRATION,
        )
