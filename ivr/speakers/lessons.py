"""The speech that a voiceprint has learned from calls: how much of it is kept, and how it is stored."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from engine import Take
from engine.audio import RATE
from ivr.speakers import voice_blobs

MOST_FROM_A_CALL_S = 10
MOST_IN_ALL_S = 60
_LEAST_PIECE_S = 1


@dataclass(frozen=True, slots=True, repr=False)
class AdaptationSample:
    """What one call taught."""

    call_id: str
    at: float
    takes: list[Take]

    @property
    def samples(self) -> int:
        return sum(len(take.speech) for take in self.takes)


def duration_s(lessons: Sequence[AdaptationSample]) -> float:
    return round(sum(lesson.samples for lesson in lessons) / RATE, 2)


def opening_of(takes: Sequence[Take]) -> list[Take]:
    """As much as one call may teach."""
    kept: list[Take] = []
    room = MOST_FROM_A_CALL_S * RATE
    for take in takes:
        if len(take.speech) > room:
            return [*kept, take.opening(room)] if room >= _LEAST_PIECE_S * RATE else kept
        kept.append(take)
        room -= len(take.speech)
    return kept


def newest(lessons: Sequence[AdaptationSample]) -> list[AdaptationSample]:
    """The latest lessons that fit in one enrolment, the oldest first."""
    kept = list(lessons)
    while duration_s(kept) > MOST_IN_ALL_S:
        del kept[0]
    return kept


def pack(lessons: Sequence[AdaptationSample]) -> bytes:
    """Each call's id and time as a JSON list, then each call's takes."""
    calls = json.dumps([[lesson.call_id, lesson.at] for lesson in lessons]).encode()
    return voice_blobs.pack([calls, *(voice_blobs.pack_takes(lesson.takes) for lesson in lessons)])


def unpack(packed: bytes | None) -> list[AdaptationSample]:
    if packed is None:
        return []
    calls, *speech = voice_blobs.unpack(packed)
    return [
        AdaptationSample(call_id, at, voice_blobs.unpack_takes(takes))
        for (call_id, at), takes in zip(json.loads(calls), speech, strict=True)
    ]
