"""Recordings of a passphrase are known again, and new takes are not."""

import numpy as np
import pytest

from benchmarks.repeats import faster, in_room, through_gsm
from engine.verifier import hear_recording
from engine.voices.replay_detection import fingerprint, is_repeat
from ivr.demo.voices import ALICE, BOB


def of(samples):
    return fingerprint(hear_recording(samples))


@pytest.mark.parametrize("voice", [ALICE, BOB], ids=["alice", "bob"])
def test_a_recording_is_known_after_a_room_a_codec_and_a_change_of_speed_and_a_new_take_is_not(voice):
    takes, rng = voice.passphrases("enrol")[:3], np.random.default_rng(0)
    known = [of(take) for take in takes]
    for take in takes:
        for replay in (through_gsm(in_room(take, rng)), faster(take), through_gsm(in_room(faster(take, -3), rng))):
            assert is_repeat(of(replay), known)
    assert not any(is_repeat(of(take), known) for take in voice.passphrases())


def test_a_fingerprint_of_slopes_alone_as_the_first_release_stored_still_knows_its_audio():
    first, second = (of(take) for take in ALICE.passphrases()[:2])
    stored = first[: int.from_bytes(first[-2:], "big")]
    assert (is_repeat(first, [stored]), is_repeat(second, [stored])) == (True, False)


def test_silence_repeats_nothing():
    silence = of(np.zeros(8000, np.int16))
    assert not is_repeat(silence, [silence, b""])
