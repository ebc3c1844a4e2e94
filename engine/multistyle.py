"""Multistyle enrolment made from one recording, by hearing it again in noise and on other lines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.fft
from numpy.random import Generator
from numpy.typing import NDArray

from engine.asr.utterance import Utterance
from engine.audio import RATE
from engine.frontend.channel_simulation import colour, telephone_band, through_gsm
from engine.frontend.features import BANDS, BIN_HZ, HOP, WINDOW, Floats, log_mel, spectra
from engine.scorer import Scorer

_HANDSET_DB, _NOISE_COLOUR_DB = 5.0, 6.0


def filtered(samples: Floats, gains: NDArray[np.floating]) -> Floats:
    """`gains` has one for each of `BIN_HZ`."""
    size = scipy.fft.next_fast_len(len(samples), real=True)
    response = np.interp(scipy.fft.rfftfreq(size, 1 / RATE), BIN_HZ, gains).astype(np.float32)
    passed: Floats = scipy.fft.irfft(scipy.fft.rfft(samples, size) * response, size)[: len(samples)]
    return passed


def at_power(samples: Floats, like: Floats, below_db: float = 0) -> Floats:
    gain = np.sqrt(np.square(like).mean() / (np.square(samples).mean() + 1e-12)) * 10 ** (-below_db / 20)
    return samples * np.float32(gain)


@dataclass(frozen=True)
class Style:
    """A random line: coloured noise, a handset's response within the telephone band, and perhaps GSM."""

    snr_db: float
    gsm: bool = False

    def played(self, samples: Floats, rng: Generator) -> Floats:
        slope = np.maximum(BIN_HZ, 200) ** -rng.uniform(0, 1)
        noise = filtered(rng.standard_normal(len(samples), np.float32), slope * colour(rng, _NOISE_COLOUR_DB))
        heard = filtered(
            samples + at_power(noise, samples, self.snr_db), colour(rng, _HANDSET_DB) * telephone_band(rng)
        )
        return at_power(through_gsm(heard) if self.gsm else heard, samples)

    def copy_of(self, utterance: Utterance, rng: Generator) -> Utterance:
        """The copy keeps the alignment, which is better found on the cleaner original."""
        rows = utterance.frames.samples
        played = self.played(np.pad(rows.ravel().astype(np.float32), (0, WINDOW - HOP)), rng)
        samples = played[: rows.size].clip(-32768, 32767).astype(np.int16).reshape(rows.shape)
        frames = replace(utterance.frames, samples=samples, bands=log_mel(spectra(played)).reshape(-1, 2, BANDS))
        return Utterance(frames, utterance.speech, utterance.text, utterance.states)


STYLES = (Style(20), Style(14, gsm=True), Style(8))


@dataclass(frozen=True, eq=False)
class Multistyle:
    """Enrols each take and a copy of it in each style. Only for scorers of cepstra: the network is not run again."""

    scorer: Scorer[Any]
    styles: Sequence[Style] = STYLES

    @property
    def files(self) -> Sequence[str]:
        return self.scorer.files

    def observe(self, utterance: Utterance) -> tuple[Any, Utterance]:
        # The utterance caches its observation, so holding the same object would keep its audio until a collection.
        twin = Utterance(utterance.frames, utterance.speech, utterance.text, utterance.states)
        return self.scorer.observe(utterance), twin

    def enrol(self, observations: Sequence[tuple[Any, Utterance]]) -> Floats:
        rng = np.random.default_rng(0)
        copies = [self.scorer.observe(style.copy_of(take, rng)) for _, take in observations for style in self.styles]
        return self.scorer.enrol([*(own for own, _ in observations), *copies])

    def score(self, observation: tuple[Any, Utterance], models: Floats) -> Floats:
        return self.scorer.score(observation[0], models)
