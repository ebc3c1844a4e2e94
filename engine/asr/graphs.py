"""Graphs for the Viterbi search: a text, a speaker's own digits, a loop of digits or phones, and a template."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from engine.asr.lexicon import PHONES, Pronunciation, pronunciations
from engine.asr.numbers import NUMBER_WORDS, REPEATS, readings
from engine.asr.viterbi import Graph, Ints
from engine.frontend.features import Floats

SILENCE = 0
STATES = 1 + 3 * len(PHONES)
"""Silence, then three states for each phone."""
ANY_SPEECH = STATES
"""One more column of emissions, for speech that is not in the text."""
GAP, FILLER = -1, -2
"""Marks in `Graph.word`."""

Lengths = tuple[int, ...]
"""How many states each of a speaker's own ten digits has. Their emissions are silence, those states, and any speech."""

_SKIP = -2.0
_FILLER_ENTRY = -6.0
_NUMBER_ENTRY = -6.0
_OWN_SKIP = -1.0


def phone_of(states: Ints) -> Ints:
    """0 for silence, otherwise one more than the place in `PHONES`."""
    phones: Ints = (states + 2) // 3
    return phones


class _Chain(NamedTuple):
    """Nodes in a row, as `Graph` describes them."""

    columns: Sequence[int]
    steps: Sequence[float]
    skips: Sequence[float]

    @classmethod
    def of(cls, columns: Sequence[int], skip: float = -np.inf) -> _Chain:
        count = len(columns)
        return cls(columns, [-np.inf] + [0.0] * (count - 1), ([-np.inf] * 2 + [skip] * count)[:count])


