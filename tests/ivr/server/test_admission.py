import pytest

from engine.errors import InputError
from ivr.server.addresses import DEFAULTS, Address
from ivr.server.admission import AdmissionController
from ivr.server.overload_control import STRAIN_MIN_CALLS, LoadSample
from ivr.server.workers import share
from ivr.settings import Settings
from ivr.transports.access import is_loopback


def test_a_place_is_free_again_when_its_call_ends():
    admission = AdmissionController(max_calls=2, max_calls_per_s=100)
    assert [admission.take(0) for _ in range(3)] == [None, None, "full"]
    admission.release()
    assert admission.take(0) is None


def test_new_calls_come_at_the_stated_rate_with_a_seconds_burst():
    admission = AdmissionController(max_calls=1000, max_calls_per_s=10)
    assert sum(admission.take(100.0) is None for _ in range(50)) == 10
    assert sum(admission.take(100 + tick / 64) is None for tick in range(1, 650)) == 101


def test_forbidden_calls_leave_the_rate_to_real_ones():
    admission = AdmissionController(max_calls=10, max_calls_per_s=2)
    for _ in range(50):
        assert admission.take(0) is None
        admission.release()
        admission.refund()
    assert [admission.take(0) for _ in range(3)] == [None, None, "rate"]


def test_a_rate_under_one_a_second_still_lets_calls_in():
    admission = AdmissionController(max_calls=10, max_calls_per_s=0.5)
    assert [admission.take(now_s) for now_s in (0, 1, 2)] == [None, "rate", None]


def spell(cpu_share, late_share=0.0, behind_s=0.0):
    return LoadSample(0.5, 0.5 * cpu_share, 1000, round(1000 * late_share), behind_s)


def test_lasting_lateness_refuses_calls_and_sets_a_limit_and_one_stall_does_not():
    admission = AdmissionController(1000, 100, calls=100)
    seen = []
    for late_share in (0, 0, 0.9, 0, 0.3, 0.3):
        admission.review(spell(1, late_share))
        seen.append((admission.shortage(), admission.limit))
    assert seen == [(None, 1000)] * 5 + [("overloaded", pytest.approx(80, abs=1))]


@pytest.mark.parametrize(("spells", "shortage"), [(3, None), (5, "overloaded")])
def test_slight_lateness_is_overload_only_if_it_lasts(spells, shortage):
    admission = AdmissionController(1000, 100, calls=100)
    for _ in range(spells):
        admission.review(spell(0.9, late_share=0.12))
    assert admission.shortage() == shortage


@pytest.mark.parametrize(("cpu_share", "spells", "shortage"), [(0.85, 3, None), (0.5, 4, "overloaded")])
def test_great_lateness_with_time_to_spare_is_overload_only_after_two_seconds(cpu_share, spells, shortage):
    admission = AdmissionController(1000, 100, calls=100)
    admission.review(spell(0.3))
    for _ in range(spells):
        admission.review(spell(cpu_share, late_share=0.4))
    assert admission.shortage() == shortage


@pytest.mark.parametrize(
    ("gained", "cpu_share", "shortage"), [(25, 0.85, "overloaded"), (25, 0.5, None), (6, 0.85, None)]
)
def test_a_surge_that_fills_the_core_is_stopped_before_anything_is_late(gained, cpu_share, shortage):
    admission = AdmissionController(1000, 100, calls=150)
    admission.review(spell(0.5))
    for _ in range(2):
        admission.calls += gained
        admission.review(spell(cpu_share))
    assert admission.shortage() == shortage


def test_a_lasting_surge_is_stopped_at_half_a_core_and_held_there_until_its_calls_have_spoken():
    admission, seen = AdmissionController(1000, 100, calls=100), []
    admission.review(spell(0.3))
    for _ in range(4):
        admission.calls += 25
        admission.review(spell(0.45))
        seen.append(admission.shortage())
    assert seen == [None, None, None, "overloaded"]
    limits = []
    for _ in range(30):
        admission.review(spell(0.4))
        limits.append(admission.limit)
    assert set(limits[:-1]) == {200}
    assert 380 < limits[-1] < 430


def test_forbidden_calls_do_not_raise_the_rate_that_a_node_learns():
    def let_in_after(forbidden):
        admission = AdmissionController(1000, 1000, calls=100)
        for turn in range(40):
            for _ in range(10):
                admission.take(turn)
                admission.release()
            for _ in range(forbidden):
                admission.take(turn)
                admission.release()
                admission.refund()
            admission.review(spell(1, late_share=0.5 * (turn >= 38)))
        admission.review(spell(0.8))
        admission.calls = 0
        return sum(admission.take(50) is None for _ in range(70))

    assert 5 < let_in_after(100) == let_in_after(0) < 20


def test_a_node_that_is_offered_three_times_too_much_settles_near_its_capacity_and_later_forgets_the_limit():
    """A call lasts 15 s and costs 1 ms a second, and 35 ms more in its seventh second. So a core takes 20 a second."""
    admission, begun, owed_s, behind = AdmissionController(1000, 100), [], 0.0, []
    for turn in range(600):
        begun.append(sum(admission.take(turn / 2 + part / 60) is None for part in range(30)))
        for _ in range(begun[-31] if turn >= 30 else 0):
            admission.release()
        owed_s += 0.0005 * admission.calls + 0.035 * (begun[-14] if turn >= 13 else 0)
        used_s = min(owed_s, 0.5)
        owed_s -= used_s
        behind.append(owed_s)
        admission.review(spell(2 * used_s, behind_s=owed_s))
    assert 15 < sum(begun[200:]) / 200 < 20
    assert max(behind[200:]) < 0.5

    admission.calls = 0
    for _ in range(1200):
        admission.review(spell(0.01))
    assert admission.limit == 1000


@pytest.mark.parametrize(
    ("calls", "cpu_share", "shortage"),
    [(STRAIN_MIN_CALLS, 1, "overloaded"), (STRAIN_MIN_CALLS - 1, 1, None), (100, 0.1, None)],
)
def test_slow_decisions_are_overload_only_if_our_calls_can_be_the_cause(calls, cpu_share, shortage):
    admission = AdmissionController(1000, 100, calls=calls)
    for _ in range(2):
        admission.review(spell(cpu_share, behind_s=1.5))
    assert admission.take(0) == shortage


@pytest.mark.parametrize(
    ("text", "address"),
    [("5060", ("127.0.0.1", 5060)), (":0", ("127.0.0.1", 0)), ("[::1]:80", ("::1", 80)), ("pbx:1", ("pbx", 1))],
)
def test_an_address_with_no_host_is_on_loopback(text, address):
    assert Address.parse(text, "--sip") == address


def test_every_default_address_is_on_loopback():
    assert all(is_loopback(address.host) for address in DEFAULTS.values())


def test_workers_share_no_port():
    settings = Settings.load(rtp_ports="10000-10099")
    shares = [share(settings, DEFAULTS, index, 3) for index in range(3)]
    assert [own.rtp_ports for own, _ in shares] == [(10000, 10031), (10032, 10063), (10064, 10095)]
    assert [addresses["sip"].port for _, addresses in shares] == [5060, 5061, 5062]
    with pytest.raises(InputError, match="too few"):
        share(settings, DEFAULTS, 0, 51)
