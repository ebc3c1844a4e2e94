"""Verifications in the store: each is reserved against the lock-out as it begins, and recorded as it ends."""

import secrets
from dataclasses import asdict, dataclass, replace

from sqlalchemy import Connection

from engine.asr.languages import ENGLISH
from engine.audio import Samples
from engine.deciding.alpha_spending import first_rate
from engine.deciding.serving import lack_of
from engine.deciding.verdict import Decision, Verdict
from engine.errors import InputError
from engine.frontend.quality import Hint
from engine.policy import Mode, Policy, mode_of
from ivr.result import WATCH_LIST
from ivr.speakers import voice_blobs
from ivr.speakers.attempt import Attempt
from ivr.speakers.cohorts import Cohorts
from ivr.speakers.decisions import DecisionResult, LockEffect, TerminationCause, rule_on
from ivr.speakers.engine_registry import EngineRegistry, slots_of
from ivr.speakers.lockout import Lockout
from ivr.speakers.reverification import Revisions
from ivr.speakers.speaker_id import check_name
from ivr.speakers.watch_list import WatchList
from ivr.speakers.write_retry_queue import WriteRetryQueue
from ivr.store import Store, accounts, site_state, voices
from ivr.store.audit import Audit
from ivr.store.errors import StoreError
from ivr.store.outbox import Outbox
from ivr.store.times import iso

_FINGERPRINTS_KEPT = 20


@dataclass(frozen=True, slots=True)
class Verification:
    """A decision on a recording, as the API and the command line give it."""

    speaker: str
    mode: Mode
    """Any recording of the speaker passes `free`."""
    decision: Decision
    score: float | None
    reason: str | None
    speech_s: float
    hint: Hint | None
    watched: str | None


