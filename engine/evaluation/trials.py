"""Run a list of trials through the sessions that live calls use, hearing each recording once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import chain

import numpy as np

from engine.asr.utterance_stream import AnswerStream, Checkpoint
from engine.audio import RATE, Samples
from engine.deciding.serving import lack_of
from engine.deciding.session import DecisionPoint, Session
from engine.deciding.verdict import Verdict
from engine.errors import EnrolmentError
from engine.evaluation.metrics import Labels, Numbers
from engine.listener import Pause, events_of
from engine.policy import Policy, mode_of
from engine.verifier import Engine, decide_once, hear_recording
from engine.voices.claim_scorer import ClaimScorer
from engine.voices.cohort import Cohort
from engine.voices.voiceprint import Take, Voiceprint

_LONGEST_EARLY_S = 20
"""Each look keeps a copy of all before it, so a longer clip gets only its last."""
_CLAIMS_KEPT = 256


@dataclass(frozen=True, slots=True)
class Trial:
    speaker: str
    """Who the caller claims to be."""
    recording: Hashable
    """Trials of one speaker and recording, two at a time, are the answers of a whole call."""
    clip: Hashable
    read: Callable[[], Samples]
    text: str | None = None
    target: bool | None = None


Progress = Callable[[int, int], object]
"""Called with how many trials are done, and of how many."""


@dataclass(frozen=True)
class TrialSet:
    enrolment: Mapping[str, Sequence[Take]]
    trials: Sequence[Trial]

    @cached_property
    def callers(self) -> dict[Hashable, str]:
        """Who really speaks in each recording, as far as the target trials say."""
        return {trial.recording: trial.speaker for trial in self.trials if trial.target}


@dataclass(frozen=True, slots=True)
class TrialOutcome:
    trial: Trial
    """For a whole call, its first answer."""
    verdict: Verdict
    decision_points: Sequence[DecisionPoint] = ()


@dataclass(frozen=True)
class Evaluation:
    trials: list[TrialOutcome]
    """One for each trial, in the list's order."""
    calls: list[TrialOutcome]


def scores_of(outcomes: Sequence[TrialOutcome]) -> Numbers:
    return np.array([-np.inf if outcome.verdict.score is None else outcome.verdict.score for outcome in outcomes])


def targets_of(outcomes: Sequence[TrialOutcome]) -> Labels:
    return np.array([outcome.trial.target for outcome in outcomes], bool)


def accepted(outcomes: Sequence[TrialOutcome]) -> Labels:
    return np.array([outcome.verdict.decision == "accept" for outcome in outcomes], bool)


def enrol_all(engine: Engine, enrolment: Mapping[str, Sequence[Take]]) -> dict[str, Voiceprint]:
    """Everybody who has any speech."""
    voiceprints = {}
    for speaker, takes in enrolment.items():
        with suppress(EnrolmentError):
            voiceprints[speaker] = engine.enrol(takes, check=False)
    return voiceprints


def looks_at(samples: Samples, early: bool) -> list[Checkpoint]:
    """The looks of a call in which this was an answer; without `early`, only the last."""
    if not early or len(samples) > _LONGEST_EARLY_S * RATE:
        return [Checkpoint("end", hear_recording(samples))]
    answer = AnswerStream()
    for event in events_of(samples):
        if isinstance(event, bytes):
            answer.feed(event)
        elif isinstance(event, Pause):
            answer.mark("pause")
    answer.mark("end")
    return list(answer.looks())


def _call(session: Session, answers: Sequence[tuple[str | None, Sequence[Checkpoint]]]) -> Verdict:
    """A caller who is asked for more than they have ready is turned away."""
    for text, looks in answers:
        session.begin_answer(text)
        for look in looks:
            if look.moment != "running" or session.policy.mode == "free":  # Elsewhere it could decide nothing.
                session.judge(look)
            if session.verdict:
                break
        assert session.verdict is not None
        verdict = session.verdict
        if verdict.decision:
            return verdict
    return replace(verdict, decision="reject" if verdict.trials else "not_enough_speech", ask=None)


