"""How loud some samples are."""

import numpy as np

from engine.audio import Samples
from engine.frontend.features import Floats
from engine.jit import kernel

_NEAR_PEAK = 0.96


@kernel
def powers(frames: Samples) -> Floats:
    """Each row's mean square, plus one so that silence has a level."""
    means = np.empty(len(frames), np.float32)
    for frame in range(len(frames)):
        row, total = frames[frame], np.float32(0)
        for place in range(len(row)):
            total += np.float32(row[place]) * np.float32(row[place])
        means[frame] = total / len(row) + 1
    return means


@kernel
def share_at_peak(samples: Samples) -> float:
    peak = count = 0
    for place in range(len(samples)):
        peak = max(peak, abs(int(samples[place])))
    least = int(np.ceil(_NEAR_PEAK * peak))
    for place in range(len(samples)):
        count += abs(int(samples[place])) >= least
    return count / len(samples)
