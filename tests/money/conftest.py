import pytest

from support.brokers import KEY
from support.desk import Desk
from support.real_trader import START, RealTrader
from support.venues import FakeVenues


@pytest.fixture
def venues(monkeypatch):
    monkeypatch.setenv("MANIFOLD_API_KEY", KEY)
    monkeypatch.setattr("brierlab_live.real.pearl.CHAIN_WAITS_SECONDS", (0.0,))
    with FakeVenues(now=START) as fake:
        add = fake.add
        # Pearl's limit orders need $1 and the market's minimum. At 0.47 the limit is 0.50, so the
        # default $1 is just two shares, which `trader` makes the minimum.
        fake.add = lambda venue="polymarket", price=None, **fields: add(
            venue, price or (0.47 if venue == "polymarket" else 0.4), **fields
        )
        yield fake


@pytest.fixture
def trader(workspace, venues):
    trader = RealTrader(workspace, venues)
    trader.brokers.least_shares = 2
    return trader


@pytest.fixture
def pearl(workspace, venues, monkeypatch):
    return Desk(workspace, venues, monkeypatch, "pearl")


@pytest.fixture
def brokers(trader):
    return trader.brokers


@pytest.fixture(params=["polymarket", "manifold"])
def venue(request):
    return request.param
