"""A small ONNX encoder with a real one's inputs, and a Hugging Face hub on loopback that serves it."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import onnx.parser

_MODEL = """<ir_version: 8, opset_import: ["" : 13]>
spread (float[N, T, BANDS] x) => (float[N, BANDS] embedding) {
    size = Abs(x)
    embedding = ReduceMean<axes = [1], keepdims = 0>(size)
}"""


def create_encoder(band_count=80, padding_bytes=0):
    """Return a model whose embedding is the mean absolute deviation of each filter bank."""
    model = onnx.parser.parse_model(_MODEL.replace("BANDS", str(band_count)))
    model.doc_string = "-" * padding_bytes
    return model.SerializeToString()


class _HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.server.is_released.wait(60)
        self.send_response(self.server.status)
        headers = {"X-Repo-Commit": "0" * 40, "ETag": '"one"', "Content-Length": len(self.server.content)}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@contextmanager
def serve_hub(content):
    """Serve `content` as every file of every repository. Set `status`, or clear `is_released` to stall responses."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _HubHandler) as hub:
        hub.content, hub.status, hub.requests, hub.is_released = content, 200, [], Event()
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        hub.is_released.set()
        Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.is_released.set()
            hub.shutdown()
