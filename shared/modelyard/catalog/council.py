"""The shape of the `[council]` table."""

from modelyard.validation import Strict


class Council(Strict):
    def model_references(self) -> list[tuple[str, str]]:
        """Each key that names a model, with that name."""
        return []
