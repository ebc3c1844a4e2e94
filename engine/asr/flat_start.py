"""Finding the digits in strings of an unknown language, from their order alone.

At first all states are alike, so only the pauses and an even pace place the digits. Then each one is looked for by
what the same digit sounds like in its other places, and that is repeated with growing trust in the sounds. A round
weighs every alignment (Baum-Welch), since the single best one would hold on to the first guess.
"""

from collections.abc import Sequence

import numpy as np

from engine.asr.speaker_digits import likelihoods, pauses_in, unit
from engine.asr.viterbi import Ints, Scores
from engine.frontend.features import Floats
from engine.jit import kernel

_STATES = 6
_NODES = _STATES + 1
"""For each digit that is said: the pause before it, and its states."""
_TRUST = np.geomspace(0.03, 0.5, 16).tolist()
"""The weight of the sounds in each round."""
_PRIOR_WEIGHT = 0.05
_PAUSE_IN_WORD, _SPEECH_IN_PAUSE = 0.05, 0.001


@kernel
def _occupancy(likelihood: Scores, pace: float) -> Scores:
    """`[frame, node]`: the chance of being at each node of the chain, whose pauses may be skipped.

    `pace` weighs each step into a state. That is the same for all paths, but keeps long strings from underflowing.
    """
    frames, nodes = likelihood.shape
    entry = np.full(nodes, pace)
    entry[::_NODES] = 1
    forward = np.zeros((frames, nodes))
    forward[0, :2] = likelihood[0, :2] * entry[:2]
    for t in range(1, frames):
        forward[t, 0] = forward[t - 1, 0] * likelihood[t, 0]
        for node in range(1, nodes):
            forward[t, node] = (forward[t - 1, node] + entry[node] * forward[t - 1, node - 1]) * likelihood[t, node]
        for node in range(_NODES + 1, nodes, _NODES):
            forward[t, node] += pace * forward[t - 1, node - 2] * likelihood[t, node]
        forward[t] *= 1 / forward[t].sum()
    backward = np.zeros(nodes)
    backward[-2:] = 1
    for t in range(frames - 1, -1, -1):
        forward[t] *= backward
        forward[t] *= 1 / (forward[t].sum() + 1e-300)
        later = backward * likelihood[t]
        for node in range(nodes - 1):
            backward[node] = later[node] + entry[node + 1] * later[node + 1]
        backward[-1] = later[-1]
        for node in range(_NODES + 1, nodes, _NODES):
            backward[node - 2] += pace * later[node]
        backward *= 1 / backward.sum()
    return forward


def _chances(traits: Floats, states: Floats, trust: float) -> Scores:
    """The occupancy of a string's chain, whose digits have these states."""
    pauses, sounds = pauses_in(traits), likelihoods(traits, states)
    spoken = np.exp(trust * (sounds - sounds.mean(1, keepdims=True))) * (1 + _PAUSE_IN_WORD - pauses)
    nodes = np.arange(len(states) // _STATES * _NODES + 1)
    columns = np.where(nodes % _NODES, nodes - nodes // _NODES, 0)
    chain = np.hstack([pauses + _SPEECH_IN_PAUSE, spoken]).take(columns, 1).astype(np.float64)
    return _occupancy(chain, len(states) / max(float((1 - pauses).sum()) - len(states), len(states)))


def find_digits(strings: Sequence[tuple[str, Floats]]) -> list[Ints]:
    """For each string and the traits of its frames, each frame's place in the string, or -1 in a pause."""
    said = [np.array(list(map(int, digits))) for digits, _ in strings]
    any_speech = unit(np.sum([(1 - pauses_in(traits)).T @ traits for _, traits in strings], 0))
    shares = [np.zeros((len(digits), _STATES, any_speech.size), np.float32) for digits in said]
    places = {}
    for trust in _TRUST:
        total = np.zeros((10, _STATES, any_speech.size), np.float32)
        np.add.at(total, np.concatenate(said), np.concatenate(shares))
        for take, (_, traits) in enumerate(strings):
            others = total[said[take]] - shares[take] + _PRIOR_WEIGHT * any_speech
            chances = _chances(traits, others.reshape(-1, any_speech.size), trust)
            held = np.delete(chances, np.s_[::_NODES], 1).T
            shares[take][:] = (held @ traits / (held.sum(1, keepdims=True) + 1e-6)).reshape(others.shape)
            nodes = np.maximum.accumulate(chances.argmax(1))
            places[take] = np.where(nodes % _NODES, nodes // _NODES, -1).astype(np.int32)
    return list(places.values())
