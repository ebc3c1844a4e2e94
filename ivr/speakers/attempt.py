"""One claim to be a speaker, while it is under way. A call and an upload each make one."""

from dataclasses import dataclass, field, replace

from engine import Cohort, Engine, Gallery, Policy, Session, Voiceprint
from engine.deciding.serving import Lack
from engine.deciding.verdict import Verdict
from ivr.speakers.decisions import DecisionInputs, TerminationCause, count_for
from ivr.store import voices
from ivr.store.accounts import Count

_WITHOUT_EVIDENCE = (
    TerminationCause.LOCKED,
    TerminationCause.LIMITED,
    TerminationCause.OPTED_OUT,
    TerminationCause.NOT_ENROLLED,
    TerminationCause.UNSERVED,
    TerminationCause.ERROR,
)


@dataclass(slots=True, repr=False, kw_only=True)
class Attempt:
    speaker: str
    actor: str
    plan: str | None
    engine: Engine
    """The engine that made the session. An attempt keeps it even if the site switches to another model meanwhile."""
    policy: Policy
    shadow: bool
    counted: bool
    opened: voices.DecryptedVoice | None
    voiceprint: Voiceprint | None
    lacks: Lack | None = None
    """What the enrolment lacks for this attempt, which then goes as an unknown account's does."""
    cohort: Cohort
    """The site's voices, without this speaker's."""
    cohort_version: int
    watch_list: Gallery | None
    earlier: list[bytes]
    """The fingerprints of this speaker's earlier answers, by which a recording of one is recognised."""
    refusal: TerminationCause | None = None
    """Why no speech is to be taken at all."""
    reservation: str | None = None
    verdict: Verdict = field(default_factory=lambda: Verdict(None))
    """The engine's verdict on the last whole answer. What it found still stands if the caller then hangs up."""
    gone: str | None = None
    """How the caller's line ended, if it did so before the verdict."""
    session: Session = field(init=False)

    def __post_init__(self) -> None:
        self.session = self.engine.session(
            self.voiceprint if self.may_pass else None,
            self.policy,
            cohort=self.cohort,
            watch_list=self.watch_list,
            earlier=self.earlier,
        )

    @property
    def enrolled(self) -> bool:
        return self.voiceprint is not None

    @property
    def may_pass(self) -> bool:
        """Whether there is a voiceprint that speech could match."""
        return self.enrolled and not self.lacks

    @property
    def count(self) -> Count:
        return count_for(self.policy.mode, shadow=self.shadow, unserved=bool(self.lacks))

    @property
    def origin(self) -> dict[str, str | None]:
        """Where the attempt was made, as its webhooks say it."""
        return {"plan": self.plan, "mode": self.policy.mode}

    def end(self, ending: Verdict | TerminationCause) -> DecisionInputs:
        """Bring `verdict` up to date with how the attempt ended, and gather the facts that it is decided on."""
        ending = self.refusal or ending
        if isinstance(ending, Verdict):
            self.verdict, ending = ending, TerminationCause.VERDICT
        elif ending in _WITHOUT_EVIDENCE:
            self.verdict = Verdict(None)
        elif ending != TerminationCause.VERDICT:
            self.verdict = replace(
                self.verdict, decision=None, score=self.session.score, threshold=self.session.threshold
            )
        return DecisionInputs(
            ending=ending,
            mode=self.policy.mode,
            verdict=self.verdict.decision,
            reason=self.verdict.reason,
            lacks=self.lacks,
            gone=self.gone,
            scored=self.session.scored,
            had_chance=bool(self.session.decision_points),
            watched=self.verdict.watched is not None,
            shadow=self.shadow,
            counted=self.counted,
        )
