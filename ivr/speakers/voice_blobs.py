"""What goes in each sealed slot of a voice, as bytes. Stored data depends on these names and formats."""

import json
from collections.abc import Sequence

import numpy as np

from engine import Take
from engine.asr.languages import ENGLISH
from ivr.store import voices

SPEECH = "speech"
LEARNED = voices.LEARNED
"""The speech that calls have added, as `lessons` packs it."""
VOICEPRINT = "voiceprint:"
"""The voiceprint of the enrolled speech alone. The model's id follows."""
LEARNED_VOICEPRINT = f"{LEARNED}-voiceprint:"
"""The voiceprint of the enrolled and the learned speech together. The model's id follows."""
# Kept apart, so that an impostor cannot push a recorded call's fingerprint out by failing again and again.
ACCEPTED_FINGERPRINTS = "fingerprints:accepted"
OTHER_FINGERPRINTS = "fingerprints:other"
FINGERPRINTS = (ACCEPTED_FINGERPRINTS, OTHER_FINGERPRINTS)


def pack(parts: Sequence[bytes]) -> bytes:
    return b"".join(len(part).to_bytes(4, "big") + part for part in parts)


def unpack(packed: bytes) -> list[bytes]:
    parts, end = [], 0
    while end < len(packed):
        start = end + 4
        end = start + int.from_bytes(packed[end:start], "big")
        parts.append(packed[start:end])
    return parts


def pack_takes(takes: Sequence[Take]) -> bytes:
    """A JSON list, then each take's 16-bit samples at 8 kHz.

    The list has an English take's text, and `[text, language]` for any other.
    """
    labels = [take.text if take.language == ENGLISH else [take.text, take.language] for take in takes]
    return pack([json.dumps(labels).encode(), *(take.speech.astype("<i2").tobytes() for take in takes)])


def unpack_takes(packed: bytes) -> list[Take]:
    labels, *speech = unpack(packed)
    pairs = (label if isinstance(label, list) else (label, ENGLISH) for label in json.loads(labels))
    return [
        Take(np.frombuffer(pcm, "<i2").astype(np.int16), text, language=language)
        for pcm, (text, language) in zip(speech, pairs, strict=True)
    ]
