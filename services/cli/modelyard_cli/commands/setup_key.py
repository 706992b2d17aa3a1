"""TODO."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from modelyard.base.errors import ConfigError, InvalidRequest
from modelyard_cli.options import ExitCode
lazy from modelyard.app.config import AppConfig
lazy from modelyard.base.validation import suggest
lazy from modelyard.providers.keys import Keys
lazy from modelyard_cli.output import print_err


def setup_key(
    provider: Annotated[
        str, Argument(metavar="PROVIDER", help="A provider's name in the catalog.")
    ] = "openrouter",
    stdin: Annotated[bool, Option("--stdin", help="Read the key from standard input.")] = False,
) -> None:
    """Save a provider's key in the OS keychain."""

    config = AppConfig.load()
    keyed = {name: each for name, each in config.catalog.providers.items() if each.api_key_env}
    if provider not in keyed:
        # Not quoted, since what was typed here by mistake may be the key itself.
        raise InvalidRequest(f"that is not a provider with a key; {suggest(provider, keyed)}")
    variable, keys = str(keyed[provider].api_key_env), Keys(config.settings)
    typed = (
        sys.stdin.read()
        if stdin
        else typer.prompt(f"Key for {provider}", "", hide_input=True, show_default=False, err=True)
    )
    try:
        keys.save(variable, typed)
    except ConfigError as error:
        print_err(f"modelyard: {error}")
        raise typer.Exit(ExitCode.FAILED) from None
    print_err(f"Saved the key for {provider}. It needs no restart.")
    if keys.find(keyed[provider]).source == "environment":
        print_err(f"{variable} is set here, and is used before the keychain.")
