"""The SQL tables. Times are Unix seconds on the database's clock.

Text from users and models is kept in JSON columns, because PostgreSQL's text refuses NUL.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    text,
)

metadata = MetaData()


def _run_id(*, primary_key: bool = False) -> Column[str]:
    to_run = ForeignKey("runs.id", ondelete="CASCADE")
    return Column("run_id", String, to_run, primary_key=primary_key, nullable=False)


identity = Table("identity", metadata, Column("database_id", String, primary_key=True))

users = Table(
    "users",
    metadata,
    Column("name", String, primary_key=True),
    Column("role", String, nullable=False),
    Column("token_hash", String, unique=True),  # null once revoked
    Column("monthly_budget_usd", Double),
    Column("created_at", Double, nullable=False),
)

# The heartbeat of each executor, which is the cluster as a whole, or one embedded process.
executors = Table(
    "executors",
    metadata,
    Column("name", String, primary_key=True),
    Column("seen_at", Double, nullable=False),
    Column("terms", String),  # a digest of its keys and endpoints; null if not known
)

runs = Table(
    "runs",
    metadata,
    Column("id", String, primary_key=True),
    Column("kind", String, nullable=False),
    Column("status", String, nullable=False),
    Column("owner", String, nullable=False),
    Column("executor_id", String, nullable=False),
    Column("interactive", Boolean, nullable=False),
    Column("steps_total", Integer, nullable=False),
    Column("steps_settled", Integer, nullable=False),
    Column("cost_usd", Double, nullable=False),
    Column("unpriced_attempts", Integer, nullable=False),
    Column("max_cost_usd", Double),
    Column("idempotency_key", String),
    Column("request_hash", String),
    Column("created_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("deadline_s", Double, nullable=False),
    Column("deadline_at", Double, nullable=False),
    Column("title", JSON, nullable=False),
    Column("error", JSON),
    Index("runs_by_age", "created_at"),
    Index("runs_by_kind", "kind", "created_at"),
    Index("runs_by_owner", "owner", "created_at"),
    Index("runs_by_status", "status", "created_at"),
    Index("runs_by_idempotency_key", "owner", "idempotency_key", unique=True),
)

# A run's large values. Its row in `runs` changes with every step, and SQLite copies a row whole.
run_texts = Table(
    "run_texts",
    metadata,
    _run_id(primary_key=True),
    Column("context", JSON, nullable=False),
    Column("input", JSON, nullable=False),
    Column("result", JSON),
)

# One Celery chord each; the id is its group id.
phases = Table(
    "phases",
    metadata,
    Column("id", String, primary_key=True),
    _run_id(),
    Column("number", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("unsettled", Integer, nullable=False),
    Column("opened_at", Double, nullable=False),
    Column("due_at", Double),  # when the sweep stops waiting for the chord's callback
    Column("closed_by", String),
    Column("succeeded", Integer),
    Column("cost_usd", Double),
    Index("phases_by_run", "run_id"),
    Index("phases_by_due_time", "due_at"),
)

steps = Table(
    "steps",
    metadata,
    _run_id(primary_key=True),
    Column("id", String, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("status", String, nullable=False),
    # Copies of the run's, so that a user's window is filled from one index.
    Column("executor_id", String, nullable=False),
    Column("owner", String, nullable=False),
    Column("interactive", Boolean, nullable=False),
    Column("model", String, nullable=False),
    Column("depth", Integer, nullable=False),
    Column("phase_id", String),
    Column("unmet", Integer, nullable=False),
    Column("after_any", Boolean, nullable=False),
    Column("lease_token", String),
    # Queued: when to publish it again. Running: when its lease ends. Otherwise null.
    Column("due_at", Double),
    Column("queued_at", Double),  # from when a worker could last have taken it
    Column("times_sent", Integer, nullable=False),
    Column("lost_leases", Integer, nullable=False),
    Column("title", JSON, nullable=False),
    Column("needs", JSON, nullable=False),
    Column("dependents", JSON, nullable=False),
    Column("cursor", JSON, nullable=False),
    Column("work", JSON, nullable=False),
    # Which workers may take it. It is apart from `work`, which can be megabytes.
    Column("requirements", JSON, nullable=False, server_default="{}"),
    Column("state", JSON, nullable=False),
    Column("supplied", JSON),  # context that the caller added on resuming
    Column("progress", JSON),
    Column("result", JSON),
    Index("steps_by_window", "executor_id", "owner", "interactive", "status", "position"),
    Index("steps_by_due_time", "due_at"),
    Index("steps_by_phase", "phase_id"),
)

_NOT_TOTALLED = text("totalled IS NULL")
attempts = Table(
    "attempts",
    metadata,
    Column("id", String, primary_key=True),
    # Null for a chat that a front-end served itself.
    Column("run_id", String, ForeignKey("runs.id", ondelete="CASCADE")),
    Column("step_id", String),
    Column("owner", String),  # null only for a chat that 0.1.0 served
    Column("model", String, nullable=False),
    Column("task_type", String),
    Column("outcome", String, nullable=False),
    Column("error", String),
    Column("worker", String, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("latency_ms", Integer, nullable=False),
    Column("input_tokens", Integer, nullable=False),
    Column("output_tokens", Integer, nullable=False),
    Column("cost_usd", Double),
    Column("estimated", Boolean, nullable=False),
    Column("cached_tokens", Integer, nullable=False),
    Column("cost_reported", Boolean, nullable=False),
    Column("thread", String),
    Column("passed", Boolean),  # null unless its answer was verified
    Column("totalled", Boolean),  # null until it is in `attempt_totals`
    Index("attempts_by_step", "run_id", "step_id"),
    Index("attempts_by_age", "started_at"),
    Index("attempts_by_owner", "owner", "started_at"),
    Index("attempts_to_total", "id", postgresql_where=_NOT_TOTALLED, sqlite_where=_NOT_TOTALLED),
)

# Totals for the metrics. They outlive the attempts, so that no counter goes backwards.
attempt_totals = Table(
    "attempt_totals",
    metadata,
    Column("model", String, primary_key=True),
    Column("outcome", String, primary_key=True),
    Column("slower_than_ms", Integer, primary_key=True),
    Column("attempts", BigInteger, nullable=False),
    Column("unpriced_attempts", BigInteger, nullable=False),
    Column("latency_ms", BigInteger, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost_nanos", Double, nullable=False),
)

# The few models that are not known by name, and have totals of their own all the same.
labelled_models = Table("labelled_models", metadata, Column("model", String, primary_key=True))

# What calls in flight may cost. A step's has its lease's token for an id, and holds while that
# lease does. A front-end's, for all of one user's chats, holds until `due_at`.
reservations = Table(
    "reservations",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("run_id", String),
    Column("step_id", String),
    Column("model", String, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("usd", Double, nullable=False),
    Column("made_at", Double, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("booked", Boolean, nullable=False),  # true once it has been booked as lost
    Index("reservations_open", "booked", "owner"),
)

# What a host has yet to tidy in a repository. A row outlives its run.
cleanups = Table(
    "cleanups",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("host", String, nullable=False),
    Column("action", JSON, nullable=False),
)

# Whether a person upheld a verdict. It outlives its run, so that calibration does.
feedback = Table(
    "feedback",
    metadata,
    Column("run_id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("confidence", Double, nullable=False),
    Column("upheld", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
)

# Totals by UTC day, which outlive the runs that they came from.
spend = Table(
    "spend",
    metadata,
    Column("owner", String, primary_key=True),
    Column("day", String, primary_key=True),
    Column("model", String, primary_key=True),
    Column("attempts", Integer, nullable=False),
    Column("succeeded", Integer, nullable=False),
    Column("unpriced_attempts", Integer, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost_usd", Double, nullable=False),
)
