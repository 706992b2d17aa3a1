"""Who sits on a council, given its tier and what can be reached now."""

from collections.abc import Iterable

from pydantic import BaseModel

from modelyard.catalog.chains import known_ids, resolve
from modelyard.catalog.council import TierName
from modelyard.catalog.schema import CALLER, LOCAL, Catalog, Rung
from modelyard.errors import InvalidRequest
from modelyard.providers.inventory import pick_model
from modelyard.workflows.router import Conditions

_OPENROUTER = "openrouter"


class Seat(BaseModel):
    """One model. Its chain holds the providers that serve it, and never another model."""

    name: str
    chain: list[Rung]

    @property
    def identity(self) -> str:
        return _identity(self.chain[-1])


class Panel(BaseModel):
    """`notes` say how it differs from what its tier names."""

    tier: TierName
    members: list[Seat]
    chairman: Seat
    notes: list[str]

    @property
    def names(self) -> list[str]:
        return [seat.name for seat in self.members]


class Seating:
    def __init__(self, catalog: Catalog, conditions: Conditions) -> None:
        self._catalog = catalog
        self._conditions = conditions

    def panel(self, tier: TierName) -> Panel:
        named = self._catalog.council.tiers[tier]
        wanted = _distinct(map(self._seat, named.members))
        members = [seat for seat in wanted if not self._gives_way(seat)]
        if len(members) < len(wanted):
            members = _distinct([*members, *self._stand_ins(named.stand_ins)])[: len(wanted)]
        if not members and self._conditions.local_only:
            raise InvalidRequest(
                "local_only leaves the council with no model; start a local server, "
                "or set LOCAL_MODEL_BASE_URL"
            )
        chairman = self._seat(named.chairman)
        if not members:
            members = wanted  # their calls then say which key is missing
        elif self._gives_way(chairman):
            chairman = next(filter(self.reachable, members), members[0])
        panel = Panel(tier=tier, members=members, chairman=chairman, notes=[])
        if (panel.names, chairman.name) != (list(named.members), named.chairman):
            panel.notes.append(
                f"The {tier} tier's own models are not all "
                f"{'local' if self._conditions.local_only else 'distinct and available'}, so it "
                f"was filled with {', '.join(panel.names)}, chaired by {chairman.name}."
            )
        return panel

    def reachable(self, seat: Seat) -> Rung | None:
        """The rung that would be tried first."""
        return next(filter(self._is_served, seat.chain), None)

    def _gives_way(self, seat: Seat) -> bool:
        """Any other member that is down stays, and is reported: it may be local for a reason."""
        if self._conditions.local_only:
            return not self._is_self_hosted(seat.chain[0])
        return _is_openrouter_id(seat.name) and not self.reachable(seat)

    def _stand_ins(self, preferred: Iterable[str]) -> list[Seat]:
        local = map(str, self._conditions.local_rungs)
        seats = map(self._seat, [*preferred, *self._catalog.models, *local])
        return [seat for seat in seats if self.reachable(seat) and not self._gives_way(seat)]

    def _seat(self, name: str) -> Seat:
        if _is_openrouter_id(name):
            elsewhere = (
                Rung(provider, id)
                for provider in self._catalog.providers
                for id in sorted(known_ids(self._catalog, provider))
            )
            rungs = [Rung(_OPENROUTER, name), *elsewhere]
        else:
            rungs = list(map(self._as_listed, resolve(self._catalog, name, unattended=True)))
        chain = self._of_one_model(*dict.fromkeys(rungs))
        if self._conditions.local_only:
            # A model that is hosted only keeps its chain, by which it is known to give way.
            chain = list(filter(self._is_self_hosted, chain)) or chain
        return Seat(name=name, chain=chain)

    def _of_one_model(self, first: Rung, *others: Rung) -> list[Rung]:
        # An agent CLI knows a model by a short name, such as "pro"; the next rung has it in full.
        is_cli = first.provider != CALLER and self._catalog.providers[first.provider].cli
        is_short = is_cli and first.model and others and first.model in others[0].model
        wanted = _identity(others[0] if is_short else first)
        return [first, *(rung for rung in others if _identity(rung) == wanted)]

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


def _identity(rung: Rung) -> str:
    """Providers give one model the same name, under their own prefixes and letter case."""
    return rung.model.rpartition("/")[2].lower() or rung.provider


def _distinct(seats: Iterable[Seat]) -> list[Seat]:
    first: dict[str, Seat] = {}
    for seat in seats:
        first.setdefault(seat.identity, seat)
    return list(first.values())
