"""Recordings as enrolment takes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from engine import Take, Voiceprint
from engine.asr.languages import ENGLISH
from engine.audio import MAX_DURATION_S, RATE, Samples
from engine.errors import InputError


def speech_s_in(voiceprint: Voiceprint) -> float:
    """The seconds of speech in an enrolment. Its takes last longer, since they keep the pauses around the words."""
    return round(float(voiceprint.models["speech_s"][0]), 1)


def takes_from(recordings: Iterable[Samples], texts: Sequence[str | None] = (), language: str = ENGLISH) -> list[Take]:
    """Cut each recording down to its speech. `texts` has what is said in each of them, or is empty."""
    takes, duration_s = [], 0.0
    for samples in recordings:
        duration_s += len(samples) / RATE
        if duration_s > MAX_DURATION_S:
            raise InputError(f"the recordings last over {MAX_DURATION_S} s in all; 30 s of speech is ample")
        takes.append(Take.of_recording(samples, language=language))
    if not texts:
        return takes
    if len(texts) != len(takes):
        raise InputError(f"give a text for each recording or for none: there are {len(texts)} for {len(takes)}")
    return [replace(take, text=text or None) for take, text in zip(takes, texts, strict=True)]
