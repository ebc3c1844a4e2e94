"""The largest requests that the limits allow, to a real server that may grow by 500 MB and no more."""

import io
import re
import resource
from pathlib import Path

import numpy as np
import pytest
import soundfile

from engine.asr.lexicon import MAX_WORDS
from engine.audio import MAX_DURATION_S, RATE
from engine.listener import speech_of
from engine.voices.enrolment import MOST_HEARD_S
from ivr.demo.voices import ALICE, BOB
from tests.support.server import Server

ROOM_BYTES = 500_000_000


def talk(voice, seconds):
    speech = np.concatenate([speech_of(said.samples) for said in voice.enrolment()])
    content = io.BytesIO()
    soundfile.write(content, np.resize(speech, seconds * RATE), RATE, "ULAW", format="WAV")
    return content.getvalue()


@pytest.fixture(scope="module")
def post(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("memory"), "verify") as server:

        def post(path, *recordings, **fields):
            files = [("audio", ("recording", content)) for content in recordings]
            response = server.api.post(path, files=files, data=fields, timeout=200)
            assert response.status_code < 500, server.log[-2000:]
            return response

        server.enrol("1001", talk(ALICE, 20))
        assert post("/watch-list/bob", talk(BOB, 20), reason="case 1").status_code == 201
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        most = 1024 * int(re.search(r"VmSize:\s*(\d+)", status)[1]) + ROOM_BYTES
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (most, most))
        post.api = server.api
        yield post


def test_an_hour_of_eight_channels(post):
    content = io.BytesIO()
    with soundfile.SoundFile(content, "w", RATE, 8, format="FLAC") as sound:
        for _ in range(MAX_DURATION_S // 60):
            sound.write(np.zeros((60 * RATE, 8), np.int16))
    assert post("/speakers/1001/verify", content.getvalue()).json()["decision"] == "not_enough_speech"


def test_the_longest_enrolment_with_a_long_text_and_its_export(post):
    assert post("/speakers/long/enrolment", talk(ALICE, 1790), consent="a", text="105" * 1000).status_code == 201
    assert post("/speakers/long/enrolment/takes", talk(ALICE, 9), consent="a").status_code == 200
    assert post.api.get("/speakers/long/export").status_code == 200
    assert post("/speakers/long/verify", talk(ALICE, 9)).json()["decision"] == "accept"


def test_the_longest_take_and_text_that_are_aligned(post):
    assert (
        post(
            "/speakers/aligned/enrolment", talk(ALICE, MOST_HEARD_S - 1), consent="a", text="0" * MAX_WORDS
        ).status_code
        == 201
    )


def test_the_most_files(post):
    assert post("/speakers/many/enrolment", *[talk(ALICE, 35)] * 50, consent="a").status_code == 201


def test_an_hour_of_speech_to_verify_identify_and_watch(post):
    hour = talk(BOB, MAX_DURATION_S)
    assert post("/speakers/1001/verify", hour, text="0" * MAX_WORDS).json()["decision"] == "reject"
    assert post("/identify", hour).status_code == 200
    assert post("/watch-list/long", hour, reason="case 2").status_code == 201
