"""What a call cost, and the most that it could."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import Field

from brierlab.research.backends.calls import Misconfigured, ModelRequest
from brierlab.research.backends.prices import token_cost_usd
from brierlab_strategy.schema import Model

WEB_SEARCH_USD = 0.01
# The service adds instructions of its own for a schema or a tool.
ADDED_TOKENS = 1_000
# The API has no cap on the results that a search feeds back, so this is an allowance.
TOKENS_PER_SEARCH = 20_000


class TokenPrice(Model):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


@dataclass(frozen=True)
class Tariff:
    """One backend's. ``prices`` are config's, by model; the rest is as on `ModelBackend`."""

    prices: Mapping[str, TokenPrice]
    free: bool
    turns: int

    def cost_usd(self, model: str, input_tokens: int, output_tokens: int, **cached: int) -> float:
        """The list price. ``cached`` is prompt-cache tokens, as `token_cost_usd` takes them."""
        if price := self.prices.get(model):
            read = input_tokens + sum(cached.values())
            return (read * price.input + output_tokens * price.output) / 1e6
        if self.free:
            return 0.0
        cost = token_cost_usd(model, input_tokens, output_tokens, **cached)
        if cost is None:
            raise Misconfigured(
                f"no price is known for the model {model!r}, so no budget could be kept. Check "
                f'its spelling, or add [prices."{model}"] to config/research.toml'
            )
        return cost

    def worst_usd(self, request: ModelRequest) -> float:
        return self.worst_of_size(
            request.model, request.size, request.max_tokens, request.web_searches
        )

    def worst_of_size(self, model: str, size: int, max_tokens: int, searches: int = 0) -> float:
        """Every byte a token, written to the prompt cache, and the longest reply allowed."""
        # After each search the model reads the prompt and all the results so far again.
        tokens = sum(size + ADDED_TOKENS + n * TOKENS_PER_SEARCH for n in range(searches + 1))
        once = self.cost_usd(model, 0, max_tokens, cache_write_tokens=tokens)
        return once * self.turns + searches * WEB_SEARCH_USD
