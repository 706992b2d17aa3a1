"""The shape of `catalog.toml`, and so of the user's config file."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from modelyard.base.validation import HttpUrl, Strict
from modelyard.catalog.council import Council
from modelyard.domain.calls import DEFAULT_MAX_TOKENS
from modelyard.domain.rungs import Ability, Effort, Tier
from modelyard.domain.tasks import DEFAULT_WEIGHTS, Band, Features, TaskType

CliName = Literal["codex", "gemini", "copilot"]
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,63}$")]


class Provider(Strict):
    """A `[providers.NAME]` table: an HTTP endpoint or an agent CLI, and its limits."""

    enabled: bool = True
    cli: CliName | None = None
    command: str | None = None
    env: frozendict[str, str] = frozendict()
    base_url: HttpUrl | None = None
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    headers: frozendict[str, str] = frozendict()
    body: frozendict[str, JsonValue] = frozendict()
    effort: frozendict[Effort, frozendict[str, JsonValue]] = frozendict()
    stream: bool = False
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    free_fields: tuple[str, ...] = ()
    max_tokens_per_s: PositiveInt = 1000
    aliases: frozendict[str, str] = frozendict()
    tiers: frozendict[Tier, str] = frozendict()
    fallback: tuple[str, ...] = ()
    error_codes: frozendict[
        str,
        Literal["rate_limited", "no_balance", "auth_error", "model_denied", "refused", "too_long"],
    ] = frozendict()
    key_check_path: str | None = None
    breaker_per_model: bool = False
    max_concurrency: PositiveInt | None = None
    requests_per_minute: PositiveInt | None = None
    self_hosted: bool = False
    private_address: bool = False
    flat_rate: bool = False
    price_list: str | None = None
    priced_like: str | None = None


class LocalAddress(Strict):
    """Where to look for one kind of local model server."""

    url: HttpUrl


class Model(Strict):
    """A `[models.NAME]` table: a name that callers use, and the chain that it stands for."""

    chain: tuple[str, ...] = Field(min_length=1)
    unattended: str | None = None
    plan_max_tokens: PositiveInt = DEFAULT_MAX_TOKENS
    best_for: str = ""
    tool: str = "consult"


class Price(Strict):
    """A model's price, in USD per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    # For input that is read from the provider's cache, or written to it. The default is `input`.
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class EffortLevel(Strict):
    """What an effort level sets: a token limit, a shift in the complexity score, and a tier."""

    max_tokens: PositiveInt
    score_boost: int
    tier: Tier


class RoutingRules(Strict):
    """The `[routing]` table: which model gets each type and band of task."""

    weights: Features = DEFAULT_WEIGHTS
    table: frozendict[TaskType, frozendict[Band, str]]
    local_first: frozendict[TaskType, tuple[Band, ...]]
    local_fallback: tuple[str, ...]
    writes: tuple[TaskType, ...]
    tools: frozendict[str, ToolRule]


class VerificationRules(Strict):
    """The `[verification]` table: who checks an answer, by what criteria, and how it escalates."""

    stand_in: str
    verifiers: tuple[str, ...]
    top: str
    unattended_top: str
    ladders: frozendict[str, tuple[str, ...]]
    criteria: frozendict[TaskType, str]


class BreakerRules(Strict):
    """The `[breaker]` table: `failures` within `window_s` open a breaker for `open_s`."""

    failures: PositiveInt
    window_s: PositiveFloat
    open_s: PositiveFloat


class RetryRules(Strict):
    """The `[retries]` table: how often a rung is retried, and after what wait."""

    limit: NonNegativeInt
    default_wait_s: NonNegativeFloat
    max_wait_s: NonNegativeFloat
    connection_wait_s: NonNegativeFloat


class Timeouts(Strict):
    """The `[timeouts]` table, in seconds."""

    connect_s: PositiveFloat
    attempt_s: PositiveFloat
    cli_s: PositiveFloat
    cli_job_s: PositiveFloat
    tool_wait_s: PositiveFloat
    drain_s: NonNegativeFloat


class RunLimits(Strict):
    """The `[runs]` table: leases, deadlines, each user's window of steps, and retention."""

    lease_s: float = Field(ge=2)
    absent_after_s: float = Field(60, ge=3)
    max_lost_leases: PositiveInt
    steps_per_user: PositiveInt
    deadline_s: PositiveFloat
    retention_days: PositiveFloat | None = None


class ServerRules(Strict):
    """The `[server]` table: further Host and Origin headers that the API accepts."""

    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()


class Catalog(Strict):
    """The whole configuration: the packaged defaults with the user's file laid over them."""

    providers: frozendict[Name, Provider]
    local_servers: frozendict[Name, LocalAddress]
    models: frozendict[Name, Model]
    prices: frozendict[str, Price] = frozendict()
    effort: frozendict[Effort, EffortLevel]
    routing: RoutingRules
    abilities: frozendict[str, frozendict[Ability, bool]]
    families: frozendict[Name, tuple[str, ...]]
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
    """When to recommend another MCP server's tool: for some task types, or on some phrases."""

    server: str
    when: str
    types: tuple[TaskType, ...] = ()
    mentions: tuple[str, ...] = ()
