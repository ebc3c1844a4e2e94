"""Finds the delay of an echo that comes later than the line is watched for, by the rise and fall of its level.

Harmonics alone will not do over so many delays: a caller who repeats a digit at the prompt's pitch matches them too.
But an echo has also followed all that we played before that digit.
"""

import math

import numpy as np
from numpy.typing import NDArray

from engine.listener.compiled import State, compiled, dot
from engine.listener.echo import HISTORY, LAGS, LATEST

_COMPARED = 100
_FOLLOWS = 0.8


@compiled
def likely_lag(states: NDArray[np.void]) -> int:
    """The delay, in frames, at which the level heard follows the level played best; 0 if it follows at none."""
    state: State = states[0]
    first, floor = state.tick + 1 - _COMPARED, 2 * state.floors.min()
    heard, played = np.empty(_COMPARED, np.float32), np.empty(_COMPARED + LATEST - LAGS, np.float32)
    for place in range(len(heard)):
        heard[place] = math.sqrt(max(state.powers[(first + place) % HISTORY] - floor, 0.0))
    for place in range(len(played)):
        played[place] = math.sqrt(state.played_powers[(first - LATEST + place) % HISTORY])
    best, best_lag, energy = _FOLLOWS, 0, dot(heard, heard)
    for start in range(LATEST - LAGS + 1):
        earlier = played[start : start + _COMPARED]
        cosine = dot(earlier, heard) / (math.sqrt(dot(earlier, earlier) * energy) + 1)
        if cosine > best:
            best, best_lag = cosine, LATEST - start
    return best_lag
