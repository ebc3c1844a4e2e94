"""Some speech as the scorers see it, with whatever is derived from it worked out once."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.asr.graphs import SILENCE
from engine.asr.lexicon import PHONES
from engine.asr.phones import phone_models
from engine.asr.viterbi import Ints, viterbi
from engine.audio import RATE
from engine.frontend.features import BANDS, Floats, cepstra, with_deltas
from engine.frontend.levels import powers, share_at_peak
from engine.frontend.network import STEP, Frames, Summary, network
from engine.frontend.quality import Hint

Mask = NDArray[np.bool_]

FRAME_S = STEP / RATE
_MARGIN = np.ones(7)
"""Stops and the edges of words sound like silence, so 60 ms on each side of speech counts with it."""
_MOST_DOUBT = 0.23
"""Some frames of a melody pass for speech, but only just. This much doubt on average means that none is speech."""
_OBSTRUENTS = ("B", "CH", "D", "DH", "F", "G", "JH", "K", "P", "S", "SH", "T", "TH", "V", "Z", "ZH")
_OBSTRUENT_STATES, _CLEAR_SHARE = np.isin(PHONES, _OBSTRUENTS).repeat(3), 0.7
_PRIOR_WEIGHT = 0.6
_LOWEST_LOG_POSTERIOR = -9.0
_ANY_SPEECH_COST = 4.0

_QUIET_DBFS, _NOISY_DB = -46.0, 9.0
_FAR_LOG_ODDS, _COMPRESSED_LOG_ODDS = 0.0, 0.0
_CLIPPED_SHARE, _RUINED_SHARE = 0.02, 0.1


def by_phone(states: Floats) -> Floats:
    """`[frame, phone]`: the sum over each phone's three states."""
    return states[:, ::3] + states[:, 1::3] + states[:, 2::3]


@dataclass(frozen=True, eq=False)
class Utterance:
    frames: Frames
    speech: Mask
    """The 20 ms frames to score: with a text, only those aligned to its words."""
    text: str | None = None
    aligned: Ints | None = None
    """Each frame's phone state, where a text gave them."""
    places: Ints | None = None
    """Each frame's place in the text, as `Graph.word` marks it, where the text was just checked."""
    _derived: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, frames: Frames) -> Utterance:
        doubts = np.exp(frames.log_posteriors[:, SILENCE])
        speech = doubts < 0.5
        return cls(frames, speech & (doubts @ speech <= _MOST_DOUBT * speech.sum()))

    @classmethod
    def joined(cls, parts: Sequence[Utterance]) -> Utterance:
        frames = Frames(*(np.concatenate([getattr(part.frames, f.name) for part in parts]) for f in fields(Frames)))
        speech = np.concatenate([part.speech for part in parts])
        if any(part.text is None for part in parts):
            return cls(frames, speech)
        text = " ".join(part.text or "" for part in parts)
        return cls(frames, speech, text, np.concatenate([part.states for part in parts]))

    def part(self, first: int, end: int) -> Utterance:
        """Some of its frames, with no text."""
        return Utterance(
            Frames(*(getattr(self.frames, f.name)[first:end] for f in fields(Frames))), self.speech[first:end]
        )

    def derived[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, the first time that `key` is asked for."""
        if key not in self._derived:
            self._derived[key] = make()
        value: T = self._derived[key]
        return value

    def borrow(self, key: Hashable, other: Utterance) -> None:
        """Take over what has been derived from another, if it has been."""
        if key in other._derived:
            self._derived.setdefault(key, other._derived[key])

    @cached_property
    def counted(self) -> Mask:
        """The speech with its margins."""
        if not self.speech.any():
            return self.speech
        reach = len(_MARGIN) // 2
        return np.convolve(self.speech, _MARGIN)[reach:-reach] > 0

    @cached_property
    def speech_s(self) -> float:
        return int(self.counted.sum()) * FRAME_S

    def cepstra(self, count: int) -> Floats:
        """Cepstra and deltas for every 10 ms, less their mean over the speech."""

        def make() -> Floats:
            frames = cepstra(self.frames.bands.reshape(-1, BANDS), count)
            return with_deltas(frames - frames[self.speech.repeat(2)].mean(0))

        return self.derived(("cepstra", count), make)

    @property
    def consonant_s(self) -> float:
        """The seconds that are clearly stops or fricatives. Every language has them, and a tune has not."""
        states = np.exp(self.frames.log_posteriors[self.speech, SILENCE + 1 :])
        return FRAME_S * int(np.sum(states[:, _OBSTRUENT_STATES].sum(1) > _CLEAR_SHARE * states.sum(1)))

    @cached_property
    def emissions(self) -> Floats:
        """Scaled log likelihoods of the phone states, and of `ANY_SPEECH`."""
        states = np.maximum(self.frames.log_posteriors, _LOWEST_LOG_POSTERIOR) - _PRIOR_WEIGHT * network().log_priors
        return np.column_stack([states, states[:, SILENCE + 1 :].max(1) - _ANY_SPEECH_COST])

    @cached_property
    def states(self) -> Ints:
        """Each frame's phone state: by the text if there is one, or else as recognised on the phone loop."""
        if self.aligned is not None:
            return self.aligned
        loop = phone_models().loop
        path = viterbi(self.emissions, loop)
        return loop.column[path.nodes] if path else np.zeros(0, np.int32)

    @cached_property
    def summary(self) -> Summary:
        return network().summarise(self.frames.voice, self.frames.weights * self.counted)

    @cached_property
    def _power(self) -> Floats:
        return powers(self.frames.samples)

    @cached_property
    def level_dbfs(self) -> float:
        return float(10 * np.log10(self._power[self.speech].mean() / 32768**2))

    @cached_property
    def snr_db(self) -> float:
        """The speech over the quietest twentieth of the frames."""
        rank = len(self._power) // 20
        return float(10 * np.log10(self._power[self.speech].mean() / np.partition(self._power, rank)[rank]))

    @cached_property
    def clipped_share(self) -> float:
        """The share of samples at the highest level that occurs: a line can clip below full scale."""
        return share_at_peak(self.frames.samples[self.speech].ravel())

    @property
    def usable(self) -> bool:
        return self.speech_s > 0 and self.clipped_share < _RUINED_SHARE

    @property
    def hint(self) -> Hint | None:
        if not self.speech_s:
            return None
        if self.clipped_share > _CLIPPED_SHARE:
            return "clipped"
        if self.level_dbfs < _QUIET_DBFS:
            return "quiet"
        far, compressed = self.summary.faults
        # A room's echoes fill the pauses as noise does, so it is asked about first.
        if far > _FAR_LOG_ODDS:
            return "speakerphone"
        if self.snr_db < _NOISY_DB:
            return "noisy"
        return "compressed" if compressed > _COMPRESSED_LOG_ODDS else None
