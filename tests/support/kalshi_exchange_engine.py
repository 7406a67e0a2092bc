"""One simulated Kalshi account and its matching engine, by the published rules.

They are those of docs.kalshi.com/getting_started: order_errors, fee_rounding, market_settlement,
fixed_point_migration and exchange_sharding. It imports nothing from brierlab.
"""

import re
import uuid
from collections import defaultdict
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from support.venue_kalshi import market_row
from support.venue_market import iso

ZERO, ONE, CENT = Decimal(0), Decimal(1), Decimal("0.01")
DIRECT = Decimal("0.0001")  # what a direct member's balance is kept to; a broker's client's, a cent
TIMES_IN_FORCE = ("fill_or_kill", "immediate_or_cancel", "good_till_canceled")


class Rejected(Exception):
    def __init__(self, status, code, details=""):
        self.status, self.code, self.details = status, code, details


def exact(number) -> Decimal:
    return Decimal(str(number))


class Fees:
    """One order's, since what rounding overcharges is carried from fill to fill and given back."""

    def __init__(self, rate, precision=DIRECT):
        self.rate, self.precision, self.carried = exact(rate), precision, ZERO

    def on(self, count: Decimal, price: Decimal, revenue: Decimal) -> Decimal:
        trade = (self.rate * count * price * (1 - price)).quantize(Decimal("1e-6"), ROUND_CEILING)
        rounding = revenue - trade - (revenue - trade).quantize(self.precision, ROUND_FLOOR)
        self.carried += rounding
        rebate = min(self.carried, trade + rounding).quantize(self.precision, ROUND_FLOOR)
        self.carried -= rebate
        return trade + rounding - rebate


