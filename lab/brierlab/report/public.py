"""The record as anyone may see it.

Templates get their rows from here and nowhere else, so this is the one place that withholds what is
on sale. A market on sale is left out whole: even a bet on it would tell part of the forecast.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import pandas as pd

from brierlab.core.checkpoint import decode
from brierlab.journal.paper import OfMarket, PaperForecast, RecordedRollout, Settle, market_key
from brierlab.journal.real import Refusal
from brierlab.record.book import LatestView, PaperBook
from brierlab.record.real_book import RealBook, real_record
from brierlab.record.sharing import Sale
from brierlab.record.table import settled_bets
from brierlab.workspace import Workspace

SHOWN_MEMOS, SHOWN_DEBATES, SHOWN_SOURCES = 20, 20, 10
LISTED_ROWS, READ_TURNS = 100, 400
_CSV = [
    "settled_at", "decided_at", "genome", "role", "venue", "market_id", "category", "question",
    "side", "probability", "price", "ask", "stake_usd", "fee_usd", "research_usd", "status",
    "payout", "net_usd", "sold", "proceeds_usd", "sale_fee_usd",
]  # fmt: skip


@dataclass(frozen=True)
class Memo:
    """The champion's forecast, the answers that it bought, and their (title, URL) sources."""

    forecast: PaperForecast
    opinions: list[RecordedRollout]
    sources: list[tuple[str, str]]
    payout: float | None


@dataclass(frozen=True)
class Public:
    """Every list has its latest or largest first."""

    workspace: Workspace
    book: PaperBook
    sale: Sale

    def is_free(self, key: str) -> bool:
        """Markets of one event are argued together, so one that is on sale withholds the rest."""
        if not self.sale.enabled:
            return True
        # Research is journalled before its forecast, when the market's category is still unknown.
        event = market.event if (market := self.book.market(key)) else None
        return event is not None and event not in self._events_on_sale

    def offer(self, key: str) -> Memo | None:
        return next((self._memo(view.line) for view in self._offers() if view.key == key), None)

    def catalogue(self) -> list[dict[str, Any]]:
        shown = ("question", "category", "decided_at", "has_memo")
        return [
            {
                "market": view.key,
                **{name: getattr(view, name) for name in shown},
                "price_usd": self.sale.price_usd(view.category),
            }
            for view in self._offers()
        ]

    def open_bets(self) -> list[dict[str, Any]]:
        bets = [bet for own in self.book.state.accounts.values() for bet in own.open.values()]
        bets.sort(key=lambda bet: (bet.role == "champion", bet.decided_at))
        return [self.book.position(bet) for bet in self._free(reversed(bets))]

    def settled_bets(self) -> tuple[list[Settle], int]:
        """The latest few that settled or were closed early, and how many there are."""
        if self.sale.enabled:
            lines = self._free_bets()["line"]
            latest = self.book.journal.entries_at(lines.head(LISTED_ROWS).tolist())
            return [decode(Settle, entry.data) for entry in latest], len(lines)
        count = sum(own.settled + own.closed_early for own in self.book.state.accounts.values())
        return list(islice(self.book.settles(), LISTED_ROWS)), count

    def bets_table(self) -> pd.DataFrame:
        return self._free_bets()[_CSV].reset_index(drop=True)

    def losses(self) -> list[Settle]:
        return list(islice(self._free(self.book.largest_losses()), SHOWN_MEMOS))

    def real_orders(self) -> list[dict[str, Any]]:
        spends = [spend for spend in self._real.orders() if self.is_free(spend.intent.key)]
        return [spend.beside_paper() for spend in reversed(spends[-LISTED_ROWS:])]

    def refusals(self) -> list[Refusal]:
        return list(self._free(reversed(self._real.recent_refusals)))

    def blocked(self) -> list[PaperForecast]:
        return list(self._free(self.book.blocked(LISTED_ROWS)))

    def memos(self) -> list[Memo]:
        views = islice(self._free(self.book.latest_views()), SHOWN_MEMOS)
        return [self._memo(view.line) for view in views]

    def mistakes(self, lines: Iterable[int]) -> list[Memo]:
        memos = (memo for memo in map(self._memo, lines) if self.is_free(memo.forecast.key))
        return list(islice(memos, SHOWN_MEMOS))

    def debates(self) -> list[dict[str, Any]]:
        """Research turns by market."""
        threads: dict[str, list[dict[str, Any]]] = {}
        for entry in self.book.entries("research", most=READ_TURNS):
            if self.is_free(key := market_key(entry.data["venue"], entry.data["market_id"])):
                threads.setdefault(key, []).insert(0, {**entry.data, "at": entry.at})
        return [
            {"title": (own := self.book.market(key)) and own.question, "market": key, "turns": said}
            for key, said in islice(threads.items(), SHOWN_DEBATES)
        ]

    @cached_property
    def _real(self) -> RealBook:
        return real_record(workspace=self.workspace).book

    @cached_property
    def _events_on_sale(self) -> set[int]:
        pending = self.book.pending_events()
        return {event for category, event in pending if self.sale.price_usd(category)}

    def _offers(self) -> Iterator[LatestView]:
        views = self.book.latest_views() if self.sale.enabled else ()
        return (view for view in views if view.pending and self.sale.price_usd(view.category))

    def _free[Row: OfMarket | LatestView](self, rows: Iterable[Row]) -> Iterator[Row]:
        return (row for row in rows if self.is_free(row.key))

    def _free_bets(self) -> pd.DataFrame:
        bets = settled_bets(self.book)
        return bets[~bets["event"].isin(self._events_on_sale)] if self.sale.enabled else bets

    def _memo(self, line: int) -> Memo:
        recorded, forecast, _, _ = self.book.decision(line)
        sources = [(item.title, item.url) for item in recorded.snapshot.evidence[:SHOWN_SOURCES]]
        market = self.book.market(forecast.key)
        payout = market.resolution.payout if market else None
        return Memo(forecast, recorded.answers(forecast.bought), sources, payout)
