"""A user's Python function as a forecaster. Only config or the API's caller can name one."""

import dis
import functools
import inspect
import pkgutil
import sys
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from brierlab.research.calls import ModelReply, Unanswered
from brierlab.research.settings import FunctionSettings
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.recipe import Recipe
from brierlab_strategy.records import Answer, Snapshot
from brierlab_strategy.schema import digest


@dataclass(frozen=True)
class Function:
    """``call`` returns P(YES), None for a failure, or an `Answer` with its cost or its
    reason to abstain.

    ``max_cost_usd`` is reserved before each call, and charged unless an `Answer` says otherwise.
    Change ``version`` when something that the function calls or reads has changed.
    """

    call: Callable[[Snapshot], float | Answer | None]
    max_cost_usd: float = 0.0
    version: str = ""

    def recipe(self, name: str) -> Recipe:
        source = digest([_fingerprint(self.call), self.max_cost_usd, self.version])
        return Recipe(stage="function", model=name, prompts={"source": source})

    def reply(self, snapshot: Snapshot) -> ModelReply:
        result = self.call(snapshot)
        answer = result if isinstance(result, Answer) else Answer(result, self.max_cost_usd)
        if not 0 <= answer.cost_usd < float("inf"):
            raise Unanswered(f"the function gave {answer.cost_usd} as its cost", maybe_billed=True)
        number: Any = answer.guess if answer.abstain else answer.probability
        if isinstance(number, Real) and not isinstance(number, bool):
            number = float(number)
        fields = {"probability": number, "closer_look": bool(answer.closer_look)}
        if answer.abstain:
            # A flag, so that no wording of the reason can be read as declining to abstain.
            reason = answer.abstain if isinstance(answer.abstain, str) else ""
            fields |= {"abstain": True, "abstain_reason": reason}
        return ModelReply.of_fields(fields, float(answer.cost_usd))


def import_function(workspace: Workspace, settings: FunctionSettings) -> Function:
    """Import ``module:function`` from the environment, or from the workspace's own folder.

    A function with a ``workspace`` parameter is given this workspace.
    """
    sys.path.append(str(workspace.root))
    try:
        call = pkgutil.resolve_name(settings.function)
    except Exception as error:
        raise InputError(
            f"config/research.toml: cannot import {settings.function!r} ({error}). Put the module "
            "in the workspace folder or install it."
        ) from None
    finally:
        sys.path.remove(str(workspace.root))
    if not callable(call):
        raise InputError(f"config/research.toml: {settings.function!r} is not a function.")
    if "workspace" in _parameters(call):
        call = functools.partial(call, workspace=workspace)
    return Function(call, settings.max_cost_usd, settings.version)


def _parameters(call: Any) -> Mapping[str, inspect.Parameter]:
    # Annotations stay unevaluated, since they may name what is imported only for type checking.
    return inspect.signature(call, annotation_format=Format.STRING).parameters


def _fingerprint(call: Any) -> list[Any]:
    """The source and the plain values it was built with, so that an edit is a cache miss."""
    if isinstance(call, functools.partial):
        return [_fingerprint(call.func), _plain(dict(enumerate(call.args))), _plain(call.keywords)]
    if inspect.ismethod(call):
        return [_fingerprint(call.__func__), _plain(getattr(call.__self__, "__dict__", {}))]
    call = inspect.unwrap(call)
    if not inspect.isfunction(call):
        return _fingerprint(call.__call__) if inspect.ismethod(call.__call__) else [repr(call)]
    steps = list(dis.get_instructions(call))
    try:
        source = inspect.getsource(call)
    except OSError:  # typed at a prompt
        source = repr([(step.opname, _plain({"": step.argval})) for step in steps])
    outer = inspect.getclosurevars(call)
    counters = {step.argval for step in steps if step.opname in ("STORE_DEREF", "STORE_GLOBAL")}
    read = {k: v for k, v in {**outer.globals, **outer.nonlocals}.items() if k not in counters}
    defaults = {name: p.default for name, p in _parameters(call).items()}
    return [source, _plain(read), _plain(defaults)]


def _plain(values: dict[Any, Any]) -> dict[str, str]:
    return {str(k): repr(v) for k, v in values.items() if isinstance(v, str | int | float)}
