"""A keychain in a file of the test's own, for PYTHON_KEYRING_BACKEND."""

from pathlib import Path

from keyring.backend import KeyringBackend


class FileKeyring(KeyringBackend):
    priority = 1

    def get_password(self, service, username):
        file = Path.home() / f"{service}.{username}"
        return file.read_text() if file.exists() else None

    def set_password(self, service, username, password):
        (Path.home() / f"{service}.{username}").write_text(password)
