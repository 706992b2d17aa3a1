"""Roles: the system prompts that a model can be given, and the status line that they ask for."""
