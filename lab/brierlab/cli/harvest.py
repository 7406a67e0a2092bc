"""``pack harvest``."""

from typing import TYPE_CHECKING, Annotated

import typer

from brierlab.cli.common import WorkspaceOption, command

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)

Days = Annotated[
    list[float] | None,
    typer.Option(
        help="Decide this many days before the scheduled start or deadline; on Manifold, after "
        "creation. Repeat it for more snapshots of each market.",
        show_default="1",
    ),
]


@command(app, "harvest")
def harvest(
    venue: Annotated[str, typer.Argument(help="A venue, such as polymarket, kalshi or manifold.")],
    name: Annotated[str, typer.Option(help="The new pack's name.")],
    since: Annotated[
        str, typer.Option(help="First day of scheduled deadlines; on Manifold, of creation.")
    ],
    until: Annotated[str, typer.Option(help="The day after the last, such as 2026-09-01.")],
    days: Days = None,
    tag: Annotated[
        str | None, typer.Option(help="A Polymarket tag, Kalshi series or Manifold topic.")
    ] = None,
    max_markets: Annotated[int, typer.Option(help="Sample events to this many markets.")] = 2000,
    max_age_hours: Annotated[float, typer.Option(help="Leave out older prices.")] = 48.0,
    spread: Annotated[float, typer.Option(help="Assumed where history has no bid or ask.")] = 0.02,
    seed: Annotated[int, typer.Option(help="Chooses the sample.")] = 0,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Fetch a venue's resolved markets into a pack. Run it again to resume."""
    from brierlab.importers.harvest import harvest_pack

    return harvest_pack(
        venue,
        name,
        since=since,
        until=until,
        days=days or 1.0,
        tag=tag,
        max_markets=max_markets,
        max_age_hours=max_age_hours,
        spread=spread,
        seed=seed,
        workspace=workspace,
    )
