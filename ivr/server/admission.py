"""Whether a node can take one more call. It does no I/O: the caller gives it the time and the counts."""

from dataclasses import dataclass
from typing import Literal

from ivr.server.overload_control import LoadSample, OverloadController

Shortage = Literal["draining", "full", "overloaded", "rate"]


@dataclass
class AdmissionController:
    max_calls: int
    max_calls_per_s: float
    calls: int = 0
    draining: bool = False

    def __post_init__(self) -> None:
        self._capacity = OverloadController()
        self._allowance = max(self.max_calls_per_s, 1.0)
        self._counted_at_s = 0.0
        self._begun = 0

    @property
    def limit(self) -> int:
        return int(min(self.max_calls, self._capacity.most_calls))

    def shortage(self) -> Shortage | None:
        if self.draining:
            return "draining"
        if self.calls >= self.max_calls:
            return "full"
        return "overloaded" if self._capacity.overloaded or self.calls >= self.limit else None

    def take(self, now_s: float) -> Shortage | None:
        """Hold a place, unless a shortage is returned. New calls are counted by a bucket of one second's worth."""
        if shortage := self.shortage():
            return shortage
        rate = min(self.max_calls_per_s, self._capacity.most_calls_per_s)
        self._allowance = min(max(rate, 1.0), self._allowance + (now_s - self._counted_at_s) * rate)
        self._counted_at_s = now_s
        if self._allowance < 1:
            return "overloaded" if rate < self.max_calls_per_s else "rate"
        self._allowance -= 1
        self.calls += 1
        self._begun += 1
        return None

    def release(self) -> None:
        self.calls -= 1

    def refund(self) -> None:
        """Anybody can present a made-up token, and must not use up the allowance of real callers or count as one."""
        self._allowance += 1
        self._begun -= 1

    def review(self, spell: LoadSample) -> None:
        self._capacity.review(spell, self.calls, self._begun)
        self._begun = 0
