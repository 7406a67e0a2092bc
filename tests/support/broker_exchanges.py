"""The stand-ins for Pearl and Manifold, as the contract suite's `Exchange`."""

from brierlab_live.real import pearl
from support.brokers import KEY, RPC_URL, TOKEN, USER, FakeBrokers
from support.contract import Received


class _StandIn:
    def __init__(self, venues, monkeypatch):
        monkeypatch.setenv("MANIFOLD_API_KEY", KEY)
        monkeypatch.setattr(pearl, "CHAIN_WAITS_SECONDS", (0.0,))
        self.venues, self.brokers = venues, FakeBrokers(venues)

    @property
    def received(self):
        orders = []
        for sent in self.brokers.sent:
            orders.append(Received(sent["market_id"], *self._terms(sent)))
            if fill := sent.get("fill"):
                orders[-1].shares, orders[-1].cash = abs(fill.shares), -fill.stake - fill.fee
        return orders

    def fail_next_order(self, fault):
        self.brokers.faults["order"] = fault


class PearlExchange(_StandIn):
    venue, fee_rate, secrets = "polymarket", 0.05, (TOKEN, RPC_URL)

    def settings(self, workspace):
        return {"folder": str(self.brokers.install_pearl(workspace))}

    def cash(self):
        return self.brokers.safe_usd + self.brokers.deposit_usd

    def held(self, market, side):
        token = market.assets[side == "no"]
        return self.brokers.safe[token] + self.brokers.deposit[token]

    def set_rules(self, market, tick, least_shares):
        self.brokers.tick, self.brokers.least_shares = tick, least_shares
        return tick, least_shares

    def pay_out(self, market):
        """Nothing: Pearl must redeem."""

    def buy_by_hand(self, market, shares):
        token, ask = market.assets[0], market.touch()[1]
        self.brokers.safe[token] += shares
        self.brokers.paid[token] = ask
        self.brokers.safe_usd -= shares * ask
        self.brokers.index()

    def sell_by_hand(self, market, shares):
        self.brokers.safe[market.assets[0]] -= shares
        self.brokers.safe_usd += shares * market.touch()[0]
        self.brokers.index()

    def _terms(self, sent):
        side = "yes" if sent["token-id"].endswith("1") else "no"
        return (
            sent.get("side", sent["action"]),
            side,
            float(sent["price"]) if "price" in sent else None,
        )


class ManifoldExchange(_StandIn):
    venue, fee_rate, secrets = "manifold", 0.0, (KEY,)

    def settings(self, workspace):
        return {"enabled": True}

    def cash(self):
        return self.brokers.mana

    def held(self, market, side):
        return self.brokers.on_manifold(market, side)

    def set_rules(self, market, tick, least_shares):
        """Every market has whole points, and a minimum in mana."""
        return 0.01, 0.0

    def pay_out(self, market):
        yes, no = (self.held(market, side) for side in ("yes", "no"))
        self.brokers.mana += yes * market.payout + no * (1 - market.payout)

    def buy_by_hand(self, market, shares):
        body = {"contractId": market.id, "outcome": "YES", "limitProb": 0.99}
        self.brokers.bet_on_pool(body | {"amount": shares * market.price})
        self.brokers.bets[-1]["isApi"] = False

    def sell_by_hand(self, market, shares):
        row = {"id": f"bet{len(self.brokers.bets)}", "userId": USER, "contractId": market.id}
        row |= {"outcome": "YES", "shares": -shares, "amount": -shares * market.price}
        at = int(self.venues.now.timestamp() * 1000)
        self.brokers.bets.append(row | {"isApi": False, "createdTime": at})
        self.brokers.mana += shares * market.price

    def _terms(self, sent):
        yes = (sent["outcome"] == "YES") != sent["nets"]
        limit = sent.get("limitProb")
        limit = limit if yes or limit is None else round(1 - limit, 6)
        return "sell" if sent["nets"] else "buy", "yes" if yes else "no", limit
