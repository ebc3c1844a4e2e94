"""Prompts as frames that are encoded once: from text, from a recording, or digit by digit.

A text is looked for among the shipped sentences and then in the cache. If it is in neither, `synthesis` renders it
with Piper, where that is installed. All calls share the frames, so playing a prompt costs no encoding.
"""

import hashlib
import os
import re
import threading
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from tempfile import NamedTemporaryFile

import dialplans
from engine.asr.lexicon import DIGIT_NAMES
from engine.audio import FRAME_SAMPLES, RATE, Samples, read_audio
from engine.errors import InputError
from ivr.files.wav import encode_wav
from ivr.frames import SILENCE, Frame, frames_of
from ivr.prompts import synthesis

Frames = tuple[Frame, ...]

SHIPPED = Path(dialplans.__file__).parent / "prompts"
SHIPPED_VOICE = "en_GB-cori-high"
MAX_TEXT_CHARACTERS = 2000
MAX_RECORDING_S = 600

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+")
_SENTENCE_PAUSE = (SILENCE,) * 12


class Prompts:
    """Text is looked up among the shipped sentences, then in the cache, and is otherwise rendered by Piper.

    The first request for a prompt reads or renders it, so make it when a plan is loaded and off the event loop.
    `voice` is a Piper voice's name or path; English has one by default.
    """

    def __init__(self, cache: Path | None = None) -> None:
        self._cache = cache or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ivr-verify/prompts"
        self._texts: dict[tuple[str, str, str | None], Frames] = {}
        self._rendering = threading.Lock()

    def text(self, text: str, language: str = "en", voice: str | None = None) -> Frames:
        """A single digit is read as its word, and text that is only punctuation has no frames."""
        key = (text, language, voice)
        if key not in self._texts:
            files = self._files(text, language, voice)
            for path in files:
                if not path.exists():
                    save_prompt(path, self._render(text, voice))
            self._texts[key] = _joined(map(self.file, files))
        return self._texts[key]

    def value(self, text: str, language: str = "en", voice: str | None = None) -> Frames:
        """Render what a caller or a look-up supplied. Unlike with `text`, nothing is kept on disk or in memory."""
        files = self._files(text, language, voice)
        if all(path.exists() for path in files):
            return _joined(map(self.file, files))
        return frames_of(self._render(text, voice))

    def require_audio(self, text: str, language: str = "en", voice: str | None = None) -> None:
        """Raise what `text` would raise for lack of audio, without rendering anything."""
        self._files(text, language, voice)

    def file(self, path: Path) -> Frames:
        """A recording in any form that the audio reader takes. It is read again once it has changed."""
        return _recording(path, path.stat().st_mtime_ns if path.is_file() else 0)

    def _files(self, text: str, language: str, voice: str | None) -> list[Path]:
        if len(text) > MAX_TEXT_CHARACTERS:
            raise InputError(f"a prompt's text is over the limit of {MAX_TEXT_CHARACTERS} characters")
        shipped = [SHIPPED / file_name(sentence) for sentence in sentences(text)]
        if not shipped:
            return []
        if voice is None and re.split("[-_]", language.lower())[0] != "en":
            raise InputError(f"no voice for {text[:60]!r} in language {language!r}; give a recording or a Piper voice")
        if voice in (None, SHIPPED_VOICE) and all(path.exists() for path in shipped):
            return shipped
        digest = hashlib.sha256(f"{voice or SHIPPED_VOICE}\n{text}".encode()).hexdigest()
        cached = self._cache / f"{digest[:32]}.wav"
        if not cached.exists() and not synthesis.is_installed():
            raise InputError(f"no audio for {text[:60]!r}; give a recording, or `pip install 'ivr-verify[tts]'`")
        return [cached]

    def _render(self, text: str, voice: str | None) -> Samples:
        with self._rendering:
            return _synthesiser(voice or SHIPPED_VOICE).say(text)


def sentences(text: str) -> list[str]:
    """Shipped audio is kept by the sentence, so that a plan can put the shipped sentences together anew."""
    worded = [part.lstrip(" ,;:.") for part in _SENTENCE_END.split(" ".join(text.split())) if re.search(r"\w", part)]
    return [DIGIT_NAMES[int(part)] if re.fullmatch("[0-9]", part) else part for part in worded]


def file_name(sentence: str) -> str:
    """Letter case, commas and a full stop make no difference."""
    words = sentence.casefold().rstrip(" .!").replace(", ", " ")
    start = "-".join(re.findall("[a-z0-9]+", words)[:6])[:60]
    return f"{start}-{hashlib.sha256(words.encode()).hexdigest()[:8]}.wav"


def save_prompt(path: Path, samples: Samples) -> None:
    """Write it whole or not at all: workers share the cache."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(encode_wav(samples, "ULAW"))
        Path(file.name).chmod(0o644)
        Path(file.name).replace(path)
    except OSError as error:
        raise InputError(f"{path.parent}: cannot keep a prompt here: {error.strerror}") from None


@cache
def pause(seconds: float) -> Frames:
    return (SILENCE,) * round(seconds * RATE / FRAME_SAMPLES)


def in_groups(digits: Sequence[Frames], group: int = 4) -> tuple[Frames, ...]:
    """Spoken digits with a short pause before each, and a longer one before each group."""
    gaps = (pause(0.06 if place % group else 0.4 if place else 0.2) for place in range(len(digits)))
    return tuple(chain.from_iterable(zip(gaps, digits, strict=True)))


def _joined(files: Iterable[Frames]) -> Frames:
    return tuple(chain.from_iterable(_SENTENCE_PAUSE + frames for frames in files))[len(_SENTENCE_PAUSE) :]


@lru_cache(maxsize=1024)
def _recording(path: Path, _modified_ns: int) -> Frames:
    samples = read_audio(path)
    if len(samples) > MAX_RECORDING_S * RATE:
        raise InputError(f"{path}: longer than the limit of {MAX_RECORDING_S // 60} minutes for a prompt")
    return frames_of(samples)


@lru_cache(maxsize=1)
def _synthesiser(voice: str) -> synthesis.Synthesiser:
    return synthesis.Synthesiser(voice)
