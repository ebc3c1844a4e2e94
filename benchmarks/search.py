"""The figures of docs/search.md on hits, false alarms and the shortlist.

python benchmarks/search.py EVAL_FOLDER [LIST.csv]

Each group is judged by limits that were fitted on the other groups. The list's speakers only make the site larger.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # The wheel has no benchmarks/.

import numpy as np

from benchmarks.tables import markdown
from engine import Take
from engine.audio import RATE
from engine.evaluation.duplicate_thresholds import (
    ENROLMENT_S,
    Group,
    fit_duplicate_thresholds,
    group_of,
    sketch_if_enough,
)
from engine.evaluation.trials import TrialSet
from engine.frontend.features import Floats
from engine.verifier import hear_recording
from engine.voices.sketches import DuplicateThresholds, Indices, Sketches, direction_of, shipped_limits, sketch_of
from ivr.files.lists import read_list
from ivr.files.trial_lists import read_speech

GROUPS = ("other-day", "calls", "passphrase", "children")
SIZES = (1, 3, 10, 30, 100, 300, 1000)
DRAWS = 10
RANKS = (1, 4, 32)


def listed_sketches(path: Path) -> Iterator[bytes]:
    rows = defaultdict(list)
    for row in read_list(path):
        rows[row.speaker].append(row)
    for own in rows.values():
        speech = np.zeros(0, np.int16)
        while own and len(speech) < ENROLMENT_S * RATE:
            speech = np.concatenate([speech, own.pop(0).read_audio()])
        if sketch := sketch_if_enough([Take.of_recording(speech[: ENROLMENT_S * RATE])]):
            yield sketch


def find_duplicates(limits: DuplicateThresholds, site: Sketches, likeness: Floats, indices: Indices) -> Indices:
    """Search only the voices at `indices`."""
    return limits.matches(likeness[indices], lambda candidates: site.get_directions(indices[candidates]))


def outcomes(
    group: Group, limits: DuplicateThresholds, others: Sequence[bytes], size: int | None = None
) -> tuple[list, list]:
    """Whether each second enrolment finds the first, and whether each search among strangers finds anybody.

    With a `size`, the strangers are drawn afresh for each search from the group and the others.
    """
    site = Sketches([*group.enrolled.values(), *others])
    names, draw = np.array([*group.enrolled, *[""] * len(others)]), np.random.default_rng(0)
    hits, alarms = [], []
    searches = [(False, *one) for one in group.enrolled.items()] + [(True, *one) for one in group.again.items()]
    for again, speaker, sketch in searches * (DRAWS if size else 1):
        likeness = site.likeness(direction_of(sketch))
        strangers = draw.permutation(np.flatnonzero(names != speaker))[:size]
        alarms.append(len(find_duplicates(limits, site, likeness, strangers)) > 0)
        if again:
            hits.append(
                0 in find_duplicates(limits, site, likeness, np.append(np.flatnonzero(names == speaker), strangers))
            )
    return hits, alarms


def share(found: Sequence[bool]) -> str:
    return f"{sum(found)} of {len(found)}"


def ranks(trial_set: TrialSet, group: Group, others: Sequence[bytes]) -> Iterator[int]:
    """For each genuine answer, the place of its speaker's sketch among all."""
    site, names = Sketches([*group.enrolled.values(), *others]), [*group.enrolled]
    for trial in (trial for trial in trial_set.trials if trial.target and trial.speaker in names):
        if (heard := hear_recording(trial.read())).speech_s:
            likeness = site.likeness(direction_of(sketch_of([heard])))
            yield int(np.sum(likeness >= likeness[names.index(trial.speaker)]))


def main(folder: Path, more: Path | None = None) -> None:
    sets = {name: read_speech(folder / name) for name in GROUPS}
    groups = {name: group_of(trial_set) for name, trial_set in sets.items()}
    listed = list(listed_sketches(more)) if more else []
    by_group, by_size, shortlisted = [], defaultdict(lambda: ([], [])), []
    for name, group in groups.items():
        rest = [other for other in groups.values() if other is not group]
        limits, others = (
            fit_duplicate_thresholds(rest),
            [*(one for other in rest for one in other.enrolled.values()), *listed],
        )
        sites = (outcomes(group, one, among) for one in (limits, shipped_limits()) for among in ([], others))
        by_group.append((name, *(share(found) for site in sites for found in site)))
        everybody = len(others) + len(group.enrolled)
        for size in (size for size in SIZES if size < everybody):
            for total, found in zip(by_size[size], outcomes(group, limits, others, size), strict=True):
                total += found
        places = np.array(list(ranks(sets[name], group, others)))
        shortlisted.append((name, len(places), *(f"{np.mean(places <= rank):.1%}" for rank in RANKS)))
    columns = [
        f"{what}, {site}{limits}"
        for limits in ("", ", shipped limits")
        for site in ("own group", f"among {everybody:,}")
        for what in ("Found", "False alarms")
    ]
    rates = [(f"{size:,}", *(f"{np.mean(found):.1%}" for found in both)) for size, both in by_size.items()]
    print(markdown(("Group", *columns), by_group), end="\n\n")
    print(markdown(("Strangers on the site", "Found", "False alarms"), rates), end="\n\n")
    print(markdown(("Group", "Answers", *(f"In the first {rank}" for rank in RANKS)), shortlisted))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
