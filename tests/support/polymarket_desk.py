"""The direct Polymarket broker by itself, without the guardrails, at a simulated exchange."""

from dataclasses import replace

from brierlab.journal.real import Intent, Order
from brierlab_live.real.polymarket import PolymarketBroker, PolymarketBrokerSettings
from support.polymarket_exchange import PolymarketExchange

# A simulated asset's id is its market's with one more digit. These give ids of each real shape.
CTF_ID = 3**155
V2_ID = (1 << 248 | 3**80 << 104) // 10 + 1


class Desk:
    def __init__(self, workspace, venues, monkeypatch):
        self.workspace, self.venues, self.intents = workspace, venues, []
        self.exchange = PolymarketExchange(venues, monkeypatch)
        venues.configure(workspace, attempts=1)
        self.broker = self.open()

    def open(self):
        settings = PolymarketBrokerSettings(**self.exchange.settings(self.workspace))
        return PolymarketBroker(self.workspace, settings)

    def intend(self, market, side="yes", **fields) -> Intent:
        """Preview an order, by default $1 of YES up to 0.43, and give its intent."""
        usual = {"stake_usd": float("shares" not in fields), "limit_price": 0.43}
        order = Order(
            venue="polymarket", market_id=market.id, paper_id="paper", genome="", category="",
            event_id=market.event, question=market.question, side=side, paper_price=0.42,
            token_id=market.assets[side == "no"], fee_rate=0.05, volume_usd=None, **usual | fields,
        )  # fmt: skip
        seen = self.broker.preview(order)
        order = replace(
            order, stake_usd=seen.stake_usd, shares=seen.shares, limit_price=seen.limit_price
        )
        intent = Intent(
            id=f"order-{len(self.intents)}", purpose="order", market_id=market.id, order=order,
            max_cost_usd=order.max_cost_usd, before=seen.before, **vars(self.broker.owner),
        )  # fmt: skip
        self.intents.append(intent)
        return intent

    def trade(self, market, **fields):
        return self.broker.send_order(self.intend(market, **fields))
