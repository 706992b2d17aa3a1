"""Ask each provider that this process can call whether it is there, and has what we ask it for."""

import asyncio

from modelyard.agent.cli.agent import CliAgent
from modelyard.base.text import counted
from modelyard.base.validation import suggest
from modelyard.catalog.chains import known_ids
from modelyard.catalog.schema import Catalog
from modelyard.domain.workers import PROBE_TIMEOUT_S, CheckResult
from modelyard.execution.pool import ProviderPool
from modelyard.providers.discovery import fetch_with_key, list_models
from modelyard.providers.failures import AuthFailed, ProviderFailure


async def check_providers(catalog: Catalog, pool: ProviderPool) -> list[CheckResult]:
    """Check every provider side by side. It only lists models, so it costs nothing."""
    clis = pool.machine.clis
    async with asyncio.TaskGroup() as group:
        http_checks = [group.create_task(_check(catalog, pool, name)) for name in pool.endpoints]
        cli_checks = [
            group.create_task(_check_cli(name, clis[name])) for name in pool.machine.installed
        ]
    return [*check.result() for check in (*http_checks, *cli_checks)]


async def _check_cli(name: str, cli: CliAgent) -> list[CheckResult]:
    try:
        async with asyncio.timeout(PROBE_TIMEOUT_S):
            code = (await cli.probe()).code
    except ProviderFailure, TimeoutError:
        remedy = "run it by hand to see why"
        return [CheckResult(subject=name, status="error", detail="does not start", remedy=remedy)]
    if code:
        detail = f"{cli.program} may not be logged in"
        return [CheckResult(subject=name, status="warning", detail=detail, remedy=cli.login_advice)]
    return [CheckResult(subject=name, status="ok", detail=f"{cli.program} starts")]


async def _check(catalog: Catalog, pool: ProviderPool, name: str) -> list[CheckResult]:
    endpoint = pool.endpoints[name]
    try:
        if path := endpoint.provider.key_check_path:
            await fetch_with_key(pool.transport, endpoint, path, PROBE_TIMEOUT_S)
        listed = await list_models(pool.transport, endpoint, "/models", PROBE_TIMEOUT_S)
    except ProviderFailure as failure:
        if isinstance(failure, AuthFailed):
            variable = endpoint.provider.api_key_env or f"the api_key_env of [providers.{name}]"
            remedy = f"put a valid key in {variable}"
        else:
            remedy = f"check the network, and base_url under [providers.{name}]"
        return [CheckResult(subject=name, status="error", detail=str(failure), remedy=remedy)]

    if listed is None:
        detail = "reachable; it does not list its models, so neither they nor the key were checked"
        return [CheckResult(subject=name, status="ok", detail=detail)]
    ids = sorted(model.id for model in listed)
    count = counted(len(ids), "model")
    retired = sorted(known_ids(catalog, name) - set(ids))
    return [
        CheckResult(subject=name, status="ok", detail=f"reachable; lists {count}"),
        *(_retired(catalog, name, model, ids) for model in retired),
    ]


def _retired(catalog: Catalog, name: str, model: str, listed: list[str]) -> CheckResult:
    aliases = [
        alias for alias, target in catalog.providers[name].aliases.items() if target == model
    ]
    where = f"set {aliases[0]} under [providers.{name}.aliases]" if aliases else "change its chain"
    hint = f"; {suggest(model, listed)}" if listed else ""
    return CheckResult(
        subject=name,
        status="warning",
        detail=f"no longer lists {model}",
        remedy=f"{where} in the config file{hint}",
    )
