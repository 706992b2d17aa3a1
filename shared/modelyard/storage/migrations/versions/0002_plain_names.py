"""Rename tables, columns and the fields of stored JSON, and give each step a kind of work.

A council's input and every result are left as they are, because audit hashes cover them.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Json = dict[str, Any]

# A row can hold a prompt of 10 MB.
_ROWS_AT_ONCE = 200
_KINDS_WITH_RENAMED_INPUT = (
    "analysis",
    "plan",
    "codex_review",
    "codex_adversarial_review",
    "codex_rescue",
)
# How the system prompt of a call that asked for a status line ended.
_END_OF_STATUS_INSTRUCTION = "`SUGGESTION: <what to try>`.\n\nWrite nothing after that."


def upgrade() -> None:
    op.rename_table("hosts", "executors")
    op.rename_table("allowances", "budget_leases")
    for table in ("runs", "steps"):
        op.alter_column(table, "host", new_column_name="executor_id")
        op.alter_column(table, "urgent", new_column_name="interactive")
    op.alter_column("steps", "walk", new_column_name="cursor")
    op.alter_column("steps", "call", new_column_name="work")
    op.add_column(
        "steps", sa.Column("requirements", sa.JSON(), nullable=False, server_default="{}")
    )

    op.drop_index("attempts_to_tally", "attempts")
    op.alter_column("attempts", "tallied", new_column_name="totalled")
    pending = sa.text("totalled IS NULL")
    op.create_index(
        "attempts_to_total", "attempts", ["id"], postgresql_where=pending, sqlite_where=pending
    )

    step_columns = ["work", "cursor", "requirements", "state"]
    _rewrite("steps", ["run_id", "id"], step_columns, _step, sa.true())
    runs = sa.table("runs", sa.column("id"), sa.column("kind"))
    renamed = sa.select(runs.c.id).where(runs.c.kind.in_(_KINDS_WITH_RENAMED_INPUT))
    _rewrite("run_texts", ["run_id"], ["input"], _run_text, sa.column("run_id").in_(renamed))


def _rewrite(
    name: str,
    keys: list[str],
    columns: list[str],
    convert: Callable[[Json], Json],
    which: sa.ColumnElement[bool],
) -> None:
    """Convert JSON columns in Python: PostgreSQL's own functions refuse JSON that holds a NUL."""
    table = sa.table(
        name,
        *(sa.column(key, sa.String()) for key in keys),
        *(sa.column(column, sa.JSON()) for column in columns),
    )
    update = table.update().where(*(table.c[key] == sa.bindparam(f"old_{key}") for key in keys))
    for rows in _pages(table, keys, which):
        converted = [convert(row) | {f"old_{key}": row[key] for key in keys} for row in rows]
        op.get_bind().execute(update, converted)


def _pages(
    table: sa.TableClause, keys: list[str], which: sa.ColumnElement[bool]
) -> Iterator[list[Json]]:
    key_columns = [table.c[key] for key in keys]
    first_page = page = sa.select(table).where(which).order_by(*key_columns).limit(_ROWS_AT_ONCE)
    while rows := [row._asdict() for row in op.get_bind().execute(page)]:
        yield rows
        page = first_page.where(sa.tuple_(*key_columns) > tuple(rows[-1][key] for key in keys))


def _run_text(row: Json) -> Json:
    return {"input": _renamed(_with_location(row["input"]), brief="context")}


def _step(row: Json) -> Json:
    call = _call(row["work"])
    state = row["state"]
    if state.get("task"):
        state = state | {"task": _call(state["task"])}
    cursor = {key: value for key, value in row["cursor"].items() if key != "place"}
    requirements = {"location": call["location"]} if call.get("location") else {}
    columns = {"work": call, "cursor": cursor, "requirements": requirements, "state": state}
    if call["chain"] and call["chain"][0][0] == "git":
        columns |= {"work": _git_action(call), "cursor": {"rungs": []}}
    return columns


def _git_action(call: Json) -> Json:
    """Convert a git step, which revision 0001 stores as a call with its request as the prompt."""
    action = call["chain"][0][1]
    request = {"run_id": call["text"]} if action == "start" else json.loads(call["text"])
    return {"kind": "git", "location": call["location"], "request": request | {"action": action}}


def _call(old: Json) -> Json:
    call = _renamed(_with_location(old), insists="retry_unavailable", job="agent_options")
    return call | {
        "kind": "call",
        "asks_for_status": call.get("system", "").endswith(_END_OF_STATUS_INSTRUCTION),
        "history": [
            {"role": turn["role"], "parts": [{"type": "text", "text": turn["content"]}]}
            for turn in call.get("history", ())
        ],
    }


def _with_location(old: Json) -> Json:
    new = _renamed(old, place="location")
    if new.get("location"):
        new["location"] = _renamed(new["location"], waits="pinned")
    return new


def _renamed(old: Json, **names: str) -> Json:
    return {names.get(key, key): value for key, value in old.items()}
