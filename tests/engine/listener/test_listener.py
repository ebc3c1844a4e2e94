import csv

import numpy as np
import pytest
from scipy import signal

from engine.audio import FRAME_SAMPLES, RATE, read_audio
from engine.listener import DtmfTone, Listener, Pause, SpeechEnd, SpeechStart, events_of, speech_of
from engine.listener.dtmf import KEYS
from ivr.demo.voices import ALICE, BOB
from ivr.dialplan.built_in import BUILT_IN
from ivr.frames import decode_ulaw, encode_ulaw
from ivr.prompts import Prompts
from tests.support import signals
from tests.support.real_speech import SHARED, needs_real_speech
from tests.support.signals import at_level, hiss, key_tone, mix, silence

SPEECH = SHARED / "speech"

PROMPT = np.frombuffer(b"".join(frame.pcm for frame in Prompts().text(BUILT_IN["consent"])), np.int16)
both_voices = pytest.mark.parametrize("voice", [ALICE, BOB], ids=["alice", "bob"])


def frames(samples):
    return [samples[i : i + FRAME_SAMPLES].tobytes() for i in range(0, len(samples) - FRAME_SAMPLES + 1, FRAME_SAMPLES)]


def timed(heard, played=(), listener=None):
    """Each event with its time in seconds."""
    listener, played = listener or Listener(), frames(np.asarray(played, np.int16))
    return [
        ((i + 1) / 50, event)
        for i, pcm in enumerate(frames(heard))
        for event in listener.hear(pcm, played[i] if i < len(played) else None)
    ]


def times(events, kind):
    return [time for time, event in events if isinstance(event, kind)]


def passed(events):
    return frames(np.frombuffer(b"".join(event for _, event in events if isinstance(event, bytes)), np.int16))


def kept_share(said, heard, passed_frames):
    """Of the frames in which `said` is within 15 dB of its loudest, and well over its own noise."""
    powers = np.array([np.var(np.diff(np.frombuffer(pcm, np.int16).astype(float))) for pcm in frames(said)])
    loud = powers > max(np.percentile(powers, 95) / 30, np.percentile(powers, 10) * 8)
    passed_frames = set(passed_frames)
    kept = [pcm in passed_frames for pcm, wanted in zip(frames(heard), loud, strict=False) if wanted]
    return np.mean(kept or [True])


def on_a_line(*parts, noise_dbfs=-62):
    """Joined, with a little noise that also makes every frame unlike every other."""
    sound = np.concatenate(parts)
    return mix(sound, hiss(len(sound) / RATE, noise_dbfs))


def echo_of(played, down_db, delay_s, *, room=False):
    sound = signal.lfilter(*signal.butter(3, [300, 3400], "bandpass", fs=RATE), played)
    if room:
        sound = np.convolve(sound, hiss(0.05) * np.exp(-np.arange(400) / 80))
    sound *= 10 ** (-down_db / 20) * np.linalg.norm(played.astype(float)) / np.linalg.norm(sound)
    return np.frombuffer(decode_ulaw(encode_ulaw(mix(np.append(silence(delay_s), sound)))), np.int16)


def keys(sound):
    return "".join(event.key for event in events_of(sound) if isinstance(event, DtmfTone))


@both_voices
def test_an_answer_is_a_start_then_its_audio_then_a_pause_then_an_end(voice):
    said = voice.digits("6281")
    heard = on_a_line(silence(3), said, silence(3))
    events = timed(heard)
    assert [type(event) for _, event in events if not isinstance(event, bytes)] == [SpeechStart, Pause, SpeechEnd]
    assert isinstance(events[0][1], SpeechStart)
    assert max(times(events, bytes)) < times(events, Pause)[0]
    assert times(events, SpeechEnd)[0] - times(events, Pause)[0] == pytest.approx(1.7, abs=0.05)
    places = [frames(heard).index(pcm) for pcm in passed(events)]
    assert places == sorted(set(places))
    assert len(places) / 50 < len(said) / RATE + 0.6
    assert kept_share(said, heard[3 * RATE :], passed(events)) == 1


@both_voices
def test_digits_two_seconds_apart_are_one_answer_with_the_silences_left_out(voice):
    said = voice.digits("6670486321", pause_s=2)
    heard = on_a_line(said, silence(1))
    events = timed(heard)
    assert len(times(events, SpeechStart)) == len(times(events, SpeechEnd)) == 1
    assert times(events, SpeechEnd)[0] > len(said) / RATE - 0.5
    assert kept_share(said, heard, passed(events)) > 0.99
    assert len(passed(events)) / 50 < 13


def test_the_allowed_pause_can_be_set():
    listener = Listener()
    listener.pause_s = 0.8
    events = timed(on_a_line(BOB.digits("159", pause_s=1.5)), listener=listener)
    assert len(times(events, SpeechStart)) == len(times(events, SpeechEnd)) == 3


