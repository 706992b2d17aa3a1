"""Read the packaged catalog, lay the user's file over it, and check that the result holds."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from pydantic import ValidationError

from modelyard.base.errors import ConfigError, InvalidRequest
from modelyard.base.parsing import parse_toml
from modelyard.base.settings import Settings
from modelyard.base.text import read_text
from modelyard.base.validation import explain, suggest
from modelyard.catalog.chains import expand, resolve
from modelyard.catalog.council_variables import council_overlays
from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import CALLER, GIT, LOCAL, Rung
from modelyard.domain.tasks import DEFAULT_WEIGHTS


def load_catalog(settings: Settings) -> Catalog:
    path = settings.config_file
    try:
        text = read_text(path) if settings.config or path.exists() else ""
        overlay = parse_toml(text, str(path))
        variables = list(council_overlays(settings))
    except InvalidRequest as error:
        raise ConfigError(str(error)) from None

    # One layer at a time, so that an error names the file or the variable that it is in.
    with _at(str(path)):
        catalog = build_catalog(overlay)
    for variable, council in variables:
        overlay = _merged(overlay, {"council": council})
        with _at(variable):
            catalog = build_catalog(overlay)
    return catalog


def build_catalog(overlay: dict[str, Any]) -> Catalog:
    packaged = (files(__package__) / name for name in ("catalog.toml", "council.toml"))
    defaults = tomllib.loads("\n".join(file.read_text("utf-8") for file in packaged))
    defaults["routing"]["weights"] = DEFAULT_WEIGHTS.model_dump()
    try:
        catalog = Catalog.model_validate(_merged(defaults, overlay))
    except ValidationError as error:
        raise ConfigError(explain(error)) from None
    _check_references(catalog)
    return catalog


def _merged(base: Any, overlay: Any) -> Any:
    """Lay `overlay` over `base`. Tables merge key by key; any other value replaces the default."""
    if not (isinstance(base, dict) and isinstance(overlay, dict)):
        return overlay
    return base | {key: _merged(base.get(key), value) for key, value in overlay.items()}


def _check_references(catalog: Catalog) -> None:
    """Check that every model and provider that the catalog names is one that it has."""
    for name, model in catalog.models.items():
        with _at(f"models.{name}"):
            expand(catalog, model.chain)
            expand(catalog, [name], unattended=True)

    for name, provider in catalog.providers.items():
        with _at(f"providers.{name}"):
            if name in (CALLER, GIT):
                raise InvalidRequest("this name is reserved; choose another")
            if name != LOCAL and provider.base_url is None and provider.cli is None:
                advice = suggest(name, [other for other in catalog.providers if other != name])
                raise InvalidRequest(f"a new provider needs a base_url; if it is not new, {advice}")
            if provider.priced_like and provider.priced_like not in catalog.providers:
                raise InvalidRequest("priced_like must name a provider")
            expand(catalog, [*provider.fallback, *provider.tiers.values()])

    for task_type, row in catalog.routing.table.items():
        for band, name in row.items():
            with _at(f"routing.table.{task_type}.{band}"):
                resolve(catalog, name)

    with _at("routing.local_fallback"):
        expand(catalog, catalog.routing.local_fallback)

    rules = catalog.verification
    with _at("verification"):
        expand(catalog, [rules.stand_in, *rules.verifiers, rules.top, rules.unattended_top])
    for start, ladder in rules.ladders.items():
        with _at(f"verification.ladders.{start}"):
            if start not in (starts := [*catalog.models, *catalog.providers, "other"]):
                raise InvalidRequest(f"no such model or provider; {suggest(start, starts)}")
            expand(catalog, ladder)

    for key, name in catalog.council.model_references():
        with _at(f"council.{key}"):
            resolve(catalog, name)

    for key in catalog.prices:
        with _at(f"prices.{key}"):
            if ":" not in key or expand(catalog, [key]) != [Rung.parse(key)]:
                raise InvalidRequest('a price is keyed by "provider:model-id", not by an alias')


@contextmanager
def _at(key: str) -> Iterator[None]:
    """Report a fault as a `ConfigError` at this file, key or variable."""
    try:
        yield
    except (InvalidRequest, ConfigError) as error:
        raise ConfigError(f"{key}: {error}") from None
