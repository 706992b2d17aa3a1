"""Which proxy the user's shell names for an address, and how its password stays out of errors."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from modelyard.base.errors import ConfigError
from modelyard.base.text import without_key

_SOCKS_PORT = 1080
# GNOME writes `socks`. Under each of these the proxy looks names up, as often only it can.
_SOCKS_SCHEMES = ("socks5", "socks5h", "socks")


@dataclass(frozen=True)
class Proxy:
    """A proxy's URL, whose scheme is http, https or socks5, and the variable that named it."""

    url: str = field(repr=False)
    variable: str

    @property
    def is_socks(self) -> bool:
        return self.url.startswith("socks5:")

    def __str__(self) -> str:
        return f"the proxy in {self.variable}"

    def redact(self, text: str) -> str:
        return without_proxy_logins(text, {self.variable: self.url})


class Proxies:
    """The proxy settings that this process started with. Loopback never goes through a proxy."""

    def __init__(self) -> None:
        self._urls = getproxies()
        self._variables = {
            kind: name if (name := f"{kind}_proxy") in os.environ else name.upper()
            for kind in self._urls
        }

    def for_url(self, url: str) -> Proxy | None:
        """The proxy to reach `url` through. Raises `ConfigError` for one that cannot be used."""
        target = urlsplit(url)
        kind = target.scheme if target.scheme in self._urls else "all"
        host = target.hostname or ""
        if kind not in self._urls or self._is_exempt(host) or proxy_bypass(target.netloc):
            return None
        return _parse(self._urls[kind].strip(), self._variables[kind])

    def _is_exempt(self, host: str) -> bool:
        """Whether `host` is loopback, or in NO_PROXY in a form that urllib does not know."""
        entries = self._urls.get("no", "").lower().replace(",", " ").split()
        try:
            address = ip_address(host)
        except ValueError:
            endings = tuple(entry[1:] for entry in entries if entry.startswith("*"))
            return host == "localhost" or host.endswith(endings)
        for entry in entries:
            with suppress(ValueError):
                if entry == "*" or address in ip_network(entry, strict=False):
                    return True
        return address.is_loopback or address.is_unspecified


def without_proxy_logins(text: str, environment: Mapping[str, str]) -> str:
    """`text` without the login of any proxy that `environment` names."""
    for name, url in environment.items():
        if name.upper().endswith("_PROXY") and (login := _login_in(url)):
            password = login.partition(":")[2]
            text = text.replace(f"{login}@", "")
            text = without_key(without_key(text, password), unquote(password))
    return text


def _login_in(url: str) -> str:
    return url.split("://", 1)[-1].rpartition("@")[0]


def _parse(url: str, variable: str) -> Proxy:
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = parts.port
        if parts.hostname and parts.scheme in ("http", "https"):
            return Proxy(f"{parts.scheme}://{parts.netloc}", variable)
        if parts.hostname and parts.scheme in _SOCKS_SCHEMES:
            return Proxy(f"socks5://{parts.netloc}{'' if port else f':{_SOCKS_PORT}'}", variable)
    raise ConfigError(
        f"{variable} should look like http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT, "
        "with any special character in a password percent-encoded"
    )
