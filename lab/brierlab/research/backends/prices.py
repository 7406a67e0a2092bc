"""What tokens cost, from the offline price table in genai-prices."""

import functools
from datetime import UTC, date, datetime


def token_cost_usd(
    model: str,
    input_tokens: int,
    output_tokens: int,
    *,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
) -> float | None:
    """Today's list price of one call, or None for an unknown model.

    ``input_tokens`` counts uncached tokens only, as the Anthropic API reports them. A provider
    prefix, as in ``openai/gpt-5``, is ignored.
    """
    tokens = map(int, (input_tokens, output_tokens, cache_read_tokens, cache_write_tokens))
    return _price_usd(datetime.now(UTC).date(), model.rpartition("/")[2], *tokens)


# A race prices the same calls every round. The day is in the key because prices are dated.
@functools.lru_cache(maxsize=8_192)
def _price_usd(
    day: date, model: str, fresh: int, output: int, read: int, written: int
) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=fresh + read + written,
        output_tokens=output,
        cache_read_tokens=read or None,
        cache_write_tokens=written or None,
    )
    try:
        return float(calc_price(usage, model).total_price)
    except LookupError:
        return None
