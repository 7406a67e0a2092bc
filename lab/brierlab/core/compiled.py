"""Compiling the decision rule, once per install."""

import hashlib
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from brierlab_strategy import market, rule
from brierlab_strategy.features import FEATURE_CHAIN, FEATURES

Function = TypeVar("Function", bound=Callable[..., Any])

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_MODULES = {rule, market, *(inspect.getmodule(feature.value) for feature in FEATURES.values())}
_SOURCES = sorted(inspect.getsource(module) for module in _MODULES if module)
_RULE_DIGEST = hashlib.sha256("".join(_SOURCES).encode()).hexdigest()[:8]
_FUNCTIONS: Iterable[Any] = (
    own for module in _MODULES for own in vars(module).values() if inspect.isfunction(own)
)

for _function in {*FEATURE_CHAIN, *(f for f in _FUNCTIONS if inspect.getmodule(f) in _MODULES)}:
    register_jitable(error_model="numpy", forceinline=True)(_function)


def compiled(function: Function) -> Function:
    """Compile without fast-math, so that results match the rule run as plain Python."""
    # numba's cache watches only the function's own file. Naming the rule makes it watch that too.
    function.__qualname__ += f"_{_RULE_DIGEST}"
    jitted: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no writable folder for the cache: compile in each process
        jitted.enable_caching()
    return cast("Function", jitted)
