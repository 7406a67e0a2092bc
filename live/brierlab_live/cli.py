"""``brierlab live``."""

from typing import TYPE_CHECKING, Annotated

import typer

import brierlab_live as live
from brierlab.cli.common import GenomeArgument, PackOption, WorkspaceOption, command
from brierlab_live import ask_cli
from brierlab_live.real import cli as real_commands

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)

RealOption = Annotated[
    bool, typer.Option("--real", help="Give bets in unlocked categories a real twin.")
]


@command(app)
def tick(
    real: RealOption = False,
    light: Annotated[bool, typer.Option("--light", help="Settle and revisit; no scan.")] = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Settle, scan, forecast and bet on paper, once."""
    return live.tick(real, "light" if light else None, workspace=workspace)


@command(app)
def run(
    real: RealOption = False,
    once: Annotated[bool, typer.Option("--once", help="Do what is due and exit: cron.")] = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Tick every hour and watch in between, until stopped."""
    return live.run(real, once, workspace=workspace)


@command(app)
def status(workspace: WorkspaceOption = None) -> "Result":
    """Positions at market, the last tick, outages, the budget and the real-money gate."""
    return live.status(workspace=workspace)


@command(app)
def score(
    by: Annotated[
        str, typer.Option(help="category, genome, skip, calibration or drift.")
    ] = "category",
    workspace: WorkspaceOption = None,
) -> "Result":
    """Brier delta, calibration, P&L and price drift on the paper record."""
    return live.score(by, workspace=workspace)


@command(app)
def replay(genome: GenomeArgument, pack: PackOption, workspace: WorkspaceOption = None) -> "Result":
    """Run the loop on a pack's clock. Equals backtest --split all, and resumes if stopped."""
    return live.replay(genome, pack, workspace=workspace)


@command(app)
def challenge(
    genome: GenomeArgument,
    stop: Annotated[bool, typer.Option("--stop", help="Stop it shadowing.")] = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Have a genome shadow the champion, on its own paper bankroll."""
    return live.challenge(genome, stop=stop, workspace=workspace)


@command(app)
def note(
    text: Annotated[str | None, typer.Argument(help="Leave it out to list the notes.")] = None,
    market: Annotated[str | None, typer.Option(help="VENUE:ID; else a standing note.")] = None,
    remove: Annotated[int | None, typer.Option(help="The id of a note to remove.")] = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Put a note in front of the forecasters."""
    from brierlab.record import notes

    if remove is not None:
        return notes.remove_note(remove, workspace=workspace)
    if text is None:
        return notes.list_notes(workspace=workspace)
    return notes.add_note(text, market, workspace=workspace)


@command(app)
def retro(
    weekly: Annotated[bool, typer.Option("--weekly", help="Add grades and proposals.")] = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """The last day's or week's largest errors and repeated patterns."""
    return live.retro(weekly, workspace=workspace)


@command(app)
def accept(
    proposal: Annotated[str, typer.Argument(help="An id from retro --weekly.")],
    workspace: WorkspaceOption = None,
) -> "Result":
    """Take a proposal for discovery, the watchlist or pacing."""
    return live.accept(proposal, workspace=workspace)


@command(app)
def review(workspace: WorkspaceOption = None) -> "Result":
    """Refresh, optimize from the champion, and promote only on an improved verdict."""
    return live.review(workspace=workspace)


app.add_typer(ask_cli.app)
app.add_typer(real_commands.app)
