"""Check whether a tier's council could run now. What is wrong is reported, never raised."""

import math
from typing import Literal, get_args

from pydantic import BaseModel

from modelyard import __version__
from modelyard.accounting.prices import largest_cost
from modelyard.base.validation import Strict, omitted_if
from modelyard.catalog.council import TierName
from modelyard.domain.callers import Caller
from modelyard.domain.runs import SubmitOptions
from modelyard.domain.workers import KeySource, WorkerInfo, WorkerRequirements
from modelyard.operations.context import StatusContext
from modelyard.operations.council import ignored_settings, tier_or_high
from modelyard.workflows.council.health import PING_S, PROBE_S, Probe, Probes, health_spec
from modelyard.workflows.council.panel import Member, Panel, PanelSelector
from modelyard.workflows.council.responses import MemberStatus

_CAVEAT = "One small call to one model; it does not show that the others can answer."
_GRACE_S = 5


class HealthRequest(Strict):
    """Asks whether a tier's council is ready. `deep` also probes each of its models."""

    tier: str | None = None
    deep: bool = True


class Connectivity(BaseModel):
    """The outcome of the one small call that tests the way to a provider."""

    status: MemberStatus
    latency_ms: int
    test_model: str
    error: str | None
    probe_scope: Literal["connectivity_only"] = "connectivity_only"
    caveat: str = _CAVEAT


class CouncilHealth(BaseModel):
    """Whether a tier's council is ready, with its panel and what the probes found."""

    version: str
    ready: bool
    ready_scope: Literal["chairman_probed", "connectivity_only"]
    message: str
    api_key_configured: bool
    key_source: KeySource
    default_tier: TierName
    council_size: int
    models: list[str]
    chairman_model: str
    estimated_duration: dict[TierName, str]
    configured_council_models: list[str] | None = omitted_if(None)
    config_warnings: list[str] | None = omitted_if(None)
    api_connectivity: Connectivity | None = omitted_if(None)
    chairman_connectivity: Probe | None = omitted_if(None)
    member_connectivity: list[Probe] | None = omitted_if(None)
    retired_models: list[str] | None = omitted_if(None)


async def council_health_check(
    context: StatusContext, caller: Caller, request: HealthRequest
) -> CouncilHealth:
    if context.presence:
        await context.presence.look_for_new_keys()
    tier, notes = tier_or_high(request.tier or context.settings.council_default_tier)
    selector = PanelSelector(
        context.catalog, await context.registry.routing_conditions(caller.name)
    )
    panel = selector.panel(tier)
    workers = await context.registry.alive()
    health = _unprobed(context, panel, _key_source(selector, panel, workers))

    if not workers:
        health.message = "Not ready: no worker is alive; start one with `modelyard worker`."
    elif (pinged := _cheapest(context, selector, panel)) is None:
        cause = context.registry.why_unserved(
            panel.members[0].chain[0], WorkerRequirements(caller.name)
        )
        health.message = f"Not ready: {cause}, or see `modelyard setup-key` and `modelyard doctor`."
    else:
        candidates = {member.name: member for member in (panel.chairman, *panel.members)}
        probed = list(candidates.values()) if request.deep else []
        _add_probe_results(health, await _probe(context, caller, pinged, probed))
    health.message = " ".join([health.message, *notes])
    return health


def _unprobed(context: StatusContext, panel: Panel, key_source: KeySource) -> CouncilHealth:
    tiers = context.catalog.council.tiers
    multiplier = context.settings.council_timeout_multiplier
    health = CouncilHealth(
        version=__version__,
        ready=False,
        ready_scope="connectivity_only",
        message="",
        api_key_configured=key_source != "none",
        key_source=key_source,
        default_tier=panel.tier,
        council_size=len(panel.members),
        models=panel.names,
        chairman_model=panel.chairman.name,
        estimated_duration={
            name: f"up to {tier.deadline_s * multiplier:g} s" for name, tier in tiers.items()
        },
    )
    if panel.notes:
        health.configured_council_models = list(tiers[panel.tier].members)
    health.config_warnings = [*panel.notes, *ignored_settings(context.settings)] or None
    return health


def _key_source(selector: PanelSelector, panel: Panel, workers: list[WorkerInfo]) -> KeySource:
    used = _providers_of(selector, [panel.chairman, *panel.members])
    sources = {worker.key_sources.get(name) for worker in workers for name in used}
    in_order: tuple[KeySource, ...] = get_args(KeySource)
    return next((source for source in in_order if source in sources), "none")


def _providers_of(selector: PanelSelector, candidates: list[Member]) -> set[str]:
    return {rung.provider for member in candidates if (rung := selector.reachable(member))}


def _cheapest(context: StatusContext, selector: PanelSelector, panel: Panel) -> Member | None:
    """The cheapest member to ping, at a provider that this council uses.

    A ping to any other provider would prove nothing.
    """
    used = _providers_of(selector, panel.members)
    prices = []
    for member in (*selector.panel("quick").members, *panel.members):
        if (rung := selector.reachable(member)) and rung.provider in used:
            usd = largest_cost(context.catalog, rung, 1000, 1000)
            prices.append((math.inf if usd is None else usd, member))
    return min(prices, key=lambda pair: pair[0])[1] if prices else None


async def _probe(
    context: StatusContext, caller: Caller, pinged: Member, probed: list[Member]
) -> Probes | None:
    multiplier = context.settings.council_timeout_multiplier
    longest_s = (PING_S + PROBE_S) * multiplier + _GRACE_S
    options = SubmitOptions(caller.name, deadline_s=longest_s)
    run_id = await context.engine.submit(health_spec(pinged, probed, multiplier), options)
    result = (await context.engine.wait(run_id, longest_s)).result
    return Probes.model_validate(result) if result else None


def _add_probe_results(health: CouncilHealth, found: Probes | None) -> None:
    if found is None:
        health.message = "Not ready: no worker finished the probes in time."
        return

    ping = found.ping
    chairman = found.by_model.get(health.chairman_model)
    health.api_connectivity = Connectivity(**ping.model_dump(), test_model=ping.model)
    if chairman:
        health.ready_scope = "chairman_probed"
        health.chairman_connectivity = chairman
        health.member_connectivity = [found.by_model[name] for name in health.models]
    health.ready = ping.status == "ok" and (chairman is None or chairman.status == "ok")

    failed = {each.model: each for each in (ping, *found.by_model.values()) if each.error}
    if retired := [name for name, probe in failed.items() if probe.is_retired]:
        health.retired_models = retired
    sentences = [f"{name} did not answer ({probe.error})." for name, probe in failed.items()]
    if retired:
        sentences.append(
            f"Replace {', '.join(retired)} under [council.tiers]: the provider no longer has it."
        )
    if not chairman and health.ready:
        sentences.append("The chairman and the members were not probed.")
    health.message = " ".join(["Ready." if health.ready else "Not ready.", *sentences])
