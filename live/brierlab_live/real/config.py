"""``config/real.toml``: the brokers, and the ceilings that no config can raise."""

from typing import Annotated, Any, cast

from pydantic import Field

from brierlab.core.files import read_toml
from brierlab.venues.registry import known_venue
from brierlab.workspace import Workspace
from brierlab_live.real.broker import Broker, ExactSettings, Stop, ceiling
from brierlab_live.real.manifold import ManifoldBroker
from brierlab_live.real.pearl import PearlBroker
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


BROKERS_BY_NAME: dict[str, type[Broker]] = registry(
    PearlBroker,
    ManifoldBroker,
    taken=RealConfig.model_fields,
)
BROKERS = {known_venue(broker.venue): broker for broker in BROKERS_BY_NAME.values()}
_ALL_START_OFF = all(broker.settings_model().why_off() for broker in BROKERS.values())
if len(BROKERS) < len(BROKERS_BY_NAME) or not _ALL_START_OFF:
    raise TypeError("Each broker needs a venue of its own, and settings that leave it off.")


def real_config_model() -> type[RealConfig]:
    return cast("type[RealConfig]", with_tables(RealConfig, *BROKERS.values()))


def open_broker(workspace: Workspace, config: RealConfig, venue: str) -> Broker:
    if venue not in BROKERS:
        raise Stop(f"There is no broker for {venue}.")
    return BROKERS[venue](workspace, config.of(BROKERS[venue]))


def real_config(workspace: Workspace) -> RealConfig:
    """The workspace's own file, read afresh. The bundled copy never stands in for it."""
    path = workspace.root / "config" / "real.toml"
    if not path.is_file():
        raise InputError(f"{path} is missing, so real money is off. Make it with: brierlab init")
    return parse(real_config_model(), read_toml(path), str(path))
