"""``config/serve.toml``."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from brierlab.workspace import Workspace
from brierlab_strategy.schema import Model

# The least that the payment token, which has six decimals, can pay.
Price = Annotated[float, Field(ge=1e-6)]


class Sale(Model):
    enabled: bool = False
    facilitator_url: str = ""
    pay_to: str = ""
    network: str = Field("eip155:84532", pattern=r"^eip155:\d+$")
    prices_usd: dict[str, Price] = {}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needs = {
            "facilitator_url to an http(s) address": re.match(r"https?://.", self.facilitator_url),
            "pay_to to your wallet's address": re.fullmatch(r"0x[0-9a-fA-F]{40}", self.pay_to),
            "a price under [sale.prices_usd]": self.prices_usd,
        }
        if self.enabled and (missing := [what for what, given in needs.items() if not given]):
            raise ValueError(f"to sell forecasts, set {' and '.join(missing)}")
        return self

    def price_usd(self, category: str) -> float | None:
        """None where forecasts are free."""
        return self.prices_usd.get(category, self.prices_usd.get("*")) if self.enabled else None


class ServeSettings(Model):
    allowed_hosts: tuple[Annotated[str, Field(pattern=r"^[\w.-]+$")], ...] = ()
    sale: Sale = Sale()


def serve_settings(workspace: Workspace) -> ServeSettings:
    return workspace.config("serve", ServeSettings)
