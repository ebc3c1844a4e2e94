"""What an analyst does with a call's kept speech: hear it, mark it, watch its voice, and find that voice again."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import get_args

import numpy as np

from engine import Engine, Take, Voiceprint
from engine.audio import RATE, Samples
from engine.errors import EnrolmentError, InputError
from engine.verifier import hear_recording
from engine.voices.calibration import WATCH_ALARM_RATE
from ivr.cdr.queries import Answer, Filter, History, Listed, Mark, Record
from ivr.files.wav import encode_wav
from ivr.speakers import voice_blobs
from ivr.speakers.cohorts import Cohorts
from ivr.speakers.engine_registry import EngineRegistry, Progress
from ivr.speakers.watch_list import NewlyWatched, WatchList
from ivr.store import Store, evidence, results, site_state, voices
from ivr.store.audit import Audit
from ivr.store.errors import DataIntegrityError, NotFoundError
from ivr.store.times import iso, period

MOST_SEARCHED = 2000
"""A search covers this many kept calls, the latest of its period."""
_BUILT_AT_ONCE = 10
"""How many voiceprints a node makes in one round of upkeep or for one search, since they share its calls' core."""
_GALLERY_SIZE = 250
_MOST_MATCHES = 100
_VOICE = 12 * RATE
_GAP = np.zeros(RATE // 2, np.int16)


@dataclass(frozen=True, slots=True)
class SameVoice:
    score: float
    call: Listed


@dataclass(frozen=True, slots=True)
class VoiceSearch:
    matches: list[SameVoice]
    """The closest comes first."""
    searched: int
    pending: int
    """The calls that were left out because their voiceprints have not been made yet."""
    reached: str | None
    """Set if the period has more calls than one search covers. Give it as `until` to search further back."""
    threshold: float | None
    false_alarm_rate: float
    """The threshold is set for this share of searches to list any stranger's call, however many are searched."""


@dataclass(frozen=True, slots=True)
class MarkedAnswer:
    call_id: str
    speaker: str
    take: Take
    genuine: bool


class RecordingService:
    def __init__(
        self,
        store: Store,
        history: History,
        models: EngineRegistry,
        cohorts: Cohorts,
        watch_list: WatchList,
        audit: Audit,
    ) -> None:
        self._database = store.database
        self._keys = store.keys
        self._history = history
        self._models = models
        self._cohorts = cohorts
        self._watch_list = watch_list
        self._audit = audit

    def hear(self, call_id: str, actor: str, answer: int | None = None) -> bytes:
        """A WAV of one answer, counted from 1, or of all that were kept. The audit has it before it is given out."""
        record = self._history.record(call_id)
        takes = self._takes(record, None if answer is None else [answer]).values()
        self._note(record, actor, "call_heard", answer=answer)
        return encode_wav(np.concatenate([part for take in takes for part in (_GAP, take.speech)][1:]))

    def mark(self, call_id: str, mark: Mark | None, actor: str) -> None:
        """None takes a mark back. A call can be marked whether or not its speech is kept."""
        if mark not in (*get_args(Mark), None):
            raise InputError(f"a call is marked {' or '.join(get_args(Mark))}, not {mark!r}")
        record = self._history.record(call_id)
        with self._database.write() as connection:
            results.set_mark(connection, record.call_id, mark)
            self._audit.record(connection, actor, "call_marked", record.speaker, call_id=record.call_id, mark=mark)

    def watch(
        self, call_id: str, name: str, *, reason: str, actor: str, answers: Sequence[int] = (), also: Sequence[str] = ()
    ) -> NewlyWatched:
        """Put a call's voice on the watch list, or just these `answers`. `also` are more calls in the same voice."""
        records = {record.call_id: record for record in map(self._history.record, (call_id, *also))}
        first, *others = records.values()
        takes = [*(self._takes(first, answers) if answers else self._voice(first)).values()]
        takes += [take for record in others for take in self._voice(record).values()]
        watched = self._watch_list.add(name, [Take(take.speech) for take in takes], reason=reason, actor=actor)
        for record in records.values():
            self._note(record, actor, "call_watched", name=name)
        return watched

    def similar(
        self,
        call_id: str,
        actor: str,
        since: str | None = None,
        until: str | None = None,
        progress: Progress | None = None,
    ) -> VoiceSearch:
        """The other kept calls in this call's voice. With `progress`, all missing voiceprints are made first."""
        record, now = self._history.record(call_id), self._database.now()
        heard = hear_recording(_opening_of(self._voice(record)))
        with self._database.read() as connection:
            state = site_state.state(connection)
            kept = evidence.latest(connection, *period(since, until, now), MOST_SEARCHED, now)
        model = self._models.at_least(state.model_version)
        cohort = self._cohorts.at_least(model, state.cohort_version).cohort
        others = [one for one in kept if one.call_id != record.call_id]
        missing = [one.call_id for one in others if one.model_id != model.model_id]
        pending = set() if progress else set(missing[_BUILT_AT_ONCE:])
        self._build(model, [one for one in missing if one not in pending], progress)
        ready, scores = [one.call_id for one in others if one.call_id not in pending], []
        for call_ids in batched(ready, _GALLERY_SIZE, strict=False):
            if voiceprints := self._voiceprints(model, call_ids):
                scores += model.rank(heard, model.gallery(voiceprints), len(voiceprints), cohort=cohort)
        threshold = model.fusion.calibration.watch_threshold(max(len(scores), 1))
        matched = sorted(((score, other) for other, score in scores if score >= threshold), reverse=True)[
            :_MOST_MATCHES
        ]
        calls = self._history.listed([other for _, other in matched])
        self._note(record, actor, "call_searched", matches=len(matched))
        return VoiceSearch(
            matches=[SameVoice(round(score, 2), calls[other]) for score, other in matched if other in calls],
            searched=len(scores),
            pending=len(pending),
            reached=iso(kept[-1].at + 1) if len(kept) == MOST_SEARCHED else None,
            threshold=round(threshold, 2) if scores else None,
            false_alarm_rate=WATCH_ALARM_RATE,
        )

    def prepare(self) -> None:
        """Make a few of the voiceprints that a search would lack. Nodes pick at random, so they seldom overlap."""
        model = self._models.at_least(0)
        with self._database.read() as connection:
            missing = evidence.unprepared(connection, model.model_id, MOST_SEARCHED)
        self._build(model, random.sample(missing, min(len(missing), _BUILT_AT_ONCE)))

    def marked(self, most_calls: int) -> tuple[dict[str, list[Take]], list[MarkedAnswer]]:
        """The kept answers of the latest calls with each mark, and the enrolments that they were scored against.

        An answer is left out if its account has been enrolled anew since, which may have been in another voice.
        """
        enrolments: dict[str, list[Take]] = {}
        answers = []
        for mark in get_args(Mark):
            for call in self._history.search(Filter(mark=mark), limit=most_calls):
                record = self._history.record(call.call_id)
                for place, take in self._voice(record).items() if record.evidence_until else ():
                    with self._database.read() as connection:
                        voice = voices.find(connection, "speakers", record.answers[place].speaker or "")
                    if voice is None or iso(voice.enrolled_at) > (record.ended_at or ""):
                        continue
                    if enrolled := enrolments.get(voice.name) or self._models.takes(voice):
                        enrolments[voice.name] = enrolled
                        answers.append(MarkedAnswer(record.call_id, voice.name, take, mark == "genuine"))
        return enrolments, answers

    def _takes(self, record: Record, numbers: Sequence[int] | None = None) -> dict[int, Take]:
        """The kept speech by each answer's place, or just that of the answers with these numbers."""
        with self._database.read() as connection:
            content = dict(evidence.opened(connection, self._keys, [record.call_id], "speech")).get(record.call_id)
        if content is None or record.evidence_until is None:
            raise NotFoundError("no speech is kept of this call")
        places = [place for place, answer in enumerate(record.answers) if answer.kept]
        takes = dict(zip(places, voice_blobs.unpack_takes(content), strict=True))
        for number in numbers or ():
            if number - 1 not in takes:
                raise NotFoundError(f"no speech is kept of answer {number} of this call")
        return {number - 1: takes[number - 1] for number in numbers} if numbers else takes

    def _voice(self, record: Record) -> dict[int, Take]:
        takes = self._takes(record)
        return {place: take for place, take in takes.items() if place >= _handed_over(record.answers)} or takes

    def _build(self, model: Engine, call_ids: Sequence[str], progress: Progress | None = None) -> None:
        for done, call_id in enumerate(call_ids, 1):
            try:
                take = Take(_opening_of(self._voice(self._history.record(call_id))))
                voiceprint = model.enrol([take], check=False).to_bytes()
            except (
                NotFoundError,
                EnrolmentError,
                DataIntegrityError,
            ):  # Erased meanwhile, or of no use. It is not tried again.
                voiceprint = None
            with self._database.write(cache=True) as connection:
                evidence.put_voiceprint(connection, self._keys, call_id, model.model_id, voiceprint)
            if progress:
                progress(done, len(call_ids))

    def _voiceprints(self, model: Engine, call_ids: Sequence[str]) -> dict[str, Voiceprint]:
        with self._database.read() as connection:
            found = list(evidence.opened(connection, self._keys, call_ids, "voiceprint"))
        read = ((call_id, Voiceprint.from_bytes(content)) for call_id, content in found)
        return {call_id: voiceprint for call_id, voiceprint in read if voiceprint.model_id == model.model_id}

    def _note(self, record: Record, actor: str, action: str, **detail: object) -> None:
        with self._database.write() as connection:
            self._audit.record(connection, actor, action, record.speaker, None, call_id=record.call_id, **detail)


def _handed_over(answers: Sequence[Answer]) -> int:
    """The place from which the answers are in "the call's voice".

    If an accepted caller is followed by a rejected one, the telephone has changed hands, and it is the second voice.
    """
    accepted = max((place for place, answer in enumerate(answers) if answer.outcome == "accept"), default=-1)
    return accepted + 1 if any(answer.outcome == "reject" for answer in answers[accepted + 1 :]) else 0


def _opening_of(takes: dict[int, Take]) -> Samples:
    return np.concatenate([take.speech for take in takes.values()])[:_VOICE]
