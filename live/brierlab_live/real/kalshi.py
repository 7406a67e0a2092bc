"""Kalshi, with the user's own key: limit orders that fill at once or are cancelled."""

import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from pydantic import Field

from brierlab.core.display import usd
from brierlab.journal.real import Activity, Intent, Order, Outcome
from brierlab.venues.kalshi_fees import order_fee
from brierlab.venues.registry import venue_settings
from brierlab.workspace import Workspace
from brierlab_live.real.broker import (
    Broker,
    BrokerReply,
    BrokerSettings,
    Preview,
    Stop,
    TooSmall,
    refused,
    within_limit,
)
from brierlab_live.real.kalshi_account import Account, Fill
from brierlab_live.real.kalshi_api import FUND_THE_SHARD, Answered, Api, Exchange
from brierlab_live.real.kalshi_key import read_key
from brierlab_live.real.kalshi_market import Market, book_side, read_market, yes_price
from brierlab_strategy.records import Resolution

# The statuses with which Kalshi says that it has not placed an order.
REJECTIONS = frozenset({400, 401, 403, 404, 409, 410, 429})
# Its lists trail its matching engine by a moment.
LIST_WAITS_SECONDS: tuple[float, ...] = (0.0, 0.5, 1.0, 2.0)
DEMO_NOTE = "The demo has markets and prices of its own, apart from the real exchange's."


class KalshiBrokerSettings(BrokerSettings):
    enabled: bool = False
    exchange: Exchange = "demo"

    def why_off(self) -> str | None:
        return None if self.enabled else "kalshi.enabled is false"


class _Created(BrokerReply):
    order_id: str = Field(min_length=1)
    fill_count: Decimal = Field(ge=0)
    remaining_count: Decimal


class KalshiBroker(Broker):
    name = venue = "kalshi"
    settings_model = KalshiBrokerSettings

    def __init__(self, workspace: Workspace, settings: KalshiBrokerSettings) -> None:
        super().__init__(workspace, settings)
        self.account, self.practice = settings.exchange, settings.exchange == "demo"
        self._api = Api(venue_settings(workspace), settings.exchange, read_key())
        self._record = Account(self._api)

    def cash_usd(self) -> float:
        return self._record.balance().balance_dollars

    def health(self) -> str:
        self._api.call("GET", "/account/limits")  # The demo's market routes check no signature.
        kind = "practice" if self.practice else "real"
        return f"The key works on {self._api.name}, with {usd(self.cash_usd())} of {kind} money."

    def preview(self, order: Order) -> Preview:
        """By the book of the exchange that the order would go to."""
        held, balance = self._held(order), self._record.balance()
        try:
            market = read_market(self._api, order.market_id)
            seen = _priced(order, market, held)
        except Stop as why:
            raise type(why)(f"{why} {DEMO_NOTE}") if self.practice else why from None
        if order.action == "buy" and (cash := balance.on_shard(market.shard)) < order.max_cost_usd:
            raise Stop(
                "Kalshi keeps cash apart for each shard of its exchange, and this market's "
                f"(number {market.shard}) has {usd(cash)}. {FUND_THE_SHARD}"
            )
        return seen

    def send_order(self, intent: Intent) -> Outcome | None:
        try:
            reply = self._api.call("POST", "/portfolio/events/orders", json=_body(intent))
        except Answered as error:
            if error.status == 409 and error.code in ("order_already_exists", ""):
                return self.find(intent, settled=False)
            if error.status in REJECTIONS:
                return refused(intent, str(error))
            raise
        made = _Created.read(reply, "Kalshi's reply")
        if made.remaining_count:
            return None
        if not made.fill_count:
            return _unmatched(intent, made.order_id)
        # The reply has only rounded averages. The fills have what was paid.
        for _ in _as_lists_catch_up():
            fills = self._record.fills("portfolio", order_id=made.order_id)
            if outcome := _filled(intent, made.order_id, made.fill_count, fills):
                return outcome
        return None

    def find(self, intent: Intent, settled: bool) -> Outcome | None:
        """By the id that the order was sent with. It is never sent again to find out, since Kalshi
        promises to refuse a repeated id only while the first order is open.
        """
        assert intent.order is not None
        name = client_order_id(intent)
        for tier in ("portfolio", "historical"):
            listed = self._record.orders(tier, intent.market_id)
            if ours := [one for one in listed if one.client_order_id == name]:
                break
        else:
            return refused(intent, "Kalshi has no record of it.") if settled else None
        placed = ours[0]
        if len(ours) > 1 or placed.book_side != book_side(intent.order):
            raise Stop("Kalshi shows another order with this one's id, so ours is not certain.")
        if placed.status not in ("executed", "canceled"):
            return None
        if not placed.fill_count_fp:
            return _unmatched(intent, placed.order_id)
        fills = self._record.all_fills(ticker=intent.market_id)
        return _filled(intent, placed.order_id, placed.fill_count_fp, fills)

    def statement(self, since: datetime | None, held: Sequence[Activity]) -> list[Activity]:
        return self._record.statement(since, held)

    def resolutions(self, market_ids: Sequence[str]) -> dict[str, Resolution]:
        return self._api.public.resolutions(market_ids)

    def _held(self, order: Order) -> float:
        """The contracts held of the order's side, once the position allows the order."""
        for _ in _as_lists_catch_up():  # with an order that was sent a moment ago
            position = float(self._record.positions(order.market_id).get(order.market_id, 0))
            held = position if order.side == "yes" else -position
            if held > 0 or (held == 0 and order.action == "buy"):
                return held
        if order.action == "sell":
            raise Stop(f"The account holds no {order.side.upper()} on this market to sell.")
        raise Stop(
            f"The account holds {-held:g} contracts of the other side, which this would sell "
            "instead. Close that position first."
        )