def _groups(trials: Sequence[Trial]) -> Iterator[tuple[list[int], list[tuple[int, int]]]]:
    """The places of trials, and of whole calls' answers, in groups that share their audio."""
    claims, clips, calls = defaultdict(list), defaultdict(list), defaultdict(list)
    for place, trial in enumerate(trials):
        claims[trial.speaker, trial.recording, trial.target, mode_of(trial.text)].append(place)
    for places in claims.values():
        for first, second in zip(places[::2], places[1::2], strict=False):
            calls[trials[first].clip, trials[second].clip].append((first, second))
        if len(places) % 2:
            clips[trials[places[-1]].clip].append(places[-1])
    for both, pairs in calls.items():
        yield [*chain(*pairs), *chain(*(clips.pop(clip, ()) for clip in both))], pairs
    yield from ((places, []) for places in clips.values())


def run_trials(
    trials: Sequence[Trial],
    open_session: Callable[[Trial], Session | None],
    progress: Progress | None = None,
) -> Evaluation:
    """`open_session` gives a new session for a trial's claim, or None if that speaker is not enrolled for it."""
    singles, calls = {}, []
    for places, pairs in _groups(trials):
        readers = {trials[place].clip: trials[place].read for place in places}
        looks = {clip: looks_at(read(), early=bool(pairs)) for clip, read in readers.items()}
        for place in places:
            trial = trials[place]
            if session := open_session(trial):
                verdict = decide_once(session, looks[trial.clip][-1].heard, trial.text)
                singles[place] = TrialOutcome(trial, verdict, session.decision_points)
            else:
                singles[place] = TrialOutcome(trial, Verdict("not_enrolled"))
        for first, second in ((trials[a], trials[b]) for a, b in pairs):
            if session := open_session(first):
                verdict = _call(session, [(trial.text, looks[trial.clip]) for trial in (first, second)])
                calls.append(TrialOutcome(first, verdict, session.decision_points))
        if progress:
            progress(len(singles), len(trials))
    return Evaluation([singles[place] for place in range(len(trials))], calls)


def cohort_of(engine: Engine, voiceprints: Mapping[str, Voiceprint]) -> Cohort:
    """As on a server, a large site's cohort is a fair sample, whatever the order of the list."""
    return engine.cohort(dict(sorted(voiceprints.items(), key=lambda item: sha256(item[0].encode()).digest())))


def run_claims(
    trial_set: TrialSet,
    claim_of: Callable[[str, str | None], ClaimScorer | None],
    policy: Policy,
    progress: Progress | None = None,
) -> Evaluation:
    """`claim_of` is given who is claimed and who is calling. Each trial's text sets its own mode."""
    recall = lru_cache(_CLAIMS_KEPT)(claim_of)
    policies = {mode: replace(policy, mode=mode) for mode in {mode_of(trial.text) for trial in trial_set.trials}}

    def open_session(trial: Trial) -> Session | None:
        claim = recall(trial.speaker, trial_set.callers.get(trial.recording))
        own = policies[mode_of(trial.text)]
        return Session(claim, own) if claim and not lack_of(claim.voiceprint, own) else None

    return run_trials(trial_set.trials, open_session, progress)


def evaluate(engine: Engine, trial_set: TrialSet, policy: Policy, progress: Progress | None = None) -> Evaluation:
    """As a server with these speakers would decide. The impostor is left out of the cohort, as a real one is."""
    voiceprints = enrol_all(engine, trial_set.enrolment)
    cohort = cohort_of(engine, voiceprints)

    def claim_of(speaker: str, caller: str | None) -> ClaimScorer | None:
        voiceprint = voiceprints.get(speaker)
        return ClaimScorer(engine.fusion, voiceprint, cohort.without(speaker, caller)) if voiceprint else None

    return run_claims(trial_set, claim_of, policy, progress)
