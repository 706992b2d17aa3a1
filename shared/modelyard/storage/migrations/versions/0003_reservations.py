"""Add reservations, attempts' owners, labelled models, executors' terms and pending clean-ups."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "reservations",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("run_id", sa.String()),
        sa.Column("step_id", sa.String()),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("usd", sa.Double(), nullable=False),
        sa.Column("made_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("booked", sa.Boolean(), nullable=False),
    )
    op.create_index("reservations_open", "reservations", ["booked", "owner"])
    # Every process was stopped for the upgrade, so neither of these holds anything any longer.
    op.drop_table("budget_leases")
    op.drop_column("steps", "reserved_usd")

    op.add_column("attempts", sa.Column("owner", sa.String()))
    op.execute("UPDATE attempts SET owner = (SELECT owner FROM runs WHERE id = attempts.run_id)")
    op.create_index("attempts_by_owner", "attempts", ["owner", "started_at"])
    op.create_table("labelled_models", sa.Column("model", sa.String(), primary_key=True))

    op.add_column("executors", sa.Column("terms", sa.String()))
    op.create_table(
        "cleanups",
        sa.Column("run_id", sa.String(), primary_key=True),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("action", sa.JSON(), nullable=False),
    )
