"""The record as anyone may see it.

Templates get their rows from here and nowhere else, so this is the one place that withholds what is
on sale. A market on sale is left out whole: even a bet on it would tell part of the forecast.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import pandas as pd

from brierlab.journal.paper import OfMarket, PaperForecast, Settle
from brierlab.journal.real import Refusal
from brierlab.record.sharing import Sale
from brierlab.report.board import KEPT, Memo, Record

SHOWN_MEMOS, SHOWN_DEBATES = 20, 20
_CSV = [
    "settled_at", "decided_at", "genome", "role", "venue", "market_id", "category", "question",
    "side", "probability", "price", "ask", "stake_usd", "fee_usd", "research_usd", "status",
    "payout", "net_usd",
]  # fmt: skip
Row = TypeVar("Row", bound=OfMarket)


@dataclass(frozen=True)
class Public:
    record: Record
    sale: Sale

    @cached_property
    def offers(self) -> dict[str, Memo]:
        """What is on sale, by market."""
        memos = self.record.board.memos.items()
        return {key: memo for key, memo in memos if memo.has_view and self._on_sale(key)}

    def catalogue(self) -> list[dict[str, Any]]:
        return [
            {
                "market": key,
                "question": memo.forecast.question,
                "category": memo.forecast.category,
                "decided_at": memo.forecast.decided_at,
                "has_memo": any(opinion.memo for opinion in memo.opinions),
                "price_usd": self.sale.price_usd(memo.forecast.category),
            }
            for key, memo in reversed(self.offers.items())
        ]

    def is_free(self, key: str) -> bool:
        """Markets of one event are argued together, so one that is on sale withholds the rest."""
        if not self.sale.enabled:
            return True
        # Research is journalled before its forecast, when the market's category is still unknown.
        market = self.record.board.markets.get(key)
        return market is not None and market.event not in self._events_on_sale

    def open_bets(self) -> list[dict[str, Any]]:
        board, rows = self.record.board, []
        for bet in self._free(board.bets.open.values()):
            mid = board.paper.markets[bet.key].mark
            mark = mid if bet.side == "yes" else 1.0 - mid
            gain = bet.shares * mark - bet.stake_usd - bet.fee_usd
            rows.append({**vars(bet), "mark": mark, "unrealised_usd": gain})
        return sorted(rows, key=lambda row: row["role"] != "champion")

    @cached_property
    def settled_bets(self) -> list[Settle]:
        return self._free(self.record.board.bets.settled.values())

    def bets_table(self) -> pd.DataFrame:
        return pd.DataFrame(map(vars, self.settled_bets), columns=_CSV)

    def losses(self) -> list[Settle]:
        lost = (bet for bet in self.settled_bets if bet.role == "champion" and bet.net_usd < 0)
        return sorted(lost, key=lambda bet: bet.net_usd)[:SHOWN_MEMOS]

    def real_orders(self) -> list[dict[str, Any]]:
        spends = [spend for spend in self.record.real.orders() if self.is_free(spend.intent.key)]
        return [spend.beside_paper() for spend in reversed(spends[-KEPT:])]

    def refusals(self) -> list[Refusal]:
        return self._free(self.record.real.recent_refusals)

    def blocked(self) -> list[PaperForecast]:
        return self._free(self.record.board.blocked)

    def memos(self) -> list[Memo]:
        latest = reversed(self.record.board.memos.values())
        return self._free_memos(memo for memo in latest if memo.has_view)

    def mistakes(self) -> list[Memo]:
        return self._free_memos(self.record.board.mistakes)

    def debates(self) -> list[dict[str, Any]]:
        """Research turns by market, the most recently active first."""
        board = self.record.board
        threads: dict[str, list[dict[str, Any]]] = {}
        for turn in reversed(board.turns):
            if self.is_free(turn["key"]):
                threads.setdefault(turn["key"], []).insert(0, turn)
        return [
            {"title": board.memos[key].forecast.question if key in board.memos else "",
             "market": key, "turns": turns}
            for key, turns in list(threads.items())[:SHOWN_DEBATES]
        ]  # fmt: skip

    def _on_sale(self, key: str) -> bool:
        market = self.record.board.markets[key]
        return market.resolved_at is None and self.sale.price_usd(market.category) is not None

    @cached_property
    def _events_on_sale(self) -> set[str]:
        markets = self.record.board.markets
        return {market.event for key, market in markets.items() if self._on_sale(key)}

    def _free(self, rows: Iterable[Row]) -> list[Row]:
        """Newest first."""
        return [row for row in rows if self.is_free(row.key)][::-1]

    def _free_memos(self, memos: Iterable[Memo]) -> list[Memo]:
        return [memo for memo in memos if self.is_free(memo.forecast.key)][:SHOWN_MEMOS]
