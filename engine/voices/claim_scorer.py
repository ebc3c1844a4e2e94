"""Computes the LLR of an utterance against one claimed voiceprint."""

import numpy as np

from engine.asr.utterance import Utterance
from engine.voices.calibration import CalibrationFeatures
from engine.voices.cohort import Cohort
from engine.voices.encoder_gate import ALWAYS, NEVER, EncoderGate
from engine.voices.fusion import Fusion
from engine.voices.voiceprint import Voiceprint

_MAX_CHANGED_FRACTION = 0.05


class ClaimScorer:
    def __init__(self, fusion: Fusion, voiceprint: Voiceprint, cohort: Cohort | None, *, may_pass: bool = True) -> None:
        """A claim with `may_pass` false is still scored, so that a caller cannot distinguish it by its timing."""
        self.voiceprint, self.may_pass = voiceprint, may_pass
        self._fusion = fusion
        self._cohort = Cohort.from_voiceprints(fusion, {}) if cohort is None else cohort
        self._nearest = self._cohort.select_nearest(voiceprint)

    def threshold(self, false_accept_rate: float) -> float:
        return self._fusion.calibration.threshold(false_accept_rate)

    def compute_builtin_llr(self, utterance: Utterance) -> float:
        return self.compute_llr(utterance, NEVER)[1]

    def compute_llr(self, utterance: Utterance, gate: EncoderGate = ALWAYS) -> tuple[CalibrationFeatures, float]:
        """Return the features and their LLR. The encoder runs only if `gate` contains the built-in LLR."""
        features = self.compute_features(utterance)
        llr = float(self._fusion.calibration.compute_llr(features))
        if self._cohort.supports_encoder and gate.contains_llr(llr):
            features = self.add_fused_features(utterance, features)
            llr = float(self._fusion.calibration.compute_llr(features))
        return features, llr

    def compute_features(self, utterance: Utterance) -> CalibrationFeatures:
        """Return the features that need no encoder."""
        fusion, models = self._fusion, self.voiceprint.models

        def compare_utterance() -> CalibrationFeatures:
            features = fusion.compute_features(utterance, models)
            return CalibrationFeatures(np.ravel(features.similarity)[0], features.quality_measures[0])

        features = utterance.derived(self.voiceprint, compare_utterance)
        return self._nearest.add_features(utterance, features) if self._nearest else features

    def add_fused_features(self, utterance: Utterance, features: CalibrationFeatures) -> CalibrationFeatures:
        """Add the encoder's features, or return `features` unchanged if there is no encoder with a known scale."""
        if not self._cohort.supports_encoder:
            return features
        builtin = np.array([features.similarity], np.float32)
        (fused,) = self._cohort.compute_fused_similarity(utterance, self.voiceprint.models, builtin)
        features = features._replace(fused_similarity=fused)
        return self._nearest.add_fused_features(utterance, features) if self._nearest else features

    def reuse_embedding(self, utterance: Utterance, previous: Utterance) -> None:
        """Reuse the encoder's embedding of `previous`, an earlier checkpoint, if it has nearly the same frames."""
        if encoder := self._fusion.encoder:
            changed = np.setxor1d(np.flatnonzero(utterance.counted), np.flatnonzero(previous.counted))
            if len(changed) <= _MAX_CHANGED_FRACTION * utterance.counted.sum():
                utterance.borrow(encoder.observe, previous)
