"""Runs a process that carries hundreds of calls on one 20 ms clock."""

import gc
import resource
import sys
from collections.abc import Coroutine
from typing import Any

import uvloop

MAX_OPEN_FILES = 65_536
OBJECTS_BETWEEN_COLLECTIONS = 2000
"""So few that a collection of them fits between two frames."""


def run_in_real_time[T](main: Coroutine[Any, Any, T]) -> T:
    # Every call has a socket, and the usual soft limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    # Each send lets go of the interpreter lock, and by default a busy thread may then keep it for 5 ms.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    return uvloop.run(main)


def settle() -> None:
    """Call when start-up is over. A full collection that walked every imported module would miss several frames."""
    gc.collect()
    gc.freeze()
