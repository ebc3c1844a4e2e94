"""The network as a stream: samples in; phone posteriors and voice features out, 50 frames a second."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from engine.audio import RATE, Samples
from engine.frontend.features import BANDS, HOP, SETTLING, WINDOW, CausalMean, Floats, log_mel, spectra
from engine.jit import kernel
from engine.models import MODELS

STEP = 2 * HOP
"""Samples in one frame of the network."""
DELAY = 4
"""The network describes a frame this many frames after it, having heard what follows."""
FLUSH = np.zeros(DELAY * STEP + WINDOW - HOP, np.int16)
"""Silence that brings out the last frames."""
_PASS_SAMPLES = 10 * RATE


def onnx_session(model: Path) -> onnxruntime.InferenceSession:
    """One thread and no arena: a core serves many calls, and one long upload must not keep its memory."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True, slots=True)
class Frames:
    """What is known of each 20 ms. `samples` and `bands` have a row for each frame too."""

    samples: Samples
    bands: Floats
    log_posteriors: Floats
    voice: Floats
    weights: Floats


class Summary(NamedTuple):
    """What the network makes of a stretch of speech as a whole."""

    taught: Floats
    """The speaker embedding that follows the teacher's. It holds best from one day to another."""
    labelled: Floats
    """The speaker embedding that was learnt from who spoke. It holds best in noise."""
    faults: Floats
    """The log odds that the speech came from across a room, and that it was heavily compressed."""


class Stream:
    """One answer on its way through the network.

    The first two seconds share one mean spectrum, so until there are that many the stream starts afresh with each
    chunk. What it gives then depends on the audio so far, and not on how that was cut.
    """

    def __init__(self, memory: list[Floats], no_outputs: Sequence[Floats]) -> None:
        self._empty = memory, no_outputs
        self._unread = np.zeros(0, np.int16)
        self._settled = False
        self._start()

    def _start(self) -> None:
        self.memory, no_outputs = self._empty
        self._mean = CausalMean()
        self._chunks: list[tuple[NDArray[Any], ...]] = []
        self.add(self._unread[:0], np.zeros((0, BANDS), np.float32), *no_outputs)

    def take(self, samples: Samples) -> tuple[Samples, Floats, Floats]:
        """The samples, bands and causal means of the frames that `samples` completes."""
        joined = np.concatenate([self._unread, samples])
        used = max(len(joined) - (WINDOW - HOP), 0) // STEP * STEP
        if not self._settled:
            self._start()
            self._settled = used >= SETTLING * HOP
        self._unread = joined[used:] if self._settled else joined
        bands = log_mel(spectra(joined[: used + WINDOW - HOP]))
        return joined[:used], bands, self._mean.follow(bands)

    def add(self, samples: Samples, bands: Floats, log_posteriors: Floats, voice: Floats, weights: Floats) -> None:
        rows = samples.reshape(-1, STEP), bands.reshape(-1, 2, BANDS)
        self._chunks = [*(chunk for chunk in self._chunks if len(chunk[0])), (*rows, log_posteriors, voice, weights)]

    def frames(self) -> Frames:
        """Everything so far, with the delay taken out."""
        chunks = self._chunks
        whole = chunks[0] if len(chunks) == 1 else tuple(np.concatenate(parts) for parts in zip(*chunks, strict=True))
        self._chunks = [whole]
        samples, bands, *outputs = whole
        return Frames(samples[:-DELAY], bands[:-DELAY], *(output[DELAY:] for output in outputs))


class StreamingNetwork:
    def __init__(self, folder: Path) -> None:
        self._session = onnx_session(folder / "network.onnx")
        inputs = self._session.get_inputs()
        self._names = [item.name for item in inputs]
        self._silence = [np.zeros([1, *item.shape[1:]], np.float32) for item in inputs[2:]]
        with np.load(folder / "network.npz") as arrays:
            self._projection, self._offset = arrays["projection"], arrays["offset"]
            self.log_priors, self.usual_sounds = arrays["log_priors"], arrays["usual_sounds"]
            self._parts = list(starmap(slice, pairwise([0, *arrays["sizes"].cumsum()])))
        features = self._projection.shape[1] // 2
        self._no_outputs = [np.zeros(shape, np.float32) for shape in ((0, len(self.log_priors)), (0, features), 0)]

    def stream(self) -> Stream:
        return Stream(self._silence, self._no_outputs)

    def advance(self, stream: Stream, samples: Samples) -> None:
        for start in range(0, len(samples), _PASS_SAMPLES):
            used, bands, means = stream.take(samples[start : start + _PASS_SAMPLES])
            if len(used):
                inputs = dict(zip(self._names, [bands[None], means[None], *stream.memory], strict=True))
                log_posteriors, voice, weights, *stream.memory = self._session.run(None, inputs)
                stream.add(used, bands, log_posteriors[0], voice[0], weights[0])

    def summarise(self, voice: Floats, weights: Floats) -> Summary:
        """The projection of the voice features' weighted mean and deviation."""
        projected = self._projection @ _pooled(voice, weights).ravel() + self._offset
        return Summary(*(projected[part] for part in self._parts))

    def pulls(self, voice: Floats, weights: Floats) -> Floats:
        """For each frame, which way more of it would move the two embeddings, side by side. This overwrites `voice`."""
        mean, deviation = _pooled(voice, weights)
        by_mean, by_deviation = np.hsplit(self._projection[: self._parts[1].stop], 2)
        voice -= mean
        pulls: Floats = voice @ by_mean.T
        pulls += np.square(voice, out=voice) @ (by_deviation / (2 * deviation)).T - by_deviation @ deviation / 2
        return pulls


@kernel
def _pooled(voice: Floats, weights: Floats) -> Floats:
    """The weighted mean and deviation, as two rows."""
    pooled, total = np.zeros((2, voice.shape[1]), np.float32), weights.sum()
    mean, spread = pooled[0], pooled[1]
    for frame in range(len(voice)):
        row, share = voice[frame], np.float32(weights[frame] / total)
        for feature in range(len(row) if share else 0):
            mean[feature] += share * row[feature]
            spread[feature] += share * row[feature] * row[feature]
    for feature in range(len(mean)):
        spread[feature] = np.sqrt(max(spread[feature] - mean[feature] ** 2, 1e-4))
    return pooled


@cache
def network(folder: Path = MODELS) -> StreamingNetwork:
    return StreamingNetwork(folder)
