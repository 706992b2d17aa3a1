"""Agents: programs that do a task in a folder, such as the Codex CLI."""
