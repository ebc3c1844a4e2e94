"""What a node does unasked: expire what is past its retention."""

import structlog

from ivr.settings import Settings
from ivr.speakers.enrolments import Enrolments
from ivr.store import Store, erasures, rollups, tables
from ivr.store.database import delete_before
from ivr.store.times import DAY_S

__all__ = ["DAY_S", "expire"]

log = structlog.get_logger()

_FAILURES_KEPT_S = 30 * DAY_S
_WEBHOOKS_KEPT_S = 7 * DAY_S
_ERASURES_KEPT_S = 7 * DAY_S
"""This is for as long as a call's last write may wait for a store that is down."""
_ERASURES_REPEATED_S = 180
_ROWS_AT_ONCE = 500
_VOICES_AT_ONCE = 20


def expire(store: Store, enrolments: Enrolments, settings: Settings) -> None:
    """Delete whatever is past its retention. The transactions are short, so that calls get their turn in between."""
    now = store.database.now()
    with store.database.write() as connection:
        erasures.forget_again(connection, now - _ERASURES_REPEATED_S)
        rollups.expire(connection, now - settings.result_retention_days * DAY_S)
    # A node that keeps no evidence leaves what others have kept to the expiry that it was given.
    evidence_s = (settings.evidence_retention_days or settings.result_retention_days) * DAY_S
    for moment, kept_s in (
        (tables.evidence.c.expires_at, 0),
        (tables.evidence.c.at, evidence_s),
        (tables.erasures.c.at, _ERASURES_KEPT_S + settings.max_call_s),
        (tables.results.c.at, settings.result_retention_days * DAY_S),
        (tables.switch_ids.c.at, (settings.result_retention_days + 1) * DAY_S + settings.max_call_s),
        (tables.served_rates.c.at, DAY_S),
        (tables.audit.c.at, settings.audit_retention_days * DAY_S),
        (tables.lockouts.c.changed_at, max(_FAILURES_KEPT_S, settings.lockout_cap_s)),
        (tables.codes.c.expires_at, 0),
        (tables.orders.c.expires_at, max(DAY_S, settings.max_call_s)),
        (tables.outbox.c.at, _WEBHOOKS_KEPT_S),
    ):
        deleted = _ROWS_AT_ONCE
        while deleted == _ROWS_AT_ONCE:
            with store.database.write() as connection:
                deleted = delete_before(connection, moment, now - kept_s, _ROWS_AT_ONCE)
            if deleted and moment.table is tables.outbox:
                log.error("webhooks abandoned", count=deleted)
    while expired := enrolments.expire(now - settings.enrolment_retention_days * DAY_S, _VOICES_AT_ONCE):
        log.info("enrolments expired", count=expired)
    # Always, in case a process died between an erasure and its own scrub.
    store.database.scrub()
