"""What a rung can be sent besides text."""

from fnmatch import fnmatchcase

from modelyard.catalog.schema import Ability, Catalog, Rung


def takes(catalog: Catalog, rung: Rung, ability: Ability) -> bool:
    """The last pattern that fits decides, so the user's overrule the packaged ones."""
    if catalog.providers[rung.provider].cli:
        return False
    name = str(rung).lower()
    rules = reversed(catalog.abilities.items())
    fitting = (rule for pattern, rule in rules if fnmatchcase(name, pattern.lower()))
    return next((rule[ability] for rule in fitting if ability in rule), False)
