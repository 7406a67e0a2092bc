"""The lab's main commands: backtest, sweep, compare, optimize and reproduce."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brierlab.cli.common import (
    GenomeArgument,
    PackOption,
    SchedulerOption,
    SeedOption,
    SplitOption,
    StartOption,
    WorkspaceOption,
    command,
)

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)


@command(app)
def backtest(
    genome: GenomeArgument,
    pack: PackOption,
    split: SplitOption = "held-out",
    rows: Annotated[Path | None, typer.Option(help="Write one CSV line per snapshot.")] = None,
    unseal: Annotated[
        bool, typer.Option("--unseal", help="Show categories even where that unseals transfer.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Replay a genome on a split, with every limit applied."""
    import brierlab
    from brierlab.core.csv_out import write_csv
    from brierlab.core.files import staged

    result = brierlab.backtest(genome, pack, split, workspace=workspace)
    if rows is not None:
        with staged(rows) as draft:  # a bad path must fail before the rows unseal anything
            write_csv(result.rows, draft)
    if unseal:
        result.unseal()
    return result


@command(app)
def sweep(
    genome: GenomeArgument,
    pack: PackOption,
    grid: Annotated[
        list[str], typer.Option(help="GENE=LO:HI:COUNT[:log], such as sports.min_edge=0:0.2:21.")
    ],
    more: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    out: Annotated[Path | None, typer.Option(help="Write one CSV line per genome.")] = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Score a grid of genes on the opt split."""
    import brierlab
    from brierlab.core.csv_out import write_csv

    # `--grid A B` is read as `--grid A --grid B`.
    axes = [axis.partition("=")[::2] for axis in (*grid, *(more or ()))]
    if len(dict(axes)) < len(axes):
        raise brierlab.InputError("A gene is in the grid twice. Give each gene one range.")
    result = brierlab.sweep(genome, pack, dict(axes), workspace=workspace)
    if out is not None:
        write_csv(result.results, out)
    return result


@command(app)
def compare(
    genomes: Annotated[list[str], typer.Argument(help="Genomes; each is paired with the first.")],
    pack: PackOption,
    split: SplitOption = "held-out",
    workspace: WorkspaceOption = None,
) -> "Result":
    """Compare genomes on identical snapshots."""
    import brierlab

    return brierlab.compare(genomes, pack, split, workspace=workspace)


@command(app)
def optimize(
    pack: PackOption,
    start: StartOption = None,
    seed: SeedOption = 0,
    trials: Annotated[int, typer.Option(help="The most trials for one category.")] = 60,
    tolerance: Annotated[float, typer.Option(help="Held-out's veto, in standard errors.")] = 2.0,
    forecaster: Annotated[
        list[str] | None, typer.Option(help="Search only these forecasters; repeatable.")
    ] = None,
    max_usd: Annotated[
        float | None, typer.Option(help="Race uncached recipes, spending at most this.")
    ] = None,
    assess: Annotated[
        bool, typer.Option("--assess", help="Ask a model for proposals; needs --max-usd.")
    ] = False,
    storage: Annotated[str | None, typer.Option(help="An Optuna storage URL.")] = None,
    scheduler: SchedulerOption = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Find each category's best genes, and say whether they beat the market."""
    import brierlab

    return brierlab.optimize(
        pack, start=start, seed=seed, trials=trials, tolerance=tolerance, forecasters=forecaster,
        max_usd=max_usd, assess=assess, storage=storage, scheduler=scheduler, workspace=workspace,
    )  # fmt: skip


@command(app)
def reproduce(
    run: Annotated[str, typer.Argument(help="A run's id, latest, or an exported file.")],
    workspace: WorkspaceOption = None,
) -> "Result":
    """Run a saved run again offline, and check that nothing differs."""
    import brierlab

    return brierlab.reproduce(run, workspace=workspace)


@command(app, "genome")
def show_genome(
    genome: GenomeArgument,
    gene: Annotated[list[str] | None, typer.Option("--set", help="GENE=VALUE; repeatable.")] = None,
    save: Annotated[str | None, typer.Option(help="Save it under genomes/ by this name.")] = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Show a genome; or change its genes and save it."""
    import brierlab

    named = brierlab.load_genome(genome, workspace=workspace)
    if gene:
        try:
            values = {name: float(value) for name, value in (pair.split("=") for pair in gene)}
        except ValueError:
            raise brierlab.InputError("Write --set GENE=NUMBER, such as min_edge=0.05.") from None
        named = named.with_genes(values)
    return named if save is None else brierlab.save_genome(named, save, workspace=workspace)
