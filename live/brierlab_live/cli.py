"""``brierlab live``."""

from typing import Annotated

import typer

import brierlab_live as live
from brierlab.cli.common import GenomeArgument, PackOption, WorkspaceOption, command, twin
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
) -> Result:
    """Settle, scan, forecast and bet on paper, once."""
    return live.tick(real, "light" if light else None, workspace=workspace)


@twin(app)
def run(
    real: RealOption = False,
    once: Annotated[bool, typer.Option("--once", help="Do what is due and exit: cron.")] = False,
) -> None:
    """Tick every hour and watch in between, until stopped."""


@twin(app)
def status() -> None:
    """Positions at market, the last tick, outages, the budget and the real-money gate."""


@twin(app)
def score(
    by: Annotated[
        str, typer.Option(help="category, genome, skip, calibration, drift or abstention.")
    ] = "category",
) -> None:
    """Brier delta, calibration, P&L and price drift on the paper record."""


@twin(app)
def replay(genome: GenomeArgument, pack: PackOption) -> None:
    """Run the loop on a pack's clock. Equals backtest --split all, and resumes if stopped."""


@twin(app)
def challenge(
    genome: GenomeArgument,
    stop: Annotated[bool, typer.Option("--stop", help="Stop it shadowing.")] = False,
) -> None:
    """Have a genome shadow the champion, on its own paper bankroll."""


@command(app)
def note(
    text: Annotated[str | None, typer.Argument(help="Leave it out to list the notes.")] = None,
    market: Annotated[str | None, typer.Option(help="VENUE:ID; else a standing note.")] = None,
    remove: Annotated[int | None, typer.Option(help="The id of a note to remove.")] = None,
    workspace: WorkspaceOption = None,
) -> Result:
    """Put a note in front of the forecasters."""
    if remove is not None:
        return live.remove_note(remove, workspace=workspace)
    if text is None:
        return live.list_notes(workspace=workspace)
    return live.add_note(text, market, workspace=workspace)


@twin(app)
def retro(
    weekly: Annotated[bool, typer.Option("--weekly", help="Add grades and proposals.")] = False,
) -> None:
    """The last day's or week's largest errors and repeated patterns."""


@twin(app)
def accept(
    proposal_id: Annotated[
        str, typer.Argument(metavar="proposal", help="An id from retro --weekly.")
    ],
) -> None:
    """Take a proposal for discovery, the watchlist or pacing."""


@twin(app)
def review(
    max_usd: Annotated[
        float | None,
        typer.Option(help="This week's budget for a model to propose one edit of the playbook."),
    ] = None,
) -> None:
    """Promote a refit or an edited playbook, but only on evidence that it is better."""


PostOption = Annotated[bool, typer.Option("--real", help="Post in public, for M$1 a comment.")]


@twin(app)
def ask(
    question: Annotated[str, typer.Argument(help="About a position or a decision.")],
    market: Annotated[str | None, typer.Option(help="VENUE:ID; else found by its words.")] = None,
) -> None:
    """Answer from the journal, remembering earlier questions."""


@twin(app)
def comment(
    market: Annotated[str, typer.Argument(help="manifold:ID")], real: PostOption = False
) -> None:
    """Explain a decision in a Manifold comment. Without --real, only show it."""


@twin(app)
def replies(real: PostOption = False) -> None:
    """Answer those who replied to the bot's Manifold comments."""


@twin(app)
def halt(
    reason: Annotated[str, typer.Option(help="A note to keep in the HALTED file.")] = "",
) -> None:
    """Stop every tick and every order, until resume."""


@twin(app)
def resume() -> None:
    """Lift a halt."""


@twin(app)
def doctor(
    venues: Annotated[
        bool, typer.Option("--venues", help="Instead, check that the venues behave as assumed.")
    ] = False,
    alerts: Annotated[
        bool, typer.Option("--alerts", help="Instead, send a test alert and ping the heartbeat.")
    ] = False,
    rehearse: Annotated[
        str | None,
        typer.Option(
            metavar="VENUE:ID",
            help="Instead, preview an order there. A practice account also places and closes one.",
        ),
    ] = None,
) -> None:
    """Check all that real money needs. Exits non-zero on a fault, not for what is off."""


@twin(app)
def reconcile(
    id: Annotated[
        str | None, typer.Option("--id", help="Record this one's result yourself.")
    ] = None,
    shares: Annotated[float | None, typer.Option(help="The shares that it bought or sold.")] = None,
    cost_usd: Annotated[
        float | None, typer.Option("--cost", help="What it cost or brought in, after fees.")
    ] = None,
    mine: Annotated[
        bool, typer.Option("--mine", help="What was last found at a broker is your own trading.")
    ] = False,
) -> None:
    """Find out what became of anything sent, and record what the journal lacks."""
