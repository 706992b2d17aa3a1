"""`modelyard users`: tokens, roles and budgets."""

from typing import TYPE_CHECKING, Annotated

import typer

from modelyard_cli import options

if TYPE_CHECKING:
    from modelyard.callers import UserView
    from modelyard.operations.users import Credentials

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
    from modelyard.operations.registry import LIST_USERS
    from modelyard_cli.output import say_json
    from modelyard_cli.session import call

    found = call(LIST_USERS)
    return say_json(found) if as_json else _say_users(found.users)


@app.command()
def add(
    name: Name, budget: Budget = None, role: Role = None, as_json: options.AsJson = False
) -> None:
    """Add a user and print their token."""
    from modelyard.operations.registry import ADD_USER
    from modelyard_cli.session import call

    _say_token(call(ADD_USER, name=name, role=role, monthly_budget_usd=budget), as_json)


@app.command()
def update(
    name: Name,
    budget: Budget = None,
    unlimited: Annotated[bool, typer.Option("--unlimited", help="Remove the budget.")] = False,
    role: Role = None,
    as_json: options.AsJson = False,
) -> None:
    """Change a user's budget or role."""
    from modelyard.operations.registry import UPDATE_USER
    from modelyard_cli.output import say_json
    from modelyard_cli.session import call

    user = call(UPDATE_USER, name=name, role=role, monthly_budget_usd=budget, unlimited=unlimited)
    return say_json(user) if as_json else _say_users([user])


@app.command()
def token(name: Name, as_json: options.AsJson = False) -> None:
    """Replace a user's token, and print the new one."""
    from modelyard.operations.registry import RENEW_TOKEN
    from modelyard_cli.session import call

    _say_token(call(RENEW_TOKEN, name=name), as_json)


@app.command()
def revoke(name: Name, as_json: options.AsJson = False) -> None:
    """Revoke a user's token. Their runs and spend are kept."""
    from modelyard.operations.registry import REVOKE_USER
    from modelyard_cli.output import say_json
    from modelyard_cli.session import call

    user = call(REVOKE_USER, name=name)
    return say_json(user) if as_json else _say_users([user])


def _say_token(credentials: "Credentials", as_json: bool) -> None:
    from modelyard_cli.output import remark, say, say_json

    if as_json:
        return say_json(credentials)
    remark(f"The token for {credentials.name}, which cannot be shown again:")
    return say(credentials.token)


def _say_users(users: "list[UserView]") -> None:
    from modelyard.text import dollars
    from modelyard_cli.output import say_table

    rows = (
        (
            *(user.name, user.role, "revoked" if user.revoked else "active"),
            dollars(user.spent_this_month_usd),
            "none" if user.monthly_budget_usd is None else dollars(user.monthly_budget_usd),
        )
        for user in users
    )
    say_table(["Name", "Role", "Token", "This month", "Budget"], rows)
