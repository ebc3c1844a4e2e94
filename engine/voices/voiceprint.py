"""Enrolment speech, and the models that are made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from engine.asr.languages import ENGLISH, language_of
from engine.asr.speaker_digits import OwnDigits
from engine.audio import RATE, Samples
from engine.frontend.features import Floats
from engine.frontend.network import STEP
from engine.frontend.quality import Hint
from engine.listener import speech_of

SpeakerModels = Mapping[str, Floats]
"""Arrays by name, with one row for each speaker."""
_HEADER_AT = 10
"""In NumPy's format, the line that describes an array begins here."""


def stack_models(parts: Sequence[SpeakerModels], dtype: DTypeLike = np.float32) -> SpeakerModels:
    """Concatenate the rows of each array."""
    return {name: np.concatenate([part[name] for part in parts], dtype=dtype) for name in (parts[0] if parts else ())}


@dataclass(frozen=True, eq=False)
class Take:
    """One enrolment answer as the Listener passed it on. This is what to keep: a voiceprint is a cache of it."""

    speech: Samples
    text: str | None = None
    recording: Samples | None = None
    """The file that the speech was taken from, if any. It only lets a refusal point into it, and is not kept."""
    language: str = ENGLISH

    def __post_init__(self) -> None:
        object.__setattr__(self, "language", language_of(self.language))

    @classmethod
    def of_recording(cls, samples: Samples, text: str | None = None, language: str = ENGLISH) -> Take:
        return cls(speech_of(samples), text, samples, language)

    def opening(self, samples: int) -> Take:
        """The take cut short. It loses its text, which it no longer says in full."""
        return Take(self.speech[:samples], None, self.recording, self.language)

    def second_of(self, frame: int) -> float:
        """Where a frame of the speech lies in the recording, whose pauses the Listener left out."""
        if self.recording is None:
            return frame * STEP / RATE
        return self.recording.tobytes().find(self.speech[frame * STEP :][:STEP].tobytes()) / self.speech.itemsize / RATE


@dataclass(frozen=True, slots=True)
class TakeReport:
    speech_s: float
    hint: Hint | None
    words_ok: bool


@dataclass(frozen=True, eq=False, repr=False)
class Voiceprint:
    model_id: str
    models: SpeakerModels
    templates: tuple[Floats, ...] = ()
    """The takes of the speaker's own passphrase."""
    fingerprints: tuple[bytes, ...] = ()
    """Of those takes, so that a recording of the enrolment is no answer."""
    digits: Mapping[str, OwnDigits] = field(default_factory=dict)
    """The speaker's own digits, by language."""
    sketch: bytes = b""
    """What a search among very many voices compares: see `sketches`."""
    segments: SpeakerModels = field(default_factory=dict)
    """The embeddings of a few segments of the enrolment, in half precision: see `Fusion.extract_segments`."""

    @property
    def has_passphrase(self) -> bool:
        return bool(self.templates)

    def to_bytes(self) -> bytes:
        """One NumPy record."""
        arrays = {f"model:{name}": model for name, model in self.models.items()}
        arrays |= {f"segment:{name}": rows for name, rows in self.segments.items()}
        arrays |= {f"template:{index}": template for index, template in enumerate(self.templates)}
        prints = {f"print:{index}": np.frombuffer(bits, np.uint8) for index, bits in enumerate(self.fingerprints)}
        parts: dict[str, NDArray[Any]] = {**arrays, **prints, "id": np.array(self.model_id)}
        parts["sketch"] = np.frombuffer(self.sketch, np.uint8)
        for language, own in self.digits.items():
            parts[f"digits:{language}"] = own.states.astype(np.float16)
            parts[f"lengths:{language}"] = np.array(own.lengths, np.uint8)
        record = np.array(tuple(parts.values()), [(name, part.dtype, part.shape) for name, part in parts.items()])
        file = BytesIO()
        np.save(file, record)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Voiceprint:
        start = data.index(b"\n", _HEADER_AT) + 1
        record = np.frombuffer(data, _layout(data[:start]), offset=start).reshape(())

        def group(kind: str) -> dict[str, Floats]:
            names = (name for name in record.dtype.names or () if name.startswith(kind))
            return {name.removeprefix(kind): record[name].copy() for name in names}

        prints = tuple(bits.tobytes() for bits in group("print:").values())
        digits = {
            language: OwnDigits(states.astype(np.float32), tuple(record[f"lengths:{language}"].tolist()))
            for language, states in group("digits:").items()
        }
        templates = tuple(group("template:").values())
        sketch = b"".join(part.tobytes() for part in group("sketch").values())  # Version 0.1.0 stored none.
        return cls(str(record["id"]), group("model:"), templates, prints, digits, sketch, group("segment:"))


@lru_cache(512)
def _layout(header: bytes) -> np.dtype[Any]:
    """NumPy takes far longer to read a record's header than its arrays, and most voiceprints share one with others."""
    np.lib.format.read_magic(file := BytesIO(header))
    return np.lib.format.read_array_header_1_0(file)[2]


@dataclass(frozen=True, eq=False, repr=False)
class Gallery:
    """Many speakers, to be scored at once."""

    names: tuple[str, ...]
    models: SpeakerModels

    @classmethod
    def of(cls, voiceprints: Mapping[str, Voiceprint]) -> Gallery:
        return cls(tuple(voiceprints), stack_models([voiceprint.models for voiceprint in voiceprints.values()]))

    def __len__(self) -> int:
        return len(self.names)
