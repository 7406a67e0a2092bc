"""``config/real.toml``, and the ceilings that no config can raise."""

from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field

from brierlab.core.files import read_toml
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.schema import Model, parse


def ceiling(most: float) -> AfterValidator:
    def check(value: Any) -> Any:
        if value < 0:
            raise ValueError("cannot be negative")
        if value > most:
            raise ValueError(f"above the hard ceiling of {most:g}; lower it")
        return value

    return AfterValidator(check)


class _Exact(Model):
    """No coercion, so that ``enabled = "no"`` or ``max_open = true`` is an error."""

    model_config = ConfigDict(strict=True)


class PearlSettings(_Exact):
    folder: str = ""


class ManifoldSettings(_Exact):
    enabled: bool = False
    max_comments_per_day: Annotated[int, ceiling(50)] = 0


class MechSettings(_Exact):
    enabled: bool = False
    chain: str = "gnosis"
    address: str = Field("", pattern=r"^(0x[0-9a-fA-F]{40})?$")
    tool: str = ""
    max_request_usd: Annotated[float, ceiling(0.25)] = 0.02
    max_daily_usd: Annotated[float, ceiling(5)] = 0.5


class RealConfig(_Exact):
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
    pearl: PearlSettings = PearlSettings()
    manifold: ManifoldSettings = ManifoldSettings()
    mech: MechSettings = MechSettings()


def real_config(workspace: Workspace) -> RealConfig:
    """The workspace's own file, read afresh. The bundled copy never stands in for it."""
    path = workspace.root / "config" / "real.toml"
    if not path.is_file():
        raise InputError(f"{path} is missing, so real money is off. Make it with: brierlab init")
    return parse(RealConfig, read_toml(path), str(path))
