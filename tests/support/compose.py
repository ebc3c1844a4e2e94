"""The services of docker/compose.yaml as plain processes, with the same commands and configuration."""

import random
import re
import socket
from contextlib import contextmanager

from ruamel.yaml import YAML

from ivr.transports.sip.message import parse
from tests.support.sip import Phone
from tests.support.subprocesses import REPOSITORY, installed, running, wait_for

FOLDER = REPOSITORY / "docker"


class Compose:
    """The file's ports are fixed, so each instance takes a loopback address of its own."""

    def __init__(self, **variables):
        self.address = "127." + ".".join(str(random.SystemRandom().randint(1, 254)) for _ in range(3))
        self.variables = {"IVR_ADDRESS": self.address, "POSTGRES_PASSWORD": "unused", "IVR_ENCODER": "none"} | variables
        self.file = self._filled(YAML(typ="safe").load(FOLDER / "compose.yaml"))

    def _filled(self, value):
        if isinstance(value, dict):
            return {key: self._filled(item) for key, item in value.items()}
        if isinstance(value, str):
            return re.sub(r"\$\{(\w+):[-?](.*?)}", lambda match: self.variables.get(match[1], match[2]), value)
        return value

    def service(self, name):
        service = self.file["services"][name]
        return service["command"].split(), service["environment"]

    def kamailio_command(self, folder, nodes=None):
        """The command and its environment, with the container's paths changed to ours."""
        (folder / "dispatcher.list").write_text(nodes or self.file["configs"]["nodes"]["content"])
        arguments, env = self.service("kamailio")
        mounts = {"/etc/kamailio/kamailio.cfg": FOLDER / "kamailio.cfg", "/tmp": folder}
        command = [installed("kamailio"), *(mounts.get(word, word) for word in arguments)]
        return command, env | {"IVR_NODES": str(folder / "dispatcher.list")}

    @contextmanager
    def kamailio(self, folder):
        command, env = self.kamailio_command(folder)
        with running(command, folder / "kamailio.log", env=env):
            wait_for(self.probe)
            yield

    def probe(self, source="127.0.0.1"):
        """The status with which Kamailio answers OPTIONS, if it does."""
        with socket.socket(type=socket.SOCK_DGRAM) as phone:
            phone.bind((source, 0))
            phone.settimeout(0.3)
            phone.sendto(Phone(phone.getsockname()).request("OPTIONS", "Max-Forwards: 70"), (self.address, 5060))
            try:
                return parse(phone.recv(9999)).status
            except TimeoutError:
                return None
