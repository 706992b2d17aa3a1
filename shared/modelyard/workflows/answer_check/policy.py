"""The choice of a verifier for a model's answer, and of a model to escalate to."""

from dataclasses import dataclass

from modelyard.catalog.chains import expand, family_of
from modelyard.domain.rungs import CALLER, LOCAL, Rung
from modelyard.routing.router import Router, RoutingConditions

_ANY_OTHER = "other"


@dataclass(frozen=True)
class EscalationPolicy:
    """Chooses verifiers and escalation ladders from the catalog, under a run's conditions."""

    router: Router
    conditions: RoutingConditions

    def verifiers(self, author: Rung, preferred: str | None) -> list[Rung]:
        """The rungs that may verify an answer: those of another family than its author's."""
        catalog = self.router.catalog
        chain = [
            *(self.router.named_chain(preferred, self.conditions) if preferred else ()),
            *expand(catalog, catalog.verification.verifiers),
            *self.conditions.local_rungs,
        ]
        # A rung with no id could turn out to be of any family.
        known = (rung for rung in chain if rung.provider != CALLER and rung != (LOCAL, ""))
        own_family = family_of(catalog, author)
        others = [rung for rung in dict.fromkeys(known) if family_of(catalog, rung) != own_family]
        return self.router.permitted(others, self.conditions)

    def ladder_above(self, author: Rung, ladder: list[str] | None) -> list[str]:
        """The part of `ladder` above `author`. With no ladder yet, the author's own is used."""
        if ladder is None:
            ladder = self._ladder_from(author)
        reached = [n for n, name in enumerate(ladder, 1) if self._is_one_of(author, name)]
        return ladder[reached[0] :] if reached else ladder

    def chain_up(self, ladder: list[str]) -> list[Rung]:
        """The ladder as one chain, so that a rung that is not set up, or is down, is skipped."""
        return self.router.permitted(expand(self.router.catalog, ladder), self.conditions)

    def _ladder_from(self, author: Rung) -> list[str]:
        catalog = self.router.catalog
        rules = catalog.verification
        by_model = (n for n in rules.ladders if n in catalog.models and self._is_one_of(author, n))
        start = next(by_model, author.provider if author.provider in rules.ladders else _ANY_OTHER)
        top = rules.unattended_top if self.conditions.unattended else rules.top
        return [*rules.ladders[start], top]

    def _is_one_of(self, author: Rung, name: str) -> bool:
        return any(rung.covers(author) for rung in expand(self.router.catalog, [name]))
