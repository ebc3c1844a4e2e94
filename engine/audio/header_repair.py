"""Where a file's audio really starts and ends.

The decoders believe a header's length, and a recorder that stopped early leaves a wrong one. So the audio of a WAV,
AIFF or AU file is taken to run up to the metadata at the file's end, and the decoder is shown a header that says so.
"""

import io
import re
from typing import Any, BinaryIO, Literal, NamedTuple, cast

from engine.audio.blocks import NOT_AUDIO
from engine.errors import InputError

Order = Literal["little", "big"]

_CHUNKED: dict[bytes, tuple[Order, bytes]] = {
    b"RIFF": ("little", b"data"),
    b"RF64": ("little", b"data"),
    b"RIFX": ("big", b"data"),
    b"FORM": ("big", b"SSND"),
}
_MPEG_CODINGS = (0x50, 0x55)
_PLACEHOLDER_BYTES = 0x7F00_0000
"""Programs that write to a pipe cannot know the length, and put 2 or 4 GB in the header."""
_MAX_CHUNKS = 1000
_MAX_TRAILER_BYTES = 4 << 20
_MAX_PADDING_BYTES = 8192
_LAST_TAG_BYTES = 1024
_HEAD_BYTES = 32

_NAME = rb"[A-Za-z_(][\w) ]{3}"
_CHUNK = re.compile(_NAME + rb"....", re.DOTALL)
_ID3 = re.compile(rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}", re.DOTALL)
_TAG_CHUNKS = (b"LIST", b"id3 ", b"ID3 ")
# Among samples, only a well-known name or a small size is unlikely enough to be a chunk.
_METADATA = re.compile(rb"(?=LIST|id3 |ID3|TAG|APETAGEX|" + _NAME + rb"(?:..\0\0|\0\0..))", re.DOTALL)


class Extent(NamedTuple):
    stream: BinaryIO
    overstated: float = 1.0
    """The length that the header gave, over the length that is there."""
    is_mpeg: bool = False


class _Audio(NamedTuple):
    start: int
    length_field: slice
    order: Order
    is_mpeg: bool = False


class _View(io.RawIOBase):
    """A part of a file, in which the bytes at `patch_at` read as `patch`."""

    def __init__(self, stream: BinaryIO, start: int, end: int, patch_at: int = 0, patch: bytes = b"") -> None:
        self._stream, self._start, self._size, self._at = stream, start, end - start, 0
        self._patch_at, self._patch = patch_at, patch

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readinto(self, buffer: Any, /) -> int:
        if self._at >= self._size:
            return 0
        data = bytearray(_read(self._stream, self._start + self._at, min(len(buffer), self._size - self._at)))
        for place, byte in enumerate(self._patch, self._patch_at - self._at):
            if 0 <= place < len(data):
                data[place] = byte
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def after_tags(stream: BinaryIO) -> BinaryIO:
    """The file without the tags that a music program may put before any format."""
    start = 0
    for _ in range(_MAX_CHUNKS):
        if not (length := _tag_bytes(_read(stream, start, _HEAD_BYTES))):
            break
        start += length
    if not start:
        return stream
    padding = _read(stream, start, _MAX_PADDING_BYTES)
    # An MP4 file's own first bytes are zeros.
    start += 0 if padding[4:8] == b"ftyp" else len(padding) - len(padding.lstrip(b"\0"))
    return cast(BinaryIO, _View(stream, start, max(start, stream.seek(0, io.SEEK_END))))


def true_extent(stream: BinaryIO) -> Extent:
    """The file with a header that gives the length of the audio that is there."""
    size = stream.seek(0, io.SEEK_END)
    if not (audio := _find_audio(stream, size)):
        return Extent(stream)
    field, width = audio.length_field.start, audio.length_field.stop - audio.length_field.start
    stated = int.from_bytes(_read(stream, field, width), audio.order)
    if _is_end_of_audio(stream, audio, stated, size):
        return Extent(stream, is_mpeg=audio.is_mpeg)
    held = _start_of_trailer(stream, audio, size) - audio.start
    if held >= 1 << 8 * width:
        raise InputError("it holds more than the 4 GB that its header can state; export it as RF64 or FLAC")
    mended = _View(stream, 0, audio.start + held, field, held.to_bytes(width, audio.order))
    overstated = stated / held if 0 < held < stated < _PLACEHOLDER_BYTES else 1.0
    return Extent(cast(BinaryIO, mended), overstated, audio.is_mpeg)


