"""Render the demo's synthetic callers. Needs the `tts` extra: python -m scripts.render_voices [NAME...]"""

import sys
from collections.abc import Iterator

import numpy as np

from engine.asr.lexicon import DIGIT_NAMES
from engine.audio import RATE
from ivr.demo.voices import FOLDER, PASSPHRASES
from ivr.files.lists import write_list
from ivr.prompts import save_prompt
from scripts.good_takes import Studio

PIPER_VOICES = {"alice": "en_US-ljspeech-medium", "bob": "en_US-john-medium"}
TAKES = 4
SENTENCES = {
    "enrol": (
        "I would like to ask about a payment that left my account last week.",
        "We are moving to a new house in the spring, just across the river.",
        "My card stopped working at the station early this morning.",
        "Could you please tell me when the next statement will be sent?",
        "I have been a customer for about twelve years, and so has my brother.",
        "The letter said that I should call you before the end of the month.",
    ),
    "test": (
        "I am calling because I want to change the address on my account.",
        "There is a charge from a book shop that I do not remember making.",
        "Next month I will be working abroad, and I need to use my card there.",
        "Please move some money from my savings to pay for the new kitchen.",
        "Somebody left a message yesterday and asked me to call this number.",
        "My daughter is starting college, and we would like to talk about a loan.",
    ),
}


def script() -> Iterator[tuple[str, str, str, str]]:
    """Each take's kind, use, text, and what Piper is given."""
    for use, sentences in SENTENCES.items():
        for _ in range(TAKES):
            yield from (("digit", use, str(digit), f"{word}.") for digit, word in enumerate(DIGIT_NAMES))
            yield from (("passphrase", use, phrase, f"{phrase}.") for phrase in PASSPHRASES)
        for sentence in sentences:
            yield "sentence", use, sentence.lower().rstrip(".?").replace(",", ""), sentence


def render(name: str) -> None:
    studio = Studio(PIPER_VOICES[name])
    rows, takes, start = [], [], 0
    for kind, use, text, written in script():
        takes.append(studio.take(written, slowness=1.1, tries=25 if kind == "digit" else 2))
        span = {"start": start / RATE, "end": (start := start + len(takes[-1])) / RATE}
        rows.append({"speaker": name, "audio": f"{name}.wav", **span, "text": text, "kind": kind, "use": use})
    save_prompt(FOLDER / f"{name}.wav", np.concatenate(takes))
    write_list(FOLDER / f"{name}.csv", rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or PIPER_VOICES:
        render(name)
