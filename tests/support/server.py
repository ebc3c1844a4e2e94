"""A real `ivr serve` process on free loopback ports.

with Server(tmp_path, "verify", my_plan, load_test=True, max_calls=3) as server:  # Keywords are settings.
    server.enrol("1001", "a.wav", "b.wav")
    line = await server.dial("webrtc", dialled="verify", parameters={"account": "1001"})
    ...
    assert (await server.result(line.info.switch_id))["decision"] == "accept"

Servers made with the same folder share a data directory and a master key.
"""

import asyncio
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path
from tempfile import NamedTemporaryFile
from uuid import uuid4

import httpx

from ivr.backend import SCOPES, Backend
from ivr.server.addresses import Address
from ivr.settings import Settings
from ivr.transports.call_leg import CallInfo
from ivr.transports.dial import dial

IVR = [sys.executable, "-m", "ivr"]
TWILIO_TOKEN = "a-twilio-token-for-tests"
TRANSPORTS = ("sip", "audiosocket", "webrtc", "asterisk", "twilio")
START_S = 120


class Server:
    def __init__(self, folder, *plans, arguments=(), sip="127.0.0.1:0", http="127.0.0.1:0", **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data = self.folder / "data"
        defaults = {"data": self.data, "key_file": self.folder / "master.key", "twilio_auth_token": TWILIO_TOKEN}
        self.settings = defaults | {"encoder": "none"} | settings
        self.env = os.environ | {f"IVR_{name.upper()}": str(value) for name, value in self.settings.items()}
        listen = ["--sip", sip, "--http", http, "--audiosocket", "127.0.0.1:0"]
        self.command = [*IVR, "serve", *map(str, plans), *listen, "--json", *map(str, arguments)]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self.speakers() as speakers:
            self.key = speakers.keys.create(f"tests-{uuid4().hex[:8]}", SCOPES, "tests")
        with NamedTemporaryFile(dir=self.folder, prefix="server-", suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self.process = subprocess.Popen(self.command, env=self.env, stdout=subprocess.PIPE, stderr=log, text=True)
        said = self.process.stdout.readline() if select.select([self.process.stdout], [], [], START_S)[0] else ""
        if not said:
            self.process.kill()
            self.process.communicate()
            raise RuntimeError(f"the server did not start:\n{self.log}")
        self.nodes = [
            {name: Address.parse(at, name) for name, at in node.items()} for node in json.loads(said)["nodes"]
        ]
        self.sip, self.http, self.audiosocket = (self.nodes[0].get(name) for name in ("sip", "http", "audiosocket"))
        self.softphone = json.loads(said)["softphone"]
        self.api_url = f"http://{self.http}"
        self.api = httpx.Client(
            base_url=self.api_url, headers={"Authorization": f"Bearer {self.key}"}, timeout=60, trust_env=False
        )
        return self

    def stop(self):
        """Ends any calls at once, and returns the exit status."""
        self.api.close()
        deadline = time.monotonic() + 30
        self.process.terminate()
        while self.process.poll() is None:
            try:
                self.process.wait(1)
            except subprocess.TimeoutExpired:
                self.process.send_signal(2 if time.monotonic() < deadline else 9)
        self.process.stdout.close()
        return self.process.returncode

    @property
    def log(self):
        return self._log.read_text()

    def speakers(self):
        """The server's store, opened in this process. Use it in a `with`."""
        return Backend.open(Settings.load(**self.settings))

    def ivr(self, *arguments):
        """Runs another command on the server's data."""
        env = self.env | {"IVR_API_KEY": self.key}
        return subprocess.run([*IVR, *map(str, arguments)], env=env, capture_output=True, text=True, check=False)

    def enrol(self, speaker, *recordings, **fields):
        """Each recording is a path, or the bytes of a WAV file."""
        files = [
            ("audio", ("take.wav", one) if isinstance(one, bytes) else (Path(one).name, Path(one).read_bytes()))
            for one in recordings
        ]
        response = self.api.post(f"/speakers/{speaker}/enrolment", files=files, data={"consent": "a test"} | fields)
        assert response.status_code == 201, response.text
        return response.json()

    def url(self, transport, dialled="verify"):
        return {
            "sip": f"sip:{dialled}@{self.sip}",
            "audiosocket": f"audiosocket://{self.audiosocket}",
            "webrtc": f"webrtc+http://{self.http}",
            "asterisk": f"asterisk+ws://{self.http}",
            "twilio": f"twilio+http://{self.http}",
        }[transport]

    async def dial(self, transport, dialled="verify", parameters=None, impairment=None, **info):
        """An answered line whose `info.switch_id` finds the result. AudioSocket's plan and parameters go by the API."""
        info = {"switch_id": str(uuid4()), "dialled": dialled, "parameters": parameters or {}} | info
        if transport == "audiosocket" and "token" not in info:
            order = {"plan": dialled, "variables": info["parameters"], "switch_id": info["switch_id"]}
            response = await asyncio.to_thread(self.api.post, "/calls", json=order)
            assert response.status_code == 201, response.text
            info["token"] = response.json()["call_id"]
        url = self.url(transport, dialled)
        return await dial(
            url, CallInfo(transport, **info), key=self.key, twilio_token=TWILIO_TOKEN, impairment=impairment
        )

    async def result(self, call_id, timeout_s=20):
        """Waits, since after a caller's own hang-up the result comes a moment later."""
        async with asyncio.timeout(timeout_s):
            while (response := await asyncio.to_thread(self.api.get, f"/calls/{call_id}")).status_code == 404:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        return response.raise_for_status().json()

    def metric(self, sample):
        """The value of a line of /metrics, named as it is there, with its labels."""
        lines = self.api.get("/metrics").raise_for_status().text.splitlines()
        return next((float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"{sample} ")), 0.0)