def _read(stream: BinaryIO, at: int, count: int) -> bytes:
    stream.seek(at)
    return stream.read(count)


def _find_audio(stream: BinaryIO, size: int) -> _Audio | None:
    head = _read(stream, 0, 12)
    if head.startswith(b".snd") and 24 <= (start := int.from_bytes(head[4:8])) <= size:
        return _Audio(start, slice(8, 12), "big")
    if head[:4] not in _CHUNKED:
        return None
    order, audio_name = _CHUNKED[head[:4]]
    at, long_field, is_mpeg = 12, None, False
    for _ in range(_MAX_CHUNKS):
        if len(chunk := _read(stream, at, 10)) < 8:
            break
        if chunk.startswith(audio_name):
            return _Audio(at + 8, long_field or slice(at + 4, at + 8), order, is_mpeg)
        if chunk.startswith(b"ds64"):
            long_field = slice(at + 16, at + 24)
        elif chunk.startswith(b"fmt "):
            is_mpeg = int.from_bytes(chunk[8:], order) in _MPEG_CODINGS
        length = int.from_bytes(chunk[4:8], order)
        at = _past_padding(stream, at + 8 + length, length)
    raise InputError(NOT_AUDIO)


def _past_padding(stream: BinaryIO, end: int, length: int) -> int:
    """A chunk of odd length should be followed by one more byte, which some programs leave out."""
    return end + 1 if length % 2 and not _read(stream, end, 1).isalpha() else end


def _tag_bytes(head: bytes) -> int:
    """The length of the ID3v2 or APE tag that starts with `head`, or 0."""
    if _ID3.match(head):
        return (20 if head[5] & 0x10 else 10) + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
    if head.startswith(b"APETAGEX"):
        return _HEAD_BYTES + int.from_bytes(head[12:16], "little")
    return 0


def _metadata_bytes(head: bytes, order: Order, left: int) -> int:
    """The length of the tag or chunk that starts with `head`, `left` bytes before the file's end, or 0."""
    if head.startswith(b"TAG") and left == 128:
        return left
    return _tag_bytes(head) or (8 + int.from_bytes(head[4:8], order) if _CHUNK.match(head) else 0)


def _is_end_of_audio(stream: BinaryIO, audio: _Audio, stated: int, size: int) -> bool:
    """Whether nothing but metadata and padding follows the stated length."""
    if audio.start + stated >= size:
        # A length that was worked out from the file's size may count a closing tag.
        last = _read(stream, max(audio.start, size - _LAST_TAG_BYTES), _LAST_TAG_BYTES)
        return audio.start + stated == size and not any(name in last for name in _TAG_CHUNKS)
    at = end = _past_padding(stream, audio.start + stated, stated)
    for _ in range(_MAX_CHUNKS):
        head = _read(stream, at, _HEAD_BYTES)
        length = _metadata_bytes(head, audio.order, size - at)
        if head[:4] in (*_CHUNKED, b"data", b"SSND") and size - at > _MAX_PADDING_BYTES:
            raise InputError("it holds several recordings, one after another; export them as one")
        if not length or (at + length > size and not head.startswith(_TAG_CHUNKS)):
            break
        at = _past_padding(stream, at + length, length)
    if size - at > _MAX_PADDING_BYTES:
        if at > end:
            raise InputError("more follows its closing metadata, and may be audio; export it again")
        return False
    if at > end or at == size:
        return True
    # Zeros are padding, unless they are the end of a tag.
    return not any(_read(stream, at, _MAX_PADDING_BYTES)) and _start_of_trailer(stream, audio, size) >= at


def _start_of_trailer(stream: BinaryIO, audio: _Audio, size: int) -> int:
    """The earliest place from which tags and chunks follow one another exactly to the file's end."""
    base = max(audio.start, size - _MAX_TRAILER_BYTES)
    tail = _read(stream, base, size - base)
    starts = {len(tail)}
    for at in reversed([match.start() for match in _METADATA.finditer(tail)]):
        length = _metadata_bytes(tail[at : at + _HEAD_BYTES], audio.order, len(tail) - at)
        if length and not starts.isdisjoint((at + length, at + length + length % 2)):
            starts.add(at)
    return base + min(starts)
