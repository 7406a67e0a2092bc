"""config/venues.toml."""

from typing import Annotated

from pydantic import Field

from brierlab.core.http import Http
from brierlab_strategy.schema import Model

Url = Annotated[str, Field(pattern=r"^https?://\S+$")]


class Service(Model):
    url: Url
    per_second: float = Field(8.0, gt=0)


class PolymarketServices(Model):
    gamma_url: Url
    clob_url: Url
    data_url: Url
    per_second: float = Field(15.0, gt=0)


class OddsService(Service):
    sports: tuple[Annotated[str, Field(pattern=r"^\w+$")], ...]
    regions: tuple[str, ...] = Field(("us",), min_length=1)
    monthly_credits: int = Field(500, ge=0)
    usd_per_credit: float = Field(0.0, ge=0)
    max_age_minutes: float = Field(30.0, gt=0, le=1440)


class VenueSettings(Model):
    polymarket: PolymarketServices
    kalshi: Service
    manifold: Service
    odds: OddsService | None = None
    timeout_seconds: float = Field(20.0, gt=0)
    attempts: int = Field(3, ge=1)
    backoff_seconds: float = Field(1.0, ge=0)
    max_pages: int = Field(100, ge=1)

    def http(self, name: str, url: str, per_second: float, secret: str = "") -> Http:
        return Http(
            name,
            url,
            per_second=per_second,
            attempts=self.attempts,
            timeout_seconds=self.timeout_seconds,
            backoff_seconds=self.backoff_seconds,
            secrets=[secret],
        )
