"""The entry point for `python -m modelyard_cli`."""

from modelyard_cli.main import main

main()
