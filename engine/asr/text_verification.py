"""Were these the words? Each check gives a misfit, which passes under 1, and the frames that hold the words."""

import numpy as np

from engine.asr.alignment import WORST, TextMatch, align, blur_of, frame_loss, free_reading, words_heard
from engine.asr.digit_verification import FRAME_LOSS, check_english_digits, check_own_digits
from engine.asr.graphs import SILENCE, template_graph, text_graph
from engine.asr.languages import ENGLISH
from engine.asr.lexicon import as_digits, words_of
from engine.asr.phones import phone_models
from engine.asr.speaker_digits import OwnDigits
from engine.asr.utterance import Utterance, by_phone
from engine.asr.viterbi import viterbi
from engine.frontend.features import Floats

# Limits on the log likelihood that the words may lose. The first grows with what the best free reading loses.
_FRAME_LOSS_PER_BLUR, _LEAST_TEXT_BLUR = 2.6, 0.3
_PASSPHRASE_FRAME_LOSS, _PASSPHRASE_STRETCH_LOSS = 0.52, 1.8
_STRETCH_FRAMES = 15


def check_text(heard: Utterance, text: str, language: str = ENGLISH, own: OwnDigits | None = None) -> TextMatch:
    """`own` are the speaker's digits in that language. In any but English, nothing else can be checked."""
    digits = as_digits(text)
    if language != ENGLISH:
        return check_own_digits(heard, digits, own) if digits and own else TextMatch(WORST)
    return check_english_digits(heard, digits, own) if digits else _check_words(heard, text)


def _check_words(heard: Utterance, text: str) -> TextMatch:
    """The rival is the best string of any phones. An accent or noise hurts both alike, and cancels."""
    if (aligned := align(heard.emissions, text_graph(words_of(text), fillers=True))) is None:
        return TextMatch(WORST)
    blur = blur_of(heard, heard.derived("rival", lambda: free_reading(heard.emissions, phone_models().loop)))
    most = min(FRAME_LOSS, (blur + _LEAST_TEXT_BLUR) * _FRAME_LOSS_PER_BLUR)
    return words_heard(heard, text, aligned, frame_loss(heard, aligned) / most)


def sounds_of(heard: Utterance) -> Floats:
    """The speech as `[frame, phone]`: square roots of phone posteriors, which say what was said in any language."""

    def make() -> Floats:
        states = np.exp(heard.frames.log_posteriors[heard.speech, SILENCE + 1 :])
        phones = np.sqrt(by_phone(states))
        phones /= np.linalg.norm(phones, axis=1, keepdims=True)
        return phones

    return heard.derived("sounds", make)


def template_of(heard: Utterance) -> Floats:
    """A take of a passphrase, at every other frame so that it can be said much faster."""
    return sounds_of(heard)[::2]


def passphrase_misfit(heard: Utterance, template: Floats) -> float:
    """Warp the answer onto a take, with `-log` of the sounds' overlap as the cost of each frame."""
    sounds = sounds_of(heard)
    if not 0.5 <= len(sounds) / (2 * len(template)) <= 2:
        return WORST
    emissions = np.log(sounds @ template.T + np.float32(0.01))
    path = viterbi(emissions, template_graph(len(template)))
    if path is None:
        return WORST
    loss = -emissions[np.arange(len(emissions)), path.nodes]
    stretch = np.convolve(loss, np.ones(_STRETCH_FRAMES) / _STRETCH_FRAMES).max()
    # Seen from the take's side too, so that the answer cannot hurry past a part that it left out.
    nodes = np.arange(len(template))
    unsaid = -emissions[np.searchsorted(path.nodes, nodes), nodes].mean()
    return float(max(max(loss.mean(), unsaid) / _PASSPHRASE_FRAME_LOSS, stretch / _PASSPHRASE_STRETCH_LOSS))
