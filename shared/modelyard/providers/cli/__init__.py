"""Agent CLIs as providers. Each uses its own login, and runs in a process group of its own."""
