"""Times as users see them, and as they write them."""

import re
from datetime import UTC, datetime

from engine.errors import InputError

HOUR_S, DAY_S = 3600, 24 * 3600
_UNITS_S = {"s": 1, "m": 60, "h": HOUR_S, "d": DAY_S}


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def period(since: str | None, until: str | None, now: float) -> tuple[float | None, float | None]:
    """Each end is an ISO 8601 date or time, in UTC unless it has an offset, or an age such as `12h`. Empty is open."""
    start, end = (_moment(name, text, now) if text else None for name, text in (("since", since), ("until", until)))
    if start is not None and end is not None and end < start:
        raise InputError(f"until ({iso(end)}) is before since ({iso(start)})")
    return start, end


def _moment(name: str, text: str, now: float) -> float:
    if age := re.fullmatch(r"([0-9]{1,9})([smhd])", text):
        return max(now - int(age[1]) * _UNITS_S[age[2]], 0)
    try:
        moment = datetime.fromisoformat(text)
        return max(moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp(), 0)
    except ValueError, OverflowError:
        raise InputError(
            f"{name}: give a time such as 2027-01-04 or 2027-01-04T22:00+01:00, or an age such as 30m, 12h or 7d; "
            f"not {text[:50]!r}"
        ) from None
