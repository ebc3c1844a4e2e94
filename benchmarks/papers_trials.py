"""For papers.py: trial lists heard once, any scorer's scores on them, and tables of error rates and effects."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.asr.utterance import Utterance
from engine.audio import Samples
from engine.evaluation.metrics import Labels, Numbers, equal_error_rate, speaker_draws
from engine.frontend.features import Floats
from engine.listener import speech_of
from engine.scorer import Scorer
from engine.voices.enrolment import hear_take
from engine.voices.voiceprint import Take
from ivr.files.lists import Row, read_list

SPEECH = Path(__file__).resolve().parents[2] / "shared" / "speech"

Places = NDArray[np.intp]
Line = Callable[[Samples], Samples]


def heard(samples: Samples, text: str | None = None) -> Utterance:
    """Aligned to the text if it fits. Words that do not fit are scored as free speech: the voice is on test here."""
    said, _ = hear_take(Take(speech_of(samples), text))
    return replace(said, frames=replace(said.frames, voice=np.zeros((len(said.speech), 0), np.float32)))


def without_text(utterance: Utterance) -> Utterance:
    return Utterance.of(utterance.frames)


@cache
def rows_of(name: str, kind: str) -> list[Row]:
    return read_list(SPEECH / "eval" / name / f"{kind}.csv")


def enrolment_of(name: str, hear: Callable[[Row], Sequence[Utterance]]) -> list[list[Utterance]]:
    takes = defaultdict(list)
    for row in rows_of(name, "enrol"):
        takes[row.speaker] += [take for take in hear(row) if take.speech_s]
    return [takes[speaker] for speaker in sorted(takes)]


def answers_of(name: str, line: Line = lambda samples: samples) -> list[Utterance]:
    clips = {row.clip: row for row in rows_of(name, "trials")}
    return [heard(line(row.read_audio()), row.text) for row in clips.values()]


@dataclass(frozen=True, eq=False)
class Scores:
    values: Numbers
    """`[condition, trial]`. The error rate is the mean over the conditions, each at its own threshold."""
    targets: Labels
    claims: Places

    @classmethod
    def over(cls, conditions: Sequence[Scores]) -> Scores:
        return replace(conditions[0], values=np.vstack([scores.values for scores in conditions]))

    def __getitem__(self, trials: Places | Labels) -> Scores:
        return Scores(self.values[:, trials], self.targets[trials], self.claims[trials])

    def rate(self) -> float:
        return 100 * float(np.mean([equal_error_rate(row, self.targets) for row in self.values]))

    @cached_property
    def resampled(self) -> Numbers:
        """Scores for the same speakers get the same draws, so their differences are paired."""
        places = np.arange(len(self.claims))
        return np.array([self[places.repeat(draw.astype(int))].rate() for draw in speaker_draws(self.claims)])


def _numbered(keys: Sequence[Hashable]) -> Places:
    places: dict[Hashable, int] = {}
    return np.array([places.setdefault(key, len(places)) for key in keys])


@dataclass(frozen=True, eq=False)
class Trials:
    enrolment: Sequence[Sequence[Utterance]]
    answers: Sequence[Utterance]
    claims: Places
    """For each trial, a place in `enrolment`."""
    clips: Places
    """For each trial, a place in `answers`."""
    targets: Labels

    def changed(self, change: Callable[[Utterance], Utterance]) -> Trials:
        return replace(self, answers=[change(answer) for answer in self.answers])

    def scored(self, values: Numbers) -> Scores:
        return Scores(values[None], self.targets, self.claims)

    def models(self, scorer: Scorer[Any]) -> Floats:
        return np.array([scorer.enrol([scorer.observe(take) for take in takes]) for takes in self.enrolment])

    def scores(self, scorer: Scorer[Any], models: Floats | None = None) -> Scores:
        models = self.models(scorer) if models is None else models
        values = np.full(len(self.clips), -np.inf)
        for clip, answer in enumerate(self.answers):
            if answer.speech_s:
                own = self.clips == clip
                values[own] = scorer.score(scorer.observe(answer), models[self.claims[own]])
        return self.scored(values)


@cache
def trials_of(name: str) -> Trials:
    rows, speakers = rows_of(name, "trials"), sorted({row.speaker for row in rows_of(name, "enrol")})
    enrolment = enrolment_of(name, lambda row: [heard(row.read_audio(), row.text)])
    claims, targets = np.searchsorted(speakers, [row.speaker for row in rows]), np.array([row.target for row in rows])
    return Trials(enrolment, answers_of(name), claims, _numbered([row.clip for row in rows]), targets)


def rates(*scores: Scores) -> str:
    return " / ".join(f"{one.rate():.1f}" for one in scores)


def removed(before: Scores, after: Scores) -> float:
    """The percentage of errors that a change removes."""
    return 100 * (1 - after.rate() / before.rate()) if before.rate() else 0.0


@dataclass
class Findings:
    tables: dict[str, list[Sequence[str]]] = field(default_factory=dict)
    """Each has its heading as its first row."""
    targets: dict[str, bool] = field(default_factory=dict)

    def effect(self, system: str, name: str, paper: float, where: str, before: Scores, after: Scores) -> None:
        """`paper` is the percentage of errors that the change removed there; negative if it added some."""
        low, high = np.percentile(before.resampled - after.resampled, [5, 95])
        share = removed(before, after)
        if low <= 0 <= high:
            verdict = "same direction, within noise" if share * paper > 0 else "no: no clear effect"
        else:
            verdict = "yes" if share * paper > 0 else "no: the opposite"
        heading = ("Change", "Paper", "Ours", "Set", "EER points gained (90%)", "Repeats?")
        row = (name, f"{paper:.0f}%", f"{share:.0f}%", where, f"{low:.1f} to {high:.1f}", verdict)
        self.tables.setdefault(f"{system} effects", [heading]).append(row)


def by_set(sets: Mapping[str, Trials], scorer: Scorer[Any]) -> dict[str, Scores]:
    return {name: trials.scores(scorer) for name, trials in sets.items()}
