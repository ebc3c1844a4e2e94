"""English words as phones, from CMU's pronouncing dictionary and our own table of digits."""

import re
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from engine.asr.languages import ENGLISH
from engine.errors import InputError

Pronunciation = tuple[int, ...]

PHONES = (
    *("AA", "AE", "AH", "AO", "AW", "AY", "B", "CH", "D", "DH", "EH", "ER", "EY", "F", "G", "HH", "IH", "IY", "JH"),
    *("K", "L", "M", "N", "NG", "OW", "OY", "P", "R", "S", "SH", "T", "TH", "UH", "UW", "V", "W", "Y", "Z", "ZH"),
)
DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
MAX_WORDS = 400

# Besides the dictionary's forms: "oh", and what speakers of other accents and languages commonly make of each.
# A doubled vowel sets a short word's least length, so that it cannot be squeezed in between two others.
_DIGITS = {
    "0": "Z IH R OW, Z IY R OW, JH IY R OW, S IH R OW, DH IY R OW, Z IY L OW, Z IY D OW, OW OW",
    "1": "W AH N, V AH N, W AA N",
    "2": "T UW UW, D UW UW, D UW OW",
    "3": "TH R IY, T R IY, S R IY, F R IY, T IY IY",
    "4": "F AO R, F AO AO, F OW R, F AO L",
    "5": "F AY AY V, F AY AY F, F AY AY",
    "6": "S IH K S, S IY K S",
    "7": "S EH V AH N, S EH V IH N, S EH W AH N",
    "8": "EY EY T, EH EH T",
    "9": "N AY AY N",
}


def words_of(text: str) -> list[str]:
    """Lower-case words without punctuation. Each digit is a word."""
    words = re.findall(r"\d|[^\W\d_]+(?:'[^\W\d_]+)*", text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    return [str(int(word)) if word.isdecimal() else word for word in words]


def as_digits(text: str) -> str | None:
    """The digits that `text` spells, in figures or in words; None if it has anything else."""
    names = {name: str(digit) for digit, name in enumerate(DIGIT_NAMES)} | {"oh": "0"}
    digits = [names.get(word, word) for word in words_of(text)]
    return "".join(digits) if digits and all(digit in _DIGITS for digit in digits) else None


@cache
def _dictionary() -> str:
    package = find_spec("pocketsphinx")
    assert package is not None
    assert package.origin is not None
    return "\n" + (Path(package.origin).parent / "model/en-us/cmudict-en-us.dict").read_text("utf-8")


def pronunciations(word: str) -> tuple[Pronunciation, ...]:
    """Empty for an unknown word."""
    return _parse(_DIGITS[word]) if word in _DIGITS else _look_up(word)


@cache
def _parse(forms: str) -> tuple[Pronunciation, ...]:
    return tuple(tuple(map(PHONES.index, form.split())) for form in forms.split(","))


@lru_cache(2000)
def _first_with(letters: str) -> int:
    """Where the dictionary's first word with this beginning is, or -1 if there is none."""
    return _dictionary().find(f"\n{letters}", _first_with(letters[:-1])) if letters else 0


@lru_cache(20_000)
def _look_up(word: str) -> tuple[Pronunciation, ...]:
    # The text is searched, since a dict of it would hold 30 MB for good.
    text = _dictionary()
    start = text.find(f"\n{word} ", _first_with(word[:2]))
    if start < 0:
        return ()
    return _parse(",".join(re.findall(rf"\n{re.escape(word)}(?:\(\d\))? ([A-Z ]+)", text[start : start + 600])))


def require_known_words(text: str, language: str = ENGLISH) -> None:
    """Raise `InputError` unless every word of `text` can be checked."""
    words = words_of(text)
    if not 0 < len(words) <= MAX_WORDS:
        raise InputError(f"a text needs 1 to {MAX_WORDS} words, and this one has {len(words)}")
    if language != ENGLISH and not as_digits(text):
        raise InputError(f"only digits can be checked in the language {language!r}; write the text in figures")
    for word in words:
        if not pronunciations(word):
            raise InputError(f"the word {word!r} is not in the pronouncing dictionary; use another or spell it out")
