"""Everything that an operator sets. Each field is also the environment variable `IVR_<NAME>`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_network
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from engine.errors import InputError

NO_ENCODER = "none"


def _user_folder(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback) / "ivr-verify"


def _words(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _bounds(value: object) -> object:
    return value.split("-") if isinstance(value, str) else value


def _port_range(ports: tuple[int, int]) -> tuple[int, int]:
    if not 1024 <= ports[0] < ports[1] <= 65535:
        raise ValueError("give LOW-HIGH between 1024 and 65535")
    return ports


def _network(text: str) -> str:
    ip_network(text, strict=False)
    return text


def _web_address(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return url


Words = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_words)]
Networks = Annotated[tuple[Annotated[str, AfterValidator(_network)], ...], NoDecode, BeforeValidator(_words)]
Ports = Annotated[tuple[int, int], NoDecode, BeforeValidator(_bounds), AfterValidator(_port_range)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="IVR_", frozen=True, allow_inf_nan=False)

    # State
    data: UserPath = Field(default_factory=lambda: _user_folder("XDG_DATA_HOME", ".local/share"))
    key_file: UserPath = Field(default_factory=lambda: _user_folder("XDG_CONFIG_HOME", ".config") / "master.key")
    revocations: UserPath | None = None
    """The folder for the record of what a restore must not undo. None is the master key's."""
    database_url: str | None = Field(default=None, repr=False)
    """An SQLAlchemy URL. None is SQLite in the data directory."""
    system: str = "default"
    encoder: str = "campplus"
    """The encoder that `ivr serve` installs on a new store: a name as for `ivr encoder add`, or `none`."""
    load_test: bool = False

    # Lock-out and retention
    lockout_failures: PositiveInt = 5
    lockout_s: PositiveFloat = 300
    lockout_cap_s: PositiveFloat = 24 * 3600
    result_retention_days: PositiveFloat = 90
    evidence_retention_days: NonNegativeFloat = 0
    """How long calls' scored answers are kept. With 0 none are."""
    enrolment_retention_days: PositiveFloat = 3 * 365
    """Counted from the enrolment's last use."""
    audit_retention_days: PositiveFloat = 7 * 365
    code_life_s: PositiveFloat = 24 * 3600
    """How long an enrolment code lasts."""

    # Webhooks
    webhook_url: WebAddress | None = None
    webhook_secret: SecretStr | None = None

    # Limits
    max_calls: PositiveInt = 1000
    max_call_s: PositiveFloat = 3600
    max_calls_per_s: PositiveFloat = 100
    drain_s: NonNegativeFloat = 120

    # Transports
    allow: Networks = ()
    """The peers that may reach SIP and AudioSocket."""
    advertise: str | None = None
    """The address to put in SIP and SDP, where it is not the one that we listen on."""
    rtp_ports: Ports = (10000, 19999)
    siprec_agents: Words = ()
    """Patterns for the numbers or addresses in a recording session that are never the customer's."""
    public_url: WebAddress | None = None
    """Where Twilio and browsers reach our HTTP port."""
    origins: Words = ()
    """Other web origins whose pages may place calls."""
    site_name: str = "Voice verification"
    """The name on the customer's softphone page."""
    webrtc_host: str | None = None
    """The address for WebRTC's audio, where it is not the one that the offer came to."""
    stun: str | None = Field(default=None, pattern="^stun:")
    twilio_auth_token: SecretStr | None = None

    # Logs
    log_level: str = Field(default="info", pattern="(?i)^(debug|info|warning|error)$")
    log_json: bool = False

    @model_validator(mode="before")
    @classmethod
    def _trimmed(cls, values: dict[str, object]) -> dict[str, object]:
        """An environment file that was saved on Windows leaves a carriage return on each value. Empty means unset."""
        trimmed = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        return {name: value for name, value in trimmed.items() if value != ""}

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if self.key_file.resolve().is_relative_to(self.data.resolve()):
            raise ValueError(f"the master key {self.key_file} must be outside the data directory: set IVR_KEY_FILE")
        if self.webhook_url and not self.webhook_secret:
            raise ValueError("IVR_WEBHOOK_URL needs IVR_WEBHOOK_SECRET to sign with")
        if self.evidence_retention_days > self.result_retention_days:
            raise ValueError("IVR_EVIDENCE_RETENTION_DAYS cannot be more than IVR_RESULT_RETENTION_DAYS")
        return self

    @classmethod
    @contextmanager
    def temporary(cls, **options: Any) -> Iterator[Settings]:
        """For a store that lasts as long as the block. The environment, which may name a real one, is not read."""
        with TemporaryDirectory(prefix="ivr-") as folder:
            data, key_file = Path(folder, "data"), Path(folder, "master.key")
            yield cls.model_construct(data=data, key_file=key_file, encoder=NO_ENCODER, **options)

    @classmethod
    def load(cls, **options: Any) -> Self:
        """Read the settings from the environment, and override them with those `options` that are not None."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            where = f"IVR_{fault['loc'][0]}: ".upper() if fault["loc"] else ""
            raise InputError(where + fault["msg"].removeprefix("Value error, ")) from None
