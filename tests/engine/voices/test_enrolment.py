import re
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest

from engine import Engine, Policy, Take, Voiceprint
from engine.asr.utterance_stream import hear
from engine.audio import RATE
from engine.errors import EnrolmentError
from engine.listener import speech_of
from engine.scorers.embedding import Cosine
from engine.voices.calibration import EncoderScale
from ivr.demo.voices import ALICE, BOB, PASSPHRASES
from tests.support import signals
from tests.support.answers import engine, joined, passphrase_print, takes_of, voiceprint


def refusal(takes, **options):
    with pytest.raises(EnrolmentError) as caught:
        engine().enrol(takes, **options)
    return caught.value.reason


@pytest.mark.parametrize("noise", [signals.hiss, signals.road_noise, signals.hold_music])
def test_noise_is_never_enrolled_so_two_recordings_of_it_never_verify_as_each_other(noise):
    assert refusal([Take(noise(20, seed=1))]) == "not_enough_speech"


def test_too_little_speech_is_refused():
    assert refusal([Take(speech_of(ALICE.digits("1234")))]) == "not_enough_speech"


def test_clipped_speech_is_refused():
    clipped = [Take(np.clip(take.speech * 60.0, -32768, 32767).astype(np.int16)) for take in takes_of(ALICE)]
    assert refusal(clipped) == "poor_quality"


@pytest.mark.parametrize("own", [1, 3, 5])
def test_takes_of_two_people_are_refused(own):
    assert refusal(takes_of(ALICE)[:own] + takes_of(BOB)[own:]) == "mixed_voices"


def test_two_people_taking_turns_in_one_recording_are_refused_and_the_message_points_at_the_second():
    alice, bob = ([said.samples for said in voice.enrolment()] for voice in (ALICE, BOB))
    before = joined(signals.silence(20), alice[0], alice[1])
    with pytest.raises(EnrolmentError, match="a second voice speaks in take 1") as caught:
        engine().enrol([Take.of_recording(joined(before, bob[2], alice[3]))])
    seconds = [int(second) for second in re.findall(r"(\d+) s", str(caught.value))]
    assert seconds == pytest.approx([len(before) / RATE, (len(before) + len(bob[2])) / RATE], abs=1.5)


def test_calibrated_encoder_finds_second_speaker_that_builtin_scorers_miss():
    """The test's encoder takes quiet speech for another speaker."""
    encoder = Cosine(lambda utterance: np.eye(2, dtype=np.float32)[int(utterance.level_dbfs < threshold_dbfs)])
    takes = takes_of(ALICE)
    threshold_dbfs = hear(takes[0].speech).level_dbfs - 9
    mixed = [*takes[:3], Take(takes[3].speech // 8), *takes[4:]]
    fusion = replace(engine().fusion, encoder=encoder)
    calibration = replace(fusion.calibration, encoder_scale=EncoderScale(0.5, -0.2))
    calibrated = Engine(replace(fusion, calibration=calibration), "calibrated")
    assert Engine(fusion, "uncalibrated").enrol(mixed)
    assert calibrated.enrol(takes)
    with pytest.raises(EnrolmentError, match="a second voice speaks in take 4"):
        calibrated.enrol(mixed)


def test_a_strangers_take_cannot_be_added_even_beside_the_speakers_own():
    own = Take.of_recording(ALICE.digits("4820715693"))
    engine().check_addition(voiceprint(ALICE), [own])
    for takes in ([takes_of(BOB)[0]], [own, takes_of(BOB)[0]]):
        with pytest.raises(EnrolmentError) as caught:
            engine().check_addition(voiceprint(ALICE), takes)
        assert caught.value.reason == "mixed_voices"


def test_the_voice_of_the_prompts_is_refused():
    assert refusal(takes_of(BOB), prompts=voiceprint(BOB)) == "prompt_voice"
    assert engine().enrol(takes_of(ALICE), prompts=voiceprint(BOB))


@pytest.mark.parametrize("depth", [0.01, 0.03, 0.06, 0.12])
def test_music_with_vibrato_is_not_enrolled(depth):
    clock_s = np.arange(30 * RATE) / RATE
    notes_hz = 196 * 2 ** (np.random.default_rng(0).integers(0, 12, 75).repeat(len(clock_s) // 75) / 12)
    phase = 2 * np.pi * np.cumsum(notes_hz * (1 + depth * np.sin(2 * np.pi * 6 * clock_s))) / RATE
    tune = (
        sum(np.sin(partial * phase) / partial for partial in range(1, 9)) * np.abs(np.sin(np.pi * clock_s / 0.4)) ** 0.3
    )
    assert refusal([Take.of_recording((4000 * tune).astype(np.int16))]) == "not_enough_speech"


def test_learned_speech_moves_the_voice_and_is_no_passphrase():
    takes, later = [Take(speech_of(take)) for take in ALICE.passphrases("enrol")], takes_of(ALICE, 2)
    before, after = (engine().enrol(takes, passphrase=True, learned=learned) for learned in ((), later))
    scores = [engine().verify(one, ALICE.digits("48207156"), Policy("free")).score for one in (before, after)]
    assert scores[1] > scores[0]
    assert after.fingerprints == before.fingerprints


def test_takes_of_two_phrases_are_refused():
    takes = [*ALICE.passphrases("enrol")[:2], ALICE.passphrases("enrol", PASSPHRASES[1])[0]]
    assert refusal([Take(speech_of(take)) for take in takes], passphrase=True) == "mixed_phrases"


def test_a_take_is_inspected_for_its_words_but_a_wrong_transcript_loses_no_speech():
    take = takes_of(ALICE)[0]
    right, wrong = engine().inspect(take), engine().inspect(Take(take.speech, "11223344"))
    assert (right.words_ok, wrong.words_ok) == (True, False)
    assert wrong.speech_s >= right.speech_s > 2


def test_a_voiceprint_survives_as_bytes():
    original = passphrase_print(ALICE)
    restored = Voiceprint.from_bytes(original.to_bytes())
    assert (restored.model_id, restored.fingerprints) == (original.model_id, original.fingerprints)
    verdicts = [engine().verify(one, ALICE.passphrases()[0], Policy("phrase")) for one in (original, restored)]
    assert verdicts[0] == verdicts[1]


def test_the_bytes_of_version_0_1_0_still_say_which_model_they_are_of():
    fields = [("model:gmm", "f4", (1, 3)), ("id", "U20")]
    np.save(file := BytesIO(), np.array(([[1, 2, 3]], "default-0123456789ab"), fields))
    assert Voiceprint.from_bytes(file.getvalue()).model_id == "default-0123456789ab"


def test_a_voiceprint_of_another_model_is_never_scored():
    with pytest.raises(ValueError, match="rebuild"):
        engine().session(voiceprint(ALICE, "gmm"), Policy())


def test_identification_ranks_the_speaker_first_and_the_watch_list_knows_an_enrolment():
    gallery = engine().gallery({voice.name: voiceprint(voice) for voice in (ALICE, BOB)})
    assert [name for name, _ in engine().identify(BOB.digits("48207156"), gallery)] == ["bob", "alice"]
    assert engine().identify(signals.hiss(3), gallery) == []
    watch_list = engine().gallery({"bob": voiceprint(BOB)})
    assert [engine().watched(takes_of(voice), watch_list) for voice in (ALICE, BOB)] == [None, "bob"]
