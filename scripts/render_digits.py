"""Choose the shipped digits: of many takes of each, the one that is clearest over a telephone line.

Needs the `tts` extra, torch and transformers: python -m scripts.render_digits [DIGIT...]
The draws are seeded. A digit is judged alone, since in a random string nothing around it helps a caller.
Two unlike recognisers judge it, and the model of `benchmarks.prompts` has no part in the choice.
"""

# ruff: noqa: RUF001

import sys
from collections.abc import Sequence
from itertools import cycle, islice, product

import numpy as np
import onnxruntime
import scipy.signal
import torch
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor, WhisperForConditionalGeneration, WhisperProcessor

from benchmarks.prompts import WHISPER_RATE, for_whisper, over_telephone
from engine.asr.lexicon import DIGIT_NAMES
from engine.audio import RATE, Samples
from ivr.dialplan.built_in import DIGITS
from ivr.prompts import SHIPPED, SHIPPED_VOICE, file_name, save_prompt
from ivr.prompts.synthesis import Synthesiser

_SEED = 1
_MAX_TAKES = 24
_CLEAR = 0.8
"""The search ends at a take whose clarity is this high."""
_WORD_S = (0.4, 0.8)
_PHONEMES = {
    "zero": ("zˈiəɹˈəʊ",),
    "two": ("tˈuː", "tˈuːw"),
    "four": ("fˈɔː", "fˈɔːɹ"),
    "five": ("ffˈaɪv", "fˈɑːɪv"),
}
"""The voice swallows parts of these words. Unless both its syllables are stressed, "zero" is heard as "Siri"."""
_ENDINGS = "?."

_PRESENCE = scipy.signal.firwin2(65, (0, 800, 2500, RATE / 2), (1, 1, 2, 2), fs=RATE)
"""6 dB more for what the line leaves of the consonants."""
_BAND_LEVEL_DBFS = -27
"""Within the telephone band, where the sentences have about this level."""

_WHISPER = "openai/whisper-base"
_WAV2VEC = "facebook/wav2vec2-base-960h"
_SPELLING_WEIGHT = 0.05
"""wav2vec 2.0 is far too sure of itself, so its log likelihood is scaled down."""
_WINDOW_S = 4
_POSITIONS_PER_S = 50
_START = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")
_NOISE_BELOW_DB = (50, 20)
_MARGIN_SAMPLES = 2400


class Judge:
    def __init__(self) -> None:
        self._letters = Wav2Vec2Processor.from_pretrained(_WAV2VEC)
        self._wav2vec = Wav2Vec2ForCTC.from_pretrained(_WAV2VEC, dtype=torch.bfloat16, ctc_loss_reduction="sum")
        self._words = WhisperProcessor.from_pretrained(_WHISPER)
        self._whisper = WhisperForConditionalGeneration.from_pretrained(_WHISPER, dtype=torch.bfloat16)
        # One word does not need a window of 30 seconds.
        encoder, positions = self._whisper.model.encoder, _WINDOW_S * _POSITIONS_PER_S
        encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:positions])
        self._whisper.config.max_source_positions = positions

    @torch.inference_mode()
    def clarity(self, take: Samples, digit: str) -> float:
        """From 0 to 1. Neither recogniser is told to expect a digit."""
        padded = np.pad(take, _MARGIN_SAMPLES)
        noise = np.random.default_rng(_SEED).normal(0, _amplitude(_BAND_LEVEL_DBFS), len(padded))
        quiet, noisy = (for_whisper(over_telephone(padded + noise / 10 ** (below / 20))) for below in _NOISE_BELOW_DB)
        word = DIGIT_NAMES[int(digit)]
        named = self._named([quiet, noisy], (digit, word, word.title()))
        return named * float(np.exp(_SPELLING_WEIGHT * self._spelled(quiet, word)))

    def _named(self, lines: list[np.ndarray], names: Sequence[str]) -> float:
        """The probability that Whisper's transcript starts with one of the names, on the worst of the lines."""
        features = self._words.feature_extractor(
            lines, sampling_rate=WHISPER_RATE, max_length=_WINDOW_S * WHISPER_RATE, return_tensors="pt"
        ).input_features
        tokenizer = self._words.tokenizer
        start = torch.tensor([tokenizer.convert_tokens_to_ids(list(_START))] * len(lines))
        first = self._whisper(features.bfloat16(), decoder_input_ids=start).logits[:, -1].float().softmax(-1)
        right = [tokenizer.encode(f" {name}", add_special_tokens=False)[0] for name in names]
        return float(first[:, right].sum(-1).min())

    def _spelled(self, line: np.ndarray, word: str) -> float:
        """The log likelihood that wav2vec 2.0 gives to the word's letters."""
        audio = self._letters(line, sampling_rate=WHISPER_RATE, return_tensors="pt").input_values
        tokenizer = self._letters.tokenizer
        letters = torch.tensor([[*tokenizer.encode(word.upper()), tokenizer.word_delimiter_token_id]])
        return -float(self._wav2vec(audio.bfloat16(), labels=letters).loss)


def _amplitude(dbfs: float) -> float:
    return 32768 * 10 ** (dbfs / 20)


def _for_the_line(take: Samples) -> Samples:
    """Brighter, and as loud as every other digit once the line has taken its lowest tones."""
    bright = scipy.signal.fftconvolve(take, _PRESENCE, "same")
    gain = _amplitude(_BAND_LEVEL_DBFS) / over_telephone(bright).std()
    return np.clip(np.rint(bright * gain), -32768, 32767).astype(np.int16)


def clearest(digit: str, judge: Judge) -> Samples:
    # A session takes its seed when it is made.
    onnxruntime.set_seed(_SEED)
    synthesiser, word = Synthesiser(SHIPPED_VOICE), DIGIT_NAMES[int(digit)]
    takes: list[tuple[float, Samples]] = []
    spelled = [f"[[{phonemes}{ending}]]" for phonemes, ending in product(_PHONEMES.get(word, ()), _ENDINGS)]
    for text in islice(cycle(spelled or [word + ending for ending in _ENDINGS]), _MAX_TAKES):
        take = _for_the_line(synthesiser.say(text, slowness=1.1))
        takes.append((judge.clarity(take, digit) if _WORD_S[0] <= len(take) / RATE <= _WORD_S[1] else 0, take))
        if takes[-1][0] >= _CLEAR:
            break
    clarity, take = max(takes, key=lambda judged: judged[0])
    print(f"{clarity:4.0%} in {len(takes):2} tries, {len(take) / RATE:.2f} s: {word}", flush=True)
    return take


def render(digits: Sequence[str]) -> None:
    if not set(digits) <= set(DIGITS):
        raise SystemExit("name each digit by its figure, as in: python -m scripts.render_digits 0 2")
    judge = Judge()
    for digit in digits:
        save_prompt(SHIPPED / file_name(DIGIT_NAMES[int(digit)]), clearest(digit, judge))


if __name__ == "__main__":
    render(sys.argv[1:] or DIGITS)
