"""What every command shares: ``--workspace``, ``--json`` and errors without tracebacks."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from brierlab.core.display import Result

Body = TypeVar("Body", bound=Callable[..., "Result"])

WorkspaceOption = Annotated[
    Path | None, typer.Option("--workspace", help="Workspace folder; by default, this one.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
PackOption = Annotated[str, typer.Option("--pack", help="A pack's name.")]
SplitOption = Annotated[str, typer.Option("--split", help="opt, held-out, transfer or all.")]
SeedOption = Annotated[int, typer.Option("--seed", help="The random seed.")]
StartOption = Annotated[
    str | None, typer.Option("--start", help="By default the promoted genome, else market.")
]
SchedulerOption = Annotated[
    str | None, typer.Option("--scheduler", help="A Dask scheduler's address.")
]
GenomeArgument = Annotated[
    str, typer.Argument(help="A file, a name under genomes/, market or raw:FORECASTER.")
]


def command(app: typer.Typer, name: str | None = None) -> Callable[[Body], Body]:
    """Register a function that takes ``workspace: WorkspaceOption`` and returns a Result."""

    def register(body: Body) -> Body:
        @functools.wraps(body)
        def run(context: typer.Context, as_json: bool, **arguments: Any) -> None:
            from brierlab_strategy.errors import InputError

            # Both options may also stand before the command's name.
            outer = context.find_root().params
            arguments["workspace"] = arguments["workspace"] or outer.get("workspace")
            try:
                result = body(**arguments)
                typer.echo(_json(result) if as_json or outer.get("as_json") else repr(result))
            except (InputError, OSError) as error:
                typer.echo(f"Error: {error}", err=True)
                raise typer.Exit(1) from None
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C
                    raise KeyboardInterrupt from None
                raise
            if result.failed:
                raise typer.Exit(1)

        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [
            inspect.Parameter("as_json", keyword, default=False, annotation=JsonOption),
            inspect.Parameter("context", keyword, annotation=typer.Context),
        ]
        signature = inspect.Signature([*inspect.signature(body).parameters.values(), *added])
        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in signature.parameters.values()}
        app.command(name)(run)
        return body

    return register


def _json(result: "Result") -> str:
    from pydantic_core import to_json

    return to_json(result.to_dict(), inf_nan_mode="null", fallback=lambda x: x.tolist()).decode()
