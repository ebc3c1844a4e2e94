"""Fit the limits at which two enrolments are taken for one voice."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.audio import RATE, Samples
from engine.evaluation.calibrate import SINGLE_SET_RATE_FRACTION
from engine.evaluation.trials import TrialSet
from engine.frontend.features import Floats
from engine.voices.enrolment import LEAST_S, hear_all
from engine.voices.sketches import ALARM_RATE, DuplicateThresholds, direction_of, link_candidates, sketch_of
from engine.voices.voiceprint import Take

ENROLMENT_S = 15
_SMALL_SITES, _DRAWS = (2, 4, 8, 16), 20
_ENOUGH_RIVALS = 32
"""From this many voices on, the lead alone keeps the rate, and the floor is that of a single pair."""


class Group(NamedTuple):
    """Speakers who are alike in accent, line and words."""

    enrolled: dict[str, bytes]
    again: dict[str, bytes]
    """A second enrolment from another recording. Nobody has more, so that no two voices weigh more than others."""

    def iterate_searches(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield each enrolment's unit vector, with those of the enrolled strangers."""
        site, names = np.array([*map(direction_of, self.enrolled.values())]), np.array([*self.enrolled])
        for speaker, sketch in (*self.enrolled.items(), *self.again.items()):
            yield direction_of(sketch), site[names != speaker]


def sketch_if_enough(takes: Sequence[Take]) -> bytes | None:
    heard = [one.heard for one in hear_all(takes, passphrase=False)]
    return sketch_of(heard) if sum(one.speech_s for one in heard) >= LEAST_S else None


def group_of(trial_set: TrialSet) -> Group:
    answers: dict[tuple[str, Hashable], list[Samples]] = defaultdict(list)
    for trial in (trial for trial in trial_set.trials if trial.target):
        answers[trial.speaker, trial.recording].append(trial.read())
    enrolled = {speaker: one for speaker, takes in trial_set.enrolment.items() if (one := sketch_if_enough(takes))}
    again: dict[str, bytes] = {}
    for (speaker, _), clips in sorted(answers.items(), key=lambda item: -sum(map(len, item[1]))):
        if speaker in enrolled and speaker not in again:
            take = Take.of_recording(np.concatenate(clips)[: ENROLMENT_S * RATE])
            again |= {speaker: one} if (one := sketch_if_enough([take])) else {}
    return Group(enrolled, again)


def fit_duplicate_thresholds(groups: Sequence[Group]) -> DuplicateThresholds:
    """The lead keeps the false-alarm rate with each group as a site, and the floors keep it on small subsets."""
    searches = [search for group in groups for search in group.iterate_searches()]
    quantile = 1 - SINGLE_SET_RATE_FRACTION * ALARM_RATE
    rng = np.random.default_rng(0)

    def fit_floor(thresholds: DuplicateThresholds, size: int) -> float:
        subsets = ((query, rng.permutation(site)[:size]) for query, site in searches * _DRAWS)
        floors = [thresholds.compute_max_floors(link_candidates(site @ query, site)).max() for query, site in subsets]
        return round(float(np.quantile(floors, quantile)), 3)

    any_lead = DuplicateThresholds(lead=-np.inf, floors=[])
    pair_floor = fit_floor(any_lead, 1)
    leads = []
    for linkage in (link_candidates(site @ query, site) for query, site in searches):
        # The nearest voice always counts, since on a larger site it is above the floor.
        group_leads = linkage.leads[any_lead.compute_max_floors(linkage) >= pair_floor]
        leads.append(group_leads.max(initial=linkage.leads[0]))
    thresholds = replace(any_lead, lead=round(float(np.quantile(leads, quantile)), 3))
    floors = [(size, fit_floor(thresholds, size)) for size in _SMALL_SITES]
    return replace(thresholds, floors=[(1, pair_floor), *floors, (_ENOUGH_RIVALS, pair_floor)])
