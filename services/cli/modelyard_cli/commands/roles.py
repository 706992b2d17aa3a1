"""`modelyard roles`: list the roles, or print one's prompt."""

from typing import Annotated

import typer

from modelyard_cli import options
lazy from modelyard.operations.registry import LIST_ROLES
lazy from modelyard_cli.output import print_json, print_out, print_table
lazy from modelyard_cli.session import call


def roles(
    name: Annotated[
        str | None, typer.Argument(metavar="ROLE", help="Print this role's prompt.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the roles that a model can be given."""
    found = call(LIST_ROLES, name=name)
    if as_json:
        return print_json(found)
    if name:
        return print_out(found.roles[0].prompt)
    rows = (
        (
            role.name,
            role.purpose,
            ", ".join(role.task_types),
            "{}-{}".format(*role.complexity_range),
        )
        for role in found.roles
    )
    return print_table(["Role", "Purpose", "Types", "Complexity"], rows)
