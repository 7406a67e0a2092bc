"""What every command shares: ``--workspace``, ``--json`` and errors without tracebacks."""

import inspect
import sys
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from brierlab.core.display import Result
from brierlab_strategy.errors import InputError

WorkspaceOption = Annotated[
    Path | None, typer.Option("--workspace", help="Workspace folder; by default, this one.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
PackOption = Annotated[str, typer.Option("--pack", help="A pack's name.")]
SplitOption = Annotated[str, typer.Option("--split", help="opt, held-out, transfer or all.")]
GenomeArgument = Annotated[
    str, typer.Argument(help="A file, a name under genomes/, market or raw:FORECASTER.")
]


def command[Body: Callable[..., Result]](
    app: typer.Typer, name: str | None = None
) -> Callable[[Body], Body]:
    """Register a function that takes ``workspace: WorkspaceOption`` and returns a Result."""

    def register(body: Body) -> Body:
        _register(app, name, body, body)
        return body

    return register


def twin(
    app: typer.Typer, name: str | None = None, *, calls: str | None = None
) -> Callable[[Callable[..., None]], None]:
    """Register a command that hands its arguments, by name, to its twin in the Python API.

    The function only declares them. The twin is ``calls``, else the function of the same name.
    """

    def register(declared: Callable[..., None]) -> None:
        api = sys.modules[declared.__module__.partition(".")[0]]
        _register(
            app, name, declared, lambda **given: getattr(api, calls or declared.__name__)(**given)
        )

    return register


def _register(
    app: typer.Typer, name: str | None, declared: Callable[..., Any], call: Callable[..., Result]
) -> None:
    @wraps(declared)
    def run(context: typer.Context, as_json: bool, **arguments: Any) -> None:
        # Both options may also stand before the command's name.
        outer = context.find_root().params
        arguments["workspace"] = arguments["workspace"] or outer.get("workspace")
        try:
            result = call(**arguments)
            typer.echo(_json(result) if as_json or outer.get("as_json") else repr(result))
        except (InputError, OSError) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from None
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # DuckDB gives no other sign of Ctrl-C
                raise KeyboardInterrupt from None
            raise
        if result.failed:
            raise typer.Exit(1)

    shared = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    parameters = {
        **inspect.signature(declared).parameters,
        "workspace": shared("workspace", default=None, annotation=WorkspaceOption),
        "as_json": shared("as_json", default=False, annotation=JsonOption),
        "context": shared("context", annotation=typer.Context),
    }
    vars(run)["__signature__"] = inspect.Signature(list(parameters.values()))
    run.__annotations__ = {name: own.annotation for name, own in parameters.items()}
    app.command(name)(run)


def _json(result: Result) -> str:
    from pydantic_core import to_json

    return to_json(result.to_dict(), inf_nan_mode="null", fallback=lambda x: x.tolist()).decode()
