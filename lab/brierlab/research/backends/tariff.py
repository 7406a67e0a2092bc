"""What a call cost, and the most that it could."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache

from pydantic import Field

from brierlab.research.calls import Misconfigured, ModelRequest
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

    def cost_usd(
        self, model: str, fresh: int, output: int, read: int = 0, written: int = 0
    ) -> float:
        """Today's list price. Input is ``fresh``, or read or written in the prompt cache."""
        if price := self.prices.get(model):
            return ((fresh + read + written) * price.input + output * price.output) / 1e6
        if self.free:
            return 0.0
        return _list_price_usd(datetime.now(UTC).date(), model, fresh, output, read, written)

    def worst_usd(self, request: ModelRequest) -> float:
        return self.worst_of_size(
            request.model, request.size, request.max_tokens, request.web_searches
        )

    def worst_of_size(self, model: str, size: int, max_tokens: int, searches: int = 0) -> float:
        """Every byte a token, written to the prompt cache, and the longest reply allowed."""
        # After each search the model reads the prompt and all the results so far again.
        tokens = sum(size + ADDED_TOKENS + n * TOKENS_PER_SEARCH for n in range(searches + 1))
        once = self.cost_usd(model, 0, max_tokens, written=tokens)
        return once * self.turns + searches * WEB_SEARCH_USD


# A race prices the same calls every round. The day is in the key because prices are dated.
@lru_cache(maxsize=8_192)
def _list_price_usd(
    day: date, model: str, fresh: int, output: int, read: int, written: int
) -> float:
    """From the offline table in genai-prices. A provider prefix, as in openai/gpt-5, is ignored."""
    from genai_prices import Usage, calc_price

    cached = {"cache_read_tokens": read or None, "cache_write_tokens": written or None}
    usage = Usage(input_tokens=fresh + read + written, output_tokens=output, **cached)
    try:
        return float(calc_price(usage, model.rpartition("/")[2]).total_price)
    except LookupError:
        raise Misconfigured(
            f"no price is known for the model {model!r}, so no budget could be kept. Check "
            f'its spelling, or add [prices."{model}"] to config/research.toml'
        ) from None
