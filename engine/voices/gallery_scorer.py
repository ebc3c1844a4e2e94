"""Scores an utterance against many voiceprints at once, for identification and the watch list."""

import math

import numpy as np

from engine.asr.utterance import Utterance
from engine.frontend.features import Floats
from engine.voices.cohort import Cohort
from engine.voices.encoder_gate import ALWAYS, EncoderGate
from engine.voices.fusion import Fusion
from engine.voices.voiceprint import Gallery


class GalleryScorer:
    """Computes global LLRs, since no speaker is claimed. The cohort only gives an uncalibrated encoder its scale."""

    def __init__(self, fusion: Fusion, gallery: Gallery, cohort: Cohort | None = None) -> None:
        self._fusion, self._gallery = fusion, gallery
        self._cohort = Cohort.from_voiceprints(fusion, {}) if cohort is None else cohort

    def compute_llrs(self, utterance: Utterance, gate: EncoderGate = ALWAYS) -> Floats:
        """The encoder runs only if `gate` contains the highest built-in LLR."""
        calibration, models = self._fusion.calibration, self._gallery.models
        features = self._fusion.compute_features(utterance, models)
        llrs = calibration.compute_llr(features)
        if self._cohort.supports_encoder and gate.contains_llr(float(np.max(llrs))):
            fused = self._cohort.compute_fused_similarity(utterance, models, np.asarray(features.similarity))
            llrs = calibration.compute_llr(features._replace(fused_similarity=fused))
        return np.asarray(llrs, np.float32)

    def find_match(self, utterance: Utterance, alarm_fraction: float = 1) -> str | None:
        """Return the name with the highest LLR, if that reaches the threshold for a watch list of this length.

        An `alarm_fraction` below 1 gives the threshold of a proportionally longer list.
        """
        threshold = self._fusion.calibration.watch_threshold(math.ceil(len(self._gallery) / alarm_fraction))
        # Matches are rare, so the encoder always takes part in choosing the name.
        llrs = self.compute_llrs(utterance, EncoderGate.from_threshold(threshold)._replace(max_llr=math.inf))
        return self._gallery.names[llrs.argmax()] if llrs.max() >= threshold else None
