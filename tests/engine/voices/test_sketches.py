import numpy as np
import pytest

from engine import Voiceprint
from engine.evaluation.duplicate_thresholds import Group, fit_duplicate_thresholds
from engine.voices.sketches import ALARM_RATE, DuplicateThresholds, Sketches, direction_of, label_voices, shipped_limits
from ivr.demo.voices import ALICE, BOB
from tests.support.answers import voiceprint

LIMITS = DuplicateThresholds(lead=0.3, floors=[(1, 0.7), (20, 0.7), (30, 0.6)])
STRANGERS = [0.45, 0.4, 0.4, 0.3, 0.1]


def matches(likeness, limits=LIMITS):
    return limits.matches(np.array(likeness, np.float32)).tolist()


@pytest.mark.parametrize(
    ("likeness", "found"),
    [
        ([], []),
        ([0.75], [0]),
        ([0.65], []),
        ([*STRANGERS, 0.8], [5]),
        ([0.8, 0.75, 0.74, 0.72, 0.7, 0.69, 0.65, 0.6], []),
        ([0.8, 1.0001, *STRANGERS], [1, 0]),
    ],
    ids=["nobody", "one other", "under the floor", "a clear lead", "a crowd of like voices", "the same recording"],
)
def test_a_match_is_above_the_floor_and_leads_the_voices_behind_it(likeness, found):
    assert matches(likeness) == found


def test_the_floor_is_lower_where_there_are_rivals_enough():
    assert [matches([0.65, *[0.2] * others]) for others in (5, 50)] == [[], [0]]


def test_a_voice_on_many_accounts_does_not_hide_itself():
    assert matches([*np.linspace(0.9, 0.8, 200), *STRANGERS]) == list(range(200))


def create_accounts(rng, fractions):
    """Return unit vectors, each with one of `fractions` of its variance from one voice."""
    voice, fractions = rng.standard_normal(320), np.array(fractions)[:, None]
    rows = fractions**0.5 * voice + (1 - fractions) ** 0.5 * rng.standard_normal((len(fractions), 320))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def test_accounts_of_falling_similarity_form_one_group():
    """No account leads the next by much, and the strangers are near the last."""
    site = create_accounts(np.random.default_rng(0), [0.8, 0.8, 0.75, 0.7, 0.65, 0.6, 0.55, *[0.2] * 40])
    assert label_voices(site).tolist() == [0] * 7 + list(range(7, 47))
    for index in range(7):
        others = np.delete(site, index, 0)
        assert sorted(shipped_limits().matches(others @ site[index], others.__getitem__)) == list(range(6))


@pytest.mark.parametrize("size", [10, 1000, 100_000])
def test_false_alarms_do_not_grow_with_the_site(size):
    """The strangers are so alike that on the larger sites nearly every search has some above the floor."""
    draw = np.random.default_rng(size)
    searches = (np.tanh(0.3 + 0.15 * draw.standard_normal(size, np.float32)) for _ in range(200))
    assert np.mean([bool(matches(likeness, shipped_limits())) for likeness in searches]) <= ALARM_RATE


def test_fitted_limits_keep_the_rate_on_other_speakers():
    draw = np.random.default_rng(0)

    def group():
        return Group({str(n): draw.integers(-100, 100, 24, np.int8).tobytes() for n in range(150)}, {})

    limits = fit_duplicate_thresholds([group() for _ in range(3)])
    searches = (search for _ in range(10) for search in group().iterate_searches())
    alarms = [len(limits.matches(site @ query, site.__getitem__)) > 0 for query, site in searches]
    assert 0 < np.mean(alarms) <= ALARM_RATE


def test_a_sketch_is_stored_with_its_voiceprint_and_is_the_same_under_any_system():
    alice = Voiceprint.from_bytes(voiceprint(ALICE).to_bytes()).sketch
    assert alice == voiceprint(ALICE, "gmm").sketch
    own, other = Sketches([alice, voiceprint(BOB).sketch]).likeness(direction_of(alice))
    assert (own, other < shipped_limits().get_floor(1)) == (pytest.approx(1), True)
