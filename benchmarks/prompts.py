"""How many of the digits in our requests Whisper hears right over a telephone line.

pip install torch transformers; python -m benchmarks.prompts [--prompts 200] [--seed 1]
Each request is heard alone, and Whisper is told only that it is English.
"""

import argparse
import asyncio
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import scipy.signal
import soxr

from engine.asr.lexicon import DIGIT_NAMES, words_of
from engine.audio import RATE, Samples
from ivr.dialplan.built_in import BUILT_IN, DIGITS
from ivr.dialplan.speech import built_in
from ivr.dialplan.steps.asking import ChallengeStep
from ivr.dialplan.wording import PromptRenderer
from ivr.frames import decode_ulaw, encode_ulaw
from ivr.prompts import Prompts

WHISPER_RATE = 16_000
_BAND = scipy.signal.firwin(401, (300, 3400), pass_zero=False, fs=RATE, window=("kaiser", 8))
"""Steep, so that nothing is left of the voice's fundamental. A gentle filter is an easier test."""
_BATCH = 10
_MAX_TOKENS = 48
_REQUEST = "say_digits"
_STEP = ChallengeStep.model_fields


def request_audio(digits: str) -> Samples:
    """What a call plays to ask for these digits, with a step's default settings."""
    wording = PromptRenderer(Prompts(), Path(), {}, {})
    for name in (_REQUEST, *DIGITS):
        ((part, language),) = wording.resolve(built_in(name)[0], "en")
        wording.prepare(part, language, render=True)
    request = asyncio.run(wording.prompt(built_in(_REQUEST), {}, "en"))
    prompt = request + wording.digits(digits, "en", _STEP["group"].default)
    return np.frombuffer(b"".join(frame.pcm for frame in chain.from_iterable(prompt.pieces)), np.int16)


def over_telephone(samples: Samples) -> Samples:
    """Through 300 to 3400 Hz and mu-law."""
    narrow = np.clip(np.rint(scipy.signal.fftconvolve(samples, _BAND, "same")), -32768, 32767).astype(np.int16)
    return np.frombuffer(decode_ulaw(encode_ulaw(narrow)), np.int16)


def for_whisper(samples: Samples) -> np.ndarray:
    return soxr.resample(samples.astype(np.float32) / 32768, RATE, WHISPER_RATE)


def _attention(module, query, key, value, _mask, scaling, **_):
    """The usual attention, head by head. On a CPU in bfloat16 that is faster than PyTorch's own."""
    import torch

    if module.is_causal:
        heard = torch.nn.functional.scaled_dot_product_attention(
            query, key, value, is_causal=query.shape[2] > 1, scale=scaling
        )
    else:
        heads = zip(query.flatten(0, 1), key.flatten(0, 1), value.flatten(0, 1), strict=True)
        heard = torch.stack([(q * scaling @ k.T).softmax(-1) @ v for q, k, v in heads]).view(query.shape)
    return heard.transpose(1, 2), None


def transcribe(recordings: Sequence[Samples], name: str) -> Iterator[str]:
    import torch
    from transformers import AttentionInterface, WhisperForConditionalGeneration, WhisperProcessor

    AttentionInterface.register("by_head", _attention)
    processor = WhisperProcessor.from_pretrained(name)
    model = WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.bfloat16, attn_implementation="by_head")
    for start in range(0, len(recordings), _BATCH):
        batch = list(map(for_whisper, recordings[start : start + _BATCH]))
        features = processor(batch, sampling_rate=WHISPER_RATE, return_tensors="pt").input_features
        tokens = model.generate(features.to(model.dtype), language="en", task="transcribe", max_new_tokens=_MAX_TOKENS)
        yield from processor.batch_decode(tokens, skip_special_tokens=True)


def heard_digits(text: str) -> list[str]:
    """Each figure and word but those of the request. Only a digit's own name counts as that digit, so "to" does not."""
    figures = dict(zip(DIGIT_NAMES, DIGITS, strict=True))
    request = words_of(BUILT_IN[_REQUEST])
    return [figures.get(word, word) for word in words_of(text) if word not in request]


def mistakes(said: Sequence[str], heard: Sequence[str]) -> list[tuple[str, str]]:
    """The fewest changes that turn one into the other, as pairs. One side is empty for a loss or an addition."""
    row = [[("", word) for word in heard[:end]] for end in range(len(heard) + 1)]
    for digit in said:
        above, row = row, [[*row[0], (digit, "")]]
        for place, word in enumerate(heard):
            paired = above[place] if digit == word else [*above[place], (digit, word)]
            row.append(min(paired, [*above[place + 1], (digit, "")], [*row[place], ("", word)], key=len))
    return row[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--model", default="openai/whisper-small")
    options = parser.parse_args()
    if options.prompts < 1:
        parser.error("--prompts must be at least 1")
    rng = random.Random(options.seed)
    strings = ["".join(rng.choices(DIGITS, k=_STEP["digits"].default)) for _ in range(options.prompts)]
    texts = transcribe([over_telephone(request_audio(digits)) for digits in strings], options.model)
    found = []
    for digits, text in zip(strings, texts, strict=True):
        found.append(mistakes(digits, heard_digits(text)))
        print(f"{'WRONG' if found[-1] else 'right'} {digits}: {text.strip()}", flush=True)
    counts = Counter(chain.from_iterable(found))
    for (digit, word), count in counts.most_common():
        print(f"{count:4} times {digit or 'nothing'} as {word or 'nothing'}")
    total = sum(map(len, strings))
    print(f"{counts.total()} mistakes in {total} digits: {1 - counts.total() / total:.2%} right")
    print(f"{found.count([])} of {len(found)} prompts wholly right")


if __name__ == "__main__":
    main()
