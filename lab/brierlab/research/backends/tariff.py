"""What a call cost, and the most that it could."""

from dataclasses import dataclass

from brierlab.research.backends.calls import Misconfigured, ModelRequest
from brierlab.research.backends.prices import token_cost_usd
from brierlab.research.settings import ResearchSettings
from brierlab_strategy.recipe import Backend

WEB_SEARCH_USD = 0.01
# The service adds instructions of its own for a schema or a tool.
ADDED_TOKENS = 1_000
# The API has no cap on the results that a search feeds back, so this is an allowance.
TOKENS_PER_SEARCH = 20_000
# Headless Claude spends a turn on handing in structured output, and may try that again.
HEADLESS_TURNS = 3


@dataclass(frozen=True)
class Tariff:
    settings: ResearchSettings

    def cost_usd(
        self, backend: Backend, model: str, input_tokens: int, output_tokens: int, **cached: int
    ) -> float:
        """The list price. ``cached`` is prompt-cache tokens, as `token_cost_usd` takes them."""
        if price := self.settings.prices.get(model):
            read = input_tokens + sum(cached.values())
            return (read * price.input + output_tokens * price.output) / 1e6
        if backend == "local":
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
            request.backend, request.model, request.size, request.max_tokens, request.web_searches
        )

    def worst_of_size(
        self, backend: Backend, model: str, size: int, max_tokens: int, searches: int = 0
    ) -> float:
        """Every byte a token, written to the prompt cache, and the longest reply allowed."""
        # After each search the model reads the prompt and all the results so far again.
        tokens = sum(size + ADDED_TOKENS + n * TOKENS_PER_SEARCH for n in range(searches + 1))
        once = self.cost_usd(backend, model, 0, max_tokens, cache_write_tokens=tokens)
        return once * (HEADLESS_TURNS if backend == "headless" else 1) + searches * WEB_SEARCH_USD
