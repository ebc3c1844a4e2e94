"""The states worth trying at each 10 ms of an utterance, for every speaker's HMMs to be decoded through."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from engine.asr.graphs import SILENCE, STATES, template_graph
from engine.asr.phones import CEPSTRA, phone_models
from engine.asr.utterance import Mask, Utterance
from engine.asr.viterbi import Graph, Ints, viterbi
from engine.frontend.features import Floats
from engine.frontend.gmm import Mixture
from engine.scorers.adaptation import GaussianPosteriors

_SLACK_FRAMES = 2
"""How far a speaker's own models may move a boundary of the shared alignment."""
_STATE_BEAM = 1.5
_KEPT_GAUSSIANS = 3


@dataclass(frozen=True, eq=False)
class Lattice:
    graph: Graph
    emissions: Floats
    """Speaker-independent, and -inf for a state that is pruned."""
    places: Ints
    """Where in the flattened emissions each row of the evidence belongs. Silence has none: all speakers share it."""
    evidence: GaussianPosteriors
    aligned: GaussianPosteriors
    """The rows on the shared alignment, in order of time."""

    @classmethod
    def of(cls, mixtures: Mixture, frames: Floats, graph: Graph, path: Ints, tried: Mask, speech: Mask) -> Lattice:
        """`tried[frame, state]` includes the `path`. Frames that are not `speech` count for nobody."""
        rows, states = (indices.astype(np.int32) for indices in np.nonzero(tried))
        evidence = GaussianPosteriors.of(mixtures, frames, rows, states, _KEPT_GAUSSIANS)
        emissions = np.full(tried.shape, -np.inf, np.float32)
        emissions[rows, states] = evidence.log_likelihoods
        own = speech[rows] & ((states != SILENCE) | (len(mixtures.weights) == 1))
        places = rows * tried.shape[1] + states
        return cls(graph, emissions, places[own], evidence[own], evidence[own & (states == path[rows])])

    def decode(self, shifts: Floats) -> Floats:
        """`log f(x|s)` along each speaker's own best path, less a constant of the utterance."""
        emissions, totals = self.emissions.copy(), np.empty(len(shifts))
        shared = self.evidence.log_likelihoods
        for speaker in range(len(shifts)):
            emissions.put(self.places, shared + np.log(self.evidence.ratios(shifts[speaker, None])[0]))
            path = viterbi(emissions, self.graph)
            assert path is not None, "the shared alignment is always a path"
            totals[speaker] = path.log_likelihood
        gains: Floats = (totals - self.aligned.log_likelihoods.sum()).astype(np.float32)
        return gains


def less_line(frames: Floats, states: Mixture, path: Ints, speech: Mask) -> Floats:
    """A short utterance's mean is partly its words. Remove only how far it is from the mean of the states it says."""
    said = np.einsum("sk,skd->sd", states.weights, states.means)[path[speech]]
    line = (frames[speech] - said).mean(0)
    line[CEPSTRA:] = 0
    cleaned: Floats = frames - line
    return cleaned


def phone_lattice(states: Mixture, utterance: Utterance) -> Lattice:
    """With a text, its states in order. Without, the phone loop, over the states that the network finds likely."""
    path, speech = utterance.states.repeat(2), utterance.speech.repeat(2)
    on_path = path[:, None] == np.arange(STATES)
    tried = maximum_filter1d(on_path, 2 * _SLACK_FRAMES + 1, axis=0)
    if utterance.text is None:
        graph, likely = phone_models().loop, utterance.emissions[:, :STATES]
        tried |= (likely > likely.max(1, keepdims=True) - _STATE_BEAM).repeat(2, 0)
    else:
        chain = path[np.diff(path, prepend=-1) != 0]
        graph = replace(template_graph(len(chain)), column=chain)
    tried = np.where(speech[:, None], tried, on_path)
    return Lattice.of(states, less_line(utterance.cepstra(CEPSTRA), states, path, speech), graph, path, tried, speech)


def one_state_lattice(mixture: Mixture, utterance: Utterance) -> Lattice:
    frames = utterance.cepstra(CEPSTRA)[utterance.speech.repeat(2)]
    every = np.ones(len(frames), bool)
    return Lattice.of(mixture, frames, template_graph(1), np.zeros(len(frames), np.int32), every[:, None], every)
