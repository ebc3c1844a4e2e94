"""No test, nor any process that one starts, sees the user's own settings, data directory or master key."""

import os

import pytest
import structlog

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "ORT_DISABLE_TELEMETRY"):
    os.environ.setdefault(variable, "1")


def pytest_xdist_auto_num_workers(config):
    """Most of the suite's time is spent waiting on calls in real time. Tests picked by path run in this process."""
    return 4 if config.args_source == pytest.Config.ArgsSource.TESTPATHS else 0


def point_at(folder, patch):
    patch.setenv("IVR_DATA", str(folder / "data"))
    patch.setenv("IVR_KEY_FILE", str(folder / "master.key"))
    patch.setenv("IVR_ENCODER", "none")
    patch.setenv("XDG_DATA_HOME", str(folder / "share"))
    patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))


@pytest.fixture(autouse=True, scope="session")
def private_session_state(tmp_path_factory):
    """For fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.upper().startswith("IVR_")]:
            patch.delenv(name)
        point_at(tmp_path_factory.mktemp("state"), patch)
        yield


@pytest.fixture(autouse=True)
def default_log():
    """A command that a test runs in this process sets the log's level, which would hide events from later tests."""
    structlog.reset_defaults()


@pytest.fixture(autouse=True)
def private_state(private_session_state, tmp_path_factory, monkeypatch):
    point_at(tmp_path_factory.mktemp("state"), monkeypatch)
