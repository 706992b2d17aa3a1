"""The shell's variables that child processes get. No provider's key is among them."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

PROXIES = (
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
    "http_proxy", "https_proxy", "all_proxy", "no_proxy",
)  # fmt: skip
_CERTIFICATE_PATHS = (
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
)  # fmt: skip

# Each list holds names, or patterns of names.
_EVERY_CHILD = (
    "HOME", "USER", "LOGNAME", "TMPDIR",
    "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME",
    # A login may be kept in the desktop's keyring.
    "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS",
    *PROXIES, *_CERTIFICATE_PATHS, "OPENSSL_CONF",
)  # fmt: skip
AGENT_CLIS = (
    "SHELL", "LANG", "LC_ALL", "TZ", "NODE_USE_SYSTEM_CA", "NODE_USE_ENV_PROXY",
    "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME",
)  # fmt: skip
# Git fetches for a partial clone and for LFS. GIT_DIR and its like are left out: a hook sets them,
# and they would send every command to the hook's repository.
GIT = (
    "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_*", "GIT_CONFIG_VALUE_*", "GIT_EXEC_PATH",
    "GIT_SSL_*", "GIT_PROXY_SSL_*", "GIT_PROXY_COMMAND", "GIT_HTTP_PROXY_AUTHMETHOD",
    "GIT_SSH", "GIT_SSH_COMMAND", "GIT_SSH_VARIANT", "SSH_AUTH_SOCK",
)  # fmt: skip


def child_environment(*patterns: str) -> dict[str, str]:
    """PATH, the variables that every child gets, and those that match `patterns`.

    A child works in a repository. A relative path would name that repository's files, and in PATH
    would have them run outside any sandbox.
    """
    wanted = (*_EVERY_CHILD, *patterns)
    found = {
        name: _absolute(value) if name in _CERTIFICATE_PATHS else value
        for name, value in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in wanted)
    }
    folders = [folder for folder in os.get_exec_path() if Path(folder).is_absolute()]
    return {"PATH": os.pathsep.join(folders) or os.defpath} | found


def _absolute(paths: str) -> str:
    return os.pathsep.join(str(Path(path).absolute()) for path in paths.split(os.pathsep) if path)
