"""What listening on finds after an attempt has been decided: another voice, or a watched one."""

from engine.deciding.verdict import Verdict
from ivr.speakers.attempt import Attempt
from ivr.speakers.decisions import DecisionInputs, DecisionResult, TerminationCause, rule_on
from ivr.speakers.watch_list import WatchList
from ivr.store import Store, accounts, voices
from ivr.store.audit import Audit


class Revisions:
    def __init__(self, store: Store, watch_list: WatchList, audit: Audit) -> None:
        self._store = store
        self._watch_list = watch_list
        self._audit = audit

    def revise(self, attempt: Attempt, verdict: Verdict) -> DecisionResult:
        """Rule on a later verdict and record it. The attempt has had its effect on the lock-out, so this has none."""
        database, speaker = self._store.database, attempt.speaker or None
        accepts = verdict.decision == "accept"
        with database.write() as connection:
            now, opened = database.now(), attempt.opened
            locked = accepts and accounts.lock_state(connection, attempt.speaker, "prompted").locked_until > now
            facts = DecisionInputs(
                ending=TerminationCause.LOCKED
                if locked and not (attempt.shadow or self._store.load_test)
                else TerminationCause.REVISED,
                mode=attempt.policy.mode,
                verdict=verdict.decision,
                changed=accepts and not (opened and voices.touch(connection, opened.voice, now)),
                watched=verdict.watched is not None,
                shadow=attempt.shadow,
            )
            ruling = rule_on(facts)
            self._audit.record(
                connection,
                attempt.actor,
                "revised",
                speaker,
                attempt.engine.model_id,
                decision=ruling.decision,
                reason=ruling.reason,
                score=verdict.score,
                speech_s=verdict.speech_s,
                watched=verdict.watched,
                shadow=attempt.shadow,
                plan=attempt.plan,
            )
            if verdict.watched:
                self._watch_list.report_match(
                    connection, verdict.watched, speaker, attempt.actor, "listening", attempt.origin
                )
        return ruling
