"""The site's own voices, against which each claim is normalised and from which the site calibrates itself.

How high an impostor scores depends on the group: callers of one accent who say digits are far more similar than readers
of books. A cohort has at most `MAX_COHORT_SIZE` accounts, so a call costs no more on a larger site.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from engine.asr.utterance import Mask, Utterance
from engine.frontend.features import Floats
from engine.voices.calibration import CalibrationFeatures, EncoderScale, Values
from engine.voices.cohort_normaliser import CohortNormaliser
from engine.voices.fusion import ENCODER, SEGMENT_COUNT, Fusion, compute_quality_measures, fuse_similarity
from engine.voices.noise_matching import noisiness
from engine.voices.sketches import DuplicateThresholds, Indices, direction_of, label_voices
from engine.voices.voiceprint import Gallery, SpeakerModels, Voiceprint, stack_models

MAX_COHORT_SIZE, MIN_COHORT_SIZE = 200, 8
_MAX_NEIGHBOURS = 40
_POSSIBLE_DUPLICATES = DuplicateThresholds(lead=0.18, floors=[(1, 0.55)], max_group_size=3)
"""The claimed speaker's other accounts would lower their score, and omitting a stranger costs little. So these
thresholds have a higher recall than those of the duplicate search, for a few voices only."""
_TAIL_ACCOUNTS, _TAIL_FOLDS, _TAIL_FRACTION = 64, 5, 0.03


class ImpostorTail(NamedTuple):
    """The highest scores of the site's own impostor trials: see the fields of `CalibrationFeatures`."""

    score: float = np.nan
    fused_score: float = np.nan
    quality_measures: Floats | float = np.nan


@dataclass(frozen=True, eq=False, repr=False)
class _Members:
    gallery: Gallery
    directions: Floats
    """The unit vectors of their sketches."""
    labels: Indices
    """For each account, the index of the first account that has its voice."""
    similarity: Floats
    """Between each pair of voiceprints."""
    encoder_scale: EncoderScale | None
    """For the cosines between voiceprints. None if there is no encoder, or too few voices to estimate its scale."""
    fused_similarity: Floats | None


