"""The `modelyard` command. Each command imports what it needs when it is run."""
