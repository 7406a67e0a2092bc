"""Commands that move a genome to the paper loop, and its settles back into a pack."""

from typing import TYPE_CHECKING, Annotated

import typer

from brierlab.cli import pack as pack_commands
from brierlab.cli.common import GenomeArgument, WorkspaceOption, command

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)

ReasonOption = Annotated[str, typer.Option(help="Why; kept in the journal.")]


@command(app)
def promote(
    genome: GenomeArgument,
    pack: Annotated[
        str | None, typer.Option(help="Judge it against the incumbent on this pack, now.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Go without a verdict.")] = False,
    reason: ReasonOption = "",
    workspace: WorkspaceOption = None,
) -> "Result":
    """Make a genome the paper champion. After the first, it needs an improved verdict."""
    from brierlab.workflows.promote import promote

    return promote(genome, pack=pack, force=force, reason=reason, workspace=workspace)


@command(app)
def rollback(reason: ReasonOption = "", workspace: WorkspaceOption = None) -> "Result":
    """Undo the latest promotion."""
    from brierlab.workflows.promote import rollback

    return rollback(reason, workspace=workspace)


@command(pack_commands.app)
def refresh(
    name: Annotated[str | None, typer.Option(help="The new pack; live-N by default.")] = None,
    pack: Annotated[
        str | None, typer.Option(help="The pack to extend; by default, the last one refreshed.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Turn what has settled live into a new pack, whose transfer split is the fresh events."""
    from brierlab.workflows.refresh import refresh_pack

    return refresh_pack(pack, name, workspace=workspace)