class _Similarities(NamedTuple):
    """Of one or more voiceprints or utterances to each member, along the last axis."""

    builtin: Floats
    fused: Floats | None


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Immutable, so threads may share it. `Engine.cohort` creates one."""

    fusion: Fusion
    _members: _Members
    _is_included: Mask
    impostor_tail: ImpostorTail

    @classmethod
    def from_voiceprints(cls, fusion: Fusion, voiceprints: Mapping[str, Voiceprint]) -> Self:
        """Several accounts that have one voice count once."""
        voiceprints = dict(list(voiceprints.items())[:MAX_COHORT_SIZE]) if fusion.takes_cohort else {}
        members = _compare_members(fusion, voiceprints)
        cohort = cls(fusion, members, members.labels == np.arange(len(voiceprints)), ImpostorTail())
        if len(cohort) <= MIN_COHORT_SIZE:
            return cohort
        return replace(cohort, impostor_tail=cohort._measure_impostor_tail(list(voiceprints.values())))

    def __len__(self) -> int:
        return int(self._is_included.sum())

    @property
    def names(self) -> list[str]:
        return [self._members.gallery.names[index] for index in np.flatnonzero(self._is_included)]

    @property
    def supports_encoder(self) -> bool:
        """Whether there is an encoder whose scale is known, from its calibration or from this cohort."""
        is_estimated = self._members.encoder_scale is not None and len(self) >= MIN_COHORT_SIZE
        return self.fusion.encoder is not None and (self.fusion.calibration.encoder_scale is not None or is_estimated)

    @property
    def site_offset(self) -> float:
        """The LLR that the site's self-calibration adds to the cohort LLR, with the encoder if there is one."""
        tail, calibration = self.impostor_tail, self.fusion.calibration
        weights = calibration.fused_weights or calibration.builtin_weights
        score = tail.fused_score if self.supports_encoder else tail.score
        return calibration.scale * float(weights.compute_site_offset(score, tail.quality_measures, len(self)))

    def without(self, *names: str | None) -> Cohort:
        """Return the cohort without the voices of these accounts."""
        members, is_included, excluded = self._members, self._is_included.copy(), set(names)
        is_included[members.labels[[name in excluded for name in members.gallery.names]]] = False
        return replace(self, _is_included=is_included)

    def select_nearest(self, voiceprint: Voiceprint) -> NearestCohort | None:
        """Return up to 40 other voices nearest to `voiceprint`, or None if fewer than `MIN_COHORT_SIZE` remain."""
        if len(self) < MIN_COHORT_SIZE:
            return None
        members, models = self._members, voiceprint.models
        similarity = self.fusion.compare_voiceprints(models, members.gallery.models)[0]
        indices = self._sort_other_voices(direction_of(voiceprint.sketch), similarity, self._is_included)
        if len(indices) < MIN_COHORT_SIZE:
            return None
        fused = None
        if members.encoder_scale:
            cosines = members.gallery.models[ENCODER] @ models[ENCODER][0]
            fused = fuse_similarity(similarity, cosines, members.encoder_scale, self.fusion.get_encoder_weight())
        return NearestCohort(self, members, indices, _Similarities(similarity, fused))

    def compute_fused_similarity(self, utterance: Utterance, models: SpeakerModels, builtin: Floats) -> Floats:
        """Fuse the encoder's cosines of `utterance` to `models` into `builtin`. This requires `supports_encoder`."""
        fusion, members = self.fusion, self._members.gallery.models
        scale = fusion.calibration.encoder_scale or self._match_encoder_offset(
            self.compute_similarity(utterance), fusion.encoder_similarity(utterance, members)
        )
        weight = fusion.get_encoder_weight(noisiness(utterance))
        return fuse_similarity(builtin, fusion.encoder_similarity(utterance, models), scale, weight)

    def compute_similarity(self, utterance: Utterance) -> Floats:
        """Return the built-in similarity of `utterance` to each member, including those that `without` removed."""
        members = self._members
        return utterance.derived(members, lambda: self.fusion.similarity(utterance, members.gallery.models))

    def _match_encoder_offset(self, builtin: Floats, cosines: Floats) -> EncoderScale:
        """Return a scale at which an uncalibrated encoder leaves an utterance's mean similarity to the cohort as is."""
        assert self._members.encoder_scale is not None
        slope = self._members.encoder_scale.slope
        return EncoderScale(slope, (builtin - slope * cosines).mean(-1, keepdims=True))

    def _sort_other_voices(self, direction: Floats, similarity: Floats, is_included: Mask) -> Indices:
        """Return the included members that are not the voice of `direction`, in descending order of `similarity`."""
        indices = np.flatnonzero(is_included)
        directions = self._members.directions[indices]
        indices = np.delete(indices, _POSSIBLE_DUPLICATES.matches(directions @ direction, directions.__getitem__))
        return indices[np.argsort(-similarity[indices])]

    def _compare_segments(self, segments: SpeakerModels) -> _Similarities:
        fusion, models = self.fusion, self._members.gallery.models
        builtin = fusion.compare_segments(segments, models)
        if not self._members.encoder_scale:
            return _Similarities(builtin, None)
        cosines = segments[ENCODER] @ models[ENCODER].T
        scale = fusion.calibration.encoder_scale or self._match_encoder_offset(builtin, cosines)
        weights = fusion.get_encoder_weight(segments["noisiness"][:, None])
        return _Similarities(builtin, fuse_similarity(builtin, cosines, scale, weights))

    def _measure_impostor_tail(self, voiceprints: Sequence[Voiceprint]) -> ImpostorTail:
        """Score the enrolment segments of each account's neighbours against that account. This needs no labels.

        A real impostor is not enrolled, so each fold of the neighbours is normalised against the other folds.
        """
        members, segments = self._members, stack_models([voiceprint.segments for voiceprint in voiceprints])
        to_segments = self._compare_segments(segments)
        pairwise = _Similarities(members.similarity, members.fused_similarity)
        scores: tuple[list[Values], list[Values]] = ([], [])
        quality_measures = []
        for account in np.flatnonzero(self._is_included)[:_TAIL_ACCOUNTS]:
            is_other = self._is_included & (members.labels != account)
            neighbours = self._sort_other_voices(members.directions[account], members.similarity[account], is_other)
            neighbours = neighbours[:_MAX_NEIGHBOURS]
            rows = SEGMENT_COUNT * neighbours[:, None] + np.arange(SEGMENT_COUNT)
            conditions = {
                name: segments[name][rows.ravel()] for name in ("speech_s", "noisiness", "log_norm", "phones")
            }
            quality_measures.append(compute_quality_measures(conditions, voiceprints[account].models))
            for fold in range(_TAIL_FOLDS):
                others = np.delete(neighbours, np.s_[fold::_TAIL_FOLDS])
                for results, between, to_members in zip(scores, pairwise, to_segments, strict=True):
                    if between is not None and to_members is not None:
                        normaliser = CohortNormaliser(between[account, others], between[np.ix_(others, others)])
                        trials = to_members[rows[fold::_TAIL_FOLDS].ravel()]
                        results.append(normaliser.normalise_similarity(trials[:, account], trials[:, others]))
        score, fused_score = map(_compute_tail_mean, scores)
        return ImpostorTail(score, fused_score, np.concatenate(quality_measures).mean(0))


