"""The day's model budget, which ticks and questions share."""

from collections.abc import Iterator
from contextlib import contextmanager

from brierlab.core.clock import Clock
from brierlab.record.book import paper_state
from brierlab.research.ask import Researcher
from brierlab.research.runner import OnEvent
from brierlab.workspace import Workspace


@contextmanager
def budgeted(
    workspace: Workspace,
    daily_usd: float,
    most_usd: float,
    clock: Clock,
    on_event: OnEvent | None = None,
) -> Iterator[Researcher]:
    """The allowance is journalled as spent before any call, so a kill cannot spend it twice."""
    journal, day = workspace.journal("live"), clock().date()

    def charge(usd: float) -> None:
        if usd:
            journal.append("budget", {"day": day, "usd": usd}, clock())

    with journal.lock():
        left = daily_usd - paper_state(workspace).model_spend_usd(day)
        allowance = max(min(left, most_usd), 0.0)
        researcher = Researcher(workspace, allowance, on_event=on_event, clock=clock)
        charge(allowance)
    with researcher:
        yield researcher
        charge(researcher.spent_usd - allowance)
