"""What networks and gateways do to RTP, with no socket and no clock."""

from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivr.frames import decode_alaw, decode_ulaw, encode_ulaw, frames_of
from ivr.transports.impairment import ImpairedPath, Impairment
from ivr.transports.rtp.g722 import G722Encoder
from ivr.transports.rtp.jitter import Jitter
from ivr.transports.rtp.packets import Packet, Sender
from ivr.transports.rtp.receiver import Receiver, conceal
from ivr.transports.rtp.telephone_event import KeyPresses
from ivr.transports.sip.dtmf_info import key_in_info
from tests.support.sip import audio_in, event, keys_in, rtp

TIMES = np.arange(16000) / 8000
SAMPLES = (6000 * np.sin(2 * np.pi * (200 + 40 * TIMES) * TIMES)).astype(np.int16)
ULAW = encode_ulaw(SAMPLES)
CLEAN = decode_ulaw(ULAW)


def packets(sizes=(160,) * 100, sequence=1000, timestamp=5000, start=0, **options):
    starts = accumulate(sizes, initial=0)
    return [
        rtp(sequence + index, timestamp + at, ULAW[start + at : start + at + size], **options)
        for index, (at, size) in enumerate(zip(starts, sizes, strict=False))
    ]


def by_tick(ticks):
    """What each 20 ms read gives, for the packet or packets that came in each."""
    receiver = Receiver(0)
    receiver.use({0: "PCMU", 8: "PCMA", 9: "G722"}, [101], [111])
    reads = []
    for index, arrived in enumerate(ticks):
        now_s = (index + 1) * 0.02
        arrived = [arrived] if isinstance(arrived, bytes) else arrived
        reads.append([item for packet in arrived for item in receiver.receive(packet, now_s)] + receiver.wait(now_s))
    return reads


def heard(ticks):
    events = [item for read in by_tick(ticks) for item in read]
    assert {len(item) for item in events if isinstance(item, bytes)} <= {320}
    return events


def test_packets_in_order_come_out_in_the_same_tick():
    assert by_tick(packets()) == [[CLEAN[at : at + 320]] for at in range(0, len(CLEAN), 320)]


def test_swapped_and_repeated_packets_give_the_clean_audio():
    sent = packets()
    sent[10], sent[11] = sent[11], sent[10]
    sent[30] = [sent[30], sent[30], sent[25]]
    assert audio_in(heard(sent)) == CLEAN


def test_a_lost_packet_is_concealed_in_place_and_leaves_no_delay():
    sent = packets()
    sent[20] = []
    audio = audio_in(heard(sent))
    assert (audio[:6400], audio[6720:]) == (CLEAN[:6400], CLEAN[6720:])
    patch = np.frombuffer(audio[6400:6720], np.int16)
    assert patch.std() > 2000
    assert by_tick(sent)[30] == [CLEAN[9600:9920]]


@pytest.mark.parametrize("period", [27, 53, 91])
def test_a_hole_in_a_steady_voice_is_filled_with_that_voice(period):
    voice = np.resize(np.random.default_rng(0).normal(0, 3000, period), 640).astype(np.int16)
    patch = np.frombuffer(conceal(voice[:160].tobytes(), voice[480:].tobytes(), 320), np.int16)
    assert np.abs(patch - voice[160:480]).max() <= 1


@pytest.mark.parametrize("samples", [1, 80, 81, 1400])
def test_packets_of_any_size_can_conceal_a_hole(samples):
    assert conceal(bytes(2 * samples), bytes(2 * samples), 160) == bytes(320)


def test_a_packet_that_comes_after_its_hole_was_filled_is_dropped():
    sent = packets()
    sent[20], sent[40] = [], [sent[20], sent[40]]
    assert len(audio_in(heard(sent))) == len(CLEAN)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.sampled_from([80, 160, 240, 320]), min_size=1, max_size=45))
