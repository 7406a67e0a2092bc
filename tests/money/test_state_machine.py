"""Random days of trouble, with purchases, sales and kills, judged by the brokers' own records."""

import random
import subprocess
from collections import defaultdict
from functools import partial

import pytest

from brierlab.core.http import Http, Outage
from brierlab.core.log import Journal
from brierlab.gates.halt import is_halted
from brierlab_live.real.halt import halt, resume
from support.brokers import FAULTS
from support.killer import Killed

CAPS = {"max_bet_usd": 3.0, "max_daily_usd": 10.0, "max_open": 5, "max_event_usd": 4.5}
STEPS = ["order"] * 6 + ["account", "history", "preview", "top-up", "return", "sweep", "redeem"]


class Saboteur:
    """Dies before the n-th request, script or write, or halfway through one; and fakes timeouts."""

    def __init__(self, monkeypatch):
        self.fuse, self.brokers = None, None
        self._wire(monkeypatch, Journal, "extend")
        self._wire(monkeypatch, Journal, "write_head")
        self._wire(monkeypatch, Http, "_send", timeout=Outage("timed out"))
        self._wire(monkeypatch, subprocess, "run", timeout=subprocess.TimeoutExpired("pearl", 1))

    def _wire(self, monkeypatch, owner, name, timeout=None):
        original = getattr(owner, name)

        def call(*arguments, **options):
            self._burn()
            slow = [step for step, fault in self.brokers.faults.items() if fault == "timeout"]
            result = original(*arguments, **options)
            if timeout and any(step not in self.brokers.faults for step in slow):
                raise timeout
            return result

        def guarded(*arguments, **options):
            return (call if self.brokers else original)(*arguments, **options)

        monkeypatch.setattr(owner, name, guarded)

    def _burn(self):
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                self.fuse = None
                raise Killed

    def run(self, trader, action, fuse=None) -> bool:
        """Whether the action was killed."""
        self.fuse, self.brokers = fuse, trader.brokers
        try:
            action()
        except Killed:
            return True
        finally:
            self.fuse = self.brokers = None
        return False


def check_caps(trader, sold_on_paper):
    brokers, markets = trader.brokers, trader.venues.markets
    sent = [o["market_id"] for o in brokers.sent if not (o.get("nets") or o.get("side") == "sell")]
    assert len(sent) == len(set(sent))
    days, events = defaultdict(float), defaultdict(float)
    bought = [fill for fill in brokers.fills if fill.shares > 0]
    sold = defaultdict(float)
    for fill in brokers.fills:
        sold[fill.market_id] += max(-fill.shares, 0)
    for fill in bought:  # however many tries a sale took
        assert sold[fill.market_id] <= fill.shares * sold_on_paper.get(fill.market_id, 0) + 1e-5
    kept = {fill.market_id: fill.shares - sold.get(fill.market_id, 0) for fill in bought}
    held = [f for f in bought if kept[f.market_id] >= 0.01 and not markets[f.market_id].resolved]
    for fill in bought:
        assert fill.stake <= CAPS["max_bet_usd"] + 1e-9
        days[fill.at.date()] += fill.stake + fill.fee
    for fill in held:
        events[fill.venue, markets[fill.market_id].event] += (
            fill.stake * kept[fill.market_id] / fill.shares
        )
    assert max(days.values(), default=0) <= CAPS["max_daily_usd"] + 1e-6
    assert max(events.values(), default=0) <= CAPS["max_event_usd"] + 1e-6
    assert len(held) <= CAPS["max_open"]
    record = trader.record()
    assert len(record["unknown"]) <= 1
    assert {o["market_id"] for o in brokers.sent} <= {o["market_id"] for o in record["orders"]}


def check_books_agree(trader):
    """Once the trouble is over, the journal has exactly the brokers' fills."""
    trader.brokers.faults.clear()
    trader.brokers.hooks.clear()
    resume(workspace=trader.workspace)
    trader.wait(minutes=15)
    trader.settle()
    resume(workspace=trader.workspace)
    trader.settle()
    record = trader.record()
    ours = [
        (o["market_id"], o["action"] == "buy", o["shares"], o["cost_usd"] - o["proceeds_usd"])
        for o in record["orders"]
        if o["shares"]
    ]
    theirs = [
        pytest.approx((f.market_id, f.shares > 0, abs(f.shares), f.stake + f.fee), abs=1e-5)
        for f in trader.brokers.fills
    ]
    assert not record["unknown"] and ours == theirs
    assert trader.brokers.deposit_usd == 0 and not any(trader.brokers.deposit.values())
    trader.workspace.journal("real").verify()


def stir(rng, trader, market):
    """Arrange trouble for the next order."""
    brokers, step = trader.brokers, rng.choice(STEPS)
    if rng.random() < 0.5:
        brokers.faults[step] = rng.choice(list(FAULTS))
    if rng.random() < 0.2:
        moved = round(market.price + rng.choice([-0.02, 0.01, 0.06]), 2)
        brokers.hooks[rng.choice(["preview", "top-up"])] = lambda: trader.venues.move(market, moved)
    elif rng.random() < 0.08:
        brokers.hooks[rng.choice(STEPS)] = lambda: halt(workspace=trader.workspace)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_no_order_is_doubled_no_cap_passed_and_no_fill_lost(trader, monkeypatch, seed):
    rng, killer, brokers = random.Random(seed), Saboteur(monkeypatch), trader.brokers
    trader.configure(**CAPS, max_daily_loss_usd=8)
    bets, sold_on_paper = {}, {}
    for _ in range(45):
        venue, event = rng.choice(["polymarket", "manifold"]), str(rng.randrange(4))
        market = trader.venues.add(venue, rng.randrange(12, 80) / 100, event=event)
        # Under so large an event cap, no run of bad luck benches the category.
        bet = trader.paper(market, rng.choice(["yes", "no"]), max_event_usd=1e6)
        send, bets[market.id] = partial(trader.send, bet), bet
        unsold = [trader.venues.markets[f.market_id] for f in brokers.fills if f.market_id in bets]
        if (unsold := [one for one in unsold if not one.resolved]) and rng.random() < 0.4:
            market, fraction = rng.choice(unsold), rng.choice([0.8, 1.0])
            sold_on_paper[market.id] = fraction
            send = partial(trader.sell, trader.paper_sale(bets.pop(market.id), fraction=fraction))
        stir(rng, trader, market)
        halted, sent = is_halted(trader.workspace), len(brokers.sent)
        for _ in range(rng.choice([1, 1, 2])):
            killer.run(trader, send, rng.choice([None, rng.randrange(30)]))
        assert not halted or len(brokers.sent) == sent
        trader.wait(minutes=rng.choice([1, 20, 20, 20, 60, 500]))
        check_caps(trader, sold_on_paper)
        for fill in brokers.fills:
            if not (held := trader.venues.markets[fill.market_id]).resolved and rng.random() < 0.12:
                trader.resolve(held, rng.choice([0.0, 0.5, 1.0]))
        if rng.random() < 0.7:
            resume(workspace=trader.workspace)
        killer.run(trader, trader.settle, rng.choice([None, None, rng.randrange(10)]))
    check_books_agree(trader)
    assert len(brokers.fills) >= 8 and trader.record()["refusals"]
    assert any(fill.shares < 0 for fill in brokers.fills)
