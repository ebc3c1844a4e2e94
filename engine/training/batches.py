"""Training examples for the network: 2.4 s of one voice, on a line made up for the occasion."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.random import Generator

from engine.asr.graphs import SILENCE, STATES
from engine.asr.lexicon import as_digits, words_of
from engine.asr.viterbi import Ints
from engine.audio import RATE, Samples
from engine.frontend import channel_simulation
from engine.frontend.features import HOP, CausalMean, Floats, log_mel, spectra
from engine.training import augmentation
from engine.training.config import Recipe
from engine.training.corpus import CorpusClip, sessions_of

UNKNOWN = -1
SAMPLES = 240 * HOP
FRAMES = 236
_KEPT_SILENCE = 15
NAMELESS = 6
"""Examples in each batch that are nobody's voice: digits from many voices, or no speech."""


@dataclass(frozen=True)
class _Piece:
    """Audio as one row for each 10 ms, and each row's phone state."""

    rows: Samples
    states: Ints


@dataclass(frozen=True)
class _Sound:
    magnitudes: Floats
    states: Ints
    far: bool = False
    compressed: bool = False


@dataclass(frozen=True)
class Batch:
    power: Floats
    """The spectra behind `bands`, for the teacher, which hears the same line through filters of its own."""
    bands: Floats
    means: Floats
    states: Ints
    voices: Ints
    faults: Floats
    """Whether the speech is from across a room, and whether it went through a poor codec."""
    clarity: Floats
    """1 on a good line, and less with noise or those faults."""


