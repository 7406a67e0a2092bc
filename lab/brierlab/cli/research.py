"""The ``rollout`` and ``export`` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brierlab.cli.common import PackOption, WorkspaceOption, command

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)


@command(app, "rollout")
def rollout(
    forecaster: Annotated[
        str, typer.Argument(help="screen, news, deep, council, or a name in config/research.toml.")
    ],
    pack: PackOption,
    max_usd: Annotated[
        float | None, typer.Option(help="A hard ceiling. Without it, the job is only priced.")
    ] = None,
    split: Annotated[str, typer.Option(help="opt, held-out, transfer or all.")] = "all",
    batch: Annotated[
        bool, typer.Option("--batch", help="Use Message Batches: half price, up to a day a wave.")
    ] = False,
    genome: Annotated[
        str | None, typer.Option(help="Use the recipe that this genome holds under that name.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Ask a forecaster about a pack's snapshots, and cache its answers."""
    from brierlab.research.api import rollout

    return rollout(
        forecaster, pack, max_usd=max_usd, split=split, batch=batch, genome=genome,
        workspace=workspace,
    )  # fmt: skip


@command(app, "export")
def export(
    run: Annotated[str, typer.Argument(help="A run's id, or latest.")],
    out: Annotated[Path | None, typer.Option(help="The file to write; by default RUN.zip.")] = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Write a run as one file that reproduce replays on another machine, with no key."""
    from brierlab.workflows.export import export

    return export(run, out, workspace=workspace)
