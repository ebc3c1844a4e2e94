"""Refit the shipped calibrations, after any change to a model, a scorer or the Listener.

python scripts/fit_calibration.py EVAL_DIRECTORY [SYSTEM ...] [--encoder FILE ...]

Each encoder gives a further calibration of `default`, named after its file. `same-voice` in place of a system refits
the thresholds of the duplicate search, which all systems share.
"""

import argparse
import hashlib
import json
import random
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np

from engine.audio import RATE, Samples
from engine.evaluation.calibrate import SiteIndices, fit_calibration
from engine.evaluation.duplicate_thresholds import fit_duplicate_thresholds, group_of
from engine.evaluation.score_collection import DecisionPoints, GetCohort, collect_decision_points
from engine.evaluation.trials import TrialSet, cohort_of, enrol_all
from engine.frontend.features import Floats
from engine.policy import LOWEST_RATE
from engine.scorers.embedding import Cosine
from engine.scorers.encoder import Encoder
from engine.scorers.loading import scorer
from engine.scorers.systems import SYSTEMS
from engine.verifier import ENCODER_CALIBRATIONS, Engine, get_calibration_path
from engine.voices.calibration import Calibration, EncoderScale, ScoreWeights
from engine.voices.cohort import Cohort, estimate_encoder_scale
from engine.voices.fusion import ENCODER, QUALITY_MEASURE_COUNT, Fusion
from engine.voices.site_config import ENCODER_SHARE
from engine.voices.sketches import LIMITS_FILE
from engine.voices.voiceprint import Gallery, Take, Voiceprint
from ivr.files.trial_lists import read_speech

GROUPS = {
    "other-day": "other-day",
    "sentences": "other-day",
    "calls": "calls",
    "calls-shifted": "calls",
    "prompted": "calls",
    "passphrase": "passphrase",
    "children": "children",
}
"""For each set, the one that stands for its speakers on a site with all the groups."""
SITES = {
    "own": (None, 0),
    "all groups": (None, 3),
    "1": (1, 0),
    "10": (10, 0),
    "16": (16, 0),
    "24": (24, 0),
    "1 among another": (1, 1),
    "1 among all": (1, 3),
    "4 among another": (4, 1),
    "4 among all": (4, 3),
}
"""Site configurations: how many of the set's speakers are enrolled (None for all), and how many other groups."""
SITE_INDICES = SiteIndices(typical=(0, 1, 4, 5), small=(3,), minority=(6, 7, 8, 9), no_cohort=2)
_FOR_SLOW_SYSTEMS = ("other-day", "calls", "calls-shifted", "passphrase", "children", "calls-brief")
_SAME_VOICE = "same-voice"
_THINNED_ANSWERS = 4
_BRIEF_S = 8
_NOISY_SNR_DB = 15


def _with_hiss(samples: Samples) -> Samples:
    hiss = np.random.default_rng(len(samples) + int(samples.std())).normal(0, samples.std(), len(samples))
    return (samples + hiss * 10 ** (-_NOISY_SNR_DB / 20)).clip(-32768, 32767).astype(np.int16)


def thinned(trial_set: TrialSet) -> TrialSet:
    """The first few answers of each recording, and every other impostor."""
    seen: Counter[Hashable] = Counter()
    kept = []
    for trial in trial_set.trials:
        seen[claim := (trial.speaker, trial.recording)] += 1
        if seen[claim] <= _THINNED_ANSWERS and (trial.target or zlib.crc32(repr(claim).encode()) % 2):
            kept.append(trial)
    return replace(trial_set, trials=kept)


def read_sets(folder: Path) -> dict[str, TrialSet]:
    """With two more made from `calls`: with hiss on every line, at enrolment too; and with brief enrolments."""
    sets = {name: read_speech(folder / name) for name in GROUPS}
    enrolment, trials = sets["calls"].enrolment, sets["calls"].trials

    def enrolled(change: Callable[[Samples], Samples]) -> dict[str, list[Take]]:
        return {speaker: [Take(change(take.speech)) for take in takes] for speaker, takes in enrolment.items()}

    noisy = [replace(trial, read=lambda read=trial.read: _with_hiss(read())) for trial in trials]
    return sets | {
        "calls-noisy": TrialSet(enrolled(_with_hiss), noisy),
        "calls-brief": TrialSet(enrolled(lambda speech: speech[: _BRIEF_S * RATE]), trials),
    }


def create_site(
    engine: Engine,
    voiceprints: Mapping[str, Voiceprint],
    other_groups: Sequence[Mapping[str, Voiceprint]],
    speaker_count: int | None,
    group_count: int,
) -> GetCohort:
    """Partition the speakers at random into sites of `speaker_count`, and add `group_count` other groups to each."""
    names = random.Random(0).sample(sorted(voiceprints), len(voiceprints))
    size = speaker_count or len(names)

    @cache
    def create_cohort(speakers: tuple[str, ...], first_group: int) -> Cohort:
        groups = [other_groups[(first_group + index) % len(other_groups)] for index in range(group_count)]
        others = {name: voiceprint for group in groups for name, voiceprint in group.items()}
        return cohort_of(engine, {name: voiceprints[name] for name in speakers} | others)

    def get_cohort(speaker: str) -> Cohort:
        site = names.index(speaker) // size
        # A speaker's own voice is removed from the cohort, so the sites of one speaker can share theirs.
        speakers = tuple((names + names)[site * size :][:size]) if size > 1 else ()
        return create_cohort(speakers, site % len(other_groups) if group_count == 1 else 0)

    return get_cohort


