"""From the name that a caller uses to the rungs that are tried for it."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import short_repr, suggest
from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import CALLER, Ability, Rung, Tier

_CLI_MODEL = re.compile(r"(\w[\w.:/-]{0,63})?", re.ASCII)

_LEADING_WORD = re.compile(r"[a-z]+")


def resolve(
    catalog: Catalog, name: str, *, tier: Tier = "default", unattended: bool = False
) -> list[Rung]:
    """The chain for a model, a provider (its tier's model), `provider:id` or `vendor/name`."""
    if name in catalog.models:
        return expand(catalog, [name], unattended=unattended)
    if name in catalog.providers and tier in (tiers := catalog.providers[name].tiers):
        return resolve(catalog, tiers[tier], unattended=unattended)
    if "/" in name.partition(":")[0]:
        name = f"requesty:{name}"
    if ":" not in name:
        raise _unknown_model(catalog, name)
    _check_model_id(catalog, Rung.parse(name))
    fallback = catalog.providers[Rung.parse(name).provider].fallback
    return expand(catalog, [name, *fallback], unattended=unattended)


def expand(catalog: Catalog, entries: Iterable[str], *, unattended: bool = False) -> list[Rung]:
    """Flatten chain entries, each a rung or another model's name, keeping the first of repeats."""
    return list(dict.fromkeys(_rungs(catalog, entries, unattended, ())))


def model_names(catalog: Catalog) -> list[str]:
    with_tiers = (name for name, provider in catalog.providers.items() if provider.tiers)
    return list(dict.fromkeys([*catalog.models, *with_tiers]))


def known_ids(catalog: Catalog, provider: str) -> set[str]:
    """Every model id that the catalog may send to `provider`."""
    rungs = expand(catalog, catalog.models)
    in_chains = {rung.model for rung in rungs if rung.provider == provider and rung.model}
    return in_chains | set(catalog.providers[provider].aliases.values())


def _rungs(
    catalog: Catalog, entries: Iterable[str], unattended: bool, within: tuple[str, ...]
) -> Iterator[Rung]:
    for entry in entries:
        if entry in within:
            raise InvalidRequest(f"the chain includes itself: {' -> '.join([*within, entry])}")
        if model := catalog.models.get(entry):
            chain = [model.unattended] if unattended and model.unattended else model.chain
            yield from _rungs(catalog, chain, unattended, (*within, entry))
        elif ":" not in entry:
            raise _unknown_model(catalog, entry)
        elif (rung := Rung.parse(entry)).provider == CALLER:
            yield rung
        else:
            _check_provider(catalog, rung)
            aliases = catalog.providers[rung.provider].aliases
            yield Rung(rung.provider, aliases.get(rung.model, rung.model))


def _check_provider(catalog: Catalog, rung: Rung) -> None:
    if rung.provider not in catalog.providers:
        advice = suggest(rung.provider, catalog.providers)
        raise InvalidRequest(f"unknown provider {short_repr(rung.provider)}; {advice}")


def _check_model_id(catalog: Catalog, rung: Rung) -> None:
    """Refuse a mistyped model id, which further on would fail over to some other model."""
    _check_provider(catalog, rung)
    aliases = catalog.providers[rung.provider].aliases
    is_cli = catalog.providers[rung.provider].cli is not None
    if is_cli and not _CLI_MODEL.fullmatch(rung.model):
        raise InvalidRequest(
            f"{short_repr(rung.model)} is not a model id: use up to 64 letters, digits and ._:/-"
        )
    if is_cli or not aliases or rung.model in aliases or "/" in rung.model:
        return
    if rung.model not in known_ids(catalog, rung.provider):
        raise InvalidRequest(
            f"unknown {rung.provider} model {short_repr(rung.model)}; "
            f"{suggest(rung.model, aliases)} "
            f"(new ones go under [providers.{rung.provider}.aliases] in the config file)"
        )


def _unknown_model(catalog: Catalog, name: str) -> InvalidRequest:
    return InvalidRequest(
        f"unknown model {short_repr(name)}; {suggest(name, model_names(catalog))}"
    )


def supports(catalog: Catalog, rung: Rung, ability: Ability) -> bool:
    """Whether the catalog says that a rung has an ability.

    The last pattern that fits decides, so the user's overrule the packaged ones.
    """
    if catalog.providers[rung.provider].cli:
        return False
    name = str(rung).lower()
    rules = reversed(catalog.abilities.items())
    fitting = (rule for pattern, rule in rules if fnmatchcase(name, pattern.lower()))
    return next((rule[ability] for rule in fitting if ability in rule), False)


def family_of(catalog: Catalog, rung: Rung) -> str:
    """A rung's model family: by the marks in its id or provider, else by its id's first word."""
    name = rung.model.lower().rpartition("/")[2]
    for text in (name, rung.provider):
        for family, marks in catalog.families.items():
            if any(mark in text for mark in marks):
                return family
    word = _LEADING_WORD.search(name)
    return word[0] if word else rung.provider
