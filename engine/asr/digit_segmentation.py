"""Picking examples of the ten digits out of English takes that came with no text.

The English models mishear some accents in the same way every time, as "oh" for "two". So words that sound alike pool
their scores, and every digit is then given the same number of the words that suit it best.
"""

from collections.abc import Sequence

import numpy as np
import scipy  # It loads `optimize` on first use, which saves every command a tenth of a second.
from scipy.special import softmax

from engine.asr.alignment import blur_of, digit_scores, free_reading, spans_of
from engine.asr.graphs import digit_loop, one_digit
from engine.asr.speaker_digits import Example, unit
from engine.asr.utterance import Utterance
from engine.frontend.features import Floats

_EXAMPLES = 3
"""Of each digit."""
_MOST_BLUR = 1.45
"""Other speech than digits loses more than this on the loop of digits."""
_PARTS = 6
_LIKENESS = 0.05
_WORST_SCORE, _UNSAID_SCORE = -40.0, -25.0
"""Beside the likeliest digit's. If a digit's examples have less than the latter on average, it was never said."""


def guess_digits(takes: Sequence[tuple[Utterance, Floats, Floats]]) -> list[Example]:
    """Each take comes with its traits, clean and in noise. Returns nothing unless every digit seems to be said."""
    words, rows = [], []
    for heard, traits, noisy in takes:
        reading = free_reading(heard.emissions, digit_loop())
        for _, first, end in spans_of(reading.places, 10) if blur_of(heard, reading) < _MOST_BLUR else ():
            if end - first >= _PARTS:
                words.append((traits[first:end], noisy[first:end]))
                rows.append(digit_scores(heard.emissions, first, end, one_digit()))
    if len(words) < 10 * _EXAMPLES:
        return []
    scores = np.maximum(rows - np.max(rows, 1, keepdims=True), _WORST_SCORE)
    shapes = unit(np.array([np.hstack([part.mean(0) for part in np.array_split(own, _PARTS)]) for own, _ in words]))
    likeness = shapes @ shapes.T - 2 * np.eye(len(words))
    np.fill_diagonal(likeness, likeness.max(1))
    pooled = softmax(likeness / _LIKENESS, 1) @ scores
    _, taken = scipy.optimize.linear_sum_assignment(pooled.T.repeat(_EXAMPLES, 0), maximize=True)
    chosen = taken.reshape(10, _EXAMPLES)
    if any(scores[own, digit].mean() < _UNSAID_SCORE for digit, own in enumerate(chosen)):
        return []
    return [Example(digit, *words[word]) for digit, own in enumerate(chosen) for word in own]
