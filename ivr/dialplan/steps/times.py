"""Steps that read the time of day in a named zone."""

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Literal, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from ivr.dialplan.call import Call
from ivr.dialplan.outcomes import Outcome
from ivr.dialplan.speech import listed
from ivr.dialplan.step import Exits, Step
from ivr.dialplan.templates import Name, with_environment

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTES_A_DAY = 24 * 60
_DASH = r" *[-\N{EN DASH}] *"
_LEAP_YEAR = 2000
_zone_names = cache(available_timezones)


def _zone(written: object) -> ZoneInfo:
    name = with_environment(written).outline
    known = _zone_names()
    if name not in known:
        (example,) = get_close_matches(name[:80].title(), known, n=1) or ["Europe/London"]
        raise ValueError(f"no time zone is called {name[:80]!r}; name one such as {example}")
    return ZoneInfo(name)


def _weekdays(written: str) -> set[int]:
    """The days of `mon`, `mon-fri` or `sat, sun`, counted from Monday."""
    numbers = {name: number for names in (DAYS, _DAY_NAMES) for number, name in enumerate(names)}
    days: set[int] = set()
    for run in written.lower().split(","):
        ends = re.split(_DASH, run.strip())
        if len(ends) > 2 or not numbers.keys() >= set(ends):
            raise ValueError(f"{written!r} names no days; write one of {', '.join(DAYS)}, or a range such as mon-fri")
        first, last = numbers[ends[0]], numbers[ends[-1]]
        days.update((first + later) % 7 for later in range((last - first) % 7 + 1))
    return days


def _days(written: str) -> str:
    _weekdays(written)
    return written


def _date(written: str) -> str:
    try:
        if re.fullmatch(r"([0-9]{4}-)?[0-9]{2}-[0-9]{2}", written):
            date.fromisoformat(written if written.count("-") == 2 else f"{_LEAP_YEAR}-{written}")
            return written
    except ValueError:
        pass
    raise ValueError(f"{written!r} is no date; write 2027-03-26, or 12-25 for that day of every year")


class OpeningPeriod(NamedTuple):
    """Minutes from the midnight that began its day. One that runs into the next day ends past 24:00."""

    opens: int
    closes: int

    @classmethod
    def parse(cls, written: object) -> OpeningPeriod:
        time = r"([0-9]{1,2}):([0-5][0-9])"
        if match := re.fullmatch(time + _DASH + time, str(written)):
            opens, closes = (int(match[at]) * 60 + int(match[at + 1]) for at in (1, 3))
            if opens < _MINUTES_A_DAY >= closes != opens:
                return cls(opens, closes + _MINUTES_A_DAY * (closes < opens))
        raise ValueError(
            "write two different times on the 24-hour clock, as in 08:30-17:00, or 00:00-24:00 for all day"
        )


Zone = Annotated[ZoneInfo, PlainValidator(_zone), WithJsonSchema({"type": "string"})]
OneSpan = Annotated[OpeningPeriod, PlainValidator(OpeningPeriod.parse), WithJsonSchema({"type": "string"})]
Spans = Annotated[tuple[OneSpan, ...], BeforeValidator(listed, json_schema_input_type=str | list[str])]
Dates = Annotated[
    tuple[Annotated[str, AfterValidator(_date)], ...], BeforeValidator(listed, json_schema_input_type=str | list[str])
]


class Hours(Step):
    """The outcome is `open` during the opening hours, and `closed` outside them."""

    outcomes = (Outcome.OPEN, Outcome.CLOSED)

    zone: Zone
    """A time zone's name, such as Europe/London."""
    open: dict[Annotated[str, AfterValidator(_days)], Spans] = Field(min_length=1)
    """The times for each day or range of days, as in {mon-fri: 08:00-20:00}."""
    holidays: Dates = ()
    """Dates on which nothing opens: 2027-03-26, or 12-25 for every year."""

    async def run(self, call: Call, exits: Exits) -> Outcome:
        return Outcome.OPEN if self.is_open(call.now(self.zone)) else Outcome.CLOSED

    def is_open(self, now: datetime) -> bool:
        for days_ago in (0, 1):
            day = now.date() - timedelta(days_ago)
            minute = days_ago * _MINUTES_A_DAY + now.hour * 60 + now.minute
            spans = (span for days, spans in self.open.items() if day.weekday() in _weekdays(days) for span in spans)
            if not day.isoformat().endswith(self.holidays) and any(start <= minute < end for start, end in spans):
                return True
        return False


class Time(Step):
    """Put the day, the date or the time in variables."""

    zone: Zone
    """A time zone's name, such as Europe/London."""
    into: dict[Name, Literal["day", "date", "time", "hour"]] = Field(min_length=1)
    """What each variable gets: the day (mon), the date (2027-03-26), the time (09:30) or the hour (9)."""

    def sets(self) -> Mapping[str, tuple[str, ...]]:
        return dict.fromkeys(self.into, ())

    async def run(self, call: Call, exits: Exits) -> Outcome:
        now = call.now(self.zone)
        values = {"day": DAYS[now.weekday()], "date": f"{now:%Y-%m-%d}", "time": f"{now:%H:%M}", "hour": str(now.hour)}
        call.variables |= {name: values[part] for name, part in self.into.items()}
        return Outcome.DONE
