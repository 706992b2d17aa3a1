"""The files that are known by name to hold credentials. `credentials` judges all others."""

from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import short_repr

_FOLDERS = frozenset({".ssh", ".aws", ".azure", ".kube", ".gnupg", ".docker", ".password-store"})
_NAMES = (
    ".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc", ".dev.vars",
    ".npmrc", ".yarnrc", ".pypirc", ".netrc", "_netrc", ".pgpass", ".my.cnf", ".htpasswd",
    ".git-credentials", ".vault-token", ".dockercfg", ".s3cfg", ".boto", "admin-token",
    ".claude.json", ".claude.json.*", ".terraformrc", "credentials.tfrc.json", "rclone.conf",
    "credentials", ".credentials", "kubeconfig", "*.kubeconfig", "kubeconfig.y*ml",
    "credentials.json", ".credentials.json", "credentials.y*ml", "credentials.toml",
    "secret.y*ml", "secrets.y*ml", "secrets.json", "secrets.toml", ".secrets",
    "*.tfvars", "*.tfvars.json", "*.tfstate", "*.tfstate.backup",
    "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.ppk",
    "*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "*.keytab",
    "*service*account*.json", "client_secret*.json", "*_credentials.json", "*adminsdk*.json",
)  # fmt: skip
_LOGINS = (
    "*/.codex/auth.json", "*/.gemini/oauth_creds.json", "*/gh/hosts.yml", "*/.git/config",
    "/proc/*/environ",
)  # fmt: skip
_HARMLESS_ENDINGS = (".example", ".sample", ".template")
_BACKUP_ENDINGS = (".bak", ".old", ".orig", "~")


def is_secret(path: str) -> bool:
    """Whether a path looks like a file of secrets, by its name and folders, in any letter case."""
    file = PurePosixPath("/", path.lower())
    if file.name.endswith(_HARMLESS_ENDINGS):
        return False
    names = {file.name.removesuffix(ending) for ending in _BACKUP_ENDINGS}
    return (
        not _FOLDERS.isdisjoint(file.parts[:-1])
        or any(fnmatchcase(name, pattern) for name in names for pattern in _NAMES)
        or any(fnmatchcase(str(file), pattern) for pattern in _LOGINS)
    )


def refuse_secret_file(file: Path) -> None:
    """Raise `InvalidRequest` if `file`, or what it links to, is a file of secrets."""
    if is_secret(str(file.absolute())) or is_secret(str(file.resolve())):
        raise InvalidRequest(
            f"{short_repr(str(file))} looks like a file of secrets, so it is never sent"
        )
