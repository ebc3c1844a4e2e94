"""Refits the calibration on a site's own labelled calls."""

from engine.evaluation.calibrate import SINGLE_SET_RATE_FRACTION, SiteIndices, fit_thresholds
from engine.evaluation.score_collection import collect_decision_points
from engine.evaluation.trials import Progress, TrialSet, cohort_of, enrol_all
from engine.verifier import Engine
from engine.voices.site_config import CalibrationOverride


def fit_site_calibration(engine: Engine, trial_set: TrialSet, progress: Progress | None = None) -> CalibrationOverride:
    """The enrolments of `trial_set` are the cohort."""
    voiceprints = enrol_all(engine, trial_set.enrolment)
    cohort = cohort_of(engine, voiceprints)
    points = collect_decision_points(engine.fusion, trial_set, voiceprints, [lambda _: cohort], progress)
    fitted = fit_thresholds(engine.fusion.calibration, points, SiteIndices(), SINGLE_SET_RATE_FRACTION)
    return CalibrationOverride(
        model_id=engine.model_id, scale=fitted.scale, offset=fitted.offset, thresholds=fitted.thresholds
    )
