import re

import pytest

from engine.errors import InputError
from ivr.settings import Settings
from tests.support.subprocesses import REPOSITORY


def test_by_default_the_key_and_the_data_are_the_users_own_and_apart(monkeypatch, tmp_path):
    for name in ("IVR_DATA", "IVR_KEY_FILE", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    settings = Settings.load()
    assert settings.data == tmp_path / ".local/share/ivr-verify"
    assert settings.key_file == tmp_path / ".config/ivr-verify/master.key"


def test_an_option_overrides_the_environment_only_when_it_is_given(monkeypatch):
    monkeypatch.setenv("IVR_MAX_CALLS", "7")
    assert Settings.load(max_calls=None).max_calls == 7
    assert Settings.load(max_calls=9).max_calls == 9


def test_evidence_is_off_by_default_and_cannot_outlast_its_call():
    assert Settings.load().evidence_retention_days == 0
    with pytest.raises(InputError, match="cannot be more than IVR_RESULT_RETENTION_DAYS"):
        Settings.load(evidence_retention_days=91)


def test_values_are_read_as_people_type_them(monkeypatch):
    monkeypatch.setenv("IVR_ALLOW", "10.0.0.0/8, 192.0.2.7 ::1")
    monkeypatch.setenv("IVR_RTP_PORTS", "20000-20100")
    monkeypatch.setenv("IVR_WEBHOOK_URL", "")
    settings = Settings.load()
    assert settings.allow == ("10.0.0.0/8", "192.0.2.7", "::1")
    assert (settings.rtp_ports, settings.webhook_url) == ((20000, 20100), None)


def test_an_environment_file_with_windows_line_ends_means_the_same(monkeypatch):
    values = {"data": "/srv/ivr", "max_calls": "7", "log_json": "true", "webhook_secret": "s", "rtp_ports": "2000-3000"}
    plain = Settings.load(**values)
    for name, value in values.items():
        monkeypatch.setenv(f"IVR_{name.upper()}", f"{value}\r")
    assert Settings.load() == plain


@pytest.mark.parametrize(
    ("name", "value"),
    [("MAX_CALLS", "0"), ("MAX_CALL_S", "nan"), ("ALLOW", "pbx"), ("RTP_PORTS", "9000-8000"), ("WEBHOOK_URL", "x")],
)
def test_a_bad_value_gets_one_line_that_names_its_variable(monkeypatch, name, value):
    monkeypatch.setenv(f"IVR_{name}", value)
    with pytest.raises(InputError, match=rf"\AIVR_{name}: .+\Z"):
        Settings.load()


def test_the_master_key_cannot_live_with_the_data_that_it_protects(tmp_path):
    with pytest.raises(InputError, match="outside the data directory"):
        Settings.load(data=tmp_path, key_file=tmp_path / "keys/master.key")


def test_webhooks_are_never_sent_unsigned():
    with pytest.raises(InputError, match="IVR_WEBHOOK_SECRET"):
        Settings.load(webhook_url="http://127.0.0.1:1/")


def test_printing_the_settings_shows_no_secret():
    settings = Settings.load(database_url="postgresql://u:hush@db/x", webhook_secret="hush", twilio_auth_token="hush")
    assert "hush" not in repr(settings)


def test_the_settings_page_lists_every_setting():
    page = (REPOSITORY / "docs/settings.md").read_text()
    listed = set(re.findall(r"^\| `IVR_(\w+)`", page, re.MULTILINE))
    assert listed == {name.upper() for name in Settings.model_fields}