@lru_cache(4096)
def _phones(form: Pronunciation, skips: bool) -> _Chain:
    held = ((phone, len(list(run))) for phone, run in groupby(form))
    chain = _Chain.of([1 + 3 * phone + step // times for phone, times in held for step in range(3 * times)])
    return chain._replace(skips=[-np.inf, -np.inf, _SKIP] * len(form)) if skips else chain


class _GraphBuilder:
    def __init__(self) -> None:
        self.columns: list[int] = []
        self._words: list[int] = []
        self._steps: list[float] = []
        self._skips: list[float] = []
        self._entries: dict[int, tuple[list[int], list[float]]] = defaultdict(lambda: ([], []))

    def chain(self, chain: _Chain, word: int) -> range:
        first = len(self.columns)
        self.columns += chain.columns
        self._words += [word] * len(chain.columns)
        self._steps += chain.steps
        self._skips += chain.skips
        return range(first, len(self.columns))

    def node(self, column: int, word: int) -> int:
        return self.chain(_Chain.of([column]), word)[0]

    def link(self, sources: Sequence[int], targets: Sequence[int], weight: float = 0.0) -> None:
        for target in targets:
            known, weights = self._entries[target]
            known += sources
            weights += [weight] * len(sources)

    def word(self, forms: Sequence[Pronunciation], word: int, *, skips: bool = True) -> tuple[list[int], list[int]]:
        """Add each form as a chain of phones, and return the first and last nodes. With `skips` a phone can be 40 ms.

        A word with no known form matches any speech.
        """
        sounds = [_phones(form, skips) for form in forms] or [_Chain.of([ANY_SPEECH])]
        chains = [self.chain(one, word) for one in sounds]
        return [nodes[0] for nodes in chains], [nodes[-1] for nodes in chains]

    def digit(self, digit: int, word: int, own: Lengths | None) -> tuple[list[int], list[int]]:
        """Add an English digit, or the speaker's own. Every other state of the latter may be skipped."""
        if own is None:
            return self.word(pronunciations(str(digit)), word, skips=False)
        first = 1 + sum(own[:digit])
        nodes = self.chain(_Chain.of(range(first, first + own[digit]), _OWN_SKIP), word)
        return [nodes[0]], [nodes[-1]]

    def gap(self, before: list[int], any_speech: int | None = None) -> list[int]:
        """Optional silence, and other speech if its column is given. Returns the nodes that a word may follow."""
        silence = self.node(SILENCE, GAP)
        self.link(before, [silence])
        if any_speech is None:
            return [*before, silence]
        filler = self.node(any_speech, FILLER)
        self.link([*before, silence], [filler], _FILLER_ENTRY)
        self.link([filler], [silence])
        return [*before, silence, filler]

    def finish(self, starts: Sequence[int], ends: Sequence[int]) -> Graph:
        start, end = np.full((2, len(self.columns)), -np.inf, np.float32)
        start[list(starts)] = end[list(ends)] = 0
        entries = self._entries.values()
        return Graph(
            column=np.array(self.columns, np.int32),
            word=np.array(self._words, np.int32),
            step=np.array(self._steps, np.float32),
            skip=np.array(self._skips, np.float32),
            joins=np.array(list(self._entries), np.int32),
            first_arc=np.array([0, *accumulate(len(sources) for sources, _ in entries)], np.int32),
            source=np.array([source for sources, _ in entries for source in sources], np.int32),
            weight=np.array([weight for _, weights in entries for weight in weights], np.float32),
            start=start,
            end=end,
        )


def text_graph(words: Sequence[str], *, fillers: bool = False, numbers: bool = False) -> Graph:
    """The words in order with optional pauses. Digits may be "double five", and with `numbers` "forty-two" too.

    A word that stands for digits is marked with its first digit's place plus `len(words)`.
    """
    build, any_speech = _GraphBuilder(), ANY_SPEECH if fillers else None
    others = readings(words, numbers)
    ready: list[list[int]] = []  # ready[n]: the nodes at which n words have been said
    entries: list[tuple[int, list[int], float]] = []

    def say_others(start: int, end: int) -> list[int]:
        lasts = []
        for names in others.get((start, end), ()):
            forms = [tuple(phone for name in names for phone in pronunciations(name)[0])]
            firsts, closing = build.word(forms, min(start, len(words) - 1) + len(words))
            entries.append((start, firsts, 0.0 if names[0] in REPEATS.values() else _NUMBER_ENTRY))
            lasts += closing
        return lasts

    for place in range(len(words) + 1):
        lasts = [node for start in range(max(place - 3, 0), place) for node in say_others(start, place)]
        if place:
            word = words[place - 1]
            firsts, closing = build.word(pronunciations(word), place - 1, skips=not word.isdecimal())
            entries.append((place - 1, firsts, 0.0))
            lasts += closing
        ready.append(build.gap(lasts + say_others(place, place), any_speech))
    for place, firsts, weight in entries:
        build.link(ready[place], firsts, weight)
    return build.finish([*ready[0], *(node for place, firsts, _ in entries if not place for node in firsts)], ready[-1])


def own_string(digits: str, own: Lengths) -> Graph:
    """The speaker's own digits in order, with optional pauses and other speech."""
    build, any_speech = _GraphBuilder(), 1 + sum(own)
    ready = build.gap([], any_speech)
    starts = list(ready)
    for place, digit in enumerate(digits):
        firsts, lasts = build.digit(int(digit), place, own)
        build.link(ready, firsts)
        starts += [] if place else firsts
        ready = build.gap(lasts, any_speech)
    return build.finish(starts, ready)


@cache
def digit_loop(*, numbers: bool = False) -> Graph:
    """Any English digits in any order, with a pause between each two that may be a single frame.

    Words from 10 up are those that stand for digits.
    """
    build = _GraphBuilder()
    silence = build.node(SILENCE, GAP)
    for place, word in enumerate([*"0123456789", *REPEATS.values(), *(NUMBER_WORDS if numbers else ())]):
        firsts, lasts = build.word(pronunciations(word)[: None if place < 10 else 1], place, skips=word in NUMBER_WORDS)
        build.link([silence], firsts, _NUMBER_ENTRY if word in NUMBER_WORDS else 0.0)
        build.link(lasts, [silence])
    return build.finish(range(len(build.columns)), range(len(build.columns)))


@lru_cache(256)
def own_loop(own: Lengths) -> Graph:
    """Any of the speaker's own digits in any order."""
    build = _GraphBuilder()
    digits = [build.digit(digit, digit, own) for digit in range(10)]
    ready = build.gap([node for _, lasts in digits for node in lasts])
    build.link(ready, [node for firsts, _ in digits for node in firsts])
    return build.finish(range(len(build.columns)), range(len(build.columns)))


@lru_cache(256)
def one_digit(own: Lengths | None = None) -> Graph:
    """Any one digit between optional pauses. The nodes at which a path may end are marked with its digit."""
    build = _GraphBuilder()
    silence = build.node(SILENCE, GAP)
    starts, ends = [silence], []
    for digit in range(10):
        firsts, lasts = build.digit(digit, digit, own)
        after = build.node(SILENCE, digit)
        build.link([silence], firsts)
        build.link(lasts, [after])
        starts += firsts
        ends += [*lasts, after]
    return build.finish(starts, ends)


def phone_loop(log_bigram: Floats) -> Graph:
    """Any phone after any other, by `log_bigram[earlier, later]`, whose row and column 0 are silence."""
    build = _GraphBuilder()
    silence = [build.node(SILENCE, GAP)]
    phones = [(silence, silence)] + [build.word([(phone,)], phone) for phone in range(len(PHONES))]
    for (earlier, later), weight in np.ndenumerate(log_bigram):
        if earlier or later:
            build.link(phones[earlier][1], phones[later][0], float(weight))
    return build.finish(range(len(build.columns)), range(len(build.columns)))


def template_graph(length: int) -> Graph:
    """Columns 0 to `length - 1` in order; each may be held, and every other one skipped."""
    build = _GraphBuilder()
    build.chain(_Chain.of(range(length), 0.0), 0)
    return build.finish([0], [length - 1])
