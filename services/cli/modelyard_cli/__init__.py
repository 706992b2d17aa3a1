"""The `modelyard` command. Heavy imports are lazy, so a command loads only what it needs."""
