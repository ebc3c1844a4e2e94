"""Audio files as blocks of samples.

libsndfile reads the plain formats, since it is quick and seeks exactly. FFmpeg reads the others, and what libsndfile
cannot open.
"""

import re
from collections.abc import Generator
from typing import BinaryIO

import soundfile

from engine.audio import ffmpeg, ogg
from engine.audio.blocks import BLOCK_SAMPLES, CUT_OFF, NOT_AUDIO, Block, check_whole
from engine.audio.header_repair import after_tags, true_extent
from engine.errors import InputError

HEADERLESS = {
    **dict.fromkeys((".ulaw", ".ul", ".mu", ".pcmu"), ("ULAW", 8000)),
    **dict.fromkeys((".alaw", ".al", ".pcma"), ("ALAW", 8000)),
    **dict.fromkeys((".sln", ".slin"), ("PCM_16", 8000)),
    **{f".sln{khz}": ("PCM_16", khz * 1000) for khz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": ("PCM_16", 44_100),
    ".gsm": ("GSM610", 8000),
    ".vox": ("VOX_ADPCM", 8000),
}
"""A PBX's files have no header: the name's ending gives the coding and the rate."""

_SIGNATURES = {
    "wav": rb"R(?:IFF|IFX|F64)....WAVE",
    "flac": rb"fLaC",
    "aiff": rb"FORM....AIF",
    "caf": rb"caff",
    "ogg": rb"OggS",
    "amr": rb"#!AMR(?:-WB)?\n",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "mov": rb"....(?:ftyp|moov|mdat|wide)",
    "webm": rb"\x1aE\xdf\xa3",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "mp3": rb"\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]",
}
"""FFmpeg's names for the containers that it may read. It may not guess: some formats open other files and URLs."""
_CONTAINERS = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()), re.DOTALL
)
_PLAIN = (None, "wav", "flac", "aiff", "caf")
_UNKNOWN_LENGTH = 1 << 62


def blocks_of(stream: BinaryIO, suffix: str, start_s: float, end_s: float) -> Generator[Block]:
    """Blocks that cover the span, and may reach beyond it."""
    if not (magic := _magic(stream)):
        raise InputError("the file is empty")
    if not magic.startswith(b"RIFF"):
        if suffix in HEADERLESS:
            subtype, rate = HEADERLESS[suffix]
            raw = soundfile.SoundFile(stream, format="RAW", subtype=subtype, samplerate=rate, channels=1)
            return _by_libsndfile(raw, start_s, end_s)
        if suffix == ".g722":
            return ffmpeg.blocks_of(stream, "g722", start_s, end_s)
    if suffix == ".raw":
        raise InputError("a .raw file does not say how it is coded; name it .ulaw, .alaw, .sln or .sln16")
    stream, overstated, is_mpeg = true_extent(after_tags(stream))
    known = _CONTAINERS.match(_magic(stream))
    container = known.lastgroup if known else "mp3" if magic.startswith(b"ID3") else None
    # libsndfile quietly stops early in an MP3 with no index, and at Ogg's first end flag.
    plain = ogg.is_tidy(stream) if container == "ogg" else container in _PLAIN and not is_mpeg
    if plain and (sound := _opened(stream)):
        return _by_libsndfile(sound, start_s, end_s, overstated)
    if container is None:
        raise InputError(NOT_AUDIO)
    return ffmpeg.blocks_of(stream, container, start_s, end_s, overstated)


def _magic(stream: BinaryIO) -> bytes:
    stream.seek(0)
    magic = stream.read(12)
    stream.seek(0)
    return magic


def _opened(stream: BinaryIO) -> soundfile.SoundFile | None:
    """None if libsndfile does not know the coding, or the length, as of FLAC that was written to a pipe."""
    stream.seek(0)
    try:
        sound = soundfile.SoundFile(stream)
    except soundfile.LibsndfileError:
        return None
    if sound.frames < _UNKNOWN_LENGTH:
        return sound
    sound.close()
    return None


def _by_libsndfile(
    sound: soundfile.SoundFile, start_s: float, end_s: float, overstated: float = 1.0
) -> Generator[Block]:
    try:
        with sound:
            rate, length_s = sound.samplerate, sound.frames / sound.samplerate
            check_whole(length_s, length_s * overstated)
            first, last = (round(min(time_s * rate, sound.frames)) for time_s in (start_s, end_s))
            # GSM and ADPCM can only be decoded from the beginning.
            position = sound.seek(first) if first and sound.seekable() else 0
            while position < last:
                samples = sound.read(min(BLOCK_SAMPLES, last - position), dtype="float32", always_2d=True)
                if not len(samples):
                    raise InputError(CUT_OFF)
                yield Block(samples, position, rate, length_s)
                position += len(samples)
    except soundfile.LibsndfileError:
        raise InputError(NOT_AUDIO) from None
