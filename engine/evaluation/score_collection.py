"""Collects the calibration features of every decision point in a trial set, for several site configurations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from engine.asr.utterance import Utterance
from engine.evaluation.metrics import Labels, Numbers
from engine.evaluation.trials import Progress, Trial, TrialOutcome, TrialSet, run_claims, scores_of
from engine.policy import Policy
from engine.voices.calibration import CalibrationFeatures
from engine.voices.claim_scorer import ClaimScorer
from engine.voices.cohort import Cohort
from engine.voices.encoder_gate import ALWAYS, NEVER, EncoderGate
from engine.voices.fusion import Fusion
from engine.voices.voiceprint import Voiceprint

GetCohort = Callable[[str], Cohort]
"""A site configuration: returns the cohort of the site on which a speaker is enrolled."""


def _stack_features(rows: Sequence[CalibrationFeatures]) -> CalibrationFeatures:
    return CalibrationFeatures(*(np.array(column, np.float32) for column in zip(*rows, strict=True)))


class _MultiSiteScorer(ClaimScorer):
    """Returns features for each site and the LLR of the first. It never passes, so that no call ends early."""

    def __init__(self, fusion: Fusion, voiceprint: Voiceprint, cohorts: Sequence[Cohort]) -> None:
        super().__init__(fusion, voiceprint, cohorts[0], may_pass=False)
        self._scorers = [self, *(ClaimScorer(fusion, voiceprint, cohort) for cohort in cohorts[1:])]

    def compute_builtin_llr(self, utterance: Utterance) -> float:
        return super().compute_llr(utterance, NEVER)[1]

    def compute_llr(self, utterance: Utterance, gate: EncoderGate = ALWAYS) -> tuple[CalibrationFeatures, float]:
        """The threshold is not known yet, so the encoder runs wherever some threshold would run it."""
        rows = []
        for scorer in self._scorers:
            features = scorer.compute_features(utterance)
            if gate != NEVER:
                features = scorer.add_fused_features(utterance, features)
            # A site with no cohort has a scalar NaN here.
            tail_quality_measures = np.zeros_like(features.quality_measures) + features.tail_quality_measures
            rows.append(features._replace(tail_quality_measures=tail_quality_measures))
        return _stack_features(rows), float(self._fusion.calibration.compute_llr(rows[0]))


@dataclass(frozen=True, eq=False, kw_only=True)
class DecisionPoints:
    """The decision points of some trials, or of some whole calls."""

    trials: Sequence[Trial]
    """One for each trial or call, including those that had no decision point."""
    scores: Numbers
    """For each of `trials`, its last LLR on the first site, by the calibration that was in use."""
    trial_indices: NDArray[np.intp]
    """For each point, its index in `trials`."""
    features: CalibrationFeatures
    """Each is `[point, site]`."""
    margins: Numbers

    @classmethod
    def from_outcomes(cls, outcomes: Sequence[TrialOutcome]) -> Self:
        points = [point for outcome in outcomes for point in outcome.decision_points]
        return cls(
            trials=[outcome.trial for outcome in outcomes],
            scores=scores_of(outcomes),
            trial_indices=np.repeat(np.arange(len(outcomes)), [len(outcome.decision_points) for outcome in outcomes]),
            features=_stack_features([point.features for point in points]),
            margins=np.array([point.margin for point in points]),
        )

    @property
    def targets(self) -> Labels:
        return np.array([trial.target for trial in self.trials], bool)

    @property
    def is_scored(self) -> Labels:
        """For each of `trials`, whether it has a decision point."""
        return np.bincount(self.trial_indices, minlength=len(self.trials)) > 0

    def select_trials(self, is_selected: Labels) -> DecisionPoints:
        rows = is_selected[self.trial_indices]
        return DecisionPoints(
            trials=list(compress(self.trials, is_selected)),
            scores=self.scores[is_selected],
            trial_indices=(np.cumsum(is_selected) - 1)[self.trial_indices[rows]],
            features=CalibrationFeatures(*(np.asarray(column)[rows] for column in self.features)),
            margins=self.margins[rows],
        )

    def compute_max_thresholds(self, llrs: Numbers) -> Numbers:
        """Return `[trial, site]`: the highest threshold at which each trial is accepted, given each point's LLR."""
        thresholds = np.full((len(self.trials), llrs.shape[1]), -np.inf)
        starts = np.flatnonzero(np.diff(self.trial_indices, prepend=-1))
        thresholds[self.trial_indices[starts]] = np.maximum.reduceat(llrs - self.margins[:, None], starts)
        return thresholds


def collect_decision_points(
    fusion: Fusion,
    trial_set: TrialSet,
    voiceprints: Mapping[str, Voiceprint],
    sites: Sequence[GetCohort],
    progress: Progress | None = None,
) -> list[DecisionPoints]:
    """Return the points of the single trials and then, if the trial set has any, those of the whole calls."""

    def create_scorer(speaker: str, caller: str | None) -> ClaimScorer | None:
        if (voiceprint := voiceprints.get(speaker)) is None:
            return None
        return _MultiSiteScorer(
            fusion, voiceprint, [get_cohort(speaker).without(speaker, caller) for get_cohort in sites]
        )

    evaluation = run_claims(trial_set, create_scorer, Policy(), progress)
    groups = (evaluation.trials, evaluation.calls)
    return [DecisionPoints.from_outcomes(group) for group in groups if any(one.decision_points for one in group)]
