import pytest

from brierlab_live.real import pearl
from support.brokers import KEY
from support.real_trader import START, RealTrader
from support.venues import FakeVenues


@pytest.fixture
def venues(monkeypatch):
    monkeypatch.setenv("MANIFOLD_API_KEY", KEY)
    monkeypatch.setattr(pearl, "CHAIN_WAITS_SECONDS", (0.0,))
    with FakeVenues(now=START) as fake:
        yield fake


@pytest.fixture
def trader(workspace, venues):
    return RealTrader(workspace, venues)


@pytest.fixture
def brokers(trader):
    return trader.brokers


@pytest.fixture(params=["polymarket", "manifold"])
def venue(request):
    return request.param
