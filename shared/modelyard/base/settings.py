"""What a process takes from its environment: where things are, and the secrets to reach them."""

import os
import re
import secrets
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

import platformdirs
from pydantic import AfterValidator, Field, PrivateAttr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from modelyard.base.errors import ConfigError
from modelyard.base.redis_url import with_checked_tls
from modelyard.base.validation import AnyCase, HttpUrl, explain, url_with_scheme

UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


RedisUrl = Annotated[str, url_with_scheme("redis", "rediss"), AfterValidator(with_checked_tls)]
DatabaseUrl = Annotated[
    str, url_with_scheme("postgresql", "postgres", "postgresql+psycopg", "sqlite")
]


# llm-council's settings that change no result, and values that ask for what Modelyard does anyway.
_HARMLESS_COUNCIL_SETTING = re.compile(
    r"LLM_COUNCIL_(?:(?:TELEMETRY|METRICS|STATSD|SUPPRESS|BENCH|HASH|TRANSCRIPT|OFFLINE|PROMPT_CACH)"
    r".*|MODE=consensus|DEFAULT_GATEWAY=openrouter|FILE_SELECTION=content"
    r"|(?:EXCLUDE_SELF_VOTES|STRUCTURED_FINDINGS|CIRCUIT_BREAKER)=(?:true|1|yes)"
    r"|(?!EXCLUDE_SELF_VOTES|STRUCTURED_FINDINGS|CIRCUIT_BREAKER)\w+=(?:false|0|no|off)|\w+=)",
    re.I,
)


def _variable_of(field: str) -> str:
    return f"LLM_{field.upper()}" if field.startswith("council_") else f"MODELYARD_{field.upper()}"


def _council_variables_set() -> list[str]:
    return sorted(
        name
        for name, value in os.environ.items()
        if name.startswith("LLM_COUNCIL_")
        and not _HARMLESS_COUNCIL_SETTING.fullmatch(f"{name}={value.strip()}")
    )


class Settings(BaseSettings):
    """A process's environment variables.

    Each is named MODELYARD_FIELD unless it has an alias. The council's are named LLM_FIELD.
    """

    model_config = SettingsConfigDict(
        alias_generator=_variable_of,
        env_ignore_empty=True,
        str_strip_whitespace=True,
        frozen=True,
    )

    home: UserPath = Field(default_factory=lambda: platformdirs.user_data_path("modelyard"))
    config: UserPath | None = None
    redis_url: RedisUrl | None = Field(None, repr=False)
    database_url: DatabaseUrl | None = Field(None, repr=False)
    admin_token: str | None = Field(None, repr=False)
    url: HttpUrl | None = None
    token: str | None = Field(None, repr=False)
    log_format: Literal["json", "text"] = Field(
        default_factory=lambda: "text" if sys.stderr.isatty() else "json"
    )
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    local_base_url: HttpUrl | None = Field(None, validation_alias="LOCAL_MODEL_BASE_URL")
    local_provider: str | None = Field(None, validation_alias="LOCAL_MODEL_PROVIDER")
    council_timeout_multiplier: float = Field(1.0, ge=0.1, le=10)
    council_default_tier: Annotated[Literal["quick", "balanced", "high", "reasoning"], AnyCase] = (
        "high"
    )
    # These overrule keys of the config file, and are checked as those are.
    council_models: str | None = None
    council_models_quick: str | None = None
    council_models_balanced: str | None = None
    council_models_high: str | None = None
    council_models_reasoning: str | None = None
    council_chairman: str | None = None
    council_coverage_policy: str | None = None
    council_coverage_ack_reasons: str | None = None
    council_screening: str | None = None
    council_screen_min_score: str | None = None
    council_screen_max_chars: str | None = None
    _council_variables: list[str] = PrivateAttr(default_factory=_council_variables_set)

    @field_validator("admin_token", "token")
    @classmethod
    def _fits_a_header(cls, token: str | None) -> str | None:
        if token is not None and not (token and token.isascii() and token.isprintable()):
            raise ValueError("must be printable ASCII on one line")
        return token

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            raise ConfigError(explain(error)) from None

    @property
    def is_embedded(self) -> bool:
        """Whether there is no cluster, so that a process runs its own steps."""
        return self.redis_url is None

    @property
    def ignored_council_variables(self) -> list[str]:
        """The LLM_COUNCIL_* variables that ask for something and have no effect here.

        With a team server that is all of them, since its own environment decides.
        """
        read = () if self.url else set(map(_variable_of, type(self).model_fields))
        return [name for name in self._council_variables if name not in read]

    @property
    def config_file(self) -> Path:
        # Never the working directory: a cloned repository must not be able to redirect keys.
        return self.config or platformdirs.user_config_path("modelyard") / "config.toml"

    @property
    def roles_folder(self) -> Path:
        return self.config_file.parent / "roles"

    @property
    def admin_token_file(self) -> Path:
        return self.home / "admin-token"

    def home_file(self, name: str) -> Path:
        """The path of a file in the data folder, which is created if need be."""
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"cannot create {self.home}: {error.strerror}; set MODELYARD_HOME"
            ) from None
        return self.home / name

    def ensure_admin_token(self) -> str:
        """The configured admin token, or else the stored one, which is made on first use."""
        return self.admin_token or self._stored(self.admin_token_file.name, new_token())

    def ensure_host_id(self) -> str:
        """This machine's stored id, which is made on first use.

        It outlasts restarts and a changed hostname, so that a run can wait for its host.
        """
        return self._stored("host-id", f"{socket.gethostname()}-{secrets.token_hex(3)}")

    def _stored(self, name: str, first_value: str) -> str:
        stored = self.home_file(name)
        if not stored.exists():
            # Linked into place, so that processes which start together agree on one whole value.
            with tempfile.NamedTemporaryFile("w", dir=self.home) as draft:
                draft.write(first_value)
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    stored.hardlink_to(draft.name)
        if not (value := stored.read_text().strip()):
            raise ConfigError(f"{stored} is empty; delete it to get a new one")
        return value


def new_token() -> str:
    return f"my_{secrets.token_urlsafe(32)}"
