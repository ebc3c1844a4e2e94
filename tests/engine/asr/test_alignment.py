from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.asr.graphs import GAP, SILENCE, STATES, template_graph, text_graph
from engine.asr.lexicon import PHONES, as_digits, pronunciations, require_known_words, words_of
from engine.asr.viterbi import viterbi
from engine.errors import InputError


def emissions_of(phones):
    """Two certain frames for each state of each phone; `-` is silence."""
    states = [SILENCE if name == "-" else 1 + 3 * PHONES.index(name) + k for name in phones.split() for k in range(3)]
    return np.where(np.arange(STATES + 1) == np.repeat(states, 2)[:, None], 0, -10).astype(np.float32)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 5))
def test_the_search_finds_the_best_of_all_paths(seed, nodes, frames):
    emissions = np.random.default_rng(seed).normal(size=(frames, nodes)).astype(np.float32)
    allowed = [
        path
        for path in product(range(nodes), repeat=frames)
        if path[0] == 0 and path[-1] == nodes - 1 and set(np.diff(path)) <= {0, 1, 2}
    ]
    found = viterbi(emissions, template_graph(nodes))
    best = max(allowed, key=lambda path: emissions[np.arange(frames), path].sum(), default=None)
    assert (found and tuple(found.nodes)) == best


@pytest.mark.parametrize("frames", [18, 19, 20, 200])
def test_a_search_in_stretches_finds_the_same_path(frames, monkeypatch):
    emissions, graph = np.random.default_rng(frames).normal(size=(frames, 9)), template_graph(9)
    whole = viterbi(emissions, graph)
    monkeypatch.setattr("engine.asr.viterbi.MOST_POINTERS", 1)
    stretched = viterbi(emissions, graph)
    assert (stretched.log_likelihood, list(stretched.nodes)) == (whole.log_likelihood, list(whole.nodes))


@pytest.mark.parametrize(
    ("digits", "said"),
    [
        ("105", "W AH N Z IH R OW F AY V"),
        ("105", "- W AH N - OW - F AY V -"),
        ("155", "W AH N D AH B AH L F AY V"),
        ("222", "T R IH P AH L - T UW"),
        ("222", "T UW D AH B AH L T UW"),
        ("30", "T R IY JH IY R OW"),
    ],
)
def test_digits_align_as_people_say_them(digits, said):
    assert viterbi(emissions_of(said), text_graph(list(digits))).log_likelihood == 0


def test_double_does_not_stand_for_two_different_digits():
    assert viterbi(emissions_of("D AH B AH L F AY V"), text_graph(list("45"))).log_likelihood < -50


def test_each_frame_gets_its_word():
    graph = text_graph(["go", "up"])
    places = graph.word[viterbi(emissions_of("G OW - AH P"), graph).nodes]
    assert places.tolist() == [0] * 12 + [GAP] * 6 + [1] * 12


def test_text_is_read_as_it_is_typed():
    assert words_of("Don\N{RIGHT SINGLE QUOTATION MARK}t STOP, at 42!") == ["don't", "stop", "at", "4", "2"]
    assert [as_digits(text) for text in ("1234-0", "One oh NINE", "one dog", "")] == ["12340", "109", None, None]
    assert len(pronunciations("read")) == 2


def test_an_unknown_word_is_an_error_that_names_it():
    with pytest.raises(InputError, match="'zyxxor'"):
        require_known_words("my zyxxor is blue")


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(max_size=12))
def test_any_text_is_either_refused_or_makes_a_graph(text):
    try:
        require_known_words(text)
    except InputError:
        return
    assert set(text_graph(words_of(text), fillers=True, numbers=True).word) >= set(range(len(words_of(text))))
