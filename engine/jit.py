"""How the scoring thread's hot loops are compiled: they let go of the GIL, and they keep infinities."""

from collections.abc import Callable
from typing import cast

import numba


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "arcp", "nsz"})(function))
