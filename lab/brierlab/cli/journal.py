"""Commands that check the journal."""

from typing import TYPE_CHECKING

import typer

from brierlab.cli.common import WorkspaceOption, command

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)


@command(app, "verify")
def verify(workspace: WorkspaceOption = None) -> "Result":
    """Check every stream's hash chain. Exits non-zero on any damage."""
    from brierlab.journal.verify import verify_journal

    return verify_journal(workspace=workspace)
