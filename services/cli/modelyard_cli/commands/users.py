"""`modelyard users`: tokens, roles and budgets."""

from typing import Annotated

import typer

from modelyard_cli import options
lazy from modelyard.base.text import dollars
lazy from modelyard.domain.callers import UserView
lazy from modelyard.operations.registry import (
    ADD_USER,
    LIST_USERS,
    RENEW_TOKEN,
    REVOKE_USER,
    UPDATE_USER,
)
lazy from modelyard.operations.users import Credentials
lazy from modelyard_cli.output import print_err, print_json, print_out, print_table
lazy from modelyard_cli.session import call

app = typer.Typer(help="Add users, set their budgets and revoke their tokens.")

Budget = Annotated[float | None, typer.Option(metavar="USD", help="A hard cap on a month's spend.")]
Role = Annotated[str | None, typer.Option("--role", metavar="ROLE", help="member or admin.")]
Name = Annotated[str, typer.Argument(metavar="USER", help="The user's name.")]


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: options.AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_users(as_json)


@app.command("list")
def list_users(as_json: options.AsJson = False) -> None:
    """List users with this month's spend."""
    found = call(LIST_USERS)
    return print_json(found) if as_json else _print_users(found.users)


@app.command()
def add(
    name: Name, budget: Budget = None, role: Role = None, as_json: options.AsJson = False
) -> None:
    """Add a user and print their token."""
    _print_token(call(ADD_USER, name=name, role=role, monthly_budget_usd=budget), as_json)


@app.command()
def update(
    name: Name,
    budget: Budget = None,
    unlimited: Annotated[bool, typer.Option("--unlimited", help="Remove the budget.")] = False,
    role: Role = None,
    as_json: options.AsJson = False,
) -> None:
    """Change a user's budget or role."""
    user = call(UPDATE_USER, name=name, role=role, monthly_budget_usd=budget, unlimited=unlimited)
    return print_json(user) if as_json else _print_users([user])


@app.command()
def token(name: Name, as_json: options.AsJson = False) -> None:
    """Replace a user's token, and print the new one."""
    _print_token(call(RENEW_TOKEN, name=name), as_json)


@app.command()
def revoke(name: Name, as_json: options.AsJson = False) -> None:
    """Revoke a user's token, and stop their runs. Their history and spend are kept."""
    user = call(REVOKE_USER, name=name)
    return print_json(user) if as_json else _print_users([user])


def _print_token(credentials: Credentials, as_json: bool) -> None:
    if as_json:
        return print_json(credentials)
    print_err(f"The token for {credentials.name}, which cannot be shown again:")
    return print_out(credentials.token)


def _print_users(users: list[UserView]) -> None:
    rows = (
        (
            user.name,
            user.role,
            "revoked" if user.revoked else "active",
            dollars(user.spent_this_month_usd),
            "none" if user.monthly_budget_usd is None else dollars(user.monthly_budget_usd),
        )
        for user in users
    )
    print_table(["Name", "Role", "Token", "This month", "Budget"], rows)
