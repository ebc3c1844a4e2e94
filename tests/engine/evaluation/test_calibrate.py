import json

import numpy as np
import pytest

from engine import Engine
from engine.errors import InputError
from engine.evaluation.calibrate import SiteIndices, fit_calibration
from engine.evaluation.metrics import cllr, equal_error_rate
from engine.evaluation.score_collection import DecisionPoints
from engine.evaluation.trials import Trial
from engine.scorers.encoder_file import EncoderFile
from engine.voices.calibration import (
    MAX_LLR_BONUS,
    MAX_SITE_OFFSET,
    SITE_OFFSET_WEIGHT,
    Calibration,
    CalibrationFeatures,
    ScoreWeights,
)
from engine.voices.site_config import CalibrationOverride, Site

WEIGHTS = ScoreWeights(global_weights=[1, 0, 0], cohort_weights=[1, 0, 0], tail_llr=5)


def points(rng, impostor_mean=0, impostors=8000, looks=1, lift=0):
    """Similarities are unit Gaussians, at 3 for the genuine. The one condition lifts everybody's by `lift` times it."""
    targets = np.arange(2000 + impostors) < 2000
    owners = np.arange(len(targets)).repeat(looks)
    conditions = rng.uniform(0, 1, (len(owners), 1, 1))
    similarity = rng.normal(np.where(targets, 3, impostor_mean)[owners])[:, None] + lift * conditions[:, 0]
    return DecisionPoints(
        trials=[Trial("someone", None, None, None, target=bool(target)) for target in targets],
        scores=np.zeros(len(targets)),
        trial_indices=owners,
        features=CalibrationFeatures(similarity, conditions, *[np.full_like(similarity, np.nan)] * 8),
        margins=np.zeros(len(owners)),
    )


def fitted(*sets):
    return fit_calibration(sets, SiteIndices())


def test_the_fit_recovers_the_true_log_likelihood_ratio():
    # Between unit Gaussians at 3 and at 0 it is 3 s - 4.5.
    scores = fitted(points(np.random.default_rng(0))).compute_llr(
        CalibrationFeatures(np.array([0, 1]), np.full((2, 1), 0.5))
    )
    assert (scores[1] - scores[0], scores[0]) == pytest.approx([3, -4.5], abs=0.3)


def test_the_rate_holds_for_new_calls_of_the_worst_set_with_all_their_looks():
    rng = np.random.default_rng(0)
    calibration, calls = fitted(points(rng), points(rng, impostor_mean=1, looks=5)), points(rng, 1, 20_000, 5)
    chances = calls.compute_max_thresholds(calibration.compute_llr(calls.features))[~calls.targets]
    for rate in (0.002, 0.01, 0.03):
        assert rate / 10 < np.mean(chances >= calibration.threshold(rate)) <= rate


def test_a_condition_that_lifts_the_impostors_is_taken_off_the_score():
    score, condition, _ = fitted(points(np.random.default_rng(0), lift=2)).builtin_weights.global_weights
    assert condition / score == pytest.approx(-2, abs=0.3)


def test_a_small_set_supports_only_the_rates_that_it_can_show():
    calibration = fitted(points(np.random.default_rng(0), impostors=400))
    assert calibration.threshold(0.01) > calibration.threshold(0.1)
    with pytest.raises(InputError, match=r"down to 0\.01"):
        calibration.threshold(0.005)
    with pytest.raises(InputError, match="300 nontarget"):
        fitted(points(np.random.default_rng(0), impostors=100))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"normalised_score": np.nan}, 1),
        ({"normalised_score": -5}, -5),
        ({"normalised_score": -5, "neighbour_rank": 1}, -5),
        ({"normalised_score": 2}, 2),
        ({}, 1 + MAX_LLR_BONUS),
        ({"neighbour_rank": 0.4}, 1 + MAX_LLR_BONUS / 2),
        ({"neighbour_rank": 1}, 1),
        ({"cohort_size": 8}, 1),
        ({"normalised_score": 0, "tail_score": 15}, -10 * SITE_OFFSET_WEIGHT),
        ({"normalised_score": 0, "tail_score": 15, "cohort_size": 8}, 0),
        ({"normalised_score": 0, "tail_score": -99}, MAX_SITE_OFFSET),
        ({"normalised_score": 0, "tail_score": np.nan}, 0),
        ({"fused_similarity": 0.5}, 1 + MAX_LLR_BONUS - 2),
        ({"fused_similarity": 5}, 5),
        ({"fused_similarity": 99}, 1 + MAX_LLR_BONUS + 6),
    ],
)
def test_cohort_site_offset_and_encoder_change_llr_within_limits(changes, expected):
    features = CalibrationFeatures(1.0, np.zeros(1), 99, 5, np.zeros(1), cohort_size=40, neighbour_rank=0.2)
    calibration = Calibration(builtin_weights=WEIGHTS, thresholds=())
    assert calibration.compute_llr(features._replace(**changes)) == pytest.approx(expected)


def test_a_longer_watch_list_has_a_higher_threshold():
    calibration = Calibration(
        builtin_weights=WEIGHTS, offset=1, thresholds=(), alarms=[(0.001, 5), (0.01, 3), (0.1, 1)]
    )
    assert [calibration.watch_threshold(voices) for voices in (1, 10, 1000)] == pytest.approx([4, 6, 10])


def test_a_site_survives_as_json():
    refit = CalibrationOverride(model_id="default-0", scale=1.5, offset=-2, thresholds=[(0.01, 4)])
    site = Site(system="default", encoder=EncoderFile("a.onnx", "ab"), encoder_share=0.2, refit=refit)
    assert Site.from_json(site.to_json()).to_json() == site.to_json()


def test_a_site_of_the_first_version_keeps_its_encoder():
    encoder, calibration = (
        {"name": "a.onnx", "sha256": "ab", "centre": [0.5]},
        {"weights": [1], "thresholds": [[0.01, 4]]},
    )
    stored = json.dumps({"system": "default", "calibration": calibration, "encoder": encoder})
    assert Site.from_json(stored) == Site(system="default", encoder=EncoderFile("a.onnx", "ab"))


def test_a_sites_calibration_is_used_only_with_the_model_that_it_was_fitted_to():
    shipped = Engine.load()
    for model_id, threshold in (
        (shipped.model_id, -9),
        ("default-earlier", shipped.fusion.calibration.threshold(0.01)),
    ):
        site = Site(
            system="default", refit=CalibrationOverride(model_id=model_id, scale=1, offset=0, thresholds=[(0.01, -9)])
        )
        assert Engine.load(site=site).fusion.calibration.threshold(0.01) == threshold


def test_error_rates_of_a_case_worked_by_hand():
    targets = np.array([False] * 4 + [True] * 4)
    assert equal_error_rate(np.array([-np.inf, 1, 2, 4, 3, 5, 6, 7]), targets) == 0.25
    assert cllr(np.zeros(8), targets) == pytest.approx(1)
