"""A `RealTrader` with just one broker on, facing that broker's simulated exchange."""

import pkgutil

import pytest

from brierlab_live.real.doctor import doctor
from brierlab_live.real.reconcile import reconcile
from support.contract import EXCHANGES
from support.real_trader import RealTrader, write_record

# $5 is enough for every venue's smallest purchase and sale.
CAPS = {"max_bet_usd": 5.0, "max_event_usd": 20.0, "max_daily_usd": 100.0, "max_open": 50}
CAPS |= {"max_daily_loss_usd": 100.0}
EXTRAS = {"kalshi": "cryptography", "polymarket": "polymarket"}


class Desk(RealTrader):
    def __init__(self, workspace, venues, monkeypatch, broker):
        if broker in EXTRAS:
            pytest.importorskip(EXTRAS[broker])
        self.tables = {}
        super().__init__(workspace, venues)
        self.use(broker, pkgutil.resolve_name(EXCHANGES[broker])(venues, monkeypatch))
        if self.exchange.venue == "kalshi":
            write_record(self.live, [1.0] * 12, name="kalshi", venue="kalshi", genome=self.genome)

    def use(self, broker, exchange):
        self.broker, self.exchange = broker, exchange
        self.tables = {broker: exchange.settings(self.workspace)}
        self.configure()

    def configure(self, **settings):
        self.write("config/real.toml", {"enabled": True, **CAPS, **self.tables, **settings})

    def market(self, price=0.4, **fields):
        return self.venues.add(self.exchange.venue, price, **fields)

    def paper(self, market, side="yes", **fields):
        # Under so large an event cap, no number of open bets locks the category again.
        usual = {"fee_rate": self.exchange.fee_rate, "max_event_usd": 1e6}
        return super().paper(market, side, **(usual | fields))

    def bought(self, market, side="yes", **fields):
        said = self.send(bet := self.paper(market, side, **fields))
        assert "bought" in said, said
        return bet

    def end(self, market, payout) -> str:
        self.resolve(market, payout)
        self.exchange.pay_out(market)
        return self.settle()

    def recover(self) -> str:
        """The first tick after whatever was sent has had time to settle."""
        self.wait(minutes=15)
        return self.settle()

    def doctor(self):
        return doctor(clock=self.venues.clock, workspace=self.workspace)

    def reconcile(self, *arguments, **options):
        return reconcile(*arguments, **options, clock=self.venues.clock, workspace=self.workspace)

    def totals(self) -> dict:
        return self.record()["venues"][self.exchange.venue]

    def assert_true_record(self):
        """The journal has just the exchange's fills, and the audit finds nothing amiss."""
        record = self.record()
        ours = [
            (row["market_id"], row["action"], row["side"], row["shares"],
             row["proceeds_usd"] - row["cost_usd"])
            for row in record["orders"]
            if row["shares"]
        ]  # fmt: skip
        theirs = [
            pytest.approx((one.market_id, one.action, one.side, one.shares, one.cash), abs=2e-5)
            for one in self.exchange.received
            if one.shares
        ]
        assert not record["unknown"] and ours == theirs
        assert not self.reconcile().lines and not self.record()["blocked"]
