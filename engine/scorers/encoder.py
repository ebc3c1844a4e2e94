"""A pretrained speaker encoder from WeSpeaker, 3D-Speaker or sherpa-onnx, as one more scorer."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import kaldi_native_fbank
import numpy as np
import soxr

from engine.asr.utterance import Utterance
from engine.audio import RATE
from engine.errors import InputError
from engine.frontend.features import Floats
from engine.frontend.network import onnx_session
from engine.scorers.embedding import unit
from engine.scorers.encoder_file import EncoderFile

_BANDS = 80
_SHORTEST_S, _LONGEST_S = 1, 15
_NOISE_DB = -45
"""Faint noise fills the empty band above 4 kHz, which the encoders never met in training."""
_SIGNATURE_LENGTH, _SIGNATURE_TOLERANCE = 16, 0.02


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Encoder:
    def __init__(self, path: Path) -> None:
        try:
            self._session = onnx_session(path)
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(f"{path}: cannot be loaded as an ONNX model: {str(error).splitlines()[0]}") from error
        inputs, metadata = self._session.get_inputs(), self._session.get_modelmeta().custom_metadata_map
        if len(inputs) != 1 or inputs[0].shape[2:] != [_BANDS]:
            raise InputError(f"{path}: not a WeSpeaker or 3D-Speaker encoder, which takes [batch, frames, {_BANDS}]")
        if isinstance(frames := inputs[0].shape[1], int):
            raise InputError(f"{path}: the encoder takes exactly {frames} frames; export it with a dynamic length")
        self._input = inputs[0].name
        self._rate = int(metadata.get("sample_rate", 16000))
        self._options = kaldi_native_fbank.FbankOptions()
        self._options.mel_opts.num_bins = _BANDS
        self._options.frame_opts.samp_freq = self._rate
        self._options.frame_opts.dither = 0
        wespeaker = metadata.get("framework") == "wespeaker" or self._input == "feats"
        self._options.frame_opts.window_type = "hamming" if wespeaker else "povey"
        self._noise = np.random.default_rng(0).standard_normal((_LONGEST_S + 1) * self._rate, np.float32)
        try:
            # Two lengths, since a model may declare any length and yet work with only one.
            embeddings = np.stack([self.embed_samples(self._noise[: seconds * RATE] * 1000) for seconds in (1, 2)])
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{path}: the encoder does not give one embedding for any length: {cause}") from error
        if not np.isfinite(embeddings).all():
            raise InputError(f"{path}: the encoder's output is not finite")
        self.signature: list[float] = embeddings[-1, :_SIGNATURE_LENGTH].astype(float).round(3).tolist()
        """The first values of the embedding of a fixed noise. They identify a network in any ONNX export."""

    def has_signature(self, signature: Sequence[float]) -> bool:
        return len(signature) == len(self.signature) and np.allclose(signature, self.signature, 0, _SIGNATURE_TOLERANCE)

    def embed_samples(self, samples: Floats) -> Floats:
        """Both families remove the filter banks' mean, so the scale of the samples does not matter."""
        wide = soxr.resample(np.resize(samples, max(len(samples), _SHORTEST_S * RATE)), RATE, self._rate)
        banks = kaldi_native_fbank.OnlineFbank(self._options)
        banks.accept_waveform(
            self._rate, (wide + self._noise[: len(wide)] * wide.std() * 10 ** (_NOISE_DB / 20)).tolist()
        )
        frames = np.array([banks.get_frame(index) for index in range(banks.num_frames_ready)])
        return unit(self._session.run(None, {self._input: (frames - frames.mean(0))[None]})[-1].ravel())

    def embed(self, heard: Utterance) -> Floats:
        def make() -> Floats:
            samples = heard.frames.samples[heard.counted].ravel().astype(np.float32)
            pieces = np.array_split(samples, -(-len(samples) // (_LONGEST_S * RATE)))
            return unit(np.sum([self.embed_samples(piece) for piece in pieces], 0))

        return heard.derived(self, make)


@cache
def load_encoder(path: Path) -> Encoder:
    return Encoder(path)


def is_installed(file: EncoderFile, data_directory: Path) -> bool:
    path = file.path(data_directory)
    return path.is_file() and sha256_of(path) == file.sha256


def open_encoder(file: EncoderFile, data_directory: Path) -> Encoder:
    path = file.path(data_directory)
    if not is_installed(file, data_directory):
        raise InputError(
            f"{path}: the site's encoder {file.name} is missing or damaged; restore the file or add it again"
        )
    return load_encoder(path)
