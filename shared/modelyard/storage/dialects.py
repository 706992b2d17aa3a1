"""The few places where PostgreSQL and SQLite differ."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Double, Executable, Integer, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class _Now(FunctionElement[float]):
    """The database's clock, in Unix seconds."""

    type = Double()
    inherit_cache = True


@compiles(_Now, "postgresql")
def _now_in_postgresql(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


@compiles(_Now, "sqlite")
def _now_in_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


# Leases are measured on the database's clock, so hosts need not agree on the time.
NOW = _Now()


class greatest(FunctionElement[int]):
    """SQL's GREATEST, which SQLite calls MAX."""

    type = Integer()
    inherit_cache = True


@compiles(greatest)
def _greatest(element: greatest, compiler: SQLCompiler, **options: Any) -> str:
    name = "max" if compiler.dialect.name == "sqlite" else "greatest"
    return f"{name}({compiler.process(element.clauses, **options)})"


Upsert = postgresql.Insert | sqlite.Insert


def upsert(table: Table, refine: Callable[[Upsert], Executable]) -> dict[str, Executable]:
    """An INSERT with an ON CONFLICT clause, for each dialect by its name."""
    return {"postgresql": refine(postgresql.insert(table)), "sqlite": refine(sqlite.insert(table))}
