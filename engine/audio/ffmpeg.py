"""Decoding by FFmpeg, which is told the container and may open nothing else."""

from collections.abc import Generator, Iterator
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from engine.audio.blocks import BLOCK_SAMPLES, NOT_AUDIO, Block, Floats, check_whole
from engine.errors import InputError

_NO_OTHER_FILES = {"protocol_whitelist": "none"}
_WARM_UP_S = 1.0
_AMR_FRAMES = {
    "amrnb": (8000, (13, 14, 16, 18, 20, 21, 27, 32)),
    "amrwb": (16000, (18, 24, 33, 37, 41, 47, 51, 59, 61)),
}
"""The rate, and the bytes in each type of speech frame (RFC 4867). The next type describes a pause's noise."""
_AMR_NOISE_BYTES = 6
_AMR_FRAMES_PER_S = 50


def blocks_of(
    stream: BinaryIO, container_format: str, start_s: float, end_s: float, overstated: float = 1.0
) -> Generator[Block]:
    stream.seek(0)
    try:
        with av.open(stream, "r", format=container_format, container_options=_NO_OTHER_FILES) as container:
            track = _Track(container, container_format)
            for block in _joined(track.blocks(start_s)):
                yield block
                if block.position + len(block.samples) >= end_s * block.rate:
                    return
    except InputError:
        raise
    except av.FFmpegError, ValueError:
        raise InputError(NOT_AUDIO) from None
    check_whole(track.reached_s, max(track.length_s, track.reached_s * overstated))


class _Track:
    def __init__(self, container: InputContainer, container_format: str) -> None:
        if len(container.streams.audio) != 1:
            raise InputError(f"it has {len(container.streams.audio)} audio tracks; export the one to use")
        self._container, self._stream = container, container.streams.audio[0]
        if not self._stream.codec_context:
            raise InputError("its audio is in a coding that cannot be read; export it as 16-bit WAV")
        self._unit_s = float(self._stream.time_base or 0)
        self._converters: dict[tuple[str, str, int], av.AudioResampler] = {}
        self.reached_s, self.length_s = -_WARM_UP_S, 0.0
        # The length of any other is FFmpeg's guess. Only an MP3 with an index has a start time.
        if container_format in ("mov", "webm", "ogg", "flac") or (
            container_format == "mp3" and self._stream.start_time
        ):
            whole_s = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0
            self.length_s = (self._stream.duration or 0) * self._unit_s or whole_s

    def blocks(self, start_s: float) -> Iterator[Block]:
        """One for each decoded frame, from a little before `start_s`."""
        position, broken = None, False
        for packet in self._container.demux(self._stream):
            # Only the last packet may be broken: that is where a recorder stopped.
            if broken and packet.size:
                raise InputError(NOT_AUDIO)
            # Times start again in each link of a chained Ogg file.
            stamped_s = ((packet.pts or 0) - (self._stream.start_time or 0)) * self._unit_s
            begins_s = max(stamped_s, self.reached_s)
            self.reached_s = begins_s + (packet.duration or 0) * self._unit_s
            if packet.size and self.reached_s < start_s - _WARM_UP_S:
                continue
            try:
                for samples, rate in self._decoded(packet):
                    if position is None:
                        position = round(begins_s * rate) if start_s > _WARM_UP_S else 0
                    yield Block(samples, position, rate, self.length_s)
                    position += len(samples)
            except av.InvalidDataError:
                broken = True
        if broken and position is None:
            raise InputError(NOT_AUDIO)

    def _decoded(self, packet: av.Packet[av.AudioStream]) -> Iterator[tuple[Floats, int]]:
        codec = self._stream.codec_context
        if codec.name not in _AMR_FRAMES:
            yield from self._as_floats(packet.decode())
            return
        # Phones send no speech frames in a pause, and FFmpeg's decoder refuses the frames that stand for one.
        rate, speech_bytes = _AMR_FRAMES[codec.name]
        data, at = bytes(packet), 0
        while at < len(data):
            kind = data[at] >> 3 & 15
            if kind < len(speech_bytes):
                yield from self._as_floats(codec.decode(av.Packet(data[at : at + speech_bytes[kind]])))
                at += speech_bytes[kind]
            else:
                yield np.zeros((rate // _AMR_FRAMES_PER_S, 1), np.float32), rate
                at += _AMR_NOISE_BYTES if kind == len(speech_bytes) else 1

    def _as_floats(self, frames: list[av.AudioFrame]) -> Iterator[tuple[Floats, int]]:
        for frame in frames:
            form = (frame.format.name, frame.layout.name, frame.rate)
            if form not in self._converters:
                self._converters[form] = av.AudioResampler(format="flt")
            for floats in self._converters[form].resample(frame):
                yield np.asarray(floats.to_ndarray(), np.float32).reshape(-1, floats.layout.nb_channels), floats.rate


def _joined(blocks: Iterator[Block]) -> Iterator[Block]:
    """A codec's frames are so short that checking and resampling each would cost more than decoding it."""
    run: list[Block] = []
    for block in blocks:
        if run and (
            (block.rate, block.samples.shape[1]) != (run[0].rate, run[0].samples.shape[1])
            or (block.position - run[0].position) * block.samples.shape[1] >= BLOCK_SAMPLES
        ):
            yield _as_one(run)
            run = []
        run.append(block)
    if run:
        yield _as_one(run)


def _as_one(run: list[Block]) -> Block:
    return run[0]._replace(samples=np.concatenate([block.samples for block in run]))
