"""Were these the digits? The English models, the speaker's own digits or both are asked.

The rival is the best string of any digits. An accent or noise hurts both alike, and cancels. The limits are on the log
likelihood that the worst digits lose to it, and `benchmarks/digits.py` shows what moving them would do.
"""

import math
from functools import lru_cache

import numpy as np

from engine.asr.alignment import WORST, Alignment, TextMatch, align, blur_of, frame_loss, free_reading, words_heard
from engine.asr.graphs import GAP, digit_loop, own_loop, own_string, text_graph
from engine.asr.speaker_digits import FRAMES_PER_STATE, OwnDigits
from engine.asr.utterance import Mask, Utterance
from engine.asr.viterbi import Graph, Scores
from engine.frontend.features import Floats

FRAME_LOSS = 2.0
_ENGLISH_LOSS_PER_BLUR, _LEAST_BLUR = 64.0, 0.2
_ENGLISH_THREE_LOSS = 21.0
"""For the mean of the worst three digits in eight: an accent blurs one digit, but another string is wrong in many."""
_OWN_LOSS, _OWN_THREE_LOSS = 40.0, 22.0
"""For the worst digit in eight and the worst three, by the speaker's own digits alone."""
_JOINT_LOSS, _OWN_SHARE = 26.5, 0.75
"""For the worst digit in eight, by the speaker's own digits and the English models together."""
_JOINT_GROWTH, _LONGEST = 0.35, 25
"""A longer string has more chances of a blurred digit, so that limit grows by this power of its length."""
_MOST_OWN_LOSS = 20.0
"""The speaker's own digits add at most this to a word's loss by the English models, as their labels may be wrong."""
_UNSEEN_WEIGHT = 1.5
"""Where only the English models can judge a word, its loss counts this many times."""
_FIT_SLACK, _FIT_WEIGHT = 0.6, 4.0
"""It also loses on each frame that another of the speaker's digits fits nearly as well as they usually do."""


def check_own_digits(heard: Utterance, digits: str, own: OwnDigits) -> TextMatch:
    """This uses no model of English words."""
    emissions = own.emissions(heard)
    if (aligned := align(emissions, own_string(digits, own.lengths))) is None:
        return TextMatch(WORST)
    losses = _own_losses(emissions, aligned, digits, own)
    misfit = max(_worst(losses) / _OWN_LOSS, _worst_three(losses) / _OWN_THREE_LOSS)
    return words_heard(heard, digits, aligned, misfit, english=False)


def check_english_digits(heard: Utterance, digits: str, own: OwnDigits | None) -> TextMatch:
    """Most callers say the digits one by one, so the costlier search for numbers is made only if that fails."""
    plain = _check_english(heard, digits, own, numbers=False)
    if plain.said:
        return plain
    return min(plain, _check_english(heard, digits, own, numbers=True), key=lambda words: words.misfit)


def _check_english(heard: Utterance, digits: str, own: OwnDigits | None, *, numbers: bool) -> TextMatch:
    if (aligned := align(heard.emissions, _english_graph(digits, numbers))) is None:
        return TextMatch(WORST)
    loop = digit_loop(numbers=numbers)
    rival = heard.derived(("digit rival", numbers), lambda: free_reading(heard.emissions, loop))
    losses = aligned.losses(rival, len(digits))
    if own:
        losses = losses + aligned.losses_beside(rival, len(digits))
        most = _JOINT_LOSS * (min(len(digits), _LONGEST) / 8) ** _JOINT_GROWTH
        misfit = _worst(_joint_losses(heard, digits, own, aligned, losses, any_zero=numbers)) / most
    else:
        most = (blur_of(heard, rival) + _LEAST_BLUR) * _ENGLISH_LOSS_PER_BLUR
        misfit = max(losses.max() / most, _worst_three(losses) / _ENGLISH_THREE_LOSS)
    return words_heard(heard, digits, aligned, max(misfit, frame_loss(heard, aligned) / FRAME_LOSS))


@lru_cache(256)
def _english_graph(digits: str, numbers: bool) -> Graph:
    """An answer is checked at each of its pauses."""
    return text_graph(digits, fillers=True, numbers=numbers)


def _joint_losses(
    heard: Utterance, digits: str, own: OwnDigits, aligned: Alignment, english: Scores, *, any_zero: bool
) -> Scores:
    """The speaker's own digits judge the words that they know. Those are not "twelve" or "double", and with `any_zero`
    not a zero either, since one who enrolled "zero" may say "oh".
    """
    count = len(digits)
    known = np.zeros(2 * count, bool)
    known[aligned.places[aligned.in_words]] = True
    known[count:] = False
    known[:count] &= [not (any_zero and digit == "0") for digit in digits]
    losses = _UNSEEN_WEIGHT * english
    if not known[:count].all():
        losses += _other_digits_in(own.emissions(heard), digits, own, aligned, known)
    if known.any():
        emissions = own.emissions(heard)[~aligned.in_words | known[aligned.places]]
        known = known[:count]
        plain = "".join(digit for digit, is_known in zip(digits, known, strict=True) if is_known)
        own_aligned = align(emissions, own_string(plain, own.lengths))
        own_losses = _own_losses(emissions, own_aligned, plain, own) if own_aligned else np.inf
        losses[known] = _OWN_SHARE * own_losses + (1 - _OWN_SHARE) * english[known]
    return np.minimum(losses, _MOST_OWN_LOSS + np.maximum(english, 0))


def _other_digits_in(emissions: Floats, digits: str, own: OwnDigits, aligned: Alignment, known: Mask) -> Scores:
    """For each word, how well the speaker's other digits fit it: "six eight" must not pass as "sixty"."""
    reading = free_reading(emissions, own_loop(own.lengths))
    plain = aligned.in_words & known[aligned.places]
    usual = reading.along[plain].mean() if plain.any() else reading.along.max()
    places, asked = aligned.places % len(digits), np.array([*map(int, digits), GAP])
    other = aligned.in_words & (reading.places != asked[places]) & reading.in_words
    other &= (aligned.places < len(digits)) | (reading.places != asked[places + 1])
    fits = np.maximum(reading.along - usual + _FIT_SLACK, 0)
    return _FIT_WEIGHT * np.bincount(places[other], fits[other], len(digits)).astype(np.float64)


def _own_losses(emissions: Floats, aligned: Alignment, digits: str, own: OwnDigits) -> Scores:
    """A digit that was not said is squeezed into few frames, so its loss is scaled up to its usual length."""
    rival = free_reading(emissions, own_loop(own.lengths))
    usual = FRAMES_PER_STATE * np.array([own.lengths[int(digit)] for digit in digits])
    squeeze = np.maximum(usual / np.bincount(aligned.places[aligned.in_words]), 1)
    losses: Scores = aligned.losses(rival, len(digits)) * squeeze + aligned.losses_beside(rival, len(digits))
    return losses


def _worst(losses: Scores) -> float:
    return float(np.sort(losses)[-max(len(losses) // 8, 1) :].mean())


def _worst_three(losses: Scores) -> float:
    return float(np.sort(losses)[-math.ceil(3 / 8 * len(losses)) :].mean())
