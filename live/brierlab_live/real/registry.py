"""The brokers, by the venue that each trades on."""

from brierlab_live.real.broker import Broker
from brierlab_live.real.manifold import ManifoldBroker
from brierlab_live.real.pearl import PearlBroker

BROKERS: dict[str, type[Broker]] = {
    "polymarket": PearlBroker,
    "manifold": ManifoldBroker,
}
