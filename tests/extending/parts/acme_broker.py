"""An example broker, for the example venue. Its orders fill whole at the ask, or not at all."""

from brierlab.journal.real import Intent, Order, Outcome
from brierlab.venues.registry import charged_fee, venue_settings
from brierlab.workspace import Workspace
from brierlab_live.real.broker import Broker, BrokerReply, BrokerSettings, Preview, limit_on_tick


class AcmeBrokerSettings(BrokerSettings):
    enabled: bool = False

    def why_off(self) -> str | None:
        return None if self.enabled else "acme.enabled is false"


class _Fill(BrokerReply):
    price: float
    stake: float
    fee: float


class AcmeBroker(Broker):
    name = venue = "acme"
    settings_model = AcmeBrokerSettings

    def __init__(self, workspace: Workspace, settings: AcmeBrokerSettings) -> None:
        super().__init__(workspace, settings)
        self._http = venue_settings(workspace).service("acme")

    def cash_usd(self) -> float:
        return float(self._http.get("/cash"))

    def preview(self, order: Order) -> Preview:
        price, stake = float(self._http.get("/ask")), order.stake_usd
        fee_usd = charged_fee(self.venue, stake / price, price, order.fee_rate)
        return Preview(
            stake_usd=stake,
            price=price,
            shares=stake / price,
            fee_usd=fee_usd,
            limit_price=limit_on_tick(order, 0.01),
        )

    def send_order(self, intent: Intent) -> Outcome | None:
        assert intent.order is not None
        body = {"id": intent.id, "market": intent.market_id, "stake": intent.order.stake_usd}
        self._http.request("POST", "/orders", json=body)
        return self.find(intent, settled=False)

    def find(self, intent: Intent, settled: bool) -> Outcome | None:
        found = self._http.get("/orders").get(intent.id)
        if found is None:
            return Outcome(id=intent.id, filled=False) if settled else None
        fill = _Fill.read(found, "Acme's order")
        shares = fill.stake / fill.price
        return Outcome(id=intent.id, filled=True, cost_usd=fill.stake + fill.fee, shares=shares)