class NearestCohort:
    """The cohort voices nearest to one claimed voiceprint."""

    def __init__(self, cohort: Cohort, members: _Members, indices: Indices, to_claim: _Similarities) -> None:
        """`indices` has all the other voices, in descending order of similarity."""
        self._cohort, self._members = cohort, members
        self._indices = nearest = indices[:_MAX_NEIGHBOURS]
        pairs = np.ix_(nearest, nearest)
        self._normaliser = CohortNormaliser(to_claim.builtin[nearest], members.similarity[pairs])
        if to_claim.fused is not None and members.fused_similarity is not None:
            self._fused_normaliser = CohortNormaliser(to_claim.fused[nearest], members.fused_similarity[pairs])
        # The rank of the claimed voice in the neighbour lists of its own nearest neighbours. Those of a minority's
        # voice have many voices nearer than it. Unlike a density, a rank does not depend on how varied the site is.
        closest = nearest[: len(nearest) // 2]
        ranks = (members.similarity[np.ix_(closest, indices)] > to_claim.builtin[closest, None]).sum(1) - 1
        self._neighbour_rank = float(np.median(ranks)) / len(nearest)

    def add_features(self, utterance: Utterance, features: CalibrationFeatures) -> CalibrationFeatures:
        """Add the features that the cohort gives with the built-in scorers."""
        tail, to_cohort = self._cohort.impostor_tail, self._cohort.compute_similarity(utterance)[self._indices]
        return features._replace(
            normalised_score=self._normaliser.normalise_similarity(features.similarity, to_cohort),
            tail_score=tail.score,
            tail_quality_measures=tail.quality_measures,
            cohort_size=len(self._indices),
            neighbour_rank=self._neighbour_rank,
        )

    def add_fused_features(self, utterance: Utterance, features: CalibrationFeatures) -> CalibrationFeatures:
        """Add the features that the cohort gives with the encoder. `features` must have the fused similarity."""
        cohort, models = self._cohort, self._members.gallery.models
        to_cohort = cohort.compute_fused_similarity(utterance, models, cohort.compute_similarity(utterance))
        score = self._fused_normaliser.normalise_similarity(features.fused_similarity, to_cohort[self._indices])
        return features._replace(fused_normalised_score=score, fused_tail_score=cohort.impostor_tail.fused_score)


def estimate_encoder_scale(similarity: Floats, cosines: Floats) -> EncoderScale:
    """Return the scale that gives `cosines` the mean and variance of `similarity`. Both are pairwise matrices."""
    pairs = np.triu_indices(len(similarity), 1)
    slope = float(similarity[pairs].std() / (cosines[pairs].std() + 1e-6))
    return EncoderScale(slope, float(similarity[pairs].mean() - slope * cosines[pairs].mean()))


def _compare_members(fusion: Fusion, voiceprints: Mapping[str, Voiceprint]) -> _Members:
    gallery = Gallery.of(voiceprints)
    if not gallery:
        empty = np.zeros((0, 0), np.float32)
        return _Members(gallery, empty, np.zeros(0, np.intp), empty, None, None)
    models = gallery.models
    directions = np.array([direction_of(voiceprint.sketch) for voiceprint in voiceprints.values()])
    labels, similarity = label_voices(directions), fusion.compare_voiceprints(models, models)
    distinct = np.unique(labels)
    if fusion.encoder is None or len(distinct) < MIN_COHORT_SIZE:
        return _Members(gallery, directions, labels, similarity, None, None)
    cosines, pairs = models[ENCODER] @ models[ENCODER].T, np.ix_(distinct, distinct)
    scale = fusion.calibration.encoder_scale or estimate_encoder_scale(similarity[pairs], cosines[pairs])
    fused = fuse_similarity(similarity, cosines, scale, fusion.get_encoder_weight())
    return _Members(gallery, directions, labels, similarity, scale, fused)


def _compute_tail_mean(scores: Sequence[Values]) -> float:
    if not scores:
        return np.nan
    ascending = np.sort(np.hstack(scores))
    return float(ascending[-max(round(_TAIL_FRACTION * len(ascending)), 1) :].mean())
