"""How the per-frame code is compiled, and the arithmetic that its parts share."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

Signal = NDArray[np.float32]
State = Any
"""One record of a structured array, which compiled code reads and writes by attribute."""


def compiled[Function: Callable[..., object]](function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, fastmath=True, error_model="numpy")(function))


@compiled
def dot(first: Signal, second: Signal) -> float:
    total = np.float32(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return float(total)
