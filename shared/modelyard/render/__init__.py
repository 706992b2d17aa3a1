"""Results as Markdown, for a model or a person to read."""
