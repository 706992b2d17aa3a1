"""What a process takes from its environment: where things are, and the secrets to reach them."""

import secrets
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

import platformdirs
from pydantic import AfterValidator, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from modelyard.base.errors import ConfigError
from modelyard.base.redis_url import with_checked_tls
from modelyard.base.validation import HttpUrl, explain, url_with_scheme

UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


RedisUrl = Annotated[str, url_with_scheme("redis", "rediss"), AfterValidator(with_checked_tls)]
DatabaseUrl = Annotated[
    str, url_with_scheme("postgresql", "postgres", "postgresql+psycopg", "sqlite")
]


class Settings(BaseSettings):
    """A process's environment variables. Each is named MODELYARD_FIELD unless it has an alias."""

    model_config = SettingsConfigDict(
        alias_generator=lambda name: f"MODELYARD_{name.upper()}",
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
    council_timeout_multiplier: float = Field(
        1.0, ge=0.1, le=10, validation_alias="LLM_COUNCIL_TIMEOUT_MULTIPLIER"
    )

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
                with suppress(FileExistsError):
                    stored.hardlink_to(draft.name)
        if not (value := stored.read_text().strip()):
            raise ConfigError(f"{stored} is empty; delete it to get a new one")
        return value


def new_token() -> str:
    return f"my_{secrets.token_urlsafe(32)}"