class Account:
    """``positions`` are signed: NO is negative. ``balances`` are by shard."""

    def __init__(self, clock, cash=1000):
        self.clock, self.precision = clock, DIRECT
        self.balances = {0: exact(cash)}
        self.positions: dict[str, Decimal] = defaultdict(Decimal)
        self.exposure: dict[str, Decimal] = defaultdict(Decimal)
        self.orders, self.fills, self.settlements = [], [], []
        self.whole_contracts: set[str] = set()
        # Kalshi promises to refuse a repeated id only while the first order is open.
        self.remembers_ids = True

    def place(self, market, body: dict, most: Decimal | None = None) -> dict:
        """Match an order against the market's book, which is left as it was. ``most`` thins it."""
        count, limit = self._validated(market, body)
        sign, held = (1 if body["side"] == "bid" else -1), self.positions[market.id]
        if body.get("reduce_only"):
            count = min(count, max(-sign * held, ZERO))
        rate, shard = 0.07 if market.fee_rate is None else market.fee_rate, _shard(market)
        if shard not in self.balances:
            raise Rejected(404, "insufficient_shard_balance")
        opening, own = count - min(count, max(-sign * held, ZERO)), _own(sign, limit)
        if opening * (own + exact(rate) * own * (1 - own)) > self.balances[shard]:
            raise Rejected(400, "insufficient_balance")
        matched = _matched(market, sign, limit, count if most is None else min(count, most))
        filled = sum((size for _, size in matched), ZERO)
        if body["time_in_force"] == "fill_or_kill" and filled < count:
            raise Rejected(409, "fill_or_kill_insufficient_resting_volume")
        order_id, fees = self._id("order", self.orders), Fees(rate, self.precision)
        paid = sum((self._fill(market, order_id, sign, *one, fees) for one in matched), ZERO)
        rests = body["time_in_force"] == "good_till_canceled"
        left = count - filled if rests else ZERO
        cost = sum((_own(sign, price) * size for price, size in matched), ZERO)
        self.orders.append({
            **self._terms(market, sign, limit), "order_id": order_id, "user_id": "simulated",
            "client_order_id": body.get("client_order_id", ""), "type": "limit",
            "status": "resting" if left else "executed" if filled == count > 0 else "canceled",
            "initial_count_fp": f"{count:.2f}", "fill_count_fp": f"{filled:.2f}",
            "remaining_count_fp": f"{left:.2f}", "taker_fill_cost_dollars": f"{cost:.6f}",
            "taker_fees_dollars": f"{paid:.6f}", "maker_fill_cost_dollars": "0.000000",
            "maker_fees_dollars": "0.000000",
        })  # fmt: skip
        reply = {
            "order_id": order_id, "client_order_id": body.get("client_order_id", ""),
            "fill_count": f"{filled:.2f}", "remaining_count": f"{left:.2f}",
            "ts_ms": round(self.clock().timestamp() * 1000),
        }  # fmt: skip
        if filled:
            reply["average_fill_price"] = f"{_own(sign, cost / filled):.4f}"
            reply["average_fee_paid"] = f"{paid / filled:.4f}"
        return reply

    def settle(self, market):
        """Pay out the net position, in whole cents."""
        held, cost = self.positions.pop(market.id, ZERO), self.exposure.pop(market.id, ZERO)
        if not held:
            return
        paid = (abs(held) * _own(held, exact(market.payout))).quantize(CENT, ROUND_FLOOR)
        self.balances[_shard(market)] += paid
        fees = sum(Decimal(f["fee_cost"]) for f in self.fills if f["ticker"] == market.id)
        self.settlements.append({
            "ticker": market.id, "event_ticker": market.event, "exchange_index": _shard(market),
            "market_result": market_row(market)["result"], "value": round(market.payout * 100),
            "yes_count_fp": f"{max(held, ZERO):.2f}", "no_count_fp": f"{max(-held, ZERO):.2f}",
            "yes_total_cost_dollars": f"{cost * (held > 0):.6f}",
            "no_total_cost_dollars": f"{cost * (held < 0):.6f}",
            "revenue": int(paid * 100), "fee_cost": f"{fees:.6f}",
            "settled_time": iso(market.closed_at),
        })  # fmt: skip

    def _validated(self, market, body: dict) -> tuple[Decimal, Decimal]:
        count, price, name = body.get("count"), body.get("price"), body.get("client_order_id")
        rules = {
            "side": body.get("side") in ("bid", "ask"),
            "count": isinstance(count, str) and re.fullmatch(r"\d+(\.\d\d?)?", count),
            "price": isinstance(price, str) and re.fullmatch(r"\d\.\d{2,4}", price),
            "time_in_force": body.get("time_in_force") in TIMES_IN_FORCE,
            "self_trade_prevention_type": body.get("self_trade_prevention_type")
            in ("taker_at_cross", "maker"),
            "reduce_only can only be used with IoC orders": not body.get("reduce_only")
            or body.get("time_in_force") == "immediate_or_cancel",
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise Rejected(400, "invalid_order", broken[0])
        if name is not None and not re.fullmatch(r"[A-Za-z0-9_:+=/-]{1,64}", name):
            raise Rejected(400, "invalid_parameters")
        if market is None:
            raise Rejected(404, "market_not_found")
        row, count, price = market_row(market), Decimal(count), Decimal(price)
        if row["status"] != "active":
            raise Rejected(409, "market_inactive")
        bands = [[Decimal(b[k]) for k in ("start", "end", "step")] for b in row["price_ranges"]]
        on_grid = any(low <= price <= high and not (price - low) % by for low, high, by in bands)
        if not (on_grid and 0 < price < 1):
            raise Rejected(400, "invalid_price")
        if not count or (market.id in self.whole_contracts and count % 1):
            raise Rejected(400, "invalid_order_size")
        taken = (o for o in self.orders if self.remembers_ids or o["status"] == "resting")
        if name and any(order["client_order_id"] == name for order in taken):
            raise Rejected(409, "order_already_exists")
        return count, price

    def _fill(self, market, order_id, sign, price, count, fees: Fees) -> Decimal:
        """A contract that meets one of the other side pairs off with it, and the pair pays $1."""
        held = self.positions[market.id]
        paired = min(count, max(-sign * held, ZERO))
        revenue = paired - count * _own(sign, price)
        fee = fees.on(count, price, revenue)
        self.balances[_shard(market)] += revenue - fee
        self.exposure[market.id] *= 1 - paired / abs(held) if paired else ONE
        self.exposure[market.id] += (count - paired) * _own(sign, price)
        self.positions[market.id] += sign * count
        fill_id = self._id("fill", self.fills)
        self.fills.append({
            **self._terms(market, sign, price), "fill_id": fill_id, "trade_id": fill_id,
            "order_id": order_id, "market_ticker": market.id, "count_fp": f"{count:.2f}",
            "is_taker": True, "fee_cost": f"{fee:.6f}", "ts": int(self.clock().timestamp()),
        })  # fmt: skip
        return fee

    def _terms(self, market, sign, price) -> dict:
        return {
            "ticker": market.id, "exchange_index": _shard(market), "subaccount_number": 0,
            "book_side": "bid" if sign > 0 else "ask", "outcome_side": "yes" if sign > 0 else "no",
            "yes_price_dollars": f"{price:.4f}", "no_price_dollars": f"{1 - price:.4f}",
            "created_time": iso(self.clock()),
        }  # fmt: skip

    @staticmethod
    def _id(kind: str, earlier: list) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"simulated {kind} {len(earlier)}"))


def _matched(market, sign, limit: Decimal, wanted: Decimal) -> list[tuple[Decimal, Decimal]]:
    matched = []
    for price, size in market.book()[sign > 0]:
        if wanted and sign * (limit - exact(price)) >= 0:
            matched.append((exact(price), min(wanted, exact(size))))
            wanted -= matched[-1][1]
    return matched


def _own(sign, yes_price: Decimal) -> Decimal:
    """The price of YES, or of NO if the sign is negative."""
    return yes_price if sign > 0 else 1 - yes_price


def _shard(market) -> int:
    return market.raw.get("exchange_index", 0)
