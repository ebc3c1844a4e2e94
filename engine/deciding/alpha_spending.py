"""How a call that has no end of chances stays within its error rates: each chance gets only a share of them."""

import math
from dataclasses import dataclass

from engine.voices.calibration import Calibration

_FIRST_VERDICT = 0.8


@dataclass(slots=True)
class AlphaSpendingSchedule:
    """A half, a sixth, a twelfth and so on. The kth is 1 / k(k + 1), so all of them add up to one."""

    taken: int = 0

    def peek(self) -> float:
        return 1 / ((self.taken + 1) * (self.taken + 2))

    def take(self) -> float:
        share = self.peek()
        self.taken += 1
        return share


def first_rate(calibration: Calibration, rate: float) -> float:
    """The part of a call's false-accept rate that its first verdict gets. At the lowest rate that is all of it."""
    return min(max(_FIRST_VERDICT * rate, calibration.thresholds[0][0]), rate)


def threshold_for(calibration: Calibration, rate: float) -> float:
    """Below the measured rates the tail is taken to be exponential. That of a likelihood ratio has a slope of 1."""
    (lowest, top), (highest, bottom) = calibration.thresholds[0], calibration.thresholds[-1]
    if rate >= lowest:
        return calibration.threshold(rate)
    slope = (top - bottom) / math.log(highest / lowest) if highest > lowest else 1
    return top + max(slope, 1) * math.log(lowest / rate) if rate > 0 else math.inf
