"""Gaussian mixtures with diagonal covariances, and the MAP adaptation of their means."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.frontend.features import Floats
from engine.jit import kernel

_LEAST_LOG = np.float32(-50)
"""This keeps out denormal numbers, which are slow."""


@dataclass(frozen=True)
class Mixture:
    """`weights[component]`, `means[component, dimension]`; with a leading axis, one mixture for each HMM state."""

    weights: Floats
    means: Floats
    variances: Floats

    def __getitem__(self, state: int) -> Mixture:
        return Mixture(self.weights[state], self.means[state], self.variances[state])

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        precisions = 1 / self.variances
        factors = np.concatenate([self.means * precisions, -precisions / 2], -1)
        offsets = np.log(self.weights) - (np.log(2 * np.pi * self.variances) + self.means**2 * precisions).sum(-1) / 2
        return factors.reshape(-1, factors.shape[-1]).astype(np.float32), np.atleast_2d(offsets).astype(np.float32)

    def joint(self, frames: Floats) -> tuple[Floats, Floats]:
        """`w N(x; m, v)` as `[..., component, frame]`, divided by each frame's largest, and the log of that."""
        factors, offsets = self._terms
        joint = (factors @ np.hstack([frames, frames**2]).T).reshape(*offsets.shape, len(frames))
        peaks = _below_peaks(joint, offsets).reshape(*self.weights.shape[:-1], len(frames))
        return np.exp(joint, out=joint).reshape(*self.weights.shape, len(frames)), peaks

    def log_likelihoods(self, frames: Floats) -> Floats:
        """`log sum_k w_k N(x; m_k, v_k)` for each frame: `[frame]`, or `[frame, state]`."""
        joint, peak = self.joint(frames)
        totals: Floats = (np.log(joint.sum(-2)) + peak).T
        return totals

    def statistics(self, frames: Floats) -> tuple[Floats, Floats]:
        """Each component's share `n_k` of the frames, and their sum about its mean, `sum_t p(k|x_t) (x_t - m_k)`."""
        joint, _ = self.joint(frames)
        shares = np.column_stack([np.ones(len(frames), frames.dtype), frames])
        shares /= joint.sum(0)[:, None]
        totals = joint @ shares
        return totals[:, 0], totals[:, 1:] - totals[:, :1] * self.means


@kernel
def _below_peaks(logs: Floats, offsets: Floats) -> Floats:
    """Add the offsets to `logs[mixture, component, frame]`, and take away each frame's largest, which is returned."""
    mixtures, components, frames = logs.shape
    peaks = np.full((mixtures, frames), -np.inf, logs.dtype)
    for mixture in range(mixtures):
        peak = peaks[mixture]
        for component in range(components):
            row, offset = logs[mixture, component], offsets[mixture, component]
            for frame in range(frames):
                peak[frame] = max(peak[frame], row[frame] + offset)
        for component in range(components):
            row, offset = logs[mixture, component], offsets[mixture, component]
            for frame in range(frames):
                row[frame] = max(row[frame] + offset - peak[frame], _LEAST_LOG)
    return peaks


def map_shift(counts: Floats, sums: Floats, relevance: float) -> Floats:
    """How far MAP moves each mean: `sum_t p(k|x_t) (x_t - m_k) / (n_k + r)` (Gauvain and Lee, 1994)."""
    shifts: Floats = sums / (counts[..., None] + relevance)
    return shifts
