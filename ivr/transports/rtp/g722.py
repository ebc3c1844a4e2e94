"""G.722, which carries 16 kHz audio, to and from our 8 kHz. One byte stands for one of our samples, as in G.711.

The codec has a memory, so each call codes its own audio, and a prompt cannot be encoded once for all.
"""

from functools import cached_property

import av
import numpy as np
from numpy.typing import NDArray

from engine.audio import RATE, Samples
from ivr.frames import Frame

_WIDE_RATE = 2 * RATE
_TAPS = 63
_LOW_PASS = np.sinc(2 * 3800 / _WIDE_RATE * (np.arange(_TAPS) - _TAPS // 2)) * np.kaiser(_TAPS, 6)
_LOW_PASS /= _LOW_PASS.sum()


class _Filter:
    """Removes what 8 kHz cannot hold. Unlike a resampler's stream, it gives back as many samples as it was given."""

    def __init__(self) -> None:
        self._past: NDArray[np.float64] = np.zeros(_TAPS - 1)

    def __call__(self, wide: NDArray[np.float64]) -> Samples:
        signal = np.concatenate([self._past, wide])
        self._past = signal[1 - _TAPS :]
        filtered: Samples = np.convolve(signal, _LOW_PASS, "valid").clip(-32768, 32767).astype(np.int16)
        return filtered


def _set_up(context: av.AudioCodecContext) -> av.AudioCodecContext:
    context.sample_rate, context.layout, context.format = _WIDE_RATE, "mono", "s16"
    return context


class G722Decoder:
    def __init__(self) -> None:
        self._filter = _Filter()

    @cached_property
    def _context(self) -> av.AudioCodecContext:
        """Many calls offer the codec, and few use it."""
        return _set_up(av.CodecContext.create("g722", "r"))

    def __call__(self, payload: bytes) -> bytes:
        (frame,) = self._context.decode(av.Packet(payload))
        wide = np.frombuffer(bytes(frame.planes[0]), np.int16, frame.samples)
        return self._filter(wide.astype(np.float64))[::2].tobytes()


class G722Encoder:
    def __init__(self) -> None:
        self._context = _set_up(av.CodecContext.create("g722", "w"))
        self._filter = _Filter()

    def __call__(self, frame: Frame) -> bytes:
        samples = np.frombuffer(frame.pcm, np.int16)
        spread = np.zeros(2 * len(samples))
        spread[::2] = 2.0 * samples
        wide = av.AudioFrame.from_ndarray(self._filter(spread)[None], format="s16", layout="mono")
        wide.sample_rate = _WIDE_RATE
        (packet,) = self._context.encode(wide)
        return bytes(packet)
