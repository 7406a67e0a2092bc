"""``brierlab live ask``, ``comment`` and ``replies``."""

from typing import TYPE_CHECKING, Annotated

import typer

import brierlab_live as live
from brierlab.cli.common import WorkspaceOption, command

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)

PostOption = Annotated[bool, typer.Option("--real", help="Post in public, for M$1 a comment.")]


@command(app)
def ask(
    question: Annotated[str, typer.Argument(help="About a position or a decision.")],
    market: Annotated[str | None, typer.Option(help="VENUE:ID; else found by its words.")] = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Answer from the journal, remembering earlier questions."""
    return live.ask(question, market, workspace=workspace)


@command(app)
def comment(
    market: Annotated[str, typer.Argument(help="manifold:ID")],
    real: PostOption = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Explain a decision in a Manifold comment. Without --real, only show it."""
    return live.comment(market, real, workspace=workspace)


@command(app)
def replies(real: PostOption = False, workspace: WorkspaceOption = None) -> "Result":
    """Answer those who replied to the bot's Manifold comments."""
    return live.replies(real, workspace=workspace)
