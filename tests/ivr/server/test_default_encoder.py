"""`ivr serve` installs the default encoder of a new store. The hub is on loopback."""

import json
import tarfile
import time
from contextlib import ExitStack

import numpy as np
import pytest

from ivr.backend import Backend
from ivr.demo.voices import ALICE, BOB
from ivr.server import default_encoder
from ivr.store import tables
from tests.support.encoders import create_encoder, serve_hub
from tests.support.server import Server
from tests.support.stores import DIGITS, answer_of, decide, enrol, rows_of, settings_in, wav
from tests.support.subprocesses import REPOSITORY

HUB_NAME = "someone/voices/spread.onnx"
ENCODER = create_encoder(padding_bytes=2_500_000)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serve_hub(ENCODER) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub-cache"))
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "60")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield hub


@pytest.fixture
def encoder_path(tmp_path):
    (path := tmp_path / "spread.onnx").write_bytes(ENCODER)
    return path


def wait_until(predicate, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not predicate():
        assert time.monotonic() < deadline, f"the condition was false for {timeout_s} s"
        time.sleep(0.1)


def show_encoder(server):
    return json.loads(server.ivr("encoder", "show", "--json").stdout)


def verify_upload(server, voice):
    files = {"audio": ("answer.wav", wav(answer_of(voice)))}
    return server.api.post("/speakers/1001/verify", files=files, data={"text": DIGITS}).json()["decision"]


def get_overview(server):
    server.api.post("/console/sign-in", data={"key": server.key}, headers={"Origin": server.api_url})
    return server.api.get("/console/").raise_for_status().text


def test_builtin_models_serve_during_download_and_then_server_switches(tmp_path, hub):
    hub.is_released.clear()
    with Server(tmp_path, encoder=HUB_NAME) as server:
        server.enrol("1001", wav(np.concatenate([one.samples for one in ALICE.enrolment()])))
        wait_until(lambda: hub.requests)
        before = show_encoder(server)
        assert (before["encoder"], verify_upload(server, ALICE)) == (None, "accept")
        for text in (before["status"], server.log, get_overview(server)):
            assert "built-in models are in use" in text
            assert "in the background" in text
        hub.is_released.set()
        wait_until(lambda: "spread.onnx is in use" in server.log)
        after = show_encoder(server)
        assert (after["encoder"], after["model"] != before["model"]) == ("spread.onnx", True)
        assert [verify_upload(server, voice) for voice in (ALICE, BOB)] == ["accept", "reject"]
        assert "built-in models are in use" not in get_overview(server)
        with server.speakers() as backend:
            assert backend.audit.entries(action="verified")[0].model_id == after["model"]
            assert [entry.actor for entry in backend.audit.entries(action="model_switched")] == ["default"]


def test_default_download_with_wrong_hash_is_reported_and_not_used(tmp_path, hub):
    with Server(tmp_path, encoder="") as server:
        wait_until(lambda: "could not be installed" in server.log)
        assert any("campplus" in path for path in hub.requests)
        status = show_encoder(server)
        assert status["encoder"] is None
        for text in (status["status"], server.log, get_overview(server)):
            assert "SHA-256 is not that of campplus" in text
        assert server.api.get("/ready").status_code == 200


def test_stalled_download_does_not_delay_shutdown(tmp_path, hub):
    hub.is_released.clear()
    server = Server(tmp_path, encoder=HUB_NAME).start()
    wait_until(lambda: hub.requests)
    assert server.stop() == 0


def test_setting_none_downloads_nothing(tmp_path, hub):
    with Server(tmp_path, encoder="none") as server:
        assert "`ivr encoder add campplus`" in show_encoder(server)["status"]
    assert hub.requests == []


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_existing_store_keeps_builtin_models_and_is_warned_once(tmp_path, hub, version):
    with tarfile.open(REPOSITORY / f"tests/ivr/store/released_data/{version}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    warning_counts = []
    for _ in range(2):
        with Server(tmp_path, encoder=HUB_NAME) as server:
            warning_counts.append(server.log.count("keeps its choice"))
    assert (warning_counts, hub.requests, show_encoder(server)["encoder"]) == ([1, 0], [], None)


def test_failed_installation_is_retried(tmp_path, monkeypatch):
    monkeypatch.setattr(default_encoder, "FIRST_RETRY_S", 0.05)
    with Backend.open(settings_in(tmp_path, encoder=str(tmp_path / "late.onnx"))) as backend:
        selector = backend.model_selector
        with default_encoder.install_in_background(selector):
            wait_until(lambda: "no such file" in selector.get_status().description)
            (tmp_path / "late.onnx").write_bytes(ENCODER)
            wait_until(lambda: selector.get_status().name == "late.onnx")


def test_operator_selection_during_installation_is_kept(tmp_path, encoder_path):
    with Backend.open(settings_in(tmp_path, encoder=str(encoder_path))) as backend:
        enrol(backend, "1001")
        selector = backend.model_selector
        assert selector.install_default_encoder(lambda *_: selector.switch_model(None, "operator"))
        assert (backend.site, selector.get_status().is_pending, decide(backend, "1001")) == (None, False, "accept")
        assert rows_of(backend, tables.encoder_chunks) == []


def test_other_node_fetches_encoder_from_database_by_hash(tmp_path, encoder_path, postgres):
    database_url, second_directory = postgres.new_database(), tmp_path / "second"
    with ExitStack() as stack:
        first, second = (
            stack.enter_context(Backend.open(settings_in(tmp_path, database_url=database_url, **options)))
            for options in ({"encoder": str(encoder_path)}, {"encoder": "none", "data": second_directory})
        )
        enrol(second, "1001")
        assert first.model_selector.install_default_encoder()
        assert decide(second, "1001") == "accept"
        assert second.engine.model_id == first.engine.model_id
        assert second.site.encoder.path(second_directory).read_bytes() == ENCODER
        assert len(rows_of(first, tables.encoder_chunks)) == 3
        first.model_selector.switch_model(None, "tests")
        assert rows_of(first, tables.encoder_chunks) == []
