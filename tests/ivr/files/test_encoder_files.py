"""An encoder that cannot be fetched or run is one line, which the command prints in place of a traceback."""

import socket
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import huggingface_hub.constants
import onnx.parser
import pytest

from engine.errors import InputError
from ivr.files.encoder_files import install_encoder


class Cut(BaseHTTPRequestHandler):
    """Promises a file, and hangs up after its first bytes."""

    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"X-Repo-Commit": "0" * 40, "ETag": '"one"', "Content-Length": "9000"}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()


@contextmanager
def cutting():
    with ThreadingHTTPServer(("127.0.0.1", 0), Cut) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@contextmanager
def refusing():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


@pytest.mark.parametrize("hub", [cutting, refusing])
@pytest.mark.parametrize("name", ["someone/voices", "someone/voices/model.onnx"])
def test_a_connection_that_is_refused_or_cut(hub, name, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("time.sleep", lambda _: None)  # The client waits between its tries.
    with hub() as port:
        url = f"http://127.0.0.1:{port}"
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", partial(huggingface_hub.hf_hub_download, endpoint=url))
        monkeypatch.setattr(huggingface_hub, "list_repo_files", huggingface_hub.HfApi(url).list_repo_files)
        with pytest.raises(InputError, match=rf"\A{name}: cannot be downloaded \(.+\); fetch it elsewhere.*\Z"):
            install_encoder(name, tmp_path)


@pytest.mark.parametrize(
    ("frames", "cause"), [("200", "takes exactly 200 frames"), ("T", "does not give one embedding for any length")]
)
def test_an_export_of_fixed_length(frames, cause, tmp_path):
    model = f"""<ir_version: 8, opset_import: ["" : 13]>
    fixed (float[1, {frames}, 80] feats) => (float[1, 16000] embs) {{
        shape = Constant<value = int64[2] {{1, 16000}}>()
        embs = Reshape(feats, shape)
    }}"""
    onnx.save(onnx.parser.parse_model(model), tmp_path / "fixed.onnx")
    with pytest.raises(InputError, match=rf"\A.*fixed\.onnx: the encoder {cause}.*\Z"):
        install_encoder(str(tmp_path / "fixed.onnx"), tmp_path)
    assert not (tmp_path / "encoders").exists()