def client_order_id(intent: Intent) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"brierlab {intent.id}"))


def _as_lists_catch_up() -> Iterator[None]:
    for seconds in LIST_WAITS_SECONDS:
        time.sleep(seconds)
        yield


def _priced(order: Order, market: Market, held: float) -> Preview:
    """As many contracts as the stake pays for at the limit, and the book has within it."""
    if market.fee_rate > order.fee_rate + 1e-9:
        raise Stop(f"The fee rate is now {market.fee_rate:g}, not {order.fee_rate:g}.")
    limit, is_sale = market.limit(order), order.action == "sell"
    wanted = min(order.shares, held) if is_sale else order.stake_usd / limit
    if not (shares := market.whole_lots(wanted)):
        raise (TooSmall if is_sale else Stop)(
            f"That is {wanted:.3g} of a contract, and this market's smallest order is "
            f"{market.lot:g}.{'' if is_sale else ' Raise max_bet_usd.'}"
        )
    offers, on_tick = market.offers(order, shares).levels, replace(order, limit_price=limit)
    depth = sum(size for price, size in offers if within_limit(on_tick, price))
    if not offers:
        raise Stop(f"Nobody is {'buying' if is_sale else 'selling'} {order.side.upper()} now.")
    if not (shares := market.whole_lots(depth)):
        price, beyond = offers[-1 if depth else 0].price, "under" if is_sale else "over"
        raise Stop(f"The price is now {price:.4f}, {beyond} the limit of {limit:g}.")
    taken = market.offers(order, shares)
    assert taken.price is not None
    return Preview(
        stake_usd=0.0 if is_sale else round(shares * limit, 6), limit_price=limit,
        price=taken.price, shares=shares, least_shares=market.lot,
        fee_usd=order_fee(taken.levels, market.fee_rate, sale=is_sale),
    )  # fmt: skip


def _body(intent: Intent) -> dict[str, Any]:
    order = intent.order
    assert order is not None
    return {
        "ticker": order.market_id,
        "client_order_id": client_order_id(intent),
        "side": book_side(order),
        "count": f"{order.shares:.2f}",
        "price": f"{yes_price(order, order.limit_price):.4f}",
        "time_in_force": "immediate_or_cancel",
        "self_trade_prevention_type": "taker_at_cross",
        # Without it, selling more than is held would buy the other side.
        "reduce_only": order.action == "sell",
    }


def _unmatched(intent: Intent, order_id: str) -> Outcome:
    reason = "Nothing was on offer within the limit, so Kalshi cancelled it."
    return Outcome(id=intent.id, filled=False, reference=order_id, reason=reason)


def _filled(intent: Intent, order_id: str, count: Decimal, fills: list[Fill]) -> Outcome | None:
    """None until all of the order's fills are listed."""
    assert intent.order is not None
    fills = [fill for fill in fills if fill.order_id == order_id]
    if sum(fill.count_fp for fill in fills) != count:
        return None
    cost, is_sale = sum(fill.cost for fill in fills), intent.order.action == "sell"
    return Outcome(
        id=intent.id, filled=True, shares=float(count), reference=order_id,
        cost_usd=0.0 if is_sale else float(cost),
        proceeds_usd=float(count - cost) if is_sale else 0.0,
    )  # fmt: skip
