"""`modelyard models`: list the models, or those of the local servers."""

from typing import Annotated

import typer

from modelyard_cli import options
lazy from modelyard.operations.registry import LIST_LOCAL_MODELS, LIST_MODELS
lazy from modelyard_cli.output import print_err, print_json, print_table
lazy from modelyard_cli.session import call


def models(
    local: Annotated[bool, typer.Option("--local", help="List local servers' models.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """List the models, and whether each can answer now."""
    if as_json:
        return print_json(call(LIST_LOCAL_MODELS) if local else call(LIST_MODELS))
    if local:
        found = call(LIST_LOCAL_MODELS)
        note = found.note
        local_rows = (
            (model.id, model.size_gb, each.server, each.url)
            for each in found.servers
            for model in each.models
        )
        print_table(["Model", "GB", "Server", "URL"], local_rows)
    else:
        listed = call(LIST_MODELS)
        note = listed.note
        rows = ((model.id, model.status, model.name, model.best_for) for model in listed.data)
        print_table(["Model", "Status", "Rung", "Best for"], rows)
    return print_err(note) if note else None
