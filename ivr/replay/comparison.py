"""A run's figures beside those of an earlier run."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ivr.files.text_files import InputFileError, read_text
from ivr.replay.summary import Summary

MAX_BYTES = 16 << 20


class _Rate(BaseModel):
    share: float | None


class _Spread(BaseModel):
    p50: float | None
    p99: float | None


class _Replayer(BaseModel):
    peak_calls: int


class _Search(BaseModel):
    most_calls: int


class _Stall(BaseModel):
    where: str
    calls: int


class Figures(BaseModel):
    """The part of a summary that is compared."""

    calls: int
    outcomes: dict[str, int]
    rates: dict[str, _Rate]
    latency_ms: dict[str, _Spread]
    replayer: _Replayer
    search: _Search | None = None
    stalls: list[_Stall] = []

    def flat(self) -> dict[tuple[str, str], float | None]:
        """Each figure by its name and its unit. Counts are shares, since two runs seldom place as many calls."""
        calls = max(self.calls, 1)
        return {
            ("most calls held", "calls"): self.search.most_calls if self.search else None,
            ("calls", "calls"): self.calls,
            ("calls at once", "calls"): self.replayer.peak_calls,
            **{(name, "share"): rate.share for name, rate in self.rates.items()},
            **{
                (f"{name} {point}", "ms"): ms and round(ms)
                for name, spread in self.latency_ms.items()
                for point, ms in spread
            },
            **{(name, "of calls"): count / calls for name, count in self.outcomes.items()},
            **{(stall.where, "of calls"): stall.calls / calls for stall in self.stalls},
        }


def read_earlier(path: Path) -> Figures:
    try:
        return Figures.model_validate_json(read_text(path, MAX_BYTES))
    except ValidationError:
        raise InputFileError(path, None, "this is not the report.json of a replay") from None


def compare(earlier: Figures, summary: Summary) -> list[dict[str, Any]]:
    """A row for each figure that either run measured."""
    before, now = earlier.flat(), Figures.model_validate(summary).flat()
    rows = []
    for name, unit in now | before:
        absent = 0.0 if unit == "of calls" else None
        old, new = before.get((name, unit), absent), now.get((name, unit), absent)
        if (old, new) != (None, None):
            change = None if old is None or new is None else new - old
            rows.append({"figure": name, "unit": unit, "earlier": old, "now": new, "change": change})
    return rows
