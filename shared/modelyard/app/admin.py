"""Tasks that an operator does on one machine, with no running service."""

import asyncio
from contextlib import closing

from modelyard.app.config import AppConfig
from modelyard.base.errors import InvalidRequest
from modelyard.base.settings import Settings
from modelyard.base.validation import suggest
from modelyard.catalog.schema import Catalog
from modelyard.domain.workers import KeySource
from modelyard.providers.keys import Keys
lazy from modelyard.storage.database import Database, database_url
lazy from modelyard.storage.migrate import HEAD, prepare


def migrate_database(settings: Settings) -> str:
    """Bring the database up to date, and say where it now stands."""
    with closing(Database(database_url(settings))) as database:
        asyncio.run(prepare(database))
        return f"{database.address} is at revision {HEAD}"


def key_variable(catalog: Catalog, provider: str) -> str:
    """The name under which a provider's key is kept."""
    variables = {
        name: each.api_key_env for name, each in catalog.providers.items() if each.api_key_env
    }
    if provider not in variables:
        # Not quoted, since what was typed here by mistake may be the key itself.
        raise InvalidRequest(f"that is not a provider with a key; {suggest(provider, variables)}")
    return variables[provider]


def save_key(config: AppConfig, provider: str, key: str) -> KeySource:
    """Save a provider's key in the OS keychain, and return where its key is now taken from."""
    keys = Keys(config.settings)
    keys.save(key_variable(config.catalog, provider), key)
    return keys.find(config.catalog.providers[provider]).source
