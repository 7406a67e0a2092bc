"""Reading the record: report, serve, publish and sql."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brierlab.cli.common import WorkspaceOption, command

if TYPE_CHECKING:
    from brierlab.core.display import Result

app = typer.Typer(no_args_is_help=True)


@command(app)
def report(
    run: Annotated[str, typer.Argument(help="A run's id, or latest.")],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
    workspace: WorkspaceOption = None,
) -> "Result":
    """Write a run as one page that leads with its verdict."""
    import brierlab

    return brierlab.write_report(run, out, workspace=workspace)


@command(app)
def serve(
    port: Annotated[int, typer.Option(help="The port on 127.0.0.1; 0 takes a free one.")] = 8377,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Serve the read-only dashboard."""
    import brierlab

    return brierlab.serve(port, workspace=workspace)


@command(app)
def publish(
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path("site"),
    workspace: WorkspaceOption = None,
) -> "Result":
    """Write the dashboard's pages as a static site."""
    import brierlab

    return brierlab.publish(out, workspace=workspace)


@command(app)
def sql(
    query: Annotated[str, typer.Argument(help='One SELECT. Start with "SHOW TABLES".')],
    param: Annotated[list[str] | None, typer.Option(help="The value of the next ?.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write every row to this CSV file.")] = None,
    workspace: WorkspaceOption = None,
) -> "Result":
    """Query packs, rollouts, runs and the journal. Read-only, and without transfer."""
    import brierlab
    from brierlab.core.csv_out import write_csv
    from brierlab.core.display import Message

    rows = brierlab.sql(query, param, workspace=workspace)
    if out is None:
        return rows
    write_csv(rows.frame, out)
    written = {"out": str(out), "written": len(rows.frame), "sealed_markets": rows.sealed_markets}
    return Message("\n".join([*rows.sentences(), f"Written to {out}."]), written)
