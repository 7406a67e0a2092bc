"""Commands that question a genome, a forecaster or the search itself."""

from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any

import typer

from brierlab.cli.common import (
    Body,
    GenomeArgument,
    PackOption,
    SchedulerOption,
    SeedOption,
    SplitOption,
    WorkspaceOption,
    command,
)

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)

UnsealOption = Annotated[
    bool, typer.Option("--unseal", help="Show transfer in detail, giving up beats_market on it.")
]
GenomesArgument = Annotated[
    list[str] | None,
    typer.Argument(help="By default market, all under genomes/ and every forecaster."),
]


def _search_options(
    start: Annotated[
        str, typer.Option(help="A genome that was not tuned on this pack.")
    ] = "market",
    seed: SeedOption = 0,
    trials: Annotated[int, typer.Option(help="The most trials for one category.")] = 60,
    tolerance: Annotated[float, typer.Option(help="Held-out's veto, in standard errors.")] = 2.0,
    forecasters: Annotated[
        list[str] | None, typer.Option("--forecaster", help="Search only these; repeatable.")
    ] = None,
    scheduler: SchedulerOption = None,
    workspace: WorkspaceOption = None,
) -> None: ...


def _searching(body: Body) -> Body:
    """Spell out a command's ``**search`` as the options above."""
    *own, _ = signature(body).parameters.values()
    vars(body)["__signature__"] = Signature([*own, *signature(_search_options).parameters.values()])
    return body


@command(app, "walk-forward")
@_searching
def walk_forward(
    pack: PackOption,
    folds: Annotated[int, typer.Option(help="The most windows to score.")] = 5,
    **search: Any,
) -> "Result":
    """Tune on the past and score the next window, again and again."""
    import brierlab

    return brierlab.walk_forward(pack, folds=folds, **search)


@command(app, "null-test")
@_searching
def null_test(
    pack: PackOption,
    replicates: Annotated[int, typer.Option(help="How many redrawn packs to search.")] = 39,
    **search: Any,
) -> "Result":
    """Rank the search's result among what it finds in pure luck."""
    import brierlab

    return brierlab.null_test(pack, replicates=replicates, **search)


@command(app)
def power(
    edge: Annotated[float, typer.Option(help="Dollars a share, after costs.")] = 0.05,
    pack: Annotated[str | None, typer.Option(help="Use this pack's prices and events.")] = None,
    price: Annotated[float | None, typer.Option(help="Without a pack; by default 0.5.")] = None,
    bet_share: Annotated[float, typer.Option(help="The share of events bet on.")] = 1.0,
    chance: Annotated[float, typer.Option(help="The chance of showing the edge.")] = 0.8,
    look: Annotated[int, typer.Option(help="Which look at those events this is.")] = 1,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Say how many events an edge of a given size needs."""
    import brierlab

    return brierlab.power(
        edge, pack, price=price, bet_share=bet_share, chance=chance, look=look, workspace=workspace
    )


@command(app)
def arena(
    pack: PackOption,
    genomes: GenomesArgument = None,
    split: SplitOption = "held-out",
    by: Annotated[str, typer.Option(help="net or brier.")] = "net",
    workspace: WorkspaceOption = None,
) -> "Result":
    """Rank many genomes, and mark those that cannot be told apart from the best."""
    import brierlab

    return brierlab.arena(genomes, pack, split, by=by, workspace=workspace)


@command(app)
def frontier(
    pack: PackOption, genomes: GenomesArgument = None, workspace: WorkspaceOption = None
) -> "Result":
    """Set research cost against Brier, on held-out."""
    import brierlab

    return brierlab.frontier(genomes, pack, workspace=workspace)


@command(app)
def importance(
    genome: GenomeArgument,
    pack: PackOption,
    split: SplitOption = "held-out",
    unseal: UnsealOption = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Show what a genome loses without each gene, forecaster and category."""
    import brierlab

    return brierlab.importance(genome, pack, split, unseal=unseal, workspace=workspace)


@command(app)
def explain(
    genome: GenomeArgument,
    market: Annotated[str, typer.Argument(help="A market_id.")],
    pack: PackOption,
    unseal: UnsealOption = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Show one market's rungs, blend, edge and the limit that bound."""
    import brierlab

    return brierlab.explain(genome, market, pack, unseal=unseal, workspace=workspace)


@command(app)
def stress(
    genome: GenomeArgument,
    pack: PackOption,
    split: SplitOption = "held-out",
    spread: Annotated[float, typer.Option(help="Added to every spread.")] = 0.02,
    fee_rate: Annotated[float, typer.Option(help="Added to every fee rate.")] = 0.03,
    tokens: Annotated[float, typer.Option(help="Multiplies research costs.")] = 3.0,
    events: Annotated[int, typer.Option(help="How many of its best events to remove.")] = 5,
    unseal: UnsealOption = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Replay a genome on worse terms, and without its best events."""
    import brierlab

    return brierlab.stress(
        genome, pack, split, spread=spread, fee_rate=fee_rate, tokens=tokens, events=events,
        unseal=unseal, workspace=workspace,
    )  # fmt: skip


@command(app, "added-value")
def added_value(
    forecaster: Annotated[str, typer.Argument(help="A forecaster's name.")],
    pack: PackOption,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Measure what a forecaster adds beyond the price and the other forecasters."""
    import brierlab

    return brierlab.added_value(pack, forecaster, workspace=workspace)
