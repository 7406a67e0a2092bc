"""Commands that replay and research a pack, and check or export a run."""

from pathlib import Path
from typing import Annotated

import typer

import brierlab
from brierlab.cli.common import (
    GenomeArgument,
    PackOption,
    SplitOption,
    WorkspaceOption,
    command,
    twin,
)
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
) -> Result:
    """Replay a genome on a split, with every limit applied."""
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
) -> Result:
    """Score a grid of genes on the opt split."""
    from brierlab.core.csv_out import write_csv

    # `--grid A B` is read as `--grid A --grid B`.
    axes = [axis.partition("=")[::2] for axis in (*grid, *(more or ()))]
    if len(dict(axes)) < len(axes):
        raise brierlab.InputError("A gene is in the grid twice. Give each gene one range.")
    result = brierlab.sweep(genome, pack, dict(axes), workspace=workspace)
    if out is not None:
        write_csv(result.results, out)
    return result


@twin(app)
def compare(
    genomes: Annotated[list[str], typer.Argument(help="Genomes; each is paired with the first.")],
    pack: PackOption,
    split: SplitOption = "held-out",
) -> None:
    """Compare genomes on identical snapshots."""


@twin(app)
def reproduce(
    run: Annotated[
        str, typer.Argument(help="A run's or an evolution's id, latest, or an exported file.")
    ],
) -> None:
    """Run a saved run again offline, and check that nothing differs."""


@command(app, "genome")
def show_genome(
    genome: GenomeArgument,
    gene: Annotated[list[str] | None, typer.Option("--set", help="GENE=VALUE; repeatable.")] = None,
    save: Annotated[str | None, typer.Option(help="Save it under genomes/ by this name.")] = None,
    workspace: WorkspaceOption = None,
) -> Result:
    """Show a genome; or change its genes and save it."""
    named = brierlab.load_genome(genome, workspace=workspace)
    if gene:
        try:
            pairs = [pair.split("=") for pair in gene]
            values = {name: None if value == "off" else float(value) for name, value in pairs}
        except ValueError:
            raise brierlab.InputError(
                "Write --set GENE=NUMBER, such as min_edge=0.05, or exit_edge=off."
            ) from None
        named = named.with_genes(values)
    return named if save is None else brierlab.save_genome(named, save, workspace=workspace)


@twin(app)
def rollout(
    forecaster: Annotated[
        str, typer.Argument(help="screen, news, deep, council, or a name in config/research.toml.")
    ],
    pack: PackOption,
    max_usd: Annotated[
        float | None, typer.Option(help="A hard ceiling. Without it, the job is only priced.")
    ] = None,
    split: Annotated[str, typer.Option(help="opt, held-out, transfer or all.")] = "all",
    sample: Annotated[
        int | None,
        typer.Option(help="At most this many snapshots, from a fixed random order of events."),
    ] = None,
    category: Annotated[str | None, typer.Option(help="Only this category.")] = None,
    batch: Annotated[
        bool, typer.Option("--batch", help="Use Message Batches: half price, up to a day a wave.")
    ] = False,
    genome: Annotated[
        str | None, typer.Option(help="Use the recipe that this genome holds under that name.")
    ] = None,
) -> None:
    """Ask a forecaster about a pack's snapshots, and cache its answers."""


@twin(app)
def evolve(
    forecaster: Annotated[str, typer.Argument(help="The recipe whose prompts to improve.")],
    pack: PackOption,
    max_usd: Annotated[
        float | None, typer.Option(help="A hard ceiling. Without it, nothing is spent.")
    ] = None,
    generations: Annotated[int, typer.Option(help="Rounds of up to four rewrites.")] = 10,
    writer: Annotated[
        str | None, typer.Option(help="The recipe whose model writes; by default, its own.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed is another evolution.")] = 0,
) -> None:
    """Have a model rewrite a forecaster's prompts, and keep a rewrite only if it is better."""


@twin(app)
def export(
    run: Annotated[str, typer.Argument(help="A run's id, or latest.")],
    out: Annotated[Path | None, typer.Option(help="The file to write; by default RUN.zip.")] = None,
) -> None:
    """Write a run as one file that reproduce replays on another machine, with no key."""
