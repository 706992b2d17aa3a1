"""What a server says that it has."""

from collections.abc import Sequence

from pydantic import BaseModel


class ListedModel(BaseModel):
    id: str
    size_gb: float | None = None


class LocalServer(BaseModel):
    server: str
    url: str
    models: list[ListedModel]

    def model_for(self, wanted: str) -> str | None:
        return pick_model([model.id for model in self.models], wanted)


def chat_models(listed: Sequence[str]) -> list[str]:
    """Servers list their embedding models too, and only the name tells them apart."""
    return [id for id in listed if "embed" not in id.lower()]


def pick_model(listed: Sequence[str], wanted: str) -> str | None:
    """The listed id that `wanted` means; for an empty name, the first model that can chat."""
    if not wanted:
        return next(iter(chat_models(listed)), None)
    return next((id for id in listed if id in (wanted, f"{wanted}:latest")), None)
