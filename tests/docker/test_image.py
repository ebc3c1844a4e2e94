"""The image's default command, run as a plain process in a network of its own."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.compose import FOLDER
from tests.support.server import IVR
from tests.support.subprocesses import private_network, running, wait_for

COMMAND = [*IVR, *json.loads(re.search(r"^CMD (.*)", (FOLDER / "Dockerfile").read_text(), re.MULTILINE)[1]), "verify"]
# A node that listened only on 127.0.0.1 would not answer at this address.
ASK = "import httpx; print(httpx.get('http://127.0.0.2:8080/calls/1', trust_env=False).status_code)"


@pytest.fixture
def inside():
    with private_network() as prefix:
        yield prefix


@pytest.fixture
def state(tmp_path):
    return {"IVR_DATA": str(tmp_path / "data"), "IVR_KEY_FILE": str(tmp_path / "master.key"), "IVR_ENCODER": "none"}


def test_with_no_allow_list_it_stops_and_says_so(tmp_path, inside, state):
    log = tmp_path / "node.log"
    with running([*inside, *COMMAND], log, env=state) as node:
        assert node.wait(120) == 2
    assert "needs an allow-list" in log.read_text()


def test_with_an_allow_list_it_listens_on_every_address_and_wants_a_key(tmp_path, inside, state):
    log = tmp_path / "node.log"
    with running([*inside, *COMMAND], log, env=state | {"IVR_ALLOW": "127.0.0.1"}) as node:
        wait_for(lambda: "ready " in log.read_text() or node.poll() is not None, 120)
        assert subprocess.check_output([*inside, sys.executable, "-c", ASK], text=True) == "401\n"
