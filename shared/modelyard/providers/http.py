"""A provider as this process reaches it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import AnyStr

from modelyard.base.text import without_key
from modelyard.catalog.schema import Provider
from modelyard.domain.messages import Completion
from modelyard.providers import failures


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    base_url: str
    key: str | None = field(default=None, repr=False)
    truncates_silently: bool = False

    @cached_property
    def headers(self) -> dict[str, str]:
        bearer = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return self.provider.headers | bearer

    def redact(self, text: AnyStr) -> AnyStr:
        return without_key(text, self.key)

    def check_prompt_was_read(
        self, prompt_bytes: Callable[[], int], completion: Completion
    ) -> None:
        """Ollama drops what its context cannot hold, and only the token count gives it away."""
        usage = completion.usage
        # Text runs to about four bytes a token, and no context is smaller than a thousand tokens.
        if self.truncates_silently and usage and 1000 <= usage.input_tokens < prompt_bytes() / 8:
            raise failures.PromptTooLong(
                f"the server read only {usage.input_tokens} tokens of the prompt; "
                "raise OLLAMA_CONTEXT_LENGTH",
                usage=usage,
            )
