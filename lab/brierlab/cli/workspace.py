"""Starting a workspace: demo and init."""

from typing import TYPE_CHECKING

import typer

from brierlab.cli.common import WorkspaceOption, command

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)


@command(app)
def demo(workspace: WorkspaceOption = None) -> "Result":
    """Find a real edge and refuse a lucky one, on simulated data. No key, no network."""
    import brierlab

    return brierlab.demo(workspace=workspace)


@command(app)
def init(workspace: WorkspaceOption = None) -> "Result":
    """Copy out the config, prompts and notebooks for editing. Replaces nothing."""
    import brierlab

    return brierlab.init(workspace=workspace)
