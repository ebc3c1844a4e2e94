"""Returns freed memory to the system. Only glibc has the two functions used here, and only it needs them."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_REUSED_BYTES = 16 << 20
"""Smaller blocks stay in the heap, or each answer's arrays would be fetched from the system anew, page by page."""
_libc = ctypes.CDLL(None)


def use_one_heap() -> None:
    """Call before threads start. Each would get a heap of its own, which stays as large as its largest upload."""
    if hasattr(_libc, "malloc_trim"):
        _libc.mallopt(_M_ARENA_MAX, 1)
        for setting in _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD:
            _libc.mallopt(setting, _REUSED_BYTES)


def give_back() -> None:
    """This holds the heap's lock for some milliseconds, so do it only when there are no calls."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
