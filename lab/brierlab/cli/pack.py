"""``brierlab pack``: import, list, show, audit and add-forecasts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brierlab.cli.common import PackOption, WorkspaceOption, command

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)

Paths = Annotated[list[Path], typer.Argument(help="Files or folders to read.")]
NewName = Annotated[str, typer.Option("--name", help="The new pack's name.")]
PackName = Annotated[str, typer.Argument(help="A pack's name or folder.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="OURS=THEIRS", help="Read a column under another name."),
]
Dates = Annotated[
    str | None, typer.Option(help="day-first or month-first, for dates such as 03/04/2026.")
]


@command(app, "import")
def import_(
    paths: Paths,
    name: NewName,
    format: Annotated[
        str | None, typer.Option(help="table, phil or forecastbench; detected if not given.")
    ] = None,
    column: Columns = None,
    price_paths: Annotated[
        list[Path] | None, typer.Option(help="A table of earlier prices: market_id, at, price.")
    ] = None,
    spread: Annotated[float, typer.Option(help="Assumed where there is no bid or ask.")] = 0.02,
    dates: Dates = None,
    simulated: Annotated[bool, typer.Option("--simulated", help="Label it simulated.")] = False,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Check recorded forecasts and freeze them as a pack."""
    from brierlab.importers.api import import_pack

    return import_pack(
        paths,
        name,
        format=format,
        columns=_mapping(column),
        price_paths=price_paths or None,
        spread=spread,
        dates=dates,
        simulated=simulated,
        workspace=workspace,
    )


@command(app, "list")
def list_(workspace: WorkspaceOption = None) -> "Result":
    """List the workspace's packs."""
    from brierlab.packs.listing import list_packs

    return list_packs(workspace=workspace)


@command(app, "show")
def show(pack: PackName, workspace: WorkspaceOption = None) -> "Result":
    """Show a pack's size, forecasters and splits."""
    from brierlab.packs.pack import load_pack

    return load_pack(pack, workspace=workspace)


@command(app, "audit")
def audit(pack: PackName, workspace: WorkspaceOption = None) -> "Result":
    """Check a pack's hash, and say what it holds, what it assumes and what it could detect."""
    from brierlab.packs.audit import audit_pack

    return audit_pack(pack, workspace=workspace)


@command(app, "add-forecasts")
def add_forecasts(
    paths: Paths,
    pack: PackOption,
    name: NewName,
    forecaster: Annotated[
        str | None, typer.Option(help="Who made them, if the table has no forecaster column.")
    ] = None,
    column: Columns = None,
    dates: Dates = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Copy a pack with another forecaster attached, and report what that one adds."""
    import brierlab

    return brierlab.add_forecasts(
        paths,
        pack,
        name,
        forecaster=forecaster,
        columns=_mapping(column),
        dates=dates,
        workspace=workspace,
    )


def _mapping(pairs: list[str] | None) -> dict[str, str]:
    from brierlab_strategy.errors import InputError

    mapping = {}
    for pair in pairs or []:
        ours, _, theirs = pair.partition("=")
        if not theirs.strip():
            raise InputError(f"--column {pair}: write it as OURS=THEIRS, such as price=Mid.")
        mapping[ours.strip()] = theirs
    return mapping
