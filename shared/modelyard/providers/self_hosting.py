"""Whether a provider is on the team's own machines, by the sending process's own config."""

import asyncio
import re
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit

lazy from genai_prices.data_snapshot import get_snapshot

from modelyard.catalog.schema import Catalog

# A vendor in the price list on which teams also deploy servers of their own.
_ALSO_RENTS_MACHINES = "modal"


async def why_hosted(catalog: Catalog, name: str, url: str | None) -> str | None:
    """Why `local_only` may not use the provider `name` at `url`, or None if it may."""
    provider = catalog.providers[name]
    if not provider.self_hosted:
        return f"[providers.{name}] is not self_hosted"
    if url is None:  # an agent CLI
        return None
    if vendor := _configured_vendor(catalog, url):
        return f"{name} has the address of {vendor}"

    host = urlsplit(url).hostname or ""
    if await _is_private(host):
        return None
    if vendor := _listed_vendor(url):
        return f"{name} has the address of {vendor}"
    if provider.private_address:
        return (
            f"{host} is not a private address; if it is your own, "
            f"set private_address = false under [providers.{name}]"
        )
    return None


def _configured_vendor(catalog: Catalog, url: str) -> str | None:
    """The hosted provider of the config whose address this is."""
    for name, provider in catalog.providers.items():
        is_vendor = provider.api_key_env and not provider.self_hosted
        if is_vendor and (provider.base_url or "").removesuffix("/v1") == url.removesuffix("/v1"):
            return name
    return None


@cache
def _listed_vendor(url: str) -> str | None:
    """The vendor in the price list whose address this is."""
    vendors = (each for each in get_snapshot().providers if each.id != _ALSO_RENTS_MACHINES)
    return next((each.name for each in vendors if re.match(each.api_pattern, url)), None)


async def _is_private(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        pass
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None)
    except OSError, UnicodeError:
        return False
    # A machine on a LAN can have a global IPv6 address beside its private one.
    return any(not ip_address(address[0]).is_global for *_, address in found)
