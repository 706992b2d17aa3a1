"""Where a provider's key comes from: the environment, or else the OS keychain.

Opening a keychain is slow, and may ask for a password. So saving a key also leaves an empty file
named after its variable, and the keychain is read only for those names, when such a file changes.
"""

import os
from dataclasses import dataclass, field

import structlog
lazy import keyring

from modelyard.base.errors import ConfigError
from modelyard.base.settings import Settings
from modelyard.catalog.schema import Provider
from modelyard.domain.workers import KeySource

_SERVICE = "modelyard"

log = structlog.get_logger()


@dataclass(frozen=True)
class Key:
    """A provider's key, if it has one, and where it was found."""

    secret: str | None = field(default=None, repr=False)
    source: KeySource = "none"


class Keys:
    """Finds providers' keys, and saves them in the OS keychain."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._environment = dict(os.environ)
        self._last_read: dict[str, tuple[int, Key]] = {}

    def find(self, provider: Provider) -> Key:
        """A provider's key. This blocks if the keychain has to be read."""
        if (variable := provider.api_key_env) is None:
            return Key()
        if secret := _checked(self._environment.get(variable, ""), variable):
            return Key(secret, "environment")
        try:
            saved_at = (self._settings.home / _marker_file(variable)).stat().st_mtime_ns
        except OSError:
            return Key()
        if variable not in self._last_read or self._last_read[variable][0] != saved_at:
            self._last_read[variable] = (saved_at, _from_keychain(variable))
        return self._last_read[variable][1]

    def save(self, variable: str, typed: str) -> None:
        if not (secret := _checked(typed, "the key")):
            raise ConfigError("the key is empty, so nothing was saved")

        try:
            keyring.set_password(_SERVICE, variable, secret)
            # The null backend takes anything, and keeps nothing.
            kept = keyring.get_password(_SERVICE, variable) == secret
        except Exception:  # each backend has errors of its own
            kept = False
        if not kept:
            raise ConfigError(f"no unlocked keychain took the key; set {variable} instead")
        self._settings.home_file(_marker_file(variable)).touch()


def _marker_file(variable: str) -> str:
    return f"{variable}.in-keychain"


def _checked(typed: str, what: str) -> str:
    secret = typed.strip()
    if not (secret.isascii() and secret.isprintable()):
        raise ConfigError(f"{what} has characters that no key has; paste it again")
    return secret


def _from_keychain(variable: str) -> Key:
    try:
        secret = _checked(keyring.get_password(_SERVICE, variable) or "", variable)
    except Exception as error:  # a locked keychain must not stop the other providers
        log.warning("keychain_unreadable", variable=variable, cause=type(error).__name__)
        return Key()
    return Key(secret, "keychain") if secret else Key()
