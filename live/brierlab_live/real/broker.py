"""What a broker owes, and how its words are made safe to store.

Methods named ``send_*`` move funds, and only ``spend.py`` may call them.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from brierlab.core.display import usd
from brierlab.core.secrets import without_secrets
from brierlab.journal.real import Activity, Intent, OfAccount, Order, Outcome
from brierlab.venues.registry import open_venue
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.records import Resolution
from brierlab_strategy.schema import Model

# A broker may quote a secret that we never held, such as an RPC address or a session token.
_SECRET_SHAPE = re.compile(r"\w+://\S+|\bBearer\s+\S+|(?=[\w+/=-]*\d)[\w+/=-]{20,}")
LONGEST_MESSAGE = 300
MICRO = 1_000_000
LOOPBACK = ("127.0.0.1", "localhost", "::1")
# After this long, whatever was sent has filled, expired or been lost, and the broker shows which.
SETTLING_TIME = timedelta(minutes=15)


class Stop(Exception):
    """A reason not to go on, as a sentence that is safe to store and show."""


class TooSmall(Stop):
    """A sale is under the market's minimum, which no wait will cure."""


def ceiling(most: float) -> AfterValidator:
    def check(value: Any) -> Any:
        if value < 0:
            raise ValueError("cannot be negative")
        if value > most:
            raise ValueError(f"above the hard ceiling of {most:g}; lower it")
        return value

    return AfterValidator(check)


class ExactSettings(Model):
    """No coercion, so that ``enabled = "no"`` or ``max_open = true`` is an error."""

    model_config = ConfigDict(strict=True)


class BrokerReply(BaseModel):
    """The part of a broker's reply that we rely on."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def read(cls, data: Any, what: str) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            # Only the field is named: its value could be anything, a secret included.
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise Stop(f"{what} was unreadable{place and f' at {place}'}.") from None


@dataclass(frozen=True, kw_only=True)
class Preview:
    """The order that would really be sent, and what the broker says it would do.

    ``price`` is the average for each share, before the fee. ``limit_price`` is on the market's
    tick. ``stake_usd`` is the most that a purchase can stake, so it lies between its ``shares`` at
    ``price`` and at the limit; a sale's is 0. ``least_shares`` is the market's smallest order.
    ``before`` goes into the intent, so it can hold an id for `Broker.find`, and never a secret.
    """

    stake_usd: float
    limit_price: float
    price: float
    shares: float
    fee_usd: float
    least_shares: float = 0.0
    top_up_usd: float = 0.0
    before: dict[str, Any] = field(default_factory=dict)


class BrokerSettings(ExactSettings):
    @abstractmethod
    def why_off(self) -> str | None:
        """The setting that leaves the broker off, as the defaults must; None if it is on."""


class Broker(ABC):
    """``name`` heads its table in config/real.toml, and its line in ``live doctor``.

    Where settings choose between accounts, ``__init__`` sets ``account``, a short name that holds
    no secret, and ``practice`` if its money is not real. It asks nothing of the network.
    """

    name: ClassVar[str]
    venue: ClassVar[str]
    settings_model: ClassVar[type[BrokerSettings]]
    # No market takes less. A preview refuses what is under one market's own minimum.
    smallest_stake_usd: ClassVar[float] = 1.0
    account: str = ""
    practice: bool = False

    def __init__(self, workspace: Workspace, settings: BrokerSettings) -> None:
        if why := settings.why_off():
            raise Stop(f"{self.name.capitalize()} is off: {why} in config/real.toml.")
        self.workspace = workspace

    @property
    def owner(self) -> OfAccount:
        return OfAccount(
            venue=self.venue, broker=self.name, account=self.account, practice=self.practice
        )

    @abstractmethod
    def cash_usd(self) -> float:
        """The account's cash. It raises unless the broker and its signer are healthy."""

    @abstractmethod
    def preview(self, order: Order) -> Preview:
        """Price a purchase or a sale, or a smaller one, without placing it.

        It reads the market's tick and minimum, moves the limit with `limit_on_tick`, and raises
        Stop, with the reason and the remedy, if no such order can be sent with a limit. For a sale
        under the minimum it raises `TooSmall`, and is not asked again.
        """

    @abstractmethod
    def send_order(self, intent: Intent) -> Outcome | None:
        """Send once, with the previewed limit, stake and shares, to fill now or be cancelled.

        A reply that proves that nothing was placed is `refused`. None, like any exception, means
        that the result is not known.
        """

    @abstractmethod
    def find(self, intent: Intent, settled: bool) -> Outcome | None:
        """Look for what an intent did. Only once ``settled`` can finding nothing mean unfilled."""

    def statement(self, since: datetime | None, held: Sequence[Activity]) -> list[Activity] | None:
        """The account's own record: one line for each order that filled, each settlement and each
        comment since then, or else for each holding. It adds whatever it has on ``held``, the
        purchases and sales behind the positions that the journal takes to be open.

        A broker that keeps no such record gives None, and is checked by its cash alone.
        """
        return None

    def resolutions(self, market_ids: Sequence[str]) -> dict[str, Resolution]:
        """A practice exchange may have markets and results of its own."""
        return open_venue(self.workspace, self.venue).resolutions(market_ids)

    def health(self) -> str:
        """A sentence for ``live doctor``, which an error fails."""
        return f"The account answers, with {usd(self.cash_usd())}."

    def checkup(self, largest_stake_usd: float) -> str | None:
        """Slower checks that only ``live doctor`` runs. It raises a fault, or returns a warning."""
        return None


