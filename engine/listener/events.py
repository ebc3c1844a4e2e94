"""What a Listener reports."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SpeechStart:
    """The caller has begun an answer. Its first audio follows at once."""


class SpeechAudio(bytes):
    """The caller's audio, to be scored. It comes in whole frames and in order, and each frame is given once."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Pause:
    """Half a second has passed without speech, and all the speech before it has been given."""


@dataclass(frozen=True, slots=True)
class SpeechEnd:
    """The answer is over. More speech would start another."""


@dataclass(frozen=True, slots=True)
class DtmfTone:
    """One press of a key, heard as its tones."""

    key: str


Heard = SpeechStart | SpeechAudio | Pause | SpeechEnd | DtmfTone