class Attempts:
    def __init__(
        self,
        store: Store,
        models: EngineRegistry,
        cohorts: Cohorts,
        watch_list: WatchList,
        audit: Audit,
        outbox: Outbox,
        lockout: Lockout,
        longest_s: float,
        backlog: WriteRetryQueue,
    ) -> None:
        self._store = store
        self._database = store.database
        self._models = models
        self._cohorts = cohorts
        self._watch_list = watch_list
        self._audit = audit
        self._outbox = outbox
        forgiving = replace(lockout, forgiving=True)
        self._lockouts = {"prompted": lockout, "unserved": lockout, "free": forgiving, "shadow": forgiving}
        self._longest_s = longest_s
        self._backlog = backlog
        self.revisions = Revisions(store, watch_list, audit)

    def begin(
        self,
        speaker: str,
        policy: Policy,
        *,
        actor: str,
        shadow: bool = False,
        counted: bool = True,
        limited: bool = True,
        tell_unknown: bool = False,
    ) -> Attempt:
        """Prepare an attempt whose speech is at hand, and reserve it."""
        attempt = self.prepare(
            speaker, policy, actor=actor, shadow=shadow, counted=counted, limited=limited, tell_unknown=tell_unknown
        )
        if limited and not attempt.refusal:
            self.reserve(attempt)
        return attempt

    def prepare(
        self,
        speaker: str,
        policy: Policy,
        *,
        actor: str,
        plan: str | None = None,
        shadow: bool = False,
        counted: bool = True,
        limited: bool = True,
        tell_unknown: bool = False,
        tell_unserved: bool = False,
        passphrase: bool = False,
        first: bool = False,
    ) -> Attempt:
        """Make an attempt, whether or not the speaker is enrolled. `finish` must follow, even after a refusal.

        One that is `limited` must be reserved before anything is scored. An unknown account is treated as a wrong
        voice, unless `tell_unknown` allows it to be refused as not enrolled. With `passphrase`, the speaker's own is
        asked for. An enrolment that lacks that, or digits in the policy's language, is treated as an unknown account.
        `tell_unserved` allows it alone to be refused. A `first` verdict leaves part of the rate for its revisions.
        """
        check_name(speaker)
        self._backlog.flush(f"attempt/{speaker}/")
        if first:
            calibration = self._models.at_least(0).fusion.calibration
            policy = replace(policy, false_accept_rate=first_rate(calibration, policy.false_accept_rate))
        attempt = self._load(speaker, policy, actor, plan, shadow, counted, passphrase)
        told = bool(attempt.lacks) and (tell_unknown or tell_unserved)
        attempt.refusal = (
            attempt.refusal
            or self._barred(attempt, limited and not told)
            or (TerminationCause.UNSERVED if told else None)
        )
        if tell_unknown and not attempt.enrolled:
            attempt.refusal = attempt.refusal or TerminationCause.NOT_ENROLLED
        return attempt

    def unclaimed(self, policy: Policy, *, actor: str, plan: str | None, shadow: bool) -> Attempt:
        """For a call with no account, whose speech only the watch list sees. It is never reserved or finished."""
        return self._load("", policy, actor, plan, shadow, counted=True, passphrase=False)

    def reserve(self, attempt: Attempt) -> None:
        """Take one of the account's tries, or set the attempt's `refusal` if none is left."""
        now, lockout = self._database.now(), self._lockouts[attempt.count]
        with self._database.write() as connection:
            lock_state = accounts.hold_lock_state(connection, attempt.speaker, now, attempt.count)
            if lockout.catch_up(lock_state, now):
                self._report_lock(connection, attempt, lock_state)
            if lockout.allows(lock_state, now) or self._store.load_test:
                attempt.reservation = secrets.token_hex(8)
                lock_state.reserved[attempt.reservation] = now + self._longest_s
            else:
                attempt.refusal = _shut_out(attempt.count)
            accounts.save_lock_state(connection, attempt.speaker, lock_state, attempt.count)

    def finish(self, attempt: Attempt, ending: Verdict | TerminationCause) -> DecisionResult:
        """Decide the attempt and record it. Act on the ruling that comes back, which may be stricter than a verdict."""
        try:
            return self._finish(attempt, ending)
        except StoreError:
            self.give_back_later(attempt)
            raise

    def give_back_later(self, attempt: Attempt) -> None:
        """`finish` could not be stored, so the attempt ended in an error of ours. Record that when the store is back.

        Only a few values are kept until then, and none of the attempt's speech or models.
        """
        speaker, count, reservation, actor = attempt.speaker, attempt.count, attempt.reservation, attempt.actor
        model_id, detail = attempt.engine.model_id, _detail(attempt) | {"decision": "error", "reason": "store"}

        def give_back() -> None:
            with self._database.write() as connection:
                lock_state = accounts.hold_lock_state(connection, speaker, self._database.now(), count)
                lock_state.reserved.pop(reservation or "", None)
                accounts.save_lock_state(connection, speaker, lock_state, count)
                self._audit.record(connection, actor, "verified", speaker, model_id, **detail)

        self._backlog.add(f"attempt/{speaker}/{reservation or actor}", give_back)

    def _finish(self, attempt: Attempt, ending: Verdict | TerminationCause) -> DecisionResult:
        facts, opened, now = attempt.end(ending), attempt.opened, self._database.now()
        with self._database.write() as connection:
            if facts.verdict == "accept" and not (opened and voices.touch(connection, opened.voice, now)):
                facts = replace(facts, changed=True)
            ruling = rule_on(facts)
            if attempt.counted and attempt.policy.mode == "phrase" and attempt.verdict.fingerprints:
                self._remember(connection, attempt, ruling)
            self._record(connection, attempt, ruling)
            if attempt.reservation:
                self._settle(connection, attempt, ruling.lock, now)
        return ruling

    def verify(
        self,
        speaker: str,
        samples: Samples,
        *,
        actor: str,
        text: str | None = None,
        false_accept_rate: float = 0.01,
        counted: bool = True,
        shadow: bool = False,
        language: str = ENGLISH,
    ) -> Verification:
        """Decide on one recording. It must say `text`, or with no text the speaker's passphrase if they have one.

        An operator who looks at a recording may look twice, so that attempt is not `counted`. It respects a lock but
        never causes or lifts one, and it is neither checked against earlier audio nor remembered.
        A `shadow` upload has no limit either, since only a client that could lift one may ask for it.
        """
        check_name(speaker)
        policy = Policy(self._mode_for(speaker, text), false_accept_rate, trials=1, language=language)
        limited = counted and not shadow
        attempt = self.begin(
            speaker, policy, actor=actor, shadow=shadow, counted=counted, limited=limited, tell_unknown=True
        )
        try:
            ending = attempt.refusal or attempt.engine.verify(
                attempt.voiceprint,
                samples,
                attempt.policy,
                text=text,
                cohort=attempt.cohort,
                watch_list=attempt.watch_list,
                earlier=attempt.earlier if counted else (),
            )
        except Exception:
            self.finish(attempt, TerminationCause.ERROR)
            raise
        ruling, verdict = self.finish(attempt, ending), attempt.verdict
        costless = counted and (ruling.decision == "not_enough_speech" or ruling.reason == WATCH_LIST)
        return Verification(
            speaker=speaker,
            mode=policy.mode,
            decision=ruling.decision,
            # Scores that cost no attempt would let a client tune a forgery.
            score=None if costless else verdict.score,
            reason=ruling.reason,
            speech_s=verdict.speech_s,
            hint=verdict.hint,
            watched=verdict.watched,
        )

    def unlock(self, speaker: str, actor: str) -> None:
        check_name(speaker)
        with self._database.write() as connection:
            failures = accounts.hold_lock_state(connection, speaker, self._database.now()).failures
            accounts.clear_lock_states(connection, speaker)
            self._audit.record(connection, actor, "unlocked", speaker, failures=failures)

    def _mode_for(self, speaker: str, text: str | None) -> Mode:
        if text is not None and not text.strip():
            raise InputError("the text is empty: give the digits or words that were asked for, or no text at all")
        if text:
            return mode_of(text)
        with self._database.read() as connection:
            voice = voices.find(connection, "speakers", speaker)
        return "phrase" if voice and voice.passphrase else "free"

    def _barred(self, attempt: Attempt, limited: bool) -> TerminationCause | None:
        """A lock shuts out free speech too, but not a shadow attempt, which decides nothing."""
        if self._store.load_test:
            return None
        with self._database.read() as connection:

            def is_locked(count: accounts.Count) -> bool:
                return accounts.lock_state(connection, attempt.speaker, count).locked_until > self._database.now()

            if not attempt.shadow and is_locked("prompted"):
                return TerminationCause.LOCKED
            apart = limited and attempt.count != "prompted"
            return _shut_out(attempt.count) if apart and is_locked(attempt.count) else None

    def _load(
        self, speaker: str, policy: Policy, actor: str, plan: str | None, shadow: bool, counted: bool, passphrase: bool
    ) -> Attempt:
        model = self._models.at_least(0)
        fingerprint_slots = voice_blobs.FINGERPRINTS if policy.mode == "phrase" else ()
        with self._database.read() as connection:
            state = site_state.state(connection)
            wanted = [*slots_of(model), *fingerprint_slots]
            opened = voices.open_named(
                connection, self._store.keys, "speakers", speaker, wanted, caches=slots_of(model)
            )
            opted_out = opened is None and accounts.opted_out_at(connection, speaker) is not None
        if self._models.at_least(state.model_version) is not model:
            return self._load(speaker, policy, actor, plan, shadow, counted, passphrase)
        snapshot = self._cohorts.at_least(model, state.cohort_version)
        kept = opened.slots if opened else {}
        voiceprint = self._models.voiceprint(model, opened, learned=True) if opened else None
        return Attempt(
            speaker=speaker,
            actor=actor,
            plan=plan,
            engine=model,
            policy=replace(policy, refuse_repeats=not self._store.load_test),
            shadow=shadow,
            counted=counted,
            opened=opened,
            voiceprint=voiceprint,
            lacks=lack_of(voiceprint, policy, passphrase=passphrase) if voiceprint else None,
            cohort=snapshot.cohort.without(speaker),
            cohort_version=snapshot.version,
            watch_list=self._watch_list.gallery_for(speaker, model, state.watch_version),
            earlier=[
                fingerprint for slot in fingerprint_slots for fingerprint in voice_blobs.unpack(kept.get(slot, b""))
            ],
            refusal=TerminationCause.OPTED_OUT if opted_out else None,
        )

    def _settle(self, connection: Connection, attempt: Attempt, effect: LockEffect, now: float) -> None:
        lock_state = accounts.hold_lock_state(connection, attempt.speaker, now, attempt.count)
        # The reservation is gone if it was counted as overdue, or if an operator unlocked the speaker.
        reserved = lock_state.reserved.pop(attempt.reservation or "", None) is not None
        if effect is LockEffect.CLEAR:
            lock_state = accounts.LockState(reserved=lock_state.reserved)
        elif reserved and effect is LockEffect.COUNT and self._lockouts[attempt.count].fail(lock_state, now):
            self._report_lock(connection, attempt, lock_state)
        accounts.save_lock_state(connection, attempt.speaker, lock_state, attempt.count)

    def _report_lock(self, connection: Connection, attempt: Attempt, lock_state: accounts.LockState) -> None:
        detail = {"failures": lock_state.failures, "until": iso(lock_state.locked_until), **attempt.origin}
        action = "locked"
        if attempt.count != "prompted":
            action, detail["tries"] = "limited", attempt.count
        self._audit.record(connection, attempt.actor, action, attempt.speaker, None, **detail)
        self._outbox.add(connection, f"speaker.{action}", speaker=attempt.speaker, **detail)

    def _remember(self, connection: Connection, attempt: Attempt, ruling: DecisionResult) -> None:
        """Keep the fingerprints of these answers, so that a recording of them is refused later."""
        if attempt.opened is None or not voices.hold(connection, attempt.opened.voice):
            return
        slot = voice_blobs.ACCEPTED_FINGERPRINTS if ruling.decision == "accept" else voice_blobs.OTHER_FINGERPRINTS
        # Read again: another call may have added its own since this one began.
        (opened,) = voices.open_ids(connection, self._store.keys, [attempt.opened.voice.id], [slot])
        fingerprints = dict.fromkeys([*voice_blobs.unpack(opened.slots.get(slot, b"")), *attempt.verdict.fingerprints])
        voices.put(connection, opened, slot, voice_blobs.pack(list(fingerprints)[-_FINGERPRINTS_KEPT:]))

    def _record(self, connection: Connection, attempt: Attempt, ruling: DecisionResult) -> None:
        verdict = attempt.verdict
        self._audit.record(
            connection,
            attempt.actor,
            "verified",
            attempt.speaker,
            attempt.engine.model_id,
            decision=ruling.decision,
            reason=ruling.reason,
            **_detail(attempt),
        )
        if verdict.watched:
            self._watch_list.report_match(
                connection, verdict.watched, attempt.speaker, attempt.actor, "verification", attempt.origin
            )


def _shut_out(count: accounts.Count) -> TerminationCause:
    """Tries that the enrolment cannot serve end in a lock, as an unknown account's do."""
    return TerminationCause.LOCKED if count in ("prompted", "unserved") else TerminationCause.LIMITED


def _detail(attempt: Attempt) -> dict[str, object]:
    """What the audit says of an attempt, apart from its decision and reason."""
    verdict = attempt.verdict
    return {
        "score": verdict.score,
        "speech_s": verdict.speech_s,
        "trials": verdict.trials,
        "watched": verdict.watched,
        "enrolled": attempt.enrolled,
        "shadow": attempt.shadow,
        "plan": attempt.plan,
        "cohort_version": attempt.cohort_version,
        "site_offset": round(attempt.cohort.site_offset, 3),
        "policy": asdict(attempt.policy),
    }
