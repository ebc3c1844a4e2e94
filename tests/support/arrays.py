"""Small arrays and utterances for cases worked by hand."""

import numpy as np

from engine.asr.graphs import STATES
from engine.asr.utterance import Utterance
from engine.frontend.features import BANDS
from engine.frontend.network import STEP, Frames


def floats(*rows):
    return np.array(rows, np.float32)


def ints(*rows):
    return np.array(rows, np.int32)


def utterance(states, *, bands=None, samples=None, text="any"):
    """20 ms for each state. The network is taken to be sure of them, and all but silence is speech."""
    states, count = ints(*states), len(states)
    frames = Frames(
        np.zeros((count, STEP), np.int16) if samples is None else samples.astype(np.int16).reshape(count, STEP),
        np.zeros((count, 2, BANDS), np.float32) if bands is None else bands.astype(np.float32).reshape(count, 2, BANDS),
        np.where(states[:, None] == np.arange(STATES), 0, -20).astype(np.float32),
        np.zeros((count, 0), np.float32),
        np.ones(count, np.float32),
    )
    return Utterance(frames, states != 0, text, states if text else None)
