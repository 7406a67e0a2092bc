"""``config/real.toml``: the brokers, and the ceilings that no config can raise."""

from typing import Annotated, Any, Self, cast

from pydantic import Field, model_validator

from brierlab.core.files import read_toml
from brierlab.journal.real import OfAccount
from brierlab.venues.registry import known_venue
from brierlab.workspace import Workspace
from brierlab_live.real.broker import Broker, ExactSettings, Stop, ceiling
from brierlab_live.real.kalshi import KalshiBroker
from brierlab_live.real.manifold import ManifoldBroker
from brierlab_live.real.pearl import PearlBroker
from brierlab_live.real.polymarket import PolymarketBroker
from brierlab_strategy.errors import InputError
from brierlab_strategy.schema import parse, registry, with_tables


class MechSettings(ExactSettings):
    enabled: bool = False
    chain: str = "gnosis"
    address: str = Field("", pattern=r"^(0x[0-9a-fA-F]{40})?$")
    tool: str = ""
    max_request_usd: Annotated[float, ceiling(0.25)] = 0.02
    max_daily_usd: Annotated[float, ceiling(5)] = 0.5


class RealConfig(ExactSettings):
    """One set of caps covers every venue, with M$1 counted as $1.

    The per-bet, per-event and share caps count stakes; the daily caps count fees too.
    """

    enabled: bool = False
    max_bet_usd: Annotated[float, ceiling(25)] = 1.0
    max_daily_usd: Annotated[float, ceiling(100)] = 5.0
    max_open: Annotated[int, ceiling(50)] = 10
    max_event_usd: Annotated[float, ceiling(50)] = 2.0
    max_bankroll_share: Annotated[float, ceiling(0.1)] = 0.05
    max_volume_share: Annotated[float, ceiling(0.02)] = 0.005
    max_daily_loss_usd: Annotated[float, ceiling(100)] = 5.0
    max_slippage: Annotated[float, ceiling(0.05)] = 0.02
    mech: MechSettings = MechSettings()

    def of(self, broker: type[Broker]) -> Any:
        """The broker's own table, which `real_config_model` adds."""
        return getattr(self, broker.name)

    def brokers_on(self, venue: str) -> list[type[Broker]]:
        return [kind for kind in BROKERS.get(venue, ()) if not self.of(kind).why_off()]

    @model_validator(mode="after")
    def _one_broker_for_each_venue(self) -> Self:
        for venue in BROKERS:
            if len(on := self.brokers_on(venue)) > 1:
                names = " and ".join(f"[{kind.name}]" for kind in on)
                raise ValueError(f"{names} both trade on {venue}; switch one of them off")
        return self


BROKERS_BY_NAME: dict[str, type[Broker]] = registry(
    PearlBroker,
    PolymarketBroker,
    ManifoldBroker,
    KalshiBroker,
    taken=RealConfig.model_fields,
)
# Each venue that has a broker. Of a venue's brokers, one may be on.
BROKERS: dict[str, tuple[type[Broker], ...]] = {
    known_venue(one.venue): tuple(b for b in BROKERS_BY_NAME.values() if b.venue == one.venue)
    for one in BROKERS_BY_NAME.values()
}
if not all(broker.settings_model().why_off() for broker in BROKERS_BY_NAME.values()):
    raise TypeError("Each broker needs settings that leave it off.")


def real_config_model() -> type[RealConfig]:
    return cast("type[RealConfig]", with_tables(RealConfig, *BROKERS_BY_NAME.values()))


def open_broker(workspace: Workspace, config: RealConfig, venue: str) -> Broker:
    if venue not in BROKERS:
        raise Stop(f"There is no broker for {venue}.")
    for kind in config.brokers_on(venue):
        return kind(workspace, config.of(kind))
    why = " and ".join(config.of(kind).why_off() for kind in BROKERS[venue])
    raise Stop(f"The broker for {venue} is off: {why} in config/real.toml.")


def open_account(workspace: Workspace, config: RealConfig, account: OfAccount) -> Broker:
    """The broker of that very account. No other can say what it did, or sell what it holds."""
    broker = open_broker(workspace, config, account.venue)
    if broker.owner != account.owner:
        raise Stop(
            f"It belongs to the account {account.ledger}, but config/real.toml now names "
            f"{broker.owner.ledger}. Switch back to reach it."
        )
    return broker


def real_config(workspace: Workspace) -> RealConfig:
    """The workspace's own file, read afresh. The bundled copy never stands in for it."""
    path = workspace.root / "config" / "real.toml"
    if not path.is_file():
        raise InputError(f"{path} is missing, so real money is off. Make it with: brierlab init")
    return parse(real_config_model(), read_toml(path), str(path))
