"""Combines a system's scorers: the similarity of speech to voiceprints, and the quality measures that shift it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.asr.graphs import SILENCE
from engine.asr.utterance import Utterance
from engine.frontend.features import Floats
from engine.frontend.network import network
from engine.scorer import Scorer
from engine.voices.calibration import Calibration, CalibrationFeatures, EncoderScale, Values
from engine.voices.noise_matching import in_noise, noisiness
from engine.voices.voiceprint import SpeakerModels, stack_models

COSINE_SCORERS = frozenset({"taught", "labelled", "gmm"})
"""The scorers whose models are unit vectors. These are also enrolled in noise, and can compare two voiceprints."""
ENCODER = "encoder"
QUALITY_MEASURE_COUNT = 7
SEGMENT_COUNT, _SEGMENT_FRAMES = 3, 140
"""A voiceprint holds this many segments of its enrolment, each about as long as an answer."""
_ENCODER_WEIGHT_LOSS_IN_NOISE = 0.6
"""Pretrained encoders degrade more in noise than the built-in scorers, so their weight falls by this fraction."""

# The calibration data has little beyond these limits, so the quality measures are clipped to them.
_MIN_ANSWER_S, _MIN_ENROLMENT_S = 1.5, 12.0
_MIN_ANSWER_LOG_NORM, _MIN_ENROLMENT_LOG_NORM = 2.0, 1.8
_PHONE_OVERLAP_LIMITS = (-0.3, 0.4)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fusion:
    scorers: Mapping[str, Scorer[Any]]
    weights: Mapping[str, float]
    """For each of the scorers. They add up to 1."""
    calibration: Calibration
    encoder: Scorer[Any] | None = None
    encoder_share: float = 0.0
    """The encoder's weight in the fused similarity of clean speech."""

    @property
    def takes_cohort(self) -> bool:
        return COSINE_SCORERS.issuperset(self.scorers)

    def enrol(self, takes: Sequence[Utterance], *, use_encoder: bool = True) -> dict[str, Floats]:
        models = self._build_models(takes, use_encoder=use_encoder)
        for name in COSINE_SCORERS.intersection(self.scorers):
            noisy = [take.derived(in_noise, partial(in_noise, take)) for take in takes]
            models[f"{name} in noise"] = _build_model(self.scorers[name], noisy)
        durations = np.array([take.speech_s for take in takes], np.float32)

        def compute_mean(values: Sequence[float | Floats]) -> Floats:
            return np.array([np.average(np.array(values), 0, durations)], np.float32)

        return models | {
            "speech_s": durations.sum(keepdims=True),
            "noisiness": compute_mean([noisiness(take) for take in takes]),
            "log_norm": _compute_log_norm(compute_mean([take.summary.taught for take in takes])),
            "phones": compute_mean([_describe_utterance(take)["phones"][0] for take in takes]),
        }

    def extract_segments(self, takes: Sequence[Utterance]) -> SpeakerModels:
        """Return the embeddings and conditions of evenly spaced segments, which a cohort uses as impostor trials."""
        if not self.takes_cohort:
            return {}
        utterance = Utterance.joined([Utterance(take.frames, take.speech) for take in takes])
        frames = np.flatnonzero(utterance.counted)
        starts = np.linspace(0, max(len(frames) - _SEGMENT_FRAMES, 0), SEGMENT_COUNT, dtype=int)
        segments = [utterance.part(frames[start], frames[start:][:_SEGMENT_FRAMES][-1] + 1) for start in starts]
        return stack_models([{**self._build_models([one]), **_describe_utterance(one)} for one in segments], np.float16)

    def _build_models(self, takes: Sequence[Utterance], *, use_encoder: bool = True) -> dict[str, Floats]:
        scorers = {**self.scorers, **({ENCODER: self.encoder} if self.encoder and use_encoder else {})}
        return {name: _build_model(scorer, takes) for name, scorer in scorers.items()}

    def similarity(self, heard: Utterance, models: SpeakerModels) -> Floats:
        """One for each speaker. Noisy speech is compared mostly with the models that were enrolled in noise."""
        total, noise = np.zeros(len(models["speech_s"]), np.float32), noisiness(heard)
        for name, scorer in self.scorers.items():
            observation = _observe(scorer, heard)
            scores = scorer.score(observation, models[name])
            if noise and name in COSINE_SCORERS:
                scores = scores + noise * (scorer.score(observation, models[f"{name} in noise"]) - scores)
            total += self.weights[name] * scores
        return total

    def encoder_similarity(self, heard: Utterance, models: SpeakerModels) -> Floats:
        assert self.encoder is not None
        return self.encoder.score(_observe(self.encoder, heard), models[ENCODER])

    def get_encoder_weight(self, noise: Values = 0.0) -> Values:
        return self.encoder_share * (1 - _ENCODER_WEIGHT_LOSS_IN_NOISE * noise)

    def compare_voiceprints(self, rows: SpeakerModels, columns: SpeakerModels) -> Floats:
        """Return the similarity of each of `rows` to each of `columns`. This requires `takes_cohort`."""
        matrix: Floats = np.sum([weight * (rows[name] @ columns[name].T) for name, weight in self.weights.items()], 0)
        return matrix

    def compare_segments(self, segments: SpeakerModels, models: SpeakerModels) -> Floats:
        """Return `similarity` for stored segments, as `[segment, speaker]`."""
        clean = self.compare_voiceprints(segments, models)
        noisy = self.compare_voiceprints(segments, {name: models[f"{name} in noise"] for name in self.weights})
        return clean + segments["noisiness"][:, None] * (noisy - clean)

    def compute_features(self, utterance: Utterance, models: SpeakerModels) -> CalibrationFeatures:
        """Return each speaker's features that need neither a cohort nor an encoder."""
        quality_measures = compute_quality_measures(_describe_utterance(utterance), models)
        return CalibrationFeatures(self.similarity(utterance, models), quality_measures)

    def compute_global_llrs(self, utterance: Utterance, models: SpeakerModels) -> Floats:
        """Return each speaker's LLR by the built-in scorers, with no cohort."""
        return np.asarray(self.calibration.compute_llr(self.compute_features(utterance, models)), np.float32)


