"""The composition root: it builds each kind of process from its parts, and closes it again."""
