"""The figures of docs/accuracy.md: python benchmarks/accuracy.py EVAL_DIRECTORY [--encoder FILE]

Each trial is decided by three calibrations: the one that is fitted on all the sets and shipped, one that is fitted
without the claimed speaker and their recordings, and one that is fitted without that speaker's whole group.
"""

import argparse
import hashlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1]))  # The wheel has neither benchmarks/ nor scripts/.

from benchmarks.tables import markdown
from engine import Engine
from engine.evaluation.calibrate import fit_calibration, remove_fused_scores
from engine.evaluation.metrics import Numbers, equal_error_interval, equal_error_rate
from engine.evaluation.score_collection import DecisionPoints
from engine.voices.calibration import Calibration, EncoderScale
from scripts.fit_calibration import (
    GROUPS,
    SITE_INDICES,
    SITES,
    collect_sets,
    create_unfitted_engine,
    get_group,
    read_sets,
)

FOLD_COUNT = 5
RATE = 0.01
SINGLE_TRIAL_SETS = ("prompted",)
"""These are counted by the trial, since each of their rows is a whole string of digits."""

Collected = Mapping[str, Sequence[DecisionPoints]]


def assign_folds(points: DecisionPoints) -> Numbers:
    return np.array([hashlib.sha256(trial.speaker.encode()).digest()[0] % FOLD_COUNT for trial in points.trials])


def remove_fold(points: DecisionPoints, fold: int) -> DecisionPoints:
    is_held_out = assign_folds(points) == fold
    recordings = {
        trial.recording for trial, held in zip(points.trials, is_held_out, strict=True) if trial.target and held
    }
    return points.select_trials(~is_held_out & np.array([trial.recording not in recordings for trial in points.trials]))


def compute_margins(points: DecisionPoints, calibrations: Sequence[Calibration]) -> Numbers:
    """Return `[trial, site]`: each trial's best LLR less the threshold, by the calibration of the trial's fold."""
    margins = [
        points.compute_max_thresholds(one.compute_llr(points.features)) - one.threshold(RATE) for one in calibrations
    ]
    return np.array(margins)[assign_folds(points) % len(calibrations), np.arange(len(points.trials))]


def format_equal_error_rate(points: DecisionPoints, calibrations: Sequence[Calibration]) -> str:
    """A trial with wrong words or too little speech has no decision point, and keeps its shipped LLR."""
    scores = compute_margins(points, calibrations)[:, 0] + np.mean([one.threshold(RATE) for one in calibrations])
    scores = np.where(points.is_scored, scores, points.scores)
    low, high = equal_error_interval(scores, points.targets, [trial.speaker for trial in points.trials])
    return f"{100 * equal_error_rate(scores, points.targets):.1f} ({100 * low:.1f} to {100 * high:.1f})"


def print_table(title: str, collected: Collected, calibrations: Mapping[str, Sequence[Calibration]]) -> None:
    rows = []
    for name, (trials, *calls) in collected.items():
        points, own = trials if name in SINGLE_TRIAL_SETS else calls[0], calibrations[get_group(name)]
        is_accepted = compute_margins(points, own) >= 0
        rates = zip(
            100 * (~is_accepted[points.targets]).mean(0), 100 * is_accepted[~points.targets].mean(0), strict=True
        )
        rows.append([name, format_equal_error_rate(trials, own), *(f"{frr:.1f} / {far:.2f}" for frr, far in rates)])
    print(f"\n{title}: FRR % / FAR % by site\n{markdown(('Set', 'EER %', *SITES), rows)}", flush=True)


def cross_validate(title: str, collected: Collected, encoder_scale: EncoderScale | None) -> None:
    groups = dict.fromkeys(GROUPS.values())
    all_points = [parts[-1] for parts in collected.values()]
    shipped = [fit_calibration(all_points, SITE_INDICES, encoder_scale)]
    print_table(f"{title}, as shipped", collected, dict.fromkeys(groups, shipped))
    by_speaker = [
        fit_calibration([remove_fold(points, fold) for points in all_points], SITE_INDICES, encoder_scale)
        for fold in range(FOLD_COUNT)
    ]
    print_table(f"{title}, speakers held out", collected, dict.fromkeys(groups, by_speaker))
    by_group = {}
    for group in groups:
        others = [parts[-1] for name, parts in collected.items() if get_group(name) != group]
        by_group[group] = [fit_calibration(others, SITE_INDICES, encoder_scale)]
    print_table(f"{title}, groups held out", collected, by_group)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("eval_directory", type=Path)
    parser.add_argument("--encoder", type=Path, help="an ONNX file")
    arguments = parser.parse_args()
    fusion = create_unfitted_engine("default", arguments.encoder).fusion
    engine = Engine(replace(fusion, calibration=Engine.load().fusion.calibration), "benchmark")
    collected, encoder_scale = collect_sets(engine, read_sets(arguments.eval_directory))
    cross_validate("Built in", {name: [*map(remove_fused_scores, parts)] for name, parts in collected.items()}, None)
    if encoder_scale:
        cross_validate("With the encoder", collected, encoder_scale)


if __name__ == "__main__":
    main()
