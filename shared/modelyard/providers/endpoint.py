"""A provider as this process reaches it."""

from dataclasses import dataclass, field

from modelyard.catalog.schema import Provider


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    base_url: str
    key: str | None = field(default=None, repr=False)
    truncates_silently: bool = False

    @property
    def headers(self) -> dict[str, str]:
        bearer = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return self.provider.headers | bearer

    def redact(self, text: str) -> str:
        # A short key is a placeholder such as "none", and would match ordinary words.
        return text.replace(self.key, "[key]") if self.key and len(self.key) >= 8 else text
