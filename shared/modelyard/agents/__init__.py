"""Role prompts, and the status line with which a role ends its answer."""
