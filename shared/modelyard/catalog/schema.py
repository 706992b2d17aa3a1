"""The shape of `catalog.toml`, and so of the user's config file."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from modelyard.base.validation import HttpUrl, Strict
from modelyard.catalog.council import Council
from modelyard.domain.rungs import Ability, Effort, Tier
from modelyard.domain.tasks import DEFAULT_WEIGHTS, Band, Features, TaskType

CliName = Literal["codex", "gemini", "copilot"]
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,63}$")]


class Provider(Strict):
    enabled: bool = True
    cli: CliName | None = None
    command: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    base_url: HttpUrl | None = None
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    headers: dict[str, str] = Field(default_factory=dict)
    body: dict[str, JsonValue] = Field(default_factory=dict)
    effort: dict[Effort, dict[str, JsonValue]] = Field(default_factory=dict)
    stream: bool = False
    aliases: dict[str, str] = Field(default_factory=dict)
    tiers: dict[Tier, str] = Field(default_factory=dict)
    fallback: tuple[str, ...] = ()
    error_codes: dict[
        str, Literal["rate_limited", "no_balance", "auth_error", "refused", "too_long"]
    ] = Field(default_factory=dict)
    key_check_path: str | None = None
    breaker_per_model: bool = False
    max_concurrency: PositiveInt | None = None
    requests_per_minute: PositiveInt | None = None
    self_hosted: bool = False
    flat_rate: bool = False
    price_list: str | None = None
    priced_like: str | None = None


class LocalAddress(Strict):
    url: HttpUrl


class Model(Strict):
    chain: tuple[str, ...] = Field(min_length=1)
    unattended: str | None = None
    plan_max_tokens: PositiveInt = 4096
    best_for: str = ""
    tool: str = "consult"


class Price(Strict):
    """USD per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat


class EffortLevel(Strict):
    max_tokens: PositiveInt
    score_boost: int
    tier: Tier


class RoutingRules(Strict):
    weights: Features = DEFAULT_WEIGHTS
    table: dict[TaskType, dict[Band, str]]
    local_first: dict[TaskType, tuple[Band, ...]]
    writes: tuple[TaskType, ...]
    tools: dict[str, ToolRule]


class VerificationRules(Strict):
    stand_in: str
    verifiers: tuple[str, ...]
    top: str
    unattended_top: str
    ladders: dict[str, tuple[str, ...]]
    criteria: dict[TaskType, str]


class BreakerRules(Strict):
    failures: PositiveInt
    window_s: PositiveFloat
    open_s: PositiveFloat


class RetryRules(Strict):
    limit: NonNegativeInt
    default_wait_s: NonNegativeFloat
    max_wait_s: NonNegativeFloat
    connection_wait_s: NonNegativeFloat


class Timeouts(Strict):
    connect_s: PositiveFloat
    attempt_s: PositiveFloat
    cli_s: PositiveFloat
    cli_job_s: PositiveFloat
    tool_wait_s: PositiveFloat
    drain_s: NonNegativeFloat


class RunLimits(Strict):
    lease_s: float = Field(ge=2)
    absent_after_s: float = Field(60, ge=3)
    max_lost_leases: PositiveInt
    steps_per_user: PositiveInt
    deadline_s: PositiveFloat
    retention_days: PositiveFloat | None = None


class ServerRules(Strict):
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()


class Catalog(Strict):
    providers: dict[Name, Provider]
    local_servers: dict[Name, LocalAddress]
    models: dict[Name, Model]
    prices: dict[str, Price] = Field(default_factory=dict)
    effort: dict[Effort, EffortLevel]
    routing: RoutingRules
    abilities: dict[str, dict[Ability, bool]]
    families: dict[Name, tuple[str, ...]]
    verification: VerificationRules
    council: Council
    breaker: BreakerRules
    retries: RetryRules
    timeouts: Timeouts
    runs: RunLimits
    server: ServerRules = ServerRules()

    def level(self, effort: Effort | None) -> EffortLevel:
        return self.effort[effort or "medium"]


class ToolRule(Strict):
    server: str
    when: str
    types: tuple[TaskType, ...] = ()
    mentions: tuple[str, ...] = ()
