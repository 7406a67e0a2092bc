"""The commands that guard real money; they are mounted under ``brierlab live``."""

from typing import TYPE_CHECKING, Annotated

import typer

from brierlab.cli.common import WorkspaceOption, command

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer()


@command(app, "halt")
def halt(
    reason: Annotated[str, typer.Option(help="A note to keep in the HALTED file.")] = "",
    workspace: WorkspaceOption = None,
) -> "Result":
    """Stop every tick and every order, until resume."""
    from brierlab_live.real.halt import halt

    return halt(reason, workspace=workspace)


@command(app, "resume")
def resume(workspace: WorkspaceOption = None) -> "Result":
    """Lift a halt."""
    from brierlab_live.real.halt import resume

    return resume(workspace=workspace)


@command(app, "doctor")
def doctor(workspace: WorkspaceOption = None) -> "Result":
    """Check all that real money needs. Exits non-zero on a fault, not for what is off."""
    from brierlab_live.real.doctor import doctor

    return doctor(workspace=workspace)


@command(app, "reconcile")
def reconcile(
    intent: Annotated[
        str | None, typer.Option("--id", help="Record this one's result yourself.")
    ] = None,
    shares: Annotated[float | None, typer.Option(help="The shares that it bought.")] = None,
    cost: Annotated[float | None, typer.Option(help="What it cost, fees included.")] = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Find out what became of anything sent whose result is unknown."""
    from brierlab_live.real.reconcile import reconcile

    return reconcile(intent, shares=shares, cost_usd=cost, workspace=workspace)
