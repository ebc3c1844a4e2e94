"""Other people's programs, run beside a test."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


def installed(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


def wait_for(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return found


@contextmanager
def running(command, log, *, env=None, **options):
    """Ends the program and its children on leaving, and prints its log for pytest to show after a failure."""
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            **{"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "cwd": log.parent} | options,
            env=os.environ | (env or {}),
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        print(f"--- {log.name}\n{log.read_text(errors='replace')[-6000:]}")


@contextmanager
def private_network():
    """A prefix that runs commands in a network with nothing but loopback, for programs that bind every interface."""
    holder = [installed("unshare"), "--map-root-user", "--net", "sh", "-c"]
    with subprocess.Popen(
        [*holder, f"{installed('ip')} link set lo up && echo up && exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        if not process.stdout.readline():
            pytest.skip("this machine does not let us make a network namespace")
        yield [installed("nsenter"), f"--target={process.pid}", "--user", "--net", "--preserve-credentials"]
