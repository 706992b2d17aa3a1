"""Choose a council's members and chairman, given its tier and what can be reached now."""

from collections.abc import Iterable

from pydantic import BaseModel

from modelyard.base.errors import InvalidRequest
from modelyard.base.validation import omitted_if
from modelyard.catalog.chains import known_ids, resolve
from modelyard.catalog.council import TierName
from modelyard.catalog.schema import Catalog
from modelyard.domain.rungs import CALLER, LOCAL, Rung
from modelyard.domain.workers import pick_model
from modelyard.routing.router import RoutingConditions

_OPENROUTER = "openrouter"


class Member(BaseModel):
    """A model on a council. Its chain holds the providers that serve it, never another model."""

    name: str
    chain: list[Rung]
    local_only: bool = omitted_if(False)

    @property
    def identity(self) -> str:
        return self.chain[-1].bare_model


class Panel(BaseModel):
    """A council's members and chairman. `notes` say how they differ from the tier's own."""

    tier: TierName
    members: list[Member]
    chairman: Member
    notes: list[str]

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]


class PanelSelector:
    """Chooses a tier's panel, with stand-ins for the members that cannot be used."""

    def __init__(self, catalog: Catalog, conditions: RoutingConditions) -> None:
        self._catalog = catalog
        self._conditions = conditions

    def panel(self, tier: TierName) -> Panel:
        named = self._catalog.council.tiers[tier]
        wanted = _distinct(map(self._member, named.members))
        members = [member for member in wanted if not self._is_replaceable(member)]
        if len(members) < len(wanted):
            members = _distinct([*members, *self._stand_ins(named.stand_ins)])[: len(wanted)]
        if not members and self._conditions.local_only:
            raise InvalidRequest(
                "local_only leaves the council with no model; start a local server, "
                "or set LOCAL_MODEL_BASE_URL"
            )

        chairman = self._member(named.chairman)
        if not members:
            members = wanted  # their calls then say which key is missing
        elif self._is_replaceable(chairman):
            chairman = next(filter(self.reachable, members), members[0])

        panel = Panel(tier=tier, members=members, chairman=chairman, notes=[])
        if (panel.names, chairman.name) != (list(named.members), named.chairman):
            lacking = "local" if self._conditions.local_only else "distinct and available"
            panel.notes.append(
                f"The {tier} tier's own models are not all {lacking}, so it "
                f"was filled with {', '.join(panel.names)}, chaired by {chairman.name}."
            )
        return panel

    def reachable(self, member: Member) -> Rung | None:
        """The rung that would be tried first."""
        return next(filter(self._is_served, member.chain), None)

    def _is_replaceable(self, member: Member) -> bool:
        """Whether a stand-in may take this member's place.

        Any other member that is down stays, and is reported: it may be local for a reason.
        """
        if self._conditions.local_only:
            return not self._is_self_hosted(member.chain[0])
        return _is_openrouter_id(member.name) and not self.reachable(member)

    def _stand_ins(self, preferred: Iterable[str]) -> list[Member]:
        local = map(str, self._conditions.local_rungs)
        candidates = map(self._member, [*preferred, *self._catalog.models, *local])
        return [
            member
            for member in candidates
            if self.reachable(member) and not self._is_replaceable(member)
        ]

    def _member(self, name: str) -> Member:
        if _is_openrouter_id(name):
            elsewhere = (
                Rung(provider, model_id)
                for provider in self._catalog.providers
                for model_id in sorted(known_ids(self._catalog, provider))
            )
            rungs = [Rung(_OPENROUTER, name), *elsewhere]
        else:
            rungs = list(map(self._as_listed, resolve(self._catalog, name, unattended=True)))
        chain = self._of_one_model(*dict.fromkeys(rungs))
        if self._conditions.local_only:
            # A model with only hosted rungs keeps them, which is what marks it as replaceable.
            chain = list(filter(self._is_self_hosted, chain)) or chain
        return Member(name=name, chain=chain, local_only=bool(self._conditions.local_only))

    def _of_one_model(self, first: Rung, *others: Rung) -> list[Rung]:
        # An agent CLI knows a model by a short name, such as "pro"; the next rung has it in full.
        is_cli = first.provider != CALLER and self._catalog.providers[first.provider].cli
        is_short = is_cli and first.model and others and first.model in others[0].model
        wanted = (others[0] if is_short else first).bare_model
        return [first, *(rung for rung in others if rung.bare_model == wanted)]

    def _as_listed(self, rung: Rung) -> Rung:
        listed = rung.provider == LOCAL and pick_model(self._conditions.local_models, rung.model)
        return Rung(LOCAL, listed) if listed else rung

    def _is_served(self, rung: Rung) -> bool:
        if rung.provider == LOCAL:
            return rung.model in self._conditions.local_models
        return rung.provider in self._conditions.providers

    def _is_self_hosted(self, rung: Rung) -> bool:
        return rung.provider != CALLER and self._catalog.providers[rung.provider].self_hosted


def _is_openrouter_id(name: str) -> bool:
    return "/" in name.partition(":")[0]


def _distinct(candidates: Iterable[Member]) -> list[Member]:
    first: dict[str, Member] = {}
    for member in candidates:
        first.setdefault(member.identity, member)
    return list(first.values())
