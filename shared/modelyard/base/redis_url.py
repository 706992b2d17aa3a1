"""The TLS options in a Redis URL, which redis-py, Celery and Flower each read in their own way."""

from pathlib import Path
from urllib.parse import parse_qsl, urlencode

_FILE_OPTIONS = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")


def split_tls_options(url: str) -> tuple[str, dict[str, str]]:
    """The URL without its `ssl_` options, and those options."""
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    tls = {name: options.pop(name) for name in list(options) if name.startswith("ssl_")}
    return _joined(address, options), tls


def with_checked_tls(url: str) -> str:
    """The URL in a form that every client reads alike. Raises `ValueError` for a bad option.

    It always says whether to check the certificate, because Celery's default is not to.
    """
    address, tls = split_tls_options(url)
    if not url.startswith("rediss://"):
        if tls:
            raise ValueError(f"must start with rediss:// to have {', '.join(tls)}")
        return url

    # Celery's manual spells it CERT_REQUIRED, which redis-py refuses.
    checks = tls.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if checks not in ("required", "optional", "none"):
        raise ValueError("ssl_cert_reqs must be required or none")
    for name in _FILE_OPTIONS:
        if name in tls and not Path(tls[name]).exists():
            raise ValueError(f"{name} names {tls[name]}, which does not exist")
    return _joined(address, tls | {"ssl_cert_reqs": checks})


def _joined(url: str, options: dict[str, str]) -> str:
    return f"{url}{'&' if '?' in url else '?'}{urlencode(options)}" if options else url
