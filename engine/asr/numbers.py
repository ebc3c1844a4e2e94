"""The English words that people say in place of digits: "double five", "twelve", "forty-two", "five hundred"."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

REPEATS = {2: "double", 3: "triple"}
_TEENS = ("ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_TENS = dict(
    zip("23456789", ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"), strict=True)
)
_POWERS = {2: "hundred", 3: "thousand"}
NUMBER_WORDS = (*_TEENS, *_TENS.values(), *_POWERS.values(), "and")

Reading = tuple[str, ...]


def readings(words: Sequence[str], numbers: bool) -> dict[tuple[int, int], list[Reading]]:
    """What may be said for `words[start:end]`, by `start` and `end`. Without `numbers`, only "double" and "triple".

    The "forty" of "forty-two" stands for the 4, the "double" of "double five" for the first 5, and the "hundred" of
    "five hundred twelve" for no digit at all.
    """
    digits = "".join(word if word.isdecimal() else " " for word in words)
    found: dict[tuple[int, int], list[Reading]] = defaultdict(list)
    for start in range(len(digits)):
        rest = digits[start : start + 3].partition(" ")[0]
        for count, name in REPEATS.items():
            if rest and rest.startswith(rest[0] * count):
                found[start, start + count - 1].append((name,))
        for count, reading in _as_numbers(digits[:start][-2:], rest) if numbers else ():
            found[start, start + count].append(reading)
    return found


def _as_numbers(before: str, rest: str) -> Iterator[tuple[int, Reading]]:
    """Each reading of the opening of `rest`, with how many digits it stands for."""
    if len(rest) >= 2 and rest[0] == "1":
        yield 2, (_TEENS[int(rest[1])],)
    if len(rest) >= 2 and rest[0] in _TENS:
        yield 2 if rest[1] == "0" else 1, (_TENS[rest[0]],)
    for places, name in _POWERS.items():
        if before.strip("0 ") and len(rest) >= places:
            zeros = places - len(rest[:places].lstrip("0"))
            yield zeros, (name,)
            if 0 < places - zeros <= 2:
                yield zeros, (name, "and")
