"""Compiling the decision rule, once per install."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from brierlab_strategy import rule

Function = TypeVar("Function", bound=Callable[..., Any])

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_RULE_DIGEST = hashlib.sha256(inspect.getsource(rule).encode()).hexdigest()[:8]

for _, _function in inspect.getmembers(rule, inspect.isfunction):
    if _function.__module__ == rule.__name__:
        register_jitable(error_model="numpy", forceinline=True)(_function)


def compiled(function: Function) -> Function:
    """Compile without fast-math, so that results match the rule run as plain Python."""
    # numba's cache watches only the function's own file. Naming the rule makes it watch that too.
    function.__qualname__ += f"_{_RULE_DIGEST}"
    jitted: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no writable folder for the cache: compile in each process
        jitted.enable_caching()
    return cast("Function", jitted)
