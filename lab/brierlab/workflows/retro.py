"""The daily retro and the weekly reflection: arithmetic on the journal, with no model call."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from brierlab.core.clock import MICROSECOND
from brierlab.core.display import Result, counted, usd
from brierlab.journal.promotion import Promotion
from brierlab.record.book import open_book
from brierlab.record.lessons import FEWEST_EVENTS, largest_errors, losing_patterns, worst_events
from brierlab.record.lineup import lineup
from brierlab.record.means import GroupMeans
from brierlab.record.table import forecast_rows, settled_tallies
from brierlab.record.tallies import NO_RIVAL
from brierlab.workflows.proposals import ConfigProposal, propose
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace

PATTERN_WINDOW = timedelta(days=90)
THE_PRICE, ITS_PREDECESSOR = "the price", "the genome it replaced"
_WEEKLY = ("brier_margin", "net_margin", "venues")


@dataclass(frozen=True)
class Grade:
    genome: str
    name: str
    grade: str  # keep, revert or too early
    why: str


class Retro(Result):
    """A daily retro has only errors and patterns; a weekly one adds grades and proposals.

    ``net_usd`` counts a sale when it was made, and not again when its market resolves.
    """

    period: str
    until: datetime
    settled: int
    sales: int
    net_usd: float
    errors: list[str]
    patterns: list[str]
    grades: list[Grade]
    proposals: list[ConfigProposal]

    def sentences(self) -> list[str]:
        sections = {
            "Largest errors:": self.errors,
            "Repeated patterns:": self.patterns,
            "Promotions:": [f"{g.name}: {g.grade}. {g.why}" for g in self.grades],
            "Proposals (take one with: brierlab live accept ID):": [
                f"{proposal.id}  {proposal.why}" for proposal in self.proposals
            ],
        }
        sales = f" and it made {counted(self.sales, 'sale')}" * bool(self.sales)
        lines = [
            f"In the {self.period} to {self.until:%Y-%m-%d %H:%M} UTC, "
            f"{counted(self.settled, 'forecast')} of the champion settled{sales}, "
            f"for {usd(self.net_usd, signed=True)} after all costs."
        ]
        for title, items in sections.items():
            lines += [title, *(f"  {item}" for item in items)] if items else []
        return lines


def retro(
    weekly: bool = False, *, now: datetime | None = None, workspace: WorkspaceLike = None
) -> Retro:
    """Look back over the last day or week. Nothing is written."""
    workspace, now = open_workspace(workspace), now or datetime.now(UTC)
    since, settled, worst = now - timedelta(days=7 if weekly else 1), 0, []
    with open_book(workspace) as book:
        sales, net_usd = book.champions_sales(since, now)
        for rows in forecast_rows(
            book, champions=True, settled_after=since - MICROSECOND, words=True
        ):
            recent = rows[rows["settled_at"] <= now]
            settled += len(recent)
            net_usd += float(recent["resolution_net_usd"].sum())
            worst.append(worst_events(recent))
        found = settled_tallies(book, _WEEKLY * weekly, {"patterns": now - PATTERN_WINDOW})
        grades, proposals = [], []
        if weekly:
            briers, nets, venues = map(found.__getitem__, _WEEKLY)
            grades = [_grade(own, briers, nets) for own in lineup(workspace).champions]
            proposals = propose(workspace, book, venues, now)
        return Retro(
            period="week" if weekly else "day",
            until=now,
            settled=settled,
            sales=sales,
            net_usd=net_usd,
            errors=largest_errors(worst),
            patterns=losing_patterns(found["patterns"]),
            grades=grades,
            proposals=proposals,
        )


def record_retro(workspace: Workspace, weekly: bool, now: datetime) -> Retro:
    result = retro(weekly, now=now, workspace=workspace)
    workspace.journal("live").append("retro", result.to_dict(), now)
    return result


def _grade(promotion: Promotion, briers: GroupMeans, nets: GroupMeans) -> Grade:
    """Revert when net or Brier is two standard errors worse than the yardstick's.

    That is its predecessor on the same snapshots, if there are enough, and otherwise the price.
    """
    paired = briers.estimate(promotion.id, promotion.replaces)
    shadowed = bool(promotion.replaces) and paired.events >= FEWEST_EVENTS
    yardstick, rival = (ITS_PREDECESSOR, promotion.replaces) if shadowed else (THE_PRICE, NO_RIVAL)
    brier, net = briers.estimate(promotion.id, rival), nets.estimate(promotion.id, rival)
    if brier.events < FEWEST_EVENTS:
        why = f"{brier.events} of the {FEWEST_EVENTS} events needed have settled."
        return Grade(promotion.id, promotion.name, "too early", why)
    worse = brier.mean > 2 * brier.error or net.mean < -2 * net.error
    why = (
        f"Against {yardstick} over {brier.events} events: Brier {brier.mean:+.4f}, "
        f"net {usd(net.mean, signed=True)} a forecast."
    )
    return Grade(promotion.id, promotion.name, "revert" if worse else "keep", why)
