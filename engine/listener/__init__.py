"""Finds the caller's speech and keys in a line's audio, among noise, tones and the echo of our own prompts.

A `Listener` is given one 20 ms frame at a time, and answers with `events`. For every frame it makes one compiled call,
`frame.measure`, which looks for a pitch (`voicing`), for key tones (`dtmf`) and for our own prompt coming back
(`echo`). Only when a run of frames looks like speech does it ask webrtcvad, make the costlier checks in `harmonics`,
which tell a voice from music, and look for a `echo_delay`. It keeps the last few seconds, so that it can go back for
the start of a word once it is sure.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import islice

import numpy as np
import webrtcvad

from engine.audio import FRAME_SAMPLES, RATE, Samples
from engine.listener import dtmf, echo, echo_delay, frame_analysis, harmonics
from engine.listener.events import DtmfTone, Heard, Pause, SpeechAudio, SpeechEnd, SpeechStart
from engine.listener.frame_analysis import (
    CLEARLY_VOICED,
    ECHO,
    KEY_SHIFT,
    KEY_TONE,
    LEVEL_SHIFT,
    SOUND,
    VOICED,
    measure,
)

__all__ = [
    "DtmfTone",
    "Heard",
    "Listener",
    "Pause",
    "SpeechAudio",
    "SpeechEnd",
    "SpeechStart",
    "events_of",
    "speech_of",
]

_FRAME_BYTES = 2 * FRAME_SAMPLES
_SILENCE = bytes(_FRAME_BYTES)
_FRAMES_PER_S = RATE // FRAME_SAMPLES

# Times, in frames.
_REACH = 14
"""This much is kept on either side of a voiced sound, for its consonants and a little of the quiet."""
_HELD_BACK = 2
"""Audio is passed on this late, because it takes this long to recognise that a sound is a key tone."""
_LOOK_BACK = 128
"""A word too faint to start the answer is still kept if the next one comes within this."""
_SHORT_VOWEL, _LONG_VOWEL = 3, 6
_RECHECK, _TRUSTED = 25, 75
"""Once a voice is confirmed, any voiced sound counts for a while. It is confirmed again well before that ends."""
_LENIENT = 300
"""For this long after a clear word, a less clear one will do. It has an end, so that clatter cannot go on and on."""
_PAUSE = 25
_WORD_IN_PROGRESS = 20
_AFTER_NOTE = 20
"""Nothing is confirmed for this long after a held note, since the change to the next note moves as a voice does."""
_VAD_LEAD = 12
_LAG_DOUBT = 3
_PLAYED_FRAMES = echo.LATEST + _LAG_DOUBT + harmonics.SOUND_FRAMES
_NEVER = -(10**6)

_TOO_STILL, _NOTE = 0.965, 0.988
_TOO_LIKE_PROMPT, _OUR_PROMPT = 0.42, 0.8
_WORD_RANGE_DB = 8
"""A creaky or whispered word has no pitch. It counts when it is nearly as loud as the confirmed voice."""


class _Phase(Enum):
    """Where the caller is in an answer. Each change but the one from `PAUSED` back to `SPEAKING` is an event."""

    WAITING = auto()
    """No answer has begun. Speech leads to `SPEAKING`, with a `SpeechStart`."""
    SPEAKING = auto()
    """Half a second with no speech leads to `PAUSED`, with a `Pause`."""
    PAUSED = auto()
    """More speech leads back to `SPEAKING`. After `pause_s` with none it is `WAITING` again, with a `SpeechEnd`."""


class Listener:
    """Each call has its own. What it gives depends only on the frames that it is given.

    Speech is what webrtcvad calls speech and that has a pitch, moves as a voice does and is not our echo.
    """

    def __init__(self, pause_s: float = 2.2) -> None:
        self.pause_s = pause_s
        self._vad = webrtcvad.Vad(0)
        self._state = frame_analysis.new_state()
        self._frames = deque([_SILENCE] * _LOOK_BACK, _LOOK_BACK)
        self._flags = deque([0] * _LOOK_BACK, _LOOK_BACK)
        self._played = deque([_SILENCE] * _PLAYED_FRAMES, _PLAYED_FRAMES)
        self._tick = self._vad_tick = 0
        self._played_at = self._sound_at = self._note_at = _NEVER
        self._echo_proven = False
        self._word_level = 0
        self.reset()

    def reset(self) -> None:
        """Start a new answer, keeping what is known of the line's noise and echo."""
        self._phase = _Phase.WAITING
        self._voiced_run = self._clear_frames = 0
        self._vad_at = self._clear_word_at = self._confirmed_at = self._speech_at = self._keep_until = _NEVER
        self._given_until = self._tick
        self._dead_air: bytes | None = None

    def hear(self, pcm: bytes, played: bytes | None = None) -> Sequence[Heard]:
        """Take the next 20 ms from the line, with the frame that we sent meanwhile (None for silence)."""
        flags = measure(self._state, pcm, played or b"")
        tick = self._tick = self._tick + 1
        self._frames.append(pcm)
        self._flags.append(flags)
        self._played.append(played or _SILENCE)
        if played:
            self._played_at = tick
        events: list[Heard] = []
        if flags >> KEY_SHIFT:
            self._press(flags >> KEY_SHIFT, events)
        if flags & (SOUND | ECHO) == SOUND:
            self._sound_at = tick
        if (flags & SOUND or self._voiced_run) and self._is_speech(flags):
            self._speak(events)
        if self._phase is not _Phase.WAITING:
            self._follow_answer(events)
        return events

    @property
    def frames_to_spare(self) -> float:
        """How many frames may be gathered for `hear` without delaying a pause, an end, or a start that is in sight."""
        if self._phase is _Phase.WAITING:
            return 1 if self._voiced_run else math.inf
        quiet = _PAUSE if self._phase is _Phase.SPEAKING else self.pause_s * _FRAMES_PER_S
        return self._speech_at + quiet - self._tick

    def flush(self) -> SpeechAudio:
        """The last frames of an answer that the end of a recording cuts off."""
        return SpeechAudio(self._give(min(self._tick, self._keep_until)))

    def _press(self, key_number: int, events: list[Heard]) -> None:
        events.append(DtmfTone(dtmf.KEYS[key_number - 1]))
        for ago in range(1, _HELD_BACK + 1):
            self._flags[-1 - ago] = KEY_TONE
        self._voiced_run = 0

    def _is_speech(self, flags: int) -> bool:
        unconfirmed_for = self._tick - self._confirmed_at
        run = self._voiced_run
        # Until an echo has been proven, a frame is only suspected of being one.
        if flags & VOICED and not (flags & ECHO and self._echo_proven):
            self._clear_frames = (self._clear_frames if run else 0) + bool(flags & CLEARLY_VOICED)
            run = self._voiced_run = run + 1
            due = run >= _LONG_VOWEL and run % 2 == 0
        else:
            self._voiced_run = 0
            due = run >= _SHORT_VOWEL - 1
        if due and unconfirmed_for > _RECHECK and self._confirm(run):
            return True
        return unconfirmed_for < _TRUSTED and not flags & ECHO and self._is_word(flags)

    def _is_word(self, flags: int) -> bool:
        return bool(flags & VOICED) or (flags & SOUND > 0 and flags >> LEVEL_SHIFT >= self._word_level)

    def _confirm(self, run: int) -> bool:
        """Make the costly checks on a run of voiced frames, and say whether it is the caller's voice."""
        clear = run >= _SHORT_VOWEL and self._clear_frames > 1
        passable = self._clear_frames and self._tick - self._clear_word_at < _LENIENT
        if not (clear or passable) or not self._vad_agrees(run):
            return False
        spectra = harmonics.spectra_of(b"".join(islice(self._frames, _LOOK_BACK - harmonics.SOUND_FRAMES, None)))
        stillness = harmonics.stillness(spectra)
        if stillness > _NOTE:
            self._note_at = self._tick
            # So that music or a beep is not kept later, as the faint first word of an answer.
            for ago in range(min(run + _SHORT_VOWEL, _AFTER_NOTE)):
                self._flags[-1 - ago] &= ECHO | KEY_TONE
        if stillness > _TOO_STILL or self._tick - self._note_at < _AFTER_NOTE:
            return False
        recent = [self._flags[-1 - ago] for ago in range(min(run + 1, harmonics.SOUND_FRAMES))]
        if self._tick - self._played_at < echo.LATEST and self._is_late_echo(spectra):
            return False
        if self._tick - self._played_at < echo.LAGS and self._is_our_prompt(spectra, recent, run):
            return False
        self._confirmed_at = self._tick
        if clear:
            self._clear_word_at = self._tick
        self._word_level = max(flags >> LEVEL_SHIFT for flags in recent if not flags & KEY_TONE) - _WORD_RANGE_DB
        return True

    def _vad_agrees(self, run: int) -> bool:
        """Whether webrtcvad finds speech in the run. It hears only what leads up to a question, which is enough."""
        for ago in reversed(range(min(self._tick - self._vad_tick, _VAD_LEAD))):
            if self._vad.is_speech(self._frames[-1 - ago], RATE, FRAME_SAMPLES):
                self._vad_at = self._tick - ago
        self._vad_tick = self._tick
        return self._tick - self._vad_at <= run

    def _is_our_prompt(self, spectra: harmonics.Spectra, recent: list[int], run: int) -> bool:
        """Levels alone miss an echo that has just appeared or moved, and at first suspect a quiet caller."""
        likeness = self._likeness(spectra, 0, echo.LAGS)
        suspected = any(flags & ECHO for flags in recent)
        if likeness > _OUR_PROMPT:
            self._echo_proven = True
            self._confirmed_at = _NEVER
            frame_analysis.assume_echo(self._state, present=True)
        if likeness > _TOO_LIKE_PROMPT or (suspected and run < _LONG_VOWEL):
            return True
        if not self._echo_proven:
            frame_analysis.assume_echo(self._state, present=False)
        return False

    def _is_late_echo(self, spectra: harmonics.Spectra) -> bool:
        if not (lag := echo_delay.likely_lag(self._state)):
            return False
        likeness = self._likeness(spectra, lag - _LAG_DOUBT, lag + _LAG_DOUBT)
        if likeness > _OUR_PROMPT:
            self._echo_proven = True
            self._confirmed_at = _NEVER
            frame_analysis.assume_late_echo(self._state, lag)
        return likeness > _TOO_LIKE_PROMPT

    def _likeness(self, spectra: harmonics.Spectra, least_lag: int, most_lag: int) -> float:
        played = islice(self._played, _PLAYED_FRAMES - most_lag - harmonics.SOUND_FRAMES, _PLAYED_FRAMES - least_lag)
        return harmonics.echo_likeness(spectra, harmonics.spectra_of(b"".join(played)))

    def _speak(self, events: list[Heard]) -> None:
        if self._phase is _Phase.WAITING:
            events.append(SpeechStart())
        if self._tick > self._keep_until and (earlier := self._look_back()):
            events.append(SpeechAudio(earlier))
        self._keep_until = self._tick + _REACH
        self._speech_at = self._tick
        self._phase = _Phase.SPEAKING

    def _look_back(self) -> bytes:
        """What belongs to the speech among the frames that went by before it was recognised."""
        kept = []
        word_ago = 0
        echo_possible = self._tick - self._played_at < _LOOK_BACK + echo.LATEST
        frames = range(min(self._tick - self._given_until, _LOOK_BACK))
        for ago, pcm, flags in zip(frames, reversed(self._frames), reversed(self._flags), strict=False):
            if flags & KEY_TONE or (echo_possible and frame_analysis.was_echo(self._state, ago)):
                continue
            if self._is_word(flags):
                word_ago = ago
            if ago >= _HELD_BACK:
                kept.append((ago, pcm, word_ago))
        self._given_until = max(self._given_until, self._tick - _HELD_BACK)
        audio = []
        older_ago = _LOOK_BACK + _REACH
        for ago, pcm, newer_ago in reversed(kept):
            if newer_ago == ago:
                older_ago = ago
            if min(ago - newer_ago, older_ago - ago) <= _REACH:
                audio.append(self._unless_dead_air(pcm))
        return b"".join(audio)

    def _give(self, until: int) -> bytes:
        audio = b""
        while self._given_until < until:
            place = self._given_until - self._tick
            self._given_until += 1
            if not self._flags[place] & (ECHO | KEY_TONE):
                audio += self._unless_dead_air(self._frames[place])
        return audio

    def _unless_dead_air(self, pcm: bytes) -> bytes:
        """Digital silence is passed on only between sounds, so what surrounds an answer cannot change its score."""
        if pcm[2:] == pcm[:-2]:
            if self._dead_air is not None:
                self._dead_air += pcm
            return b""
        held, self._dead_air = self._dead_air, b""
        return held + pcm if held else pcm

    def _follow_answer(self, events: list[Heard]) -> None:
        tick = self._tick
        if tick <= self._keep_until + _HELD_BACK:
            if self._sound_at == tick <= self._keep_until:
                self._speech_at = tick
            if audio := self._give(tick - _HELD_BACK):
                events.append(SpeechAudio(audio))
            return
        quiet = tick - self._speech_at
        if quiet >= _PAUSE and self._phase is _Phase.SPEAKING:
            self._phase = _Phase.PAUSED
            events.append(Pause())
        # A word that has only just begun gets the time to be recognised.
        grace = _WORD_IN_PROGRESS if tick - self._sound_at < _SHORT_VOWEL else 0
        if quiet >= self.pause_s * _FRAMES_PER_S + grace:
            events.append(SpeechEnd())
            self.reset()


def warm() -> None:
    """Load the compiled code, which a call would otherwise first need while somebody is speaking."""
    state = frame_analysis.new_state()
    measure(state, _SILENCE, b"")
    frame_analysis.was_echo(state, 0)
    echo_delay.likely_lag(state)
    harmonics.stillness(harmonics.spectra_of(_SILENCE * harmonics.SOUND_FRAMES))


def events_of(samples: Samples) -> Iterator[Heard]:
    """What a fresh Listener hears in a whole recording, which is one answer however long its pauses are."""
    listener = Listener(pause_s=math.inf)
    pcm = samples.astype(np.int16, casting="equiv", copy=False).tobytes()
    for start in range(0, len(pcm) - _FRAME_BYTES + 1, _FRAME_BYTES):
        yield from listener.hear(pcm[start : start + _FRAME_BYTES])
    if last := listener.flush():
        yield last


def speech_of(samples: Samples) -> Samples:
    """The speech of a whole recording, as a call's Listener would have passed it on."""
    return np.frombuffer(bytearray().join(event for event in events_of(samples) if isinstance(event, bytes)), np.int16)
