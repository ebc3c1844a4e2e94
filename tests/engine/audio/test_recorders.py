"""Files as phones and call recorders leave them."""

import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.audio import RATE, ffmpeg, ogg, read_audio
from engine.errors import InputError
from tests.engine.audio.test_audio import CALLER, assert_same_sound, by_ffmpeg, encoded, needs_ffmpeg, refusal


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


INFO = chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"a call to the bank " * 11))
ID3 = b"ID3\x03\x00\x00\x00\x00\x02\x00" + b"TIT2\x00\x00\x00\x05\x00\x00\x00call".ljust(256, b"\0")
TRAILERS = {
    "none": b"",
    "list": INFO,
    "several": chunk(b"nICE", b"odd") + INFO + chunk(b"id3 ", ID3),
    "id3v1": b"TAG" + b"a call".ljust(125),
    "id3v2": ID3,
}


def restated(file, length):
    """The WAV file with another length in its header."""
    at = file.index(b"data") + 4
    riff = struct.pack("<I", min(length + at - 4, 2**32 - 1))
    return file[:4] + riff + file[8:at] + struct.pack("<I", length) + file[at + 4 :]


@pytest.mark.parametrize("trailer", TRAILERS.values(), ids=TRAILERS)
@pytest.mark.parametrize("subtype", ["PCM_16", "ULAW", "GSM610"])
def test_a_wav_gives_all_its_audio_and_no_metadata_whatever_length_it_states(subtype, trailer):
    file = encoded(CALLER, subtype=subtype)
    whole, length = read_audio(file), len(file) - file.index(b"data") - 8
    for stated in (length, 0, 1, length // 3, length - 2, length + 1, length + 44, length + 1000, 2**31, 2**32 - 1):
        assert np.array_equal(read_audio(restated(file, stated) + trailer), whole), stated
    assert np.array_equal(read_audio(restated(file, length + len(INFO)) + INFO), whole)
    assert np.array_equal(read_audio(restated(file, 0) + trailer, start_s=3), whole[3 * RATE :])


@pytest.mark.parametrize("trailer", [INFO[:-50], INFO + b"junk", bytes(512)], ids=["cut", "junk", "padding"])
def test_an_untidy_end_after_a_true_length_is_not_audio(trailer):
    assert np.array_equal(read_audio(encoded(CALLER) + trailer), CALLER)


@pytest.mark.parametrize("stated", [0, 20_000])
@pytest.mark.parametrize(
    ("container", "mark", "skip", "form"),
    [("AIFF", b"SSND", 4, ">I"), ("AU", b".snd", 8, ">I"), ("RF64", b"ds64", 16, "<Q")],
)
def test_other_plain_formats_are_not_cut_to_a_wrong_length(container, mark, skip, form, stated):
    file = bytearray(encoded(CALLER, container=container))
    struct.pack_into(form, file, file.index(mark) + skip, stated)
    assert np.array_equal(read_audio(bytes(file)), CALLER)


def test_audio_that_follows_a_whole_wav_is_not_silently_left_out():
    assert "several recordings" in refusal(encoded(CALLER) * 2)
    assert "may be audio" in refusal(encoded(CALLER) + INFO + CALLER.tobytes())


def test_the_limit_on_length_holds_when_the_header_states_none(tmp_path):
    with (tmp_path / "day.wav").open("wb") as file:
        file.write(restated(encoded(CALLER), 0))
        file.truncate(24 * 3600 * RATE * 2)
    assert "limit of 60 minutes" in refusal(tmp_path / "day.wav")


@pytest.mark.parametrize(
    "form", [("WAV", "PCM_16"), ("FLAC", "PCM_16"), ("OGG", "VORBIS"), ("MP3", "MPEG_LAYER_III")], ids=str
)
def test_tags_before_the_audio_are_passed_over(form):
    file = encoded(CALLER, RATE, *form)
    for tags in (ID3, ID3 * 2, ID3 + bytes(100)):
        assert np.array_equal(read_audio(tags + file), read_audio(file))


def ogg_pages(file):
    return [bytearray(b"OggS" + page) for page in file.split(b"OggS")[1:]]


@pytest.mark.parametrize("subtype", ["OPUS", "VORBIS"])
@pytest.mark.parametrize("flagged", [(), (-2, -1), (2,), (-1,)], ids=["none", "two", "early", "one"])
def test_ogg_is_read_to_its_end_whatever_its_end_flags(subtype, flagged):
    pages = ogg_pages(encoded(CALLER, 16000, "OGG", subtype))
    for page in pages:
        page[5] = page[5] & ~4 | 4 * any(page is pages[place] for place in flagged)
        page[22:26] = bytes(4)
        page[22:26] = struct.pack("<I", ogg._checksum(page))
    for trailer in (b"", TRAILERS["id3v1"]):
        heard = read_audio(b"".join(pages) + trailer)
        assert abs(len(heard) - len(CALLER)) < 400
        assert_same_sound(heard[-RATE // 2 :], CALLER[-RATE // 2 :], lag_samples=200)


@pytest.mark.parametrize("subtype", ["OPUS", "VORBIS"])
def test_every_link_of_a_chained_ogg_is_read(subtype):
    file = encoded(CALLER, 16000, "OGG", subtype) + encoded(CALLER[::-1], 16000, "OGG", subtype)
    assert_same_sound(read_audio(file)[: len(CALLER)], CALLER)
    assert_same_sound(read_audio(file, start_s=6), CALLER[::-1][2 * RATE :], lag_samples=400)


@pytest.mark.parametrize("place", [0, 100])
def test_a_damaged_ogg_page_is_not_silently_left_out(place):
    pages = ogg_pages(encoded(CALLER, 16000, "OGG", "OPUS"))
    pages[3][place] ^= 1
    assert "damaged" in refusal(b"".join(pages))


@needs_ffmpeg
@pytest.mark.parametrize(
    "arguments",
    [
        "a.aac",
        "a.3gp -c:a aac",
        pytest.param("a.m4a -metadata title=caf\udce9", id="a tag in Latin-1"),
        "a.wma -b:a 32k",
        "a.caf -c:a alac",
        "a.g722 -ar 16000",
        "a.wav -c:a g722 -ar 16000",
        "a.wav -c:a g726 -b:a 32k",
        "a.wav -c:a libmp3lame",
        "unstated.flac -seekable 0",
    ],
)
def test_recorders_codings_are_read(tmp_path, arguments, capfd):
    path = by_ffmpeg(tmp_path, *arguments.split())
    heard = read_audio(path)
    assert len(CALLER) - 600 < len(heard) < len(CALLER) + 2400
    assert_same_sound(heard[: len(CALLER)], CALLER, lag_samples=1200)
    assert_same_sound(read_audio(path, start_s=2, end_s=3.5), heard[16000:28000], lag_samples=1200)
    if path.suffix == ".wav":
        file = path.read_bytes()
        assert np.array_equal(read_audio(restated(file, 1000) + INFO), heard)
        assert "cut off" in refusal(file[: len(file) // 2])
    assert capfd.readouterr().err == ""


def amr(wide):
    """A second of sound, a second of pause as a phone sends it, and a second of sound."""
    magic, speech, size, noise = (b"#!AMR-WB\n", b"\x44", 60, b"\x4c") if wide else (b"#!AMR\n", b"\x3c", 31, b"\x44")
    sound = b"".join(speech + np.random.default_rng(seed).bytes(size) for seed in range(50))
    return magic + sound + (noise + bytes(5) + b"\x7c" * 9) * 5 + sound


@pytest.mark.parametrize("wide", [False, True])
def test_amr_keeps_its_pauses_and_may_stop_inside_a_frame(wide):
    heard = read_audio(amr(wide))
    assert len(heard) == 3 * RATE
    assert [part[400:-400].any() for part in np.split(heard, 3)] == [True, False, True]
    assert len(read_audio(amr(wide)[:-7])) == 3 * RATE - 160
    assert len(read_audio(amr(wide), start_s=2.5)) == RATE // 2


@needs_ffmpeg
def test_amr_is_read_from_3gp(tmp_path):
    subprocess.run(["ffmpeg", "-v", "quiet", "-i", "-", "-c", "copy", tmp_path / "a.3gp"], input=amr(False), check=True)
    assert np.array_equal(read_audio(tmp_path / "a.3gp"), read_audio(amr(False)))


def test_an_unknown_coding_is_not_called_damage():
    file = encoded(CALLER)
    assert "coding that cannot be read" in refusal(file[:20] + b"\x77\x77" + file[22:])


@pytest.mark.parametrize("tag", [b"", ID3], ids=["bare", "tagged"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ffconcat", b"ffconcat version 1.0\nfile neighbour.mp3\n"),
        ("a.m3u8", b"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nneighbour.mp3\n#EXT-X-ENDLIST\n"),
    ],
    ids=["concat", "playlist"],
)
def test_a_file_that_names_another_is_not_followed(tmp_path, monkeypatch, name, text, tag):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "neighbour.mp3").write_bytes(encoded(CALLER, RATE, "MP3", "MPEG_LAYER_III"))
    (tmp_path / name).write_bytes(text)
    with av.open(name) as unguarded:
        assert next(unguarded.decode(audio=0)).samples
    (tmp_path / name).write_bytes(tag + text)
    assert "not audio" in refusal(tmp_path / name)
    assert "not audio" in refusal(tag + text, name=name)


def test_ffmpeg_cannot_open_another_file_even_for_a_format_that_would(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "neighbour.wav").write_bytes(encoded(CALLER))
    (tmp_path / "list").write_text("ffconcat version 1.0\nfile neighbour.wav\n")
    with Path("list").open("rb") as stream:
        with av.open(stream, format="concat") as unguarded:
            assert next(unguarded.decode(audio=0)).samples
        with pytest.raises(InputError, match="not audio"):
            next(ffmpeg.blocks_of(stream, "concat", 0, 1))


SMALL = encoded(CALLER[4000:4100])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.sampled_from([amr(False)[:300], ID3 + SMALL, restated(SMALL, 0) + TRAILERS["several"], SMALL + INFO]),
    st.dictionaries(st.integers(0, 320), st.integers(0, 255), max_size=6),
    st.integers(1, 900),
)
def test_a_damaged_recording_is_read_or_refused_and_never_crashes(file, changes, length):
    with suppress(InputError):
        assert read_audio(bytes(changes.get(place, byte) for place, byte in enumerate(file[:length]))).ndim == 1
