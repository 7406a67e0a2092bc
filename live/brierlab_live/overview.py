"""``live status``: the journal's account of things, with the loop's settings."""

from datetime import UTC, datetime

from brierlab.workflows.status import Status, paper_status
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_live.settings import live_settings


def status(*, now: datetime | None = None, workspace: WorkspaceLike = None) -> Status:
    """Accounts marked to market, the last tick, outages, the budget and the real-money gate."""
    workspace = open_workspace(workspace)
    settings = live_settings(workspace)
    return paper_status(
        workspace,
        now or datetime.now(UTC),
        daily_model_usd=settings.daily_model_usd,
        tick_minutes=settings.tick_minutes,
    )
