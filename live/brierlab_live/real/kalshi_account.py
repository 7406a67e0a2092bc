"""What Kalshi holds on an account: its cash, orders, fills, positions and settlements.

Kalshi moves old orders and fills to an archive. The live list is always read first, so that a row
which moves meanwhile is seen twice rather than never.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import AwareDatetime, Field

from brierlab.journal.real import Activity
from brierlab_live.real.broker import BrokerReply
from brierlab_live.real.kalshi_api import Api
from brierlab_live.real.kalshi_market import BookSide

Tier = Literal["portfolio", "historical"]
ZERO = Decimal(0)


class _Shard(BrokerReply):
    exchange_index: int
    balance: float


class Balance(BrokerReply):
    balance_dollars: float
    balance_breakdown: list[_Shard] | None = None

    def on_shard(self, index: int) -> float:
        if not self.balance_breakdown:
            return self.balance_dollars
        return sum(one.balance for one in self.balance_breakdown if one.exchange_index == index)


class Placed(BrokerReply):
    order_id: str = Field(min_length=1)
    client_order_id: str | None = None
    book_side: BookSide
    status: str
    fill_count_fp: Decimal = Field(ge=0)


class Fill(BrokerReply):
    fill_id: str
    order_id: str = Field(min_length=1)
    ticker: str
    book_side: BookSide
    count_fp: Decimal = Field(gt=0)
    yes_price_dollars: Decimal = Field(ge=0, le=1)
    fee_cost: Decimal
    created_time: AwareDatetime

    @property
    def change(self) -> Decimal:
        """In the position, which counts NO as negative."""
        return self.count_fp if self.book_side == "bid" else -self.count_fp

    @property
    def cost(self) -> Decimal:
        """With the fee, if it opened a position. If it closed one, it paid $1 each less this."""
        price = self.yes_price_dollars if self.book_side == "bid" else 1 - self.yes_price_dollars
        return self.count_fp * price + self.fee_cost


class _Position(BrokerReply):
    ticker: str
    position_fp: Decimal


class _Settlement(BrokerReply):
    ticker: str
    yes_count_fp: Decimal
    no_count_fp: Decimal
    revenue: int  # cents
    settled_time: AwareDatetime

    @property
    def position(self) -> Decimal:
        return self.yes_count_fp - self.no_count_fp


class _Cutoff(BrokerReply):
    trades_created_ts: AwareDatetime


class Account:
    def __init__(self, api: Api) -> None:
        self._api = api

    def balance(self) -> Balance:
        return Balance.read(self._api.call("GET", "/portfolio/balance"), "Kalshi's balance")

    def orders(self, tier: Tier, ticker: str) -> list[Placed]:
        return self._list(Placed, f"/{tier}/orders", "orders", "order_id", ticker=ticker)

    def fills(self, tier: Tier, **filters: Any) -> list[Fill]:
        return self._list(Fill, f"/{tier}/fills", "fills", "fill_id", **filters)

    def all_fills(self, **filters: Any) -> list[Fill]:
        both = (*self.fills("portfolio", **filters), *self.fills("historical", **filters))
        return list({fill.fill_id: fill for fill in both}.values())

    def positions(self, ticker: str | None = None) -> dict[str, Decimal]:
        """Those that have not settled. NO is negative."""
        filters = {"ticker": ticker, "count_filter": "position"}
        rows = self._list(
            _Position, "/portfolio/positions", "market_positions", "ticker", **filters
        )
        return {row.ticker: row.position_fp for row in rows if row.position_fp}

    def statement(self, since: datetime | None, held: Sequence[Activity]) -> list[Activity]:
        after = int(since.timestamp()) - 1 if since else None
        recent, positions = self._fills_since(after), self.positions()
        settlements = self._settlements(min_ts=after)
        wanted = defaultdict(set)
        for one in held:
            wanted[one.market_id].add(one.reference)
        lines: list[Activity] = []
        for ticker in sorted({*recent, *wanted, *(() if since else positions)}):
            if since and ticker in wanted and ticker not in {*positions, *settlements}:
                settlements |= self._settlements(ticker=ticker)
            ended, position = settlements.get(ticker), positions.get(ticker, ZERO)
            final = ended.position if ended else position
            fills = recent.get(ticker, [])
            # A fill does not say whether it bought or sold: only the position before it does.
            if _net(fills) != final or wanted[ticker] - {fill.order_id for fill in fills}:
                fills = self.all_fills(ticker=ticker)
            lines += _orders(fills, still_open=bool(position) and not ended)
            # A settlement can be late, or old enough to have left the list.
            if not ended and _net(fills) != position and not self._is_over(ticker):
                lines.append(_unexplained(ticker, _net(fills), position))
        return lines + [_paid(one) for one in settlements.values()]

    def _fills_since(self, after: int | None) -> dict[str, list[Fill]]:
        """By market. With no start, the archive is left to the markets that turn out to need it."""
        cutoff = _Cutoff.read(self._api.public.http.get("/historical/cutoff"), "Kalshi's cutoff")
        if after is not None and after < cutoff.trades_created_ts.timestamp():
            fills = self.all_fills(min_ts=after)
        else:
            fills = self.fills("portfolio", min_ts=after)
        by_market = defaultdict(list)
        for fill in fills:
            by_market[fill.ticker].append(fill)
        return by_market

    def _settlements(self, **filters: Any) -> dict[str, _Settlement]:
        rows = self._list(_Settlement, "/portfolio/settlements", "settlements", "ticker", **filters)
        return {row.ticker: row for row in rows}

    def _is_over(self, ticker: str) -> bool:
        result = self._api.public.resolutions([ticker]).get(ticker)
        return result is not None and result.status != "pending"

    def _list[T: BrokerReply](
        self, kind: type[T], path: str, key: str, id_field: str, **filters: Any
    ) -> list[T]:
        rows = self._api.rows(path, key, id_field, **filters)
        return [kind.read(row, f"Kalshi's {path}") for row in rows]


def _net(fills: Iterable[Fill]) -> Decimal:
    return sum((fill.change for fill in fills), ZERO)


def _orders(fills: Sequence[Fill], still_open: bool) -> Iterator[Activity]:
    """One market's fills, from a time when nothing was held, as a line for each order.

    An order that sold one side and went on to buy the other has a line for each.
    """
    parts: dict[tuple[str, bool], list[tuple[Fill, Decimal]]] = defaultdict(list)
    position, building = ZERO, set[str]()
    # Kalshi lists the newest first, and that is all that orders fills of the same instant.
    newest_first = sorted(fills, key=lambda fill: fill.created_time, reverse=True)
    for fill in reversed(newest_first):
        sold = min(fill.count_fp, abs(position)) if position * fill.change < 0 else ZERO
        if sold:
            parts[fill.order_id, True].append((fill, sold))
        if sold == abs(position):
            building.clear()
        if sold < fill.count_fp:
            parts[fill.order_id, False].append((fill, fill.count_fp - sold))
            building.add(fill.order_id)
        position += fill.change
    for (order_id, is_sale), pieces in parts.items():
        count = sum(size for _, size in pieces)
        cost = sum(fill.cost * size / fill.count_fp for fill, size in pieces)
        last, is_rest = pieces[-1][0], not is_sale and (order_id, True) in parts
        yield Activity(
            venue="kalshi", market_id=last.ticker, at=last.created_time,
            reference=f"{order_id}:rest" if is_rest else order_id,
            shares=float(-count if is_sale else count),
            cost_usd=0.0 if is_sale else round(float(cost), 6),
            proceeds_usd=round(float(count - cost), 6) if is_sale else 0.0,
            open=still_open and not is_sale and order_id in building,
        )  # fmt: skip


def _unexplained(ticker: str, by_fills: Decimal, position: Decimal) -> Activity:
    """Contracts that came or went without a fill, as by a transfer between subaccounts."""
    gained = abs(position) - abs(by_fills) if position * by_fills >= 0 else -abs(by_fills)
    return Activity(
        venue="kalshi", market_id=ticker, reference=f"position:{ticker}", shares=float(gained),
        open=gained > 0,
    )  # fmt: skip


def _paid(one: _Settlement) -> Activity:
    return Activity(
        venue="kalshi", market_id=one.ticker, reference=f"settlement:{one.ticker}",
        at=one.settled_time, shares=float(abs(one.position)), proceeds_usd=one.revenue / 100,
        settlement=True,
    )  # fmt: skip