def test_changing_packet_sizes_lose_and_double_no_sample(sizes):
    assert audio_in(heard(packets(sizes))) == CLEAN[: sum(sizes) // 160 * 320]


def test_both_counters_wrap():
    sent = packets(sequence=65530, timestamp=2**32 - 800)
    sent[5], sent[6] = sent[6], sent[5]
    assert audio_in(heard(sent)) == CLEAN


@pytest.mark.parametrize(
    "jump",
    [
        {"sequence": 1050, "timestamp": 8000 * 3600},
        {"sequence": 1050, "timestamp": 0},
        {"sequence": 30000, "timestamp": 13000},
        {"sequence": 1060, "timestamp": 99999999},
        {"sequence": 5, "timestamp": 77},
        {"sequence": 1040, "timestamp": 14000, "ssrc": 8},
    ],
)
def test_after_a_jump_the_call_goes_on_and_no_silence_is_made_up(jump):
    assert audio_in(heard(packets((160,) * 50) + packets((160,) * 50, start=8000, **jump))) == CLEAN


def test_a_sequence_that_steps_a_little_back_is_followed_within_a_moment():
    audio = audio_in(heard(packets((160,) * 50) + packets((160,) * 50, sequence=1000, timestamp=0, start=8000)))
    assert audio[-35 * 320 :] == CLEAN[-35 * 320 :]


def test_timestamps_cannot_make_up_more_audio_than_time_has_passed():
    flood = [[rtp(tick * 30 + n, (tick * 30 + n) * 4000, ULAW[:160]) for n in range(30)] for tick in range(10)]
    assert len(heard(flood)) <= 300 + 60


@pytest.mark.parametrize("quiet_ticks", [5, 150])
def test_suppressed_silence_is_supplied_once(quiet_ticks):
    comfort_noise = rtp(1050, 13000, b"\x40", payload_type=13)
    after = packets((160,) * 50, sequence=1051, timestamp=13000 + 160 * quiet_ticks, start=8000)
    ticks = [*packets((160,) * 50), comfort_noise, *[[]] * (quiet_ticks - 1), *after]
    assert audio_in(heard(ticks)) == CLEAN[:16000] + bytes(320 * quiet_ticks) + CLEAN[16000:]


def test_silence_is_supplied_while_it_lasts_so_that_an_answer_can_end():
    assert audio_in(heard(packets((160,) * 50) + [[]] * 100)) == CLEAN[:16000] + bytes(32000)


def test_the_codec_may_change_in_a_call():
    sent = [rtp(1, 0, ULAW[:160]), rtp(2, 160, ULAW[:160], payload_type=8)]
    assert heard(sent) == [CLEAN[:320], decode_alaw(ULAW[:160])]


def test_g722_keeps_the_sound_and_its_length_whatever_the_packets_size():
    encode = G722Encoder()
    coded = b"".join(map(encode, frames_of(SAMPLES)))
    sent = [rtp(n, at, coded[at : at + 240], payload_type=9) for n, at in enumerate(range(0, len(coded), 240))]
    got = np.frombuffer(audio_in(heard(sent)), np.int16).astype(float)
    assert len(got) == len(SAMPLES)
    assert min((got[delay:][800:15000] - SAMPLES[800:15000]).std() for delay in range(80)) < SAMPLES.std() / 30


def test_jitter_is_the_mean_change_in_transit_time():
    jitter = Jitter()
    assert jitter.mean_ms is None
    for n, data in enumerate(packets(timestamp=2**32 - 800) + packets(timestamp=10**6)):
        jitter.note(Packet.parse(data), 0.02 * n + 0.006 * (n % 2))
    assert jitter.mean_ms == pytest.approx(6)


def test_contributors_extensions_padding_and_rtcp_are_not_audio():
    plain = packets((160, 160))
    dressed = b"\xb1" + plain[0][1:12] + b"csrc" + b"\xbe\xde\x00\x01ext." + plain[0][12:] + b"\x00\x00\x03"
    report = b"\x80\xc8\x00\x06" + bytes(24)
    assert audio_in(heard([dressed, report, plain[1]])) == CLEAN[:640]


def press(code, timestamp, marker=True):
    steps = [(160, False), (320, False), (480, True), (480, True), (480, True)]
    return [(event(code, duration, end), timestamp, marker and not n) for n, (duration, end) in enumerate(steps)]


def drifting(step, timestamp=800):
    return [(event(5, 160 * min(n, 4), n >= 4), timestamp + step * n, False) for n in range(7)]


def numbered(events, sequence=1):
    return [rtp(sequence + n, at, data, payload_type=101, marker=mark) for n, (data, at, mark) in enumerate(events)]


@pytest.mark.parametrize(
    ("sent", "keys"),
    [
        pytest.param(numbered(press(5, 800)), "5", id="end packet three times"),
        pytest.param(numbered(press(5, 800, marker=False)), "5", id="no marker"),
        pytest.param(numbered(press(5, 800))[1:], "5", id="first packet lost"),
        pytest.param(numbered(press(11, 800))[-1:], "#", id="all but the last lost"),
        pytest.param(numbered(press(1, 800) + press(2, 800, marker=False)), "12", id="two keys share a timestamp"),
        pytest.param(numbered(press(1, 8) + press(2, 8, False) + press(1, 8, False)), "121", id="three share one"),
        pytest.param(numbered(press(7, 800, False) + press(7, 2400, False)), "77", id="the same key twice"),
        pytest.param(numbered(press(7, 800)[:2] + press(7, 2400)), "77", id="every end packet lost"),
        pytest.param(numbered(press(1, 0)[:3] + press(2, 800)[:1] + press(1, 0)[3:]), "12", id="ends overlap the next"),
        pytest.param(numbered([(event(3, 65535), 0, True), (event(3, 160, True), 65535, False)]), "3", id="held 8 s"),
        pytest.param(numbered(press(4, 0)) + [[]] * 20 + numbered(press(4, 0)), "44", id="one capture played twice"),
        pytest.param(numbered(drifting(160) + drifting(160, 2400)), "55", id="timestamps rise"),
        pytest.param(numbered(drifting(-160, 8000)), "5", id="timestamps fall"),
        pytest.param(numbered(drifting(400)), "5", id="timestamps rise by 50 ms"),
        pytest.param(numbered(press(5, 800)[:1] + press(5, 90000)[1:]), "5", id="timestamps jump in a press"),
        pytest.param([rtp(1, 0, event(6, 160), payload_type=96)], "6", id="a type that was not agreed"),
        pytest.param([rtp(1, 0, event(6, 160), payload_type=111)], "", id="another codec's type"),
        pytest.param([rtp(1, 0, bytes(20), payload_type=96)], "", id="no event on such a type"),
        pytest.param(numbered(press(16, 800)), "", id="hook flash"),
    ],
)
def test_each_press_is_one_key(sent, keys):
    assert keys_in(heard(sent + [[]] * 10)) == keys


def test_a_key_sent_by_info_and_rtp_is_one_key_in_either_order():
    presses = KeyPresses()
    reported = [
        presses.event(event(1, 160), 0, True, 0.0),
        presses.info("1", 0.1),
        presses.info("1", 0.4),
        presses.event(event(1, 160), 3200, True, 0.41),
        presses.info("1", 0.8),
        presses.info("1", 1.0),
        presses.event(event(1, 160), 80000, True, 10.0),
    ]
    assert reported == ["1", None, "1", None, "1", "1", "1"]


@pytest.mark.parametrize(
    ("body", "key"),
    [
        (b"Signal=5\r\nDuration=160\r\n", "5"),
        (b"Duration=1\nsignal = #\n", "#"),
        (b"Signal=10\r\n", "*"),
        (b"a", "A"),
        (b"d=7\r\n", "7"),
        (b"\r\n 11\r\n", "#"),
        (b"Signal=5;Duration=160", "5"),
        (b"Signal: 05 Duration=160", "5"),
        (event(10, 800, True), "*"),
        (b"Duration=5", None),
        (b"Signal=55", None),
        (b"Signal=16", None),
        (b"Signal=\r\nDuration=1", None),
    ],
)
def test_info_bodies(body, key):
    assert key_in_info(body) == key


def sent_through(impairment):
    sender, path = Sender(), ImpairedPath(impairment)
    sender.use(0, "PCMU", 101)
    for key in "1100#*":
        sender.press(key)
    first = [sender.audio(frames_of(np.zeros(160, np.int16))[0])]
    ticks = [[sender.audio(frame), *([sender.event()] if sender.events else [])] for frame in frames_of(SAMPLES)]
    return [first] + [path.carry(tick) for tick in ticks + [[]] * 7]


@pytest.mark.parametrize("seed", range(5))
def test_jitter_and_reordering_change_neither_audio_nor_keys(seed):
    events = heard(sent_through(Impairment(jitter_ms=60, reorder=0.05, seed=seed)))
    assert (audio_in(events)[320:], keys_in(events)) == (CLEAN, "1100#*")


@pytest.mark.parametrize("seed", range(5))
def test_loss_with_jitter_keeps_every_key_and_the_audio_in_its_place(seed):
    events = heard(sent_through(Impairment(loss=0.03, jitter_ms=60, seed=seed)))
    audio = audio_in(events)[320:]
    assert keys_in(events) == "1100#*"
    assert sum(audio[at : at + 320] == CLEAN[at : at + 320] for at in range(0, len(CLEAN), 320)) >= 90


def test_a_seed_fixes_an_impairment_and_loss_has_its_rate():
    def carried(seed):
        path = ImpairedPath(Impairment(loss=0.03, jitter_ms=60, reorder=0.01, seed=seed))
        return [packet for n in range(10000) for packet in path.carry([n])]

    assert carried(1) == carried(1) != carried(2)
    assert carried(1) != sorted(carried(1))
    assert 9640 < len(carried(1)) < 9760