class WalletBroker(Broker):
    """One whose funds visit a trading wallet for each order, and whose wins must be redeemed."""

    @abstractmethod
    def held_shares(self, token_ids: Iterable[str]) -> float: ...

    @abstractmethod
    def send_top_up(self, amount_usd: float) -> None:
        """Fund the trading wallet with what a preview asked for."""

    @abstractmethod
    def send_sweep(self) -> None:
        """Bring everything back from the trading wallet. Harmless to repeat."""

    @abstractmethod
    def send_redeem(self) -> None:
        """Turn winning shares into cash. Harmless to repeat."""


def limit_on_tick(order: Order, tick: float) -> float:
    """The order's limit, moved down onto the tick for a purchase and up for a sale."""
    ticks, step = micro_units(order.limit_price) / micro_units(tick), micro_units(tick)
    limit = (math.floor(ticks) if order.action == "buy" else math.ceil(ticks)) * step
    if not step <= limit <= MICRO - step:
        raise Stop(
            f"This market's prices move in steps of {tick:g}, and none of them is within the "
            f"limit of {order.limit_price:g}."
        )
    return limit / MICRO


def require_private(url: str, setting: str) -> None:
    """A key, or anything signed with it, goes only over HTTPS or to this machine."""
    parts = urlsplit(url)
    if parts.scheme != "https" and parts.hostname not in LOOPBACK:
        raise Stop(f"{setting} in config/venues.toml is not https, so nothing is sent to it.")


def within_limit(order: Order, price: float) -> bool:
    gap = order.limit_price - price
    return (gap if order.action == "buy" else -gap) >= -1e-9


def refused(intent: Intent, reason: str) -> Outcome:
    """For a reply that proves that nothing was placed. Pass a venue's words through `scrub`."""
    return Outcome(id=intent.id, filled=False, reason=reason)


def problem(error: Exception) -> str:
    """Any failure as a safe sentence. Our own messages are safe already."""
    if isinstance(error, Stop | InputError):
        return str(error)
    return scrub(str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}")


def micro_units(amount: float) -> int:
    """Rounded, not cut: 2.03 × 100 is just under 203 in binary."""
    return round(amount * MICRO)


def whole_cents(amount: float) -> float:
    """Rounded down."""
    return micro_units(amount) // (MICRO // 100) / 100


def scrub(text: str, *more_secrets: str) -> str:
    """A broker's words, made fit to store and show."""
    text = text[: 20 * LONGEST_MESSAGE]
    for secret in filter(None, more_secrets):
        text = text.replace(secret, "[hidden]")
    return " ".join(_SECRET_SHAPE.sub("[hidden]", without_secrets(text)).split())[:LONGEST_MESSAGE]
