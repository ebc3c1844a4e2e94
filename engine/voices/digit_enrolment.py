"""From takes to the speaker's own digits in one language."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from engine.asr.alignment import spans_of
from engine.asr.digit_segmentation import guess_digits
from engine.asr.flat_start import find_digits
from engine.asr.speaker_digits import Example, OwnDigits, learn, traits_of
from engine.asr.utterance import Utterance
from engine.asr.viterbi import Ints
from engine.frontend.features import Floats
from engine.voices.noise_matching import in_noise

MOST_DIGITS = 200
"""Takes are learnt from, in order, as far as they fit in this many digits. That bounds the time and the memory."""
_LEAST_RECOGNISED = 0.6
"""The share of an enrolment's digits that must sound like the same digit in its other places."""
_LEAST_RECOGNISED_IN_TAKE = 0.6
_SHORT_S = 1.5

DigitTake = tuple[Utterance, str | None]
"""A take, and the digits that it should say."""


@dataclass(frozen=True, slots=True)
class Learnt:
    digits: OwnDigits | None = None
    missing: str = ""
    """The digits that no take's text has."""
    wrong: tuple[int, ...] = ()
    """The places of the takes that do not say their digits."""


def learn_english(takes: Sequence[DigitTake]) -> OwnDigits | None:
    """The English models have aligned the takes that have digits. If those lack a digit, all takes are listened to."""
    traits = _traits([heard for heard, _ in takes])
    examples = [
        example
        for place, digits in _strings(takes).items()
        if (places := takes[place][0].places) is not None
        for example in _examples(digits, places, *traits[place])
    ]
    if not _has_all(examples):
        examples = guess_digits([(heard, *own) for (heard, _), own in zip(takes, traits, strict=True)])
    if not examples:
        return None
    own_digits, recognised = learn(examples)
    return own_digits if np.mean(recognised) >= _LEAST_RECOGNISED else None


def learn_from_order(takes: Sequence[DigitTake]) -> Learnt:
    """For any language. A take that says other digits is found out by the rest, which then teach without it."""
    strings = _strings(takes)
    if missing := "".join(sorted(set("0123456789").difference(*strings.values()))):
        return Learnt(missing=missing)
    traits = dict(zip(strings, _traits([takes[place][0] for place in strings]), strict=True))
    found = find_digits([(digits, traits[place][0]) for place, digits in strings.items()])
    by_take = {
        place: _examples(digits, places, *traits[place])
        for (place, digits), places in zip(strings.items(), found, strict=True)
    }
    examples = [one for own in by_take.values() for one in own]
    if not _has_all(examples):
        return Learnt(wrong=tuple(strings))
    own_digits, recognised = learn(examples)
    owners = [place for place, own in by_take.items() for _ in own]
    counts = np.bincount(owners, recognised, len(takes))
    wrong = tuple(place for place in strings if counts[place] < _LEAST_RECOGNISED_IN_TAKE * len(strings[place]))
    if 0 < len(wrong) < len(strings) / 2:
        rest = learn_from_order([(take[0], None) if place in wrong else take for place, take in enumerate(takes)])
        if rest.digits:
            return Learnt(rest.digits, wrong=tuple(sorted({*wrong, *rest.wrong})))
    if counts.sum() < _LEAST_RECOGNISED * sum(map(len, strings.values())):
        return Learnt(wrong=wrong or tuple(strings))
    return Learnt(own_digits, wrong=wrong)


def _strings(takes: Sequence[DigitTake]) -> dict[int, str]:
    strings, room = {}, MOST_DIGITS
    for place, (_, digits) in enumerate(takes):
        if digits and len(digits) <= room:
            strings[place] = digits
            room -= len(digits)
    return strings


def _has_all(examples: Sequence[Example]) -> bool:
    return len({one.digit for one in examples}) == 10


def _examples(digits: str, places: Ints, traits: Floats, noisy: Floats) -> list[Example]:
    spans = spans_of(places, len(digits))
    return [Example(int(digits[place]), traits[first:end], noisy[first:end]) for place, first, end in spans]


def _traits(takes: Sequence[Utterance]) -> list[tuple[Floats, Floats]]:
    """Each take's traits, clean and in noise."""
    noisy = [take.derived(in_noise, partial(in_noise, take)) for take in takes]
    return list(zip(_levelled(takes), _levelled(noisy), strict=True))


def _levelled(takes: Sequence[Utterance]) -> list[Floats]:
    """The mean cepstrum of a word or two is those words' and not the line's, so the short takes share theirs."""
    short = [take for take in takes if take.speech_s < _SHORT_S]
    ends = list(accumulate(len(take.speech) for take in short))
    shared = dict(zip(short, np.split(traits_of(Utterance.joined(short)), ends), strict=False)) if short else {}
    return [shared[take] if take in shared else traits_of(take) for take in takes]
