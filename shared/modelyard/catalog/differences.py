"""Compare two processes' configs without sending either, since a config can hold secrets."""

import hashlib
import json
from collections.abc import Mapping

from modelyard.catalog.schema import Catalog

# These are each machine's own, or are read by front-ends alone.
_OWN_TABLES = {"local_servers", "server", "council"}
_OWN_PROVIDER_KEYS = {"enabled", "command", "env", "headers"}
_COMPARED_BY_ENTRY = ("models", "prices")


def config_digests(catalog: Catalog) -> dict[str, str]:
    """A short hash of each setting that a cluster's processes should share, by its key."""
    settings = catalog.model_dump(mode="json", exclude=_OWN_TABLES)
    for name, provider in settings.pop("providers").items():
        shared = provider.keys() - _OWN_PROVIDER_KEYS
        settings |= {f"providers.{name}.{key}": provider[key] for key in shared}
    for table in _COMPARED_BY_ENTRY:
        settings |= {f"{table}.{name}": entry for name, entry in settings.pop(table).items()}
    return {
        key: hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
        for key, value in settings.items()
    }


def differing_keys(ours: Mapping[str, str], theirs: Mapping[str, str]) -> list[str]:
    """The keys whose digests differ. A provider that only one side has is named once."""
    changed = {key for key in ours.keys() & theirs.keys() if ours[key] != theirs[key]}
    missing = {
        key.rpartition(".")[0] if key.startswith("providers.") else key
        for key in ours.keys() ^ theirs.keys()
    }
    return sorted(changed | missing)
