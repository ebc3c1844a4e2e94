"""The encoder here has a real one's inputs, and gives the spread of each filter bank as its embedding."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import soundfile

from engine import Engine, Policy, Site, verifier
from engine.audio import RATE, read_audio
from engine.errors import InputError
from engine.evaluation.trials import enrol_all
from engine.scorers.encoder import Encoder
from engine.verifier import hear_recording
from engine.voices.calibration import MAX_ENCODER_INCREASE
from engine.voices.cohort import MIN_COHORT_SIZE
from engine.voices.site_config import ENCODER_SHARE
from ivr.demo.voices import ALICE, BOB
from ivr.files import encoder_files
from ivr.files.lists import read_list, write_list
from ivr.files.trial_lists import read_speech
from tests.support.answers import answer, takes_of
from tests.support.encoders import create_encoder, serve_hub
from tests.support.real_speech import EVAL, needs_real_speech
from tests.support.stores import wav

DIGITS = "48207156"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model").mkdir()
    for path, bands in (("model/spread.onnx", 80), ("narrow.onnx", 40)):
        Path(path).write_bytes(create_encoder(bands))
    Path("broken.onnx").write_text("<html>")
    Path("enrol.wav").write_bytes(wav(np.concatenate([said.samples for said in ALICE.enrolment()])))
    for voice in (ALICE, BOB):
        Path(f"{voice.name}.wav").write_bytes(wav(voice.digits(DIGITS)))


@pytest.fixture
def speech():
    """The part of `other-day` that eight readers have."""
    Path("speech").mkdir()
    chosen = list(dict.fromkeys(row.speaker for row in read_list(EVAL / "other-day/trials.csv") if row.target))[:8]
    for name in ("enrol.csv", "trials.csv"):
        rows = [row for row in read_list(EVAL / "other-day" / name) if row.speaker in chosen]
        rows = [row for row in rows if row.clip.path.name.split("-")[0] in chosen]
        write_list(Path("speech", name), [{**row.cells, "audio": row.clip.path} for row in rows])


@needs_real_speech
@pytest.mark.usefixtures("speech")
def test_an_encoder_is_added_without_anybody_enrolling_again_and_its_loss_stops_everything(ivr):
    ivr("enrol alice enrol.wav --consent form --data data")
    # Enough speakers for a cohort, without which an encoder does not count.
    for row in read_list(Path("speech/enrol.csv")):
        assert ivr("enrol --consent form --data data", row.speaker, row.clip.path).status == 0
    before = ivr("encoder show --json --data data").json()
    added = ivr("encoder add model --speech speech --json --data data").json()
    assert (before["encoder"], added["encoder"]) == (None, "spread.onnx")
    assert added["model"] != before["model"]
    assert [ivr(f"verify alice {name}.wav --data data").status for name in ("alice", "bob")] == [0, 1]
    shutil.rmtree("data/encoders")
    assert ivr("verify alice alice.wav --data data").status == 0
    shutil.rmtree("data/encoders")
    with closing(sqlite3.connect("data/ivr.db")) as connection, connection:
        connection.execute("UPDATE encoder_chunks SET content = substr(content, 2)")
    for command in ("verify alice alice.wav", "serve --sip 127.0.0.1:0 --http 127.0.0.1:0"):
        stopped = ivr(f"{command} --data data")
        assert stopped.status == 2
        assert "spread.onnx is missing or damaged" in stopped.err
    assert ivr("encoder remove --json --data data").json() == before
    assert ivr("verify alice alice.wav --data data").status == 0


@needs_real_speech
@pytest.mark.usefixtures("speech")
def test_a_site_is_calibrated_on_its_own_lists_for_the_rates_that_they_can_show(ivr):
    assert ivr("calibrate speech/enrol.csv speech/trials.csv --json").json()["calibration"] == "site"
    assert ivr("evaluate speech/enrol.csv speech/trials.csv --json").json()["trials"]["let_in"] <= 1
    assert "down to" in ivr("evaluate speech/enrol.csv speech/trials.csv --false-accept-rate 0.001").err


@pytest.mark.parametrize(
    ("name", "cause"),
    [("broken.onnx", "cannot be loaded"), ("narrow.onnx", "not a WeSpeaker"), (".", "2 .onnx"), ("none", "no such")],
)
def test_a_bad_encoder_changes_nothing(ivr, name, cause):
    refused = ivr(f"encoder add {name} --speech .")
    assert refused.status == 2
    assert cause in refused.err
    assert ivr("encoder show --json").json()["encoder"] is None


@needs_real_speech
def test_the_encoder_overrules_a_narrow_accept_once_there_is_a_cohort(monkeypatch):
    engine = Engine.load(
        site=Site(system="default", encoder=encoder_files.install_encoder("model", Path())), folder=Path()
    )
    readers = list(read_speech(EVAL / "other-day").enrolment.items())[:MIN_COHORT_SIZE]
    cohort, claimed = engine.cohort(enrol_all(engine, dict(readers))), engine.enrol(takes_of(ALICE))
    # An encoder that hears the very opposite of the enrolled voice.
    monkeypatch.setattr(Encoder, "embed_samples", lambda *_: -claimed.models["encoder"][0])
    for voices, decision in ((None, "accept"), (cohort, None)):
        session = engine.session(claimed, Policy(), cohort=voices)
        session.threshold = session.claim.compute_builtin_llr(hear_recording(ALICE.digits(DIGITS))) - 1
        assert answer(session, ALICE.digits(DIGITS), DIGITS, using=engine).decision == decision


def test_encoder_with_shipped_calibration_counts_from_first_enrolment(monkeypatch, tmp_path):
    """The calibration is CAM++'s, under the signature of the test's encoder."""
    fields = json.loads((verifier.ENCODER_CALIBRATIONS / "campplus.json").read_text())
    site = Site(system="default", encoder=encoder_files.install_encoder("model", Path()), encoder_share=0.1)
    assert Engine.load(site=site, folder=Path()).fusion.calibration.encoder_scale is None
    signature = Encoder(Path("model/spread.onnx")).signature
    (tmp_path / "spread.json").write_text(json.dumps(fields | {"encoder_signature": signature}))
    monkeypatch.setattr(verifier, "ENCODER_CALIBRATIONS", tmp_path)
    engine = Engine.load(site=site, folder=Path())
    claim = engine.session(engine.enrol(takes_of(ALICE), check=False), Policy()).claim
    utterance = hear_recording(BOB.digits(DIGITS))
    assert engine.fusion.encoder_share == ENCODER_SHARE
    assert claim.compute_llr(utterance)[1] == pytest.approx(claim.compute_builtin_llr(utterance) + MAX_ENCODER_INCREASE)


@needs_real_speech
@pytest.mark.usefixtures("speech")
def test_a_weak_encoder_is_weighed_on_the_enrolled_speakers_with_nothing_else_to_fetch(ivr):
    for row in read_list(Path("speech/enrol.csv")):
        assert ivr("enrol --consent form", row.speaker, row.clip.path).status == 0
    assert 0 <= ivr("encoder add model --json").json()["encoder_share"] < ENCODER_SHARE / 2


def test_a_system_with_no_cohort_takes_no_encoder(ivr):
    refused = ivr("encoder add model --system woo")
    assert (refused.status, "takes none" in refused.err) == (2, True)


def test_a_moment_of_audio_gives_a_finite_embedding():
    assert np.isfinite(Encoder(Path("model/spread.onnx")).embed_samples(np.ones(40, np.float32))).all()


def test_a_download_from_the_hub_is_checked_against_its_pin(monkeypatch, tmp_path):
    with serve_hub(create_encoder()) as hub:
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        # The machine's own settings are for the real hub, which telemetry would also call.
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_download", partial(huggingface_hub.hf_hub_download, endpoint=hub.url)
        )
        file = encoder_files.install_encoder("someone/voices/spread.onnx", Path())
        assert file.sha256 == hashlib.sha256(Path("model/spread.onnx").read_bytes()).hexdigest()
        with pytest.raises(InputError, match="SHA-256"):
            encoder_files.install_encoder("campplus", Path())


def test_a_librispeech_folder_is_read_as_trials():
    for voice in (ALICE, BOB):
        for take in range(5):
            file = Path(f"LibriSpeech/test/{voice.name}/{take // 3}/{take}.flac")
            file.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(file, read_audio(Path(f"{voice.name}.wav")), RATE)
    trial_set = read_speech(Path("LibriSpeech"))
    assert {name: len(takes) for name, takes in trial_set.enrolment.items()} == {"alice": 3, "bob": 3}
    assert [trial.target for trial in trial_set.trials] == [True, False] * 2 + [False, True] * 2
