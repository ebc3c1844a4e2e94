"""A node's own limit, learned from what its calls cost. It does no I/O: the caller gives it the figures."""

import math
from typing import NamedTuple

STRAIN_LATE_SHARE = 0.05
STRAIN_BEHIND_S = 0.25
STRAIN_MIN_CALLS = 20
STRAIN_MIN_CPU_SHARE = 0.4
"""Below either, something other than our calls is taking the processor, and refusing calls would not free it."""
OVERLOAD_STRAIN = 10.0
"""The strain of spells in a row adds up. That of a burst which soon passes stays under this."""
FULL_CPU_SHARE = 0.95
"""Under this the node had time to catch up, so even very late frames may be only a few answers that ended together."""
SURGE_CPU_SHARE, SURGE_SHARE_PER_S, SURGE_CALLS_PER_S = 0.75, 0.1, 20
SURGE_HOLD_S = 15.0
"""The calls of a surge seem cheap until they have spoken, so for this long their number may not rise."""
USED_SHARE = 0.8
"""Of the processor time that a node could get while it was overloaded."""
GROWTH_PER_S = 1.004
MEMORY_S = 30.0
LEAST_CALLS_PER_S = 1.0


class LoadSample(NamedTuple):
    """What happened in a short stretch of time."""

    seconds: float
    cpu_s: float
    frames: int
    late_frames: int
    behind_s: float
    """How far the engine was behind at its end."""


def _lateness_of(spell: LoadSample) -> float:
    """How many times too late the frames or the engine were, or 0 if neither was."""
    frames = spell.late_frames / max(spell.frames, 1) / STRAIN_LATE_SHARE
    if spell.cpu_s < FULL_CPU_SHARE * spell.seconds:
        frames = min(frames, OVERLOAD_STRAIN / 4)
    strain = max(frames, spell.behind_s / STRAIN_BEHIND_S)
    return strain if strain > 1 else 0


def _surge_of(spell: LoadSample, calls: int, gained: int) -> float:
    """A surge counts before anything is late: most of a call's cost comes seconds after it begins, with its answer."""
    if gained <= spell.seconds * max(SURGE_SHARE_PER_S * calls, SURGE_CALLS_PER_S):
        return 0
    return OVERLOAD_STRAIN / (2 if spell.cpu_s > SURGE_CPU_SHARE * spell.seconds else 4)


class OverloadController:
    """There is no limit until the node has been overloaded. Then it has a budget of processor time.

    The budget creeps up while the node uses less than its share of a whole core. It limits the rate of new calls as
    well as their number, or they would come in waves and all speak at once.
    """

    def __init__(self) -> None:
        self.overloaded = False
        self.most_calls = self.most_calls_per_s = math.inf
        self._strain = 0.0
        self._budget = math.inf
        self._held_calls, self._held_for_s = 0, 0.0
        self._seconds = self._cpu_s = self._call_s = self._passed = 0.0
        self._calls = 0

    def review(self, spell: LoadSample, calls: int, begun: int) -> None:
        """`begun` calls were let in during the spell. One bad spell is a stall. Several in a row may be overload."""
        busy, cpu_share = calls >= STRAIN_MIN_CALLS, spell.cpu_s / spell.seconds
        late, surge = _lateness_of(spell), _surge_of(spell, calls, calls - self._calls)
        strain = max(late, surge) if busy and cpu_share >= STRAIN_MIN_CPU_SHARE else 0
        overloaded = strain > 0 and self._strain > 0 and self._strain + strain >= OVERLOAD_STRAIN
        self._held_for_s -= spell.seconds
        if overloaded and late:
            self._budget = max(USED_SHARE * cpu_share, self._budget if self.overloaded else 0)
        elif overloaded:
            self._budget = min(self._budget, USED_SHARE)
            self._held_calls, self._held_for_s = calls, SURGE_HOLD_S
        elif not busy or self._cpu_s < USED_SHARE * self._seconds:
            self._budget *= GROWTH_PER_S**spell.seconds
        self.overloaded, self._strain = overloaded, self._strain + strain if strain else 0.0
        if busy:
            kept = math.exp(-spell.seconds / MEMORY_S)
            self._seconds = kept * self._seconds + spell.seconds
            self._cpu_s = kept * self._cpu_s + spell.cpu_s
            self._call_s = kept * self._call_s + calls * spell.seconds
            # A call counts half as it begins and half as it ends, since its cost lies between.
            self._passed = kept * self._passed + begun - (calls - self._calls) / 2
        self._calls = calls
        if self._cpu_s and self._budget < math.inf:
            self.most_calls = max(self._budget * self._call_s / self._cpu_s, STRAIN_MIN_CALLS)
            self.most_calls_per_s = max(self._budget * self._passed / self._cpu_s, LEAST_CALLS_PER_S)
        if self._held_for_s > 0:
            self.most_calls = min(self.most_calls, self._held_calls)
