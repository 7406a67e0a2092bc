"""The daily retro and the weekly reflection: arithmetic on the journal, with no model call."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import pandas as pd

from brierlab.core.display import Result, counted, usd
from brierlab.journal.promotion import Promotion
from brierlab.record.history import forecast_history
from brierlab.record.lineup import lineup
from brierlab.record.notes import add_note, notes_for, remove_note
from brierlab.workflows.proposals import ConfigProposal, propose
from brierlab.workflows.score import mean_by_event
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace

if TYPE_CHECKING:
    from brierlab.packs.pack import Pack

SHOWN_ERRORS = 5
# Below this many events, a pattern or a grade would mostly be luck.
MIN_EVENTS = 20
PATTERN_WINDOW = timedelta(days=90)


@dataclass(frozen=True)
class Grade:
    genome: str
    name: str
    grade: str  # keep, revert or too early
    why: str


@dataclass(frozen=True, repr=False)
class Retro(Result):
    """A daily retro has only errors and patterns; a weekly one adds grades and proposals."""

    period: str
    until: datetime
    settled: int
    net_usd: float
    errors: list[str]
    patterns: list[str]
    grades: list[Grade]
    proposals: list[ConfigProposal]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def sentences(self) -> list[str]:
        sections = {
            "Largest errors:": self.errors,
            "Repeated patterns:": self.patterns,
            "Promotions:": [f"{g.name}: {g.grade}. {g.why}" for g in self.grades],
            "Proposals (take one with: brierlab live accept ID):": [
                f"{proposal.id}  {proposal.why}" for proposal in self.proposals
            ],
        }
        lines = [
            f"In the {self.period} to {self.until:%Y-%m-%d %H:%M} UTC, "
            f"{counted(self.settled, 'forecast')} of the champion settled, "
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
    rows = forecast_history(workspace)
    own = rows[rows["role"] == "champion"]
    recent = own[own["settled_at"].between(now - timedelta(days=7 if weekly else 1), now)]
    return Retro(
        period="week" if weekly else "day",
        until=now,
        settled=len(recent),
        net_usd=float(recent["net_usd"].sum()),
        errors=_errors(recent),
        patterns=_patterns(own[own["settled_at"] > now - PATTERN_WINDOW]),
        grades=[_grade(p, rows) for p in lineup(workspace).champions] if weekly else [],
        proposals=propose(workspace, own, now) if weekly else [],
    )


def record_retro(workspace: Workspace, weekly: bool, now: datetime) -> Retro:
    """Journal a retro. A weekly one's patterns replace the retros' standing notes."""
    result = retro(weekly, now=now, workspace=workspace)
    if weekly:
        for note in notes_for(workspace).notes:
            if note.author == "retro" and note.market is None:
                remove_note(note.id, workspace=workspace)
        for pattern in reversed(result.patterns):
            add_note(pattern, author="retro", at=now, workspace=workspace)
    workspace.journal("live").append("retro", result.to_dict(), now)
    return result


def lessons_for(workspace: Workspace, pack: "Pack") -> list[str]:
    """The live errors and patterns that an assessor may read: those of the pack's opt events."""
    rows = forecast_history(workspace)
    if rows.empty:
        return []
    keys = ["venue", "market_id"]
    allowed = pack.columns(*keys).iloc[pack.rows("opt")].drop_duplicates()
    own = rows[rows["role"] == "champion"].merge(allowed.astype(str), on=keys)
    return [*_errors(own), *_patterns(own)]


def _errors(rows: pd.DataFrame) -> list[str]:
    worst = rows[rows["brier_delta"] > 0].sort_values("brier_delta", ascending=False, kind="stable")
    return [
        f"{(row['question'] or row['market_id'])[:120]!r} ({row['category']}): said "
        f"{row['probability']:.0%} against a price of {row['price']:.0%}; it resolved "
        f"{'YES' if row['payout'] else 'NO'}, for {usd(row['net_usd'], signed=True)}."
        for row in worst.drop_duplicates("event").head(SHOWN_ERRORS).to_dict("records")
    ]


def _patterns(rows: pd.DataFrame) -> list[str]:
    """Kinds of disagreement with the price that keep losing, worst first."""
    leaning = rows[rows["probability"] != rows["price"]]
    above = leaning["probability"] > leaning["price"]
    side_price = leaning["price"].where(above, 1 - leaning["price"])
    kinds = pd.concat(
        [
            leaning[above].assign(kind="rating YES above the price"),
            leaning[~above].assign(kind="rating YES below the price"),
            leaning[side_price < 0.2].assign(kind="backing longshots"),
        ]
    )
    table = mean_by_event(kinds, ["category", "kind"], "brier_delta").reset_index()
    # Three standard errors, since every category and kind is tried.
    table = table[(table["events"] >= MIN_EVENTS) & (table["brier_delta"] > 3 * table["se"])]
    return [
        f"In {row['category']}, {row['kind']} did worse than the price over {row['events']:.0f} "
        f"events (Brier delta {row['brier_delta']:+.3f})."
        for row in table.sort_values("brier_delta", ascending=False).to_dict("records")
    ]


def _grade(promotion: Promotion, rows: pd.DataFrame) -> Grade:
    """Revert when net or Brier is two standard errors worse than the yardstick's.

    That is the genome it replaced, on the same snapshots, if that one shadowed it; else the price.
    """
    own = rows[(rows["genome"] == promotion.id) & (rows["role"] == "champion")]
    keys, scores = ["venue", "market_id", "decided_at"], ["brier_delta", "net_usd"]
    own = own.dropna(subset="brier_delta").set_index(keys)
    before = rows[rows["genome"] == promotion.replaces].set_index(keys)[scores]
    paired = own.assign(**{name: own[name] - before[name] for name in scores}).dropna(subset=scores)
    shadowed = paired["event"].nunique() >= MIN_EVENTS
    own, yardstick = (paired, "the genome it replaced") if shadowed else (own, "the price")
    if (events := own["event"].nunique()) < MIN_EVENTS:
        why = f"{events} of the {MIN_EVENTS} events needed have settled."
        return Grade(promotion.id, promotion.name, "too early", why)
    brier, net = (mean_by_event(own, ["genome"], name).iloc[0] for name in scores)
    worse = brier["brier_delta"] > 2 * brier["se"] or net["net_usd"] < -2 * net["se"]
    why = (
        f"Against {yardstick} over {events} events: Brier {brier['brier_delta']:+.4f}, "
        f"net {usd(net['net_usd'], signed=True)} a forecast."
    )
    return Grade(promotion.id, promotion.name, "revert" if worse else "keep", why)
