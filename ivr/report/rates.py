"""The two rates of wrong decisions, each with an interval from resampling speakers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.evaluation.metrics import Labels, Numbers, speaker_draws
from engine.evaluation.trials import TrialOutcome, accepted, targets_of


class Rate(NamedTuple):
    errors: int
    total: int
    low: float = math.nan
    high: float = math.nan
    """The central 90%, in percent."""

    @property
    def percent(self) -> float:
        return 100 * self.errors / self.total if self.total else math.nan


class ErrorRates(NamedTuple):
    turned_away: Rate
    let_in: Rate


def error_rates(outcomes: Sequence[TrialOutcome], *, intervals: bool = True) -> ErrorRates:
    targets, passed = targets_of(outcomes), accepted(outcomes)
    draws = speaker_draws([outcome.trial.speaker for outcome in outcomes]) if intervals else []
    return ErrorRates(_rate(targets, ~passed, draws), _rate(~targets, passed, draws))


def _rate(kind: Labels, wrong: Labels, draws: Sequence[Numbers]) -> Rate:
    errors = kind & wrong
    resampled = [100 * (draw @ errors) / total for draw in draws if (total := draw @ kind)]
    return Rate(int(errors.sum()), int(kind.sum()), *(np.percentile(resampled, [5, 95]) if resampled else ()))
