"""The command that checks a whole workspace."""

from typing import TYPE_CHECKING, Annotated

import typer

from brierlab.cli.common import WorkspaceOption, command

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)


@command(app, "validate")
def validate(
    install_hook: Annotated[
        bool, typer.Option("--install-hook", help="Make git refuse to rewrite the journal.")
    ] = False,
    staged: Annotated[
        bool, typer.Option("--staged", help="Check only the journal changes staged in git.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Check config, ceilings, genomes, packs and the journal. Exits non-zero on any problem."""
    import brierlab

    if install_hook:
        return brierlab.install_hook(workspace=workspace)
    return brierlab.validate(staged=staged, workspace=workspace)
