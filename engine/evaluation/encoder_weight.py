"""Measures the weight of an encoder that has no shipped calibration, by comparing it with the built-in scorers."""

from collections.abc import Mapping, Sequence

import numpy as np

from engine.audio import RATE
from engine.evaluation.trials import Trial, TrialSet, enrol_all
from engine.verifier import Engine, hear_recording
from engine.voices.cohort import MIN_COHORT_SIZE
from engine.voices.site_config import ENCODER_SHARE
from engine.voices.voiceprint import Take

MAX_SPEAKERS = 40
_ANSWER_SAMPLES = 3 * RATE
_MAX_ANSWERS = 200
_FULL_WEIGHT_RATIO = 0.8
"""An encoder has its full weight from this fraction of the built-in separation, which same-session speech inflates."""


def create_enrolment_trials(enrolled: Mapping[str, Sequence[Take]]) -> list[TrialSet]:
    """Use the last 6 s of each enrolment as two answers. Return no set if there are too few speakers."""
    speech = {name: np.concatenate([take.speech for take in takes]) for name, takes in enrolled.items()}
    speech = {name: samples for name, samples in speech.items() if len(samples) >= 4 * _ANSWER_SAMPLES}
    trials = [
        Trial(speaker=name, recording=name, clip=(name, half), read=answer.copy, target=True)
        for name, samples in speech.items()
        for half, answer in enumerate(np.split(samples[-2 * _ANSWER_SAMPLES :], 2))
    ]
    enrolment = {name: [Take(samples[: -2 * _ANSWER_SAMPLES])] for name, samples in speech.items()}
    return [TrialSet(enrolment, trials)] if len(speech) >= MIN_COHORT_SIZE else []


def _measure_separations(engine: Engine, trial_set: TrialSet) -> tuple[float, float] | None:
    """Return the mean target score in standard deviations above the nontarget scores: built-in, then the encoder's."""
    gallery, fusion = engine.gallery(enrol_all(engine, trial_set.enrolment)), engine.fusion
    genuine = [trial for trial in trial_set.trials if trial.target and trial.speaker in gallery.names]
    targets, nontargets = [], []
    for trial in genuine[:: len(genuine) // _MAX_ANSWERS + 1]:
        utterance, index = hear_recording(trial.read()), gallery.names.index(trial.speaker)
        if utterance.speech_s and len(gallery) > 1:
            models = gallery.models
            scores = np.array([fusion.similarity(utterance, models), fusion.encoder_similarity(utterance, models)])
            targets.append(scores[:, index])
            nontargets.append(np.delete(scores, index, 1))
    if not targets:
        return None
    builtin, encoder = (np.mean(targets, 0) - np.hstack(nontargets).mean(1)) / (np.hstack(nontargets).std(1) + 1e-6)
    return float(builtin), float(encoder)


def measure_encoder_weight(engine: Engine, trial_sets: Sequence[TrialSet]) -> float:
    """A weak encoder gets a lower weight, so that it cannot reduce accuracy. With no trials it gets the full weight."""
    measured = [one for trial_set in trial_sets if (one := _measure_separations(engine, trial_set))]
    builtin, encoder = np.mean(measured, 0) if measured else (1, 1)
    return round(ENCODER_SHARE * float(np.clip(encoder / max(_FULL_WEIGHT_RATIO * builtin, 1e-6), 0, 1)) ** 3, 3)
