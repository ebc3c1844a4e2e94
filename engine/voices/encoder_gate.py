"""The interval of built-in LLRs in which an encoder runs. It costs several times the CPU of all built-in scorers."""

import math
from typing import NamedTuple, Self

from engine.voices.calibration import MAX_ENCODER_DECREASE, MAX_ENCODER_INCREASE


class EncoderGate(NamedTuple):
    min_llr: float
    max_llr: float

    @classmethod
    def from_threshold(cls, threshold: float) -> Self:
        """Return the interval outside which the encoder cannot move an LLR across `threshold`."""
        return cls(threshold - MAX_ENCODER_INCREASE, threshold + MAX_ENCODER_DECREASE)

    def contains_llr(self, llr: float) -> bool:
        return self.min_llr <= llr < self.max_llr


ALWAYS, NEVER = EncoderGate(-math.inf, math.inf), EncoderGate(0, 0)
