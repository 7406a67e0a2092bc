"""What the champions got wrong, in sentences: for the retros and for the assessor."""

from collections.abc import Iterable
from typing import cast

import pandas as pd

from brierlab.core.clock import EPOCH
from brierlab.core.display import usd
from brierlab.record.book import open_book
from brierlab.record.means import GroupMeans
from brierlab.record.table import forecast_rows
from brierlab.record.tallies import OF_SETTLED
from brierlab.workspace import Workspace
lazy from brierlab.packs.pack import Pack

SHOWN_ERRORS = 5
# Below this many events, a pattern or a grade would mostly be luck.
FEWEST_EVENTS = 20


def lessons_for(workspace: Workspace, pack: Pack) -> list[str]:
    """The live errors and patterns that an assessor may read: those of the pack's opt events."""
    keys = ["venue", "market_id"]
    allowed = pack.columns(*keys).iloc[pack.rows("opt")].drop_duplicates().astype(str)
    patterns, worst = cast(GroupMeans, OF_SETTLED["patterns"]()), []
    with open_book(workspace) as book:
        for rows in forecast_rows(book, champions=True, settled_after=EPOCH, words=True):
            patterns.add(own := rows.merge(allowed, on=keys))
            worst.append(worst_events(own))
    return [*largest_errors(worst), *losing_patterns(patterns)]


def worst_events(rows: pd.DataFrame) -> pd.DataFrame:
    """Each event's worst forecast, if that scored worse than the price; the worst first."""
    worse = rows[rows["brier_delta"] > 0]
    ranked = worse.sort_values(["brier_delta", "line"], ascending=[False, True])
    return ranked.drop_duplicates("event").head(SHOWN_ERRORS)


def largest_errors(frames: Iterable[pd.DataFrame]) -> list[str]:
    worst = worst_events(pd.concat(map(worst_events, frames)))
    return [
        f"{(row['question'] or row['market_id'])[:120]!r} ({row['category']}): said "
        f"{row['probability']:.0%} against a price of {row['price']:.0%}; it resolved "
        f"{'YES' if row['payout'] else 'NO'}, for {usd(row['net_usd'], signed=True)}."
        for row in worst.to_dict("records")
    ]


def losing_patterns(means: GroupMeans) -> list[str]:
    """Kinds of disagreement with the price that keep losing, worst first."""
    table = means.table()
    # Three standard errors, since every category and kind is tried.
    table = table[(table["events"] >= FEWEST_EVENTS) & (table["brier_delta"] > 3 * table["se"])]
    return [
        f"In {row['category']}, {row['kind']} did worse than the price over {row['events']} "
        f"events (Brier delta {row['brier_delta']:+.3f})."
        for row in table.sort_values("brier_delta", ascending=False).to_dict("records")
    ]
