"""Compiling the decision rule, once per install."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import overload, register_jitable

from brierlab_strategy import rule
from brierlab_strategy.features import FEATURE_CHAIN
from brierlab_strategy.market import rounded_down

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
# All of the strategy, since a price feature may take a helper or a constant from any part of it.
_SOURCES = sorted(Path(rule.__file__).parent.rglob("*.py"))
_RULE_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:8]
_MODULES = [own for name, own in sys.modules.copy().items() if name.startswith("brierlab_strategy")]
_FUNCTIONS: list[Any] = [f for m in _MODULES for _, f in inspect.getmembers(m, inspect.isfunction)]


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call a plain function, at no cost."""
    register_jitable(error_model="numpy", forceinline=True)(function)
    return function


for _function in {*FEATURE_CHAIN, *(f for f in _FUNCTIONS if inspect.getmodule(f) in _MODULES)}:
    if _function is not rounded_down:
        inlined(_function)
# The same result, as one vector instruction: `math.floor` goes by way of an integer.
overload(rounded_down, inline="always")(lambda value: lambda value: np.floor(value))


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile without fast-math, so that results match the rule run as plain Python."""
    # numba's cache watches only the function's own file. Naming the rule makes it watch that too.
    function.__qualname__ += f"_{_RULE_DIGEST}"
    jitted: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no writable folder for the cache: compile in each process
        jitted.enable_caching()
    return cast("Function", jitted)