def fuse_similarity(builtin: Floats, cosines: Floats, scale: EncoderScale, weight: Values) -> Floats:
    """Return the weighted mean of the built-in similarity and the encoder's scaled cosines."""
    fused: Floats = builtin + weight * (scale.slope * cosines + scale.offset - builtin)
    return fused


def compute_quality_measures(utterances: SpeakerModels, models: SpeakerModels) -> Floats:
    """Return `[trial, measure]`: what shifts an impostor's similarity too. One of the arguments has a single row.

    A short answer, a short enrolment and noise lower the similarity, but noise at enrolment too makes all voices
    similar. It rises when the answer and the enrolment have the same phones, as digits do, and when they are far from
    the network's training speech, since an unfamiliar accent or channel is common to all who have it.
    """
    columns: list[NDArray[np.floating]] = [
        (np.maximum(utterances["speech_s"], _MIN_ANSWER_S) + 0.5) ** -0.5,
        np.maximum(models["speech_s"], _MIN_ENROLMENT_S) ** -0.5,
        utterances["noisiness"],
        utterances["noisiness"] * models["noisiness"],
        np.maximum(utterances["log_norm"], _MIN_ANSWER_LOG_NORM),
        np.maximum(models["log_norm"], _MIN_ENROLMENT_LOG_NORM),
        np.log(np.vecdot(utterances["phones"], models["phones"]) + 1e-6).clip(*_PHONE_OVERLAP_LIMITS),
    ]
    quality_measures = np.empty((len(columns[-1]), QUALITY_MEASURE_COUNT), np.float32)
    for index, column in enumerate(columns):
        quality_measures[:, index] = column
    return quality_measures


def _observe(scorer: Scorer[Any], heard: Utterance) -> Any:
    return heard.derived(scorer.observe, lambda: scorer.observe(heard))


def _build_model(scorer: Scorer[Any], takes: Sequence[Utterance]) -> Floats:
    return scorer.enrol([_observe(scorer, take) for take in takes])[None]


def _compute_log_norm(embeddings: Floats) -> Floats:
    """The embedding is centred and whitened on the training speech, so its norm is its distance from that speech."""
    log_norm: Floats = np.log(np.linalg.norm(embeddings, axis=-1))
    return log_norm


def _describe_utterance(utterance: Utterance) -> SpeakerModels:
    """Return the inputs of `compute_quality_measures`, as one row.

    `phones` is the histogram of phone states, scaled so that the dot product of two is about 1 for read English.
    """

    def compute_conditions() -> SpeakerModels:
        counts = np.exp(utterance.frames.log_posteriors[utterance.speech, SILENCE + 1 :]).sum(0)
        conditions = {
            "speech_s": utterance.speech_s,
            "noisiness": noisiness(utterance),
            "log_norm": _compute_log_norm(utterance.summary.taught),
            "phones": counts / counts.sum() / np.sqrt(network().usual_sounds + 0.002),
        }
        return {name: np.array([value], np.float32) for name, value in conditions.items()}

    return utterance.derived(_describe_utterance, compute_conditions)
