"""Speakers as shifts of shared Gaussians' means: how speech moves them, and how well moved ones fit speech.

Shifts are `[gaussian, dimension]`, in units of each Gaussian's standard deviation.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray

from engine.asr.viterbi import Ints
from engine.frontend.features import Floats
from engine.frontend.gmm import Mixture, map_shift
from engine.jit import kernel

_PACKING_STEP = np.float32(1 / 16)


@kernel
def _ratios(gaussians: Ints, shares: Floats, residuals: Floats, shifts: Floats, speakers: Ints) -> Floats:
    ratios = np.empty((len(speakers), len(gaussians)), np.float32)
    for place, speaker in enumerate(speakers):
        for row in range(len(gaussians)):
            total = np.float32(0)
            for kept in range(gaussians.shape[1]):
                gaussian, gain = np.uint32(gaussians[row, kept]), np.float32(0)
                for d in range(residuals.shape[2]):
                    shift = shifts[speaker, gaussian, d]
                    gain += shift * (residuals[row, kept, d] - np.float32(0.5) * shift)
                total += shares[row, kept] * np.exp(min(max(gain, np.float32(-60)), np.float32(60)))
            ratios[place, row] = total
    return ratios


@dataclass(frozen=True, slots=True)
class GaussianPosteriors:
    """Observations under a speaker-independent mixture, one to a row, each with only its likeliest Gaussians."""

    gaussians: Ints
    shares: Floats
    """`p(k|x)`."""
    residuals: Floats
    """`(x - m_k) / sigma_k`."""
    log_likelihoods: Floats

    @classmethod
    def of(cls, mixtures: Mixture, frames: Floats, rows: Ints, states: Ints, kept: int) -> GaussianPosteriors:
        """Row `i` is `frames[rows[i]]` under `mixtures[states[i]]`. Gaussians are numbered through all the mixtures."""
        joint, peaks = mixtures.joint(frames)
        own = joint[states, :, rows]
        best = np.argsort(-own, 1)[:, :kept]
        shares = np.take_along_axis(own, best, 1)
        places = states[:, None], best
        residuals = (frames[rows, None] - mixtures.means[places]) / np.sqrt(mixtures.variances[places])
        gaussians = (states[:, None] * own.shape[1] + best).astype(np.int32)
        totals = np.log(own.sum(1)) + peaks[states, rows]
        return cls(gaussians, shares / shares.sum(1, keepdims=True), residuals, totals)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> GaussianPosteriors:
        return GaussianPosteriors(
            self.gaussians[rows], self.shares[rows], self.residuals[rows], self.log_likelihoods[rows]
        )

    def __len__(self) -> int:
        return len(self.gaussians)

    def ratios(self, shifts: Floats, speakers: Ints | None = None) -> Floats:
        """`P(x|speaker) / P(x) = sum_k p(k|x) exp(d_k . (r_k - d_k / 2))` as `[speaker, row]`, for shifts `d`."""
        chosen = np.arange(len(shifts), dtype=np.int32) if speakers is None else speakers
        ratios: Floats = _ratios(self.gaussians, self.shares, self.residuals, np.ascontiguousarray(shifts), chosen)
        return ratios


def adapt(evidence: Sequence[GaussianPosteriors], gaussians: int, relevance: float) -> Floats:
    """A speaker's shifts by MAP. With each row under the state that it is aligned to, this is segmental MAP."""
    counts = np.zeros(gaussians, np.float32)
    sums = np.zeros((gaussians, evidence[0].residuals.shape[2]), np.float32)
    for part in evidence:
        np.add.at(counts, part.gaussians, part.shares)
        np.add.at(sums, part.gaussians, part.shares[..., None] * part.residuals)
    return map_shift(counts, sums, relevance)


def stacked(mixtures: Sequence[Mixture]) -> Mixture:
    """One mixture for each state."""
    return Mixture(*map(np.stack, zip(*map(astuple, mixtures), strict=True)))


def packed(shifts: Floats) -> NDArray[np.int8]:
    """A cohort's shifts or whitened observations as they ship: to a sixteenth of a deviation."""
    steps: NDArray[np.int8] = np.rint(shifts / _PACKING_STEP).clip(-127, 127).astype(np.int8)
    return steps


def unpacked(steps: NDArray[np.int8]) -> Floats:
    return steps.astype(np.float32) * _PACKING_STEP
