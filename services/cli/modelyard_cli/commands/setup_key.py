"""`modelyard setup-key`: save a provider's key in the OS keychain."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from modelyard.base.errors import ConfigError
from modelyard_cli.options import ExitCode
lazy from modelyard.app.admin import key_variable, save_key
lazy from modelyard.app.config import AppConfig
lazy from modelyard_cli.output import print_err


def setup_key(
    provider: Annotated[
        str, Argument(metavar="PROVIDER", help="A provider's name in the catalog.")
    ] = "openrouter",
    stdin: Annotated[bool, Option("--stdin", help="Read the key from standard input.")] = False,
) -> None:
    """Save a provider's key in the OS keychain."""
    config = AppConfig.load()
    variable = key_variable(config.catalog, provider)
    if stdin:
        typed = sys.stdin.read()
    else:
        typed = typer.prompt(
            f"Key for {provider}", "", hide_input=True, show_default=False, err=True
        )
    try:
        source = save_key(config, provider, typed)
    except ConfigError as error:
        print_err(f"modelyard: {error}")
        raise typer.Exit(ExitCode.FAILED) from None
    print_err(f"Saved the key for {provider}. It needs no restart.")
    if source == "environment":
        print_err(f"{variable} is set here, and is used before the keychain.")
