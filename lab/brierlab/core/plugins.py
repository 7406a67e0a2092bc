"""Parts that sit above their callers, which find them by the entry points in pyproject.toml."""

from typing import Any


def plugin(name: str) -> Any:
    from importlib.metadata import distribution

    return distribution("brierlab").entry_points.select(group="brierlab")[name].load()