def test_after_a_reset_nothing_of_the_last_answer_is_given():
    listener, heard = Listener(), on_a_line(ALICE.digits("1959"))
    timed(heard[:RATE], listener=listener)
    listener.reset()
    events = timed(heard[RATE:], listener=listener)
    assert isinstance(events[0][1], SpeechStart)
    assert set(passed(events)) <= set(frames(heard[RATE:]))


def test_a_recording_that_begins_and_ends_in_a_word_is_kept_whole():
    said = ALICE.sentences()[0].samples[RATE // 2 : 2 * RATE]
    assert np.array_equal(speech_of(said), said)


NOT_SPEECH = {
    "nothing": [silence(0), silence(0.01), silence(3), np.full(RATE, 32767, np.int16)],
    "coughs": [on_a_line(silence(0.3), signals.cough(seed=seed), silence(0.3)) for seed in range(20)],
    "clicks": [signals.clicks(3)],
    "hiss": [hiss(3, dbfs) for dbfs in (-50, -20, 0)],
    "road noise": [signals.road_noise(6, seed=seed) for seed in range(4)],
    "tones": [
        on_a_line(silence(0.213), signals.tone(frequencies_hz, seconds), silence(0.3))
        for frequencies_hz in ([425], [350, 440], [440, 480], [480, 620], [1000], [100, 200, 300])
        for seconds in (0.1, 0.4, 3)
    ],
    "key tones": [on_a_line(*(np.append(key_tone(key, 0.3), silence(0.07)) for key in KEYS))],
    "hold music": [signals.hold_music(6, seed=seed) for seed in range(12)],
}


@pytest.mark.parametrize("kind", NOT_SPEECH)
def test_other_sounds_are_not_speech(kind):
    for sound in NOT_SPEECH[kind]:
        assert [event for event in events_of(sound) if not isinstance(event, DtmfTone)] == []


@needs_real_speech
@pytest.mark.parametrize("name", ["running_tap", "exercise_bike"])
def test_recorded_noise_is_not_speech(name):
    assert len(speech_of(read_audio(SPEECH / f"train/noise/{name}.opus"))) == 0


@pytest.mark.parametrize(
    "noise", [hiss(12, -20), signals.road_noise(12, -18), signals.tone([425], 12), signals.hold_music(12)], ids=range(4)
)
def test_noise_that_follows_speech_does_not_hold_the_answer_open(noise):
    said = BOB.digits("4291")
    events = timed(on_a_line(said, noise))
    (end,) = times(events, SpeechEnd)
    assert end < len(said) / RATE + 4.2
    assert len(times(events, SpeechStart)) == 1


@needs_real_speech
def test_clatter_after_speech_does_not_hold_the_answer_open():
    events = timed(np.append(BOB.digits("4291"), read_audio(SPEECH / "train/noise/doing_the_dishes.opus", end_s=30)))
    assert times(events, SpeechEnd)[0] < 13


def test_a_beep_before_an_answer_is_not_taken_for_its_first_word():
    heard = on_a_line(signals.tone([1400], 0.4), silence(0.6), ALICE.digits("12"))
    kept = passed(timed(heard))
    assert kept
    assert not set(kept) & set(frames(heard)[:20])


@pytest.mark.parametrize(
    "way",
    [
        {"seconds": 0.04},
        {"seconds": 1.0},
        {"dbfs": -36},
        {"detuning": 0.015},
        {"detuning": -0.015},
        {"twist_db": -8},
        {"twist_db": 4},
    ],
    ids=str,
)
def test_each_press_of_a_key_is_one_tone_event(way):
    typed = "11" + KEYS + "##"
    sound = np.concatenate([np.append(key_tone(key, **way), silence(0.0413)) for key in typed])
    assert keys(np.frombuffer(decode_ulaw(encode_ulaw(sound)), np.int16)) == typed


def test_keys_are_heard_through_noise_and_a_lost_packet():
    sound = on_a_line(*(np.append(key_tone(key, 0.16), silence(0.08)) for key in KEYS), noise_dbfs=-27)
    sound.reshape(len(KEYS), -1)[:, 640:800] = 0
    assert keys(sound) == KEYS


@pytest.mark.parametrize(
    "way", [{"seconds": 0.02}, {"detuning": 0.035}, {"detuning": -0.035}, {"twist_db": 20}], ids=str
)
def test_tones_outside_the_standard_are_no_key(way):
    assert keys(np.concatenate([np.append(key_tone(key, **way), silence(0.0613)) for key in KEYS])) == ""


@pytest.mark.parametrize("offset", [0, 50, 100, 150])
def test_a_key_pressed_between_words_is_left_out_of_the_speech(offset):
    before = np.append(BOB.digits("19", pause_s=0), np.zeros(offset, np.int16))
    heard = on_a_line(before, key_tone("5", 0.2), BOB.digits("42"))
    events = timed(heard)
    assert [event for _, event in events if isinstance(event, DtmfTone)] == [DtmfTone("5")]
    first = len(before) // FRAME_SAMPLES
    assert not set(passed(events)) & set(frames(heard)[first : first + 11])
    assert kept_share(before, heard, passed(events)) == 1


@pytest.mark.parametrize("room", [False, True], ids=["hybrid", "room"])
@pytest.mark.parametrize("down_db", [10, 17, 25])
def test_our_own_echo_is_neither_speech_nor_passed_on(down_db, room):
    for delay_s in (0, 0.013, 0.11, 0.257, 0.4):
        assert timed(on_a_line(echo_of(PROMPT, down_db, delay_s, room=room), silence(1)), PROMPT) == []


@pytest.mark.parametrize(("down_db", "room"), [(10, False), (15, True), (25, False)])
def test_an_echo_that_comes_late_is_not_speech_either(down_db, room):
    for delay_s in (0.63, 0.8, 1.31, 2.047, 3):
        assert timed(on_a_line(echo_of(PROMPT, down_db, delay_s, room=room), silence(1)), PROMPT) == [], delay_s


@both_voices
def test_an_answer_that_follows_a_late_echo_is_kept_and_has_none_of_it(voice):
    echo, said = echo_of(PROMPT, 15, 1.2), voice.digits("3081")
    echo = echo[: len(echo) // FRAME_SAMPLES * FRAME_SAMPLES]
    heard = on_a_line(echo, said, silence(1))
    kept = passed(timed(heard, PROMPT))
    assert kept_share(said, heard[len(echo) :], kept) == 1
    assert kept_share(echo, heard, kept) == 0


@pytest.mark.parametrize("change", ["appears", "moves", "loses packets"])
def test_an_echo_that_changes_is_still_not_speech(change):
    heard = echo_of(PROMPT, 12, 0.2).copy()
    if change == "appears":
        heard[: 2 * RATE] = 0
    elif change == "moves":
        heard = np.insert(heard, 3 * RATE, silence(0.15))
    else:
        heard[np.repeat(np.random.default_rng(0).random(len(heard)) < 0.05, FRAME_SAMPLES)[: len(heard)]] = 0
    assert timed(heard, PROMPT) == []


@both_voices
def test_an_answer_that_follows_an_echo_has_none_of_it(voice):
    echo, said = echo_of(PROMPT, 10, 0.4), voice.digits("3081")
    echo = echo[: (len(echo) - RATE // 5) // FRAME_SAMPLES * FRAME_SAMPLES]
    heard = on_a_line(echo, said, silence(1))
    kept = passed(timed(heard, PROMPT))
    assert kept_share(said, heard[len(echo) :], kept) == 1
    assert kept_share(echo, heard, kept) == 0


@both_voices
@pytest.mark.parametrize(
    ("start_s", "caller_dbfs", "echo_down_db"), [(2, -24, 90), (2, -42, 90), (0.2, -24, 90), (2, -24, 25), (2, -18, 12)]
)
def test_a_caller_who_speaks_over_the_prompt_stops_it_and_keeps_the_first_word(
    voice, start_s, caller_dbfs, echo_down_db
):
    word = at_level(voice.digits("9", pause_s=0), caller_dbfs)
    said = np.concatenate([silence(start_s), word, at_level(voice.digits("521"), caller_dbfs), silence(1)])

    def call(played):
        heard = on_a_line(mix(said, echo_of(played, echo_down_db, 0.15)), noise_dbfs=-68)
        return heard, timed(heard, played)

    stopped_s = times(call(PROMPT)[1], SpeechStart)[0]
    assert start_s < stopped_s < start_s + 0.7
    heard, events = call(PROMPT[: round(stopped_s * RATE)])
    assert kept_share(word, heard[round(start_s * RATE) :], passed(events)) > 0.95


def test_a_frame_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match="160 samples"):
        Listener().hear(bytes(100))


def real_clips(name):
    with (SPEECH / f"eval/{name}/trials.csv").open() as file:
        clips = dict.fromkeys((row["audio"], float(row["start"]), float(row["end"])) for row in csv.DictReader(file))
    return [
        read_audio(SPEECH / "eval" / name / audio, start_s=start, end_s=end) for audio, start, end in list(clips)[::3]
    ]


@needs_real_speech
@pytest.mark.parametrize(
    ("name", "dbfs"),
    [("calls", None), ("calls", -48), ("calls-shifted", None), ("passphrase", None), ("other-day", None)],
)
def test_real_speech_is_kept_and_presses_no_key(name, dbfs):
    shares = []
    for said in real_clips(name):
        heard = at_level(said, dbfs) if dbfs else said
        events = list(enumerate(events_of(heard)))
        assert not times(events, DtmfTone)
        shares.append(kept_share(said, heard, passed(events)))
    assert np.mean(shares) > 0.99
    assert min(shares) > 0.5


def test_digital_silence_around_an_answer_changes_nothing():
    cut_off = ALICE.digits("4820")[2400:16000]
    assert np.array_equal(speech_of(np.concatenate([cut_off, silence(1)])), speech_of(cut_off))
    assert speech_of(np.concatenate([silence(1), cut_off]))[:160].any()
