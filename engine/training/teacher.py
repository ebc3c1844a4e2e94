"""The teacher: Espressif's x-vector network, read from its publisher's file. Only its outputs reach our network."""

import hashlib
import struct
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from engine.errors import InputError
from engine.frontend.features import BIN_HZ

SHA256 = "fbd48ce8e110a23a0dd91d935a082f04a84958c9c58653b567cca19e0d296242"
FEATURES = 800
REACH = 7
"""A frame of the teacher depends on this many 10 ms frames to each side."""
_DILATIONS = (1, 2, 3, 1, 1)
_BANDS, _TOP_HZ = 80, 8000
_TYPES = {1: "f4", 2: "u1", 3: "i1", 5: "i2", 6: "i4", 7: "i8"}


class _Table:
    """A FlatBuffers table. The fields' numbers are those of esp-dl's `espdl.fbs`."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self.data = data
        self.at = pointer + self.read("<I", pointer)

    def read(self, form: str, at: int) -> int:
        return int(struct.unpack_from(form, self.data, at)[0])

    def place(self, field: int) -> int:
        index = self.at - self.read("<i", self.at)
        return self.at + self.read("<H", index + 4 + 2 * field)

    def span(self, field: int) -> tuple[int, int]:
        """Where a vector's items begin, and how many there are."""
        at = self.place(field) + self.read("<I", self.place(field))
        return at + 4, self.read("<I", at)

    def text(self, field: int) -> str:
        at, count = self.span(field)
        return self.data[at : at + count].decode()

    def numbers(self, field: int) -> NDArray[np.int64]:
        at, count = self.span(field)
        return np.frombuffer(self.data, "<i8", count, at)

    def tables(self, field: int) -> list[_Table]:
        at, count = self.span(field)
        return [_Table(self.data, at + 4 * place) for place in range(count)]

    def texts(self, field: int) -> list[str]:
        return [self.data[t.at + 4 : t.at + 4 + t.read("<I", t.at)].decode() for t in self.tables(field)]


def _stored(tensor: _Table) -> NDArray[Any]:
    kind = _TYPES[tensor.read("<i", tensor.place(1))]
    return np.frombuffer(tensor.data, kind, int(tensor.numbers(0).prod()), tensor.span(8)[0])


def read_layers(path: Path) -> list[tuple[Tensor, Tensor]]:
    """Each layer's weights as `[output, tap and input]`, and its bias."""
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != SHA256:
        raise InputError(f"{path} is not the teacher that the model card names: its SHA-256 differs")
    root = _Table(data[16:], 0)
    graph = _Table(root.data, root.place(7))
    tensors = {tensor.text(6): tensor for tensor in graph.tables(2)}
    layers = []
    for node in graph.tables(0):
        if node.text(3) in ("Conv", "Gemm"):
            weights, bias = (tensors[name] for name in node.texts(0)[1:3])
            outputs = weights.numbers(0)[-1]
            block = 8 if "/8" in weights.text(7) else 16  # outputs are interleaved for the chip's vector unit
            matrix = _stored(weights).reshape(outputs // block, -1, block).transpose(0, 2, 1).reshape(outputs, -1)
            matrix, offsets = matrix * 2.0 ** weights.numbers(13)[:, None], _stored(bias) * 2.0 ** bias.numbers(13)
            layers.append((torch.tensor(matrix).float(), torch.tensor(offsets).float()))
    return layers


class Teacher:
    def __init__(self, layers: list[tuple[Tensor, Tensor]]) -> None:
        self._layers = layers
        edges = np.linspace(np.log1p(20 / 700), np.log1p(_TOP_HZ / 700), _BANDS + 2)
        all_hz = np.arange(0, _TOP_HZ + 1, BIN_HZ[1])
        filters = np.array([np.interp(np.log1p(all_hz / 700), edges[b : b + 3], [0, 1, 0]) for b in range(_BANDS)])
        filters *= np.abs(1 - 0.97 * np.exp(-1j * np.pi * all_hz / _TOP_HZ)) ** 2  # pre-emphasis
        self._filters = torch.tensor(filters.T[: len(BIN_HZ)]).float()
        self._floor = torch.tensor(1e-5 * filters.sum(1)).float()

    def __call__(self, power: Tensor, precision: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
        """From power `[batch, frame, bin]`: features for all but `REACH` frames at each end, and an embedding."""
        bands = (power @ self._filters / power.mean((1, 2), keepdim=True) + self._floor).log()
        frames = (bands - bands.mean(1, keepdim=True)).to(precision)
        for (weights, bias), dilation in zip(self._layers, _DILATIONS, strict=False):
            taps = weights.shape[1] // frames.shape[2]
            if taps > 1:
                count = frames.shape[1] - dilation * (taps - 1)
                frames = torch.cat([frames[:, tap * dilation :][:, :count] for tap in range(taps)], 2)
            frames = nn.functional.linear(frames, weights.to(precision), bias.to(precision)).relu_()
        mean, square = (powers.sum(1).float() / frames.shape[1] for powers in (frames, frames.square()))
        pooled = torch.cat([mean, (square - mean.square()).clamp(min=1e-6).sqrt()], 1)
        return frames, nn.functional.linear(nn.functional.linear(pooled, *self._layers[5]).relu(), *self._layers[6])