def _piece(clip: CorpusClip, alignment: Ints) -> _Piece:
    rows = clip.samples[: len(clip.samples) // HOP * HOP].reshape(-1, HOP)
    if not alignment.size:
        return _Piece(rows, np.full(len(rows), UNKNOWN, np.int32))
    return _Piece(rows, np.pad(alignment[0], (1, len(rows) - alignment.shape[1] - 1), mode="edge"))


def _without_long_pauses(piece: _Piece) -> _Piece:
    kept = np.convolve(piece.states != SILENCE, np.ones(2 * _KEPT_SILENCE + 1))[_KEPT_SILENCE:-_KEPT_SILENCE] > 0
    return _Piece(piece.rows[kept], piece.states[kept])


def _digits(clip: CorpusClip, alignment: Ints) -> Iterator[tuple[str, _Piece]]:
    piece = _piece(clip, alignment)
    for place, word in enumerate(words_of(clip.text) if alignment.size else ()):
        frames = np.flatnonzero(alignment[1] == place)
        if as_digits(word) and len(frames) >= 22:
            span = slice(frames[0], frames[-1] + 3)
            yield word, _Piece(piece.rows[span], piece.states[span])


class Batches:
    def __init__(
        self, recipe: Recipe, clips: Sequence[CorpusClip], alignments: Sequence[Ints], noises: Sequence[Samples]
    ):
        self.recipe = recipe
        aligned = dict(zip(clips, alignments, strict=True))
        sessions = sessions_of(clips)
        self.sessions = [[_without_long_pauses(_piece(clip, aligned[clip])) for clip in own] for own in sessions]
        seconds = np.array([sum(len(piece.rows) for piece in own) * HOP / RATE for own in self.sessions])
        names = [own[0].speaker for own in sessions]
        _, firsts, self.speaker_of = np.unique(names, return_index=True, return_inverse=True)
        sources = np.unique([sessions[first][0].source for first in firsts], return_inverse=True)[1]
        self.voice_sources = sources.repeat(len(recipe.speeds))
        # Only a speaker with several sessions shows what stays when the room changes, so those are drawn more.
        counts = Counter(names)
        weights = np.sqrt(seconds) * (seconds > 2)
        weights *= [recipe.several_sessions_weight if counts[name] > 1 else 1 for name in names]
        weights *= [recipe.single_words_weight if own[0].source == "commands" else 1 for own in sessions]
        self.weights = weights / weights.sum()
        # Speakers of single words are so many, with so little each, that they keep their own speed.
        own_speed = np.array(recipe.speeds) == 1
        variants = np.array([own_speed | (own[0].source != "commands") for own in sessions]) * recipe.speed_shares
        self.variant_shares = variants / variants.sum(1, keepdims=True)
        shares = [np.bincount(self.speaker_of, self.weights * column) for column in self.variant_shares.T]
        self.voice_shares = np.transpose(shares).ravel()
        digits = [digit for clip in clips for digit in _digits(clip, aligned[clip])]
        self.digits = [[piece for word, piece in digits if word == name] for name in dict(digits)]
        read = np.concatenate([aligned[clip][0] for clip in clips if clip.source == "librispeech"])
        self.usual_sounds = np.bincount(read[read > SILENCE], minlength=STATES)[SILENCE + 1 :] / np.sum(read > SILENCE)
        """Each phone state's share of ordinary read English."""
        rng = np.random.default_rng(0)
        talk = [clip.samples for clip in clips if clip.source == "librispeech"][:100]
        self.noises = augmentation.Noises(rng, noises, talk)
        self.rooms = {far: [augmentation.room(rng, far) for _ in range(2000)] for far in (False, True)}

    def _join(self, rng: Generator, choices: Sequence[Sequence[_Piece]], length: int) -> _Piece:
        """`length` rows of random pieces with short gaps."""
        rows, states = np.zeros((length, HOP), np.int16), np.full(length, SILENCE, np.int32)
        filled = augmentation.pick(rng, [0, int(rng.integers(25))])
        while filled < length:
            piece = augmentation.pick(rng, augmentation.pick(rng, choices))
            start = int(rng.integers(max(len(piece.rows) - length + filled, 0) + 1))
            taken = min(len(piece.rows) - start, length - filled)
            rows[filled : filled + taken] = piece.rows[start : start + taken]
            states[filled : filled + taken] = piece.states[start : start + taken]
            filled += taken + augmentation.pick(rng, [1, int(rng.integers(25))])
        return _Piece(rows, states)

    def _speech(
        self,
        rng: Generator,
        choices: Sequence[Sequence[_Piece]],
        speed: float,
        difficulty: float,
        length: int = SAMPLES,
    ) -> _Sound:
        recipe = self.recipe
        piece = self._join(rng, choices, round(length * speed / HOP))
        spectrum = scipy.fft.rfft(piece.rows.ravel().astype(np.float32))
        place, codec = rng.random(2) / difficulty
        far, compressed = place < recipe.speakerphone_share, codec < recipe.poor_codec_share
        if place < recipe.speakerphone_share + recipe.room_share:
            spectrum *= scipy.fft.rfft(augmentation.pick(rng, self.rooms[far]), piece.rows.size)
        samples = scipy.fft.irfft(spectrum, length)  # the change of length is the change of speed
        if rng.random() < 0.07:
            samples = np.tanh(samples / (samples.std() * rng.uniform(1.5, 5) + 1e-3))
        if compressed:
            samples = augmentation.through_poor_codec(rng, samples)
        elif codec < recipe.poor_codec_share + recipe.gsm_share:
            samples = channel_simulation.through_gsm(samples)
        magnitudes = np.abs(spectra(samples))[:FRAMES]
        if recipe.pitch_spread_percent and rng.random() < 0.4:
            magnitudes = augmentation.shift_pitch(magnitudes, round(rng.normal(0, recipe.pitch_spread_percent)))
        return _Sound(
            magnitudes, piece.states[((np.arange(len(magnitudes)) + 1.25) * speed).astype(int)], far, compressed
        )

    def _line(self, rng: Generator, magnitudes: Floats, difficulty: float) -> tuple[Floats, float]:
        """The magnitudes as they arrive, and how far the speech is above the noise in dB."""
        magnitudes = magnitudes * channel_simulation.colour(rng, self.recipe.colour_db)
        band = channel_simulation.telephone_band(rng) if rng.random() < 0.8 else np.ones(1, np.float32)
        magnitudes /= np.sqrt(np.square(magnitudes * band).mean()) + 1e-9
        snr_db = rng.uniform(6, 22) if rng.random() < difficulty * self.recipe.noisy_share else rng.uniform(25, 55)
        noise = self.noises.background(rng, len(magnitudes)) * np.float32(10 ** (-snr_db / 20))
        mixed = (magnitudes + noise) * band if rng.random() < 0.6 else magnitudes * band + noise
        heard = np.asarray(mixed, np.complex64)
        if rng.random() < 0.2:
            heard *= augmentation.suppression(rng, heard)
        heard += self.noises.background(rng, len(magnitudes)) * np.float32(10 ** (-rng.uniform(34, 60) / 20))
        return np.abs(heard) * np.float32(10 ** rng.uniform(3.3, 4.7)), snr_db

    def _example(self, rng: Generator, session: int, variant: int, difficulty: float) -> tuple[object, ...]:
        """One row of each of `Batch`'s fields."""
        voice = UNKNOWN
        if session == UNKNOWN and rng.random() < 0.25:
            sound = _Sound(np.abs(self.noises.foreground(rng, FRAMES)), np.full(FRAMES, SILENCE, np.int32))
        elif session == UNKNOWN:
            sound = self._speech(rng, self.digits, float(rng.choice([0.8, 0.9, 1, 1.125, 1.25])), difficulty)
        else:
            sound = self._speech(rng, [self.sessions[session]], self.recipe.speeds[variant], difficulty)
            voice = self.speaker_of[session] * len(self.recipe.speeds) + variant
        heard, snr_db = self._line(rng, sound.magnitudes, difficulty)
        bands, faults = log_mel(heard), (sound.far, sound.compressed)
        clarity = min(snr_db / 30, 1) ** 1.5 * (0.4 if any(faults) else 1)
        return np.square(heard), bands, CausalMean().follow(bands), sound.states, voice, faults, clarity

    def draw(self, step: int) -> Batch:
        """The same step always gives the same batch, so a resumed run is the run that was stopped.

        After the nameless examples come pairs of one voice, from two sessions if it has them.
        """
        rng = np.random.default_rng([self.recipe.seed, step])
        count = (self.recipe.batch - NAMELESS) // 2
        examples = [(UNKNOWN, 0)] * NAMELESS
        for session in rng.choice(len(self.sessions), count, p=self.weights):
            variant = rng.choice(len(self.recipe.speeds), p=self.variant_shares[session])
            own = self._sessions_like(session)
            examples += [(session, variant), (rng.choice(own[own != session]) if len(own) > 1 else session, variant)]
        rows = (self._example(rng, *example, self.recipe.difficulty(step)) for example in examples)
        return Batch(*map(np.array, zip(*rows, strict=True)))

    def voices_on_lines(self, voices: int, lines_each: int) -> Iterator[tuple[int, Floats, Ints]]:
        """A number, bands and states for four seconds of a voice, on each of several lines and in any session."""
        rng = np.random.default_rng(self.recipe.seed)
        for voice, session in enumerate(rng.choice(len(self.sessions), voices, p=self.weights)):
            speed = rng.choice(self.recipe.speeds)
            for own in rng.choice(self._sessions_like(session), lines_each):
                sound = self._speech(rng, [self.sessions[own]], speed, 1, 4 * RATE)
                yield voice, log_mel(self._line(rng, sound.magnitudes, 1)[0]), sound.states

    def _sessions_like(self, session: int) -> Ints:
        """All of the same speaker's."""
        return np.flatnonzero((self.speaker_of == self.speaker_of[session]) & (self.weights > 0)).astype(np.int32)