def create_unfitted_engine(system: str, encoder_path: Path | None = None) -> Engine:
    """Return an engine that computes features, and whose LLRs are meaningless."""
    weights = ScoreWeights(global_weights=[0] * (QUALITY_MEASURE_COUNT + 2))
    fusion = Fusion(
        scorers={name: scorer(name) for name in SYSTEMS[system]},
        weights=SYSTEMS[system],
        calibration=Calibration(builtin_weights=weights, thresholds=[(LOWEST_RATE, 0)]),
        encoder=Cosine(_CachingEncoder(encoder_path).embed) if encoder_path else None,
        encoder_share=ENCODER_SHARE,
    )
    return Engine(fusion, "unfitted")


class _CachingEncoder(Encoder):
    """Several sets share their speech, and the encoder takes most of the time."""

    def __init__(self, path: Path) -> None:
        self._embeddings: dict[bytes, Floats] = {}
        super().__init__(path)

    def embed_samples(self, samples: Floats) -> Floats:
        if (key := hashlib.sha256(samples.tobytes()).digest()) not in self._embeddings:
            self._embeddings[key] = super().embed_samples(samples)
        return self._embeddings[key]


def fit_encoder_scale(fusion: Fusion, groups: Sequence[Mapping[str, Voiceprint]]) -> EncoderScale:
    """Return the mean of the scales that each group has."""
    scales = [
        estimate_encoder_scale(fusion.compare_voiceprints(models, models), models[ENCODER] @ models[ENCODER].T)
        for models in (Gallery.of(group).models for group in groups)
    ]
    return EncoderScale(*np.mean(scales, 0).round(4).tolist())


def collect_sets(
    engine: Engine, sets: Mapping[str, TrialSet], names: Sequence[str] = ()
) -> tuple[dict[str, list[DecisionPoints]], EncoderScale | None]:
    """Return the decision points of the sets in `names`, or of all, and the scale of the engine's encoder."""
    groups = {name: enrol_all(engine, sets[name].enrolment) for name in dict.fromkeys(GROUPS.values())}
    fusion, encoder_scale = engine.fusion, None
    if fusion.encoder:
        encoder_scale = fit_encoder_scale(fusion, list(groups.values()))
        fusion = replace(fusion, calibration=replace(fusion.calibration, encoder_scale=encoder_scale))
        engine = Engine(fusion, engine.model_id)
    collected = {}
    for name in names or sets:
        voiceprints = groups.get(name) or enrol_all(engine, sets[name].enrolment)
        other_groups = [
            {f"{group}/{speaker}": voiceprint for speaker, voiceprint in members.items()}
            for group, members in groups.items()
            if group != get_group(name)
        ]
        sites = [create_site(engine, voiceprints, other_groups, *site) for site in SITES.values()]
        collected[name] = collect_decision_points(
            fusion, sets[name], voiceprints, sites if fusion.takes_cohort else sites[:1]
        )
    return collected, encoder_scale


def get_group(set_name: str) -> str:
    """The sets that `read_sets` derives have the speakers of `calls`."""
    return GROUPS.get(set_name, "calls")


def write_json(path: Path, fields: Mapping[str, object]) -> None:
    path.write_text(json.dumps(fields) + "\n", "utf-8")
    print(path.name, fields, flush=True)


def write_calibrations(system: str, sets: Mapping[str, TrialSet], encoder_path: Path | None) -> None:
    engine = create_unfitted_engine(system, encoder_path)
    collected, encoder_scale = collect_sets(engine, sets)
    # The other systems' thinned sets have too few whole calls to show the lowest rate, so their trials count too.
    points = [one for parts in collected.values() for one in (parts[-1:] if system == "default" else parts)]
    sites = SITE_INDICES if engine.fusion.takes_cohort else SiteIndices()
    write_json(get_calibration_path(system), asdict(fit_calibration(points, sites)))
    if encoder_path:
        fused = replace(
            fit_calibration(points, sites, encoder_scale), encoder_signature=Encoder(encoder_path).signature
        )
        write_json(ENCODER_CALIBRATIONS / f"{encoder_path.stem}.json", asdict(fused))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eval_directory", type=Path)
    parser.add_argument("systems", nargs="*", default=[_SAME_VOICE, *SYSTEMS])
    parser.add_argument("--encoder", type=Path, action="append", help="an ONNX file; may be repeated")
    arguments = parser.parse_args()
    sets = read_sets(arguments.eval_directory)
    for system in arguments.systems:
        if system == _SAME_VOICE:
            groups = [group_of(sets[name]) for name in dict.fromkeys(GROUPS.values())]
            write_json(LIMITS_FILE, asdict(fit_duplicate_thresholds(groups)))
        elif system == "default":
            for encoder_path in arguments.encoder or [None]:
                write_calibrations(system, sets, encoder_path)
        else:
            write_calibrations(system, {name: thinned(sets[name]) for name in _FOR_SLOW_SYSTEMS}, None)


if __name__ == "__main__":
    main()
