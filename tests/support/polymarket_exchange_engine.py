"""The rules and the matching of a simulated Polymarket, in exact decimals."""

from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal

from support.polymarket_exchange_signatures import CTF, NEG_RISK, PROTOCOL_V2
from support.venues import Market

MICRO = Decimal("0.000001")
FINEST_TICK = Decimal("0.0001")
USUAL_MINIMUM = 5
# The decimals that an order's computed amount may have, for each tick.
AMOUNT_DECIMALS = {"0.1": 3, "0.01": 4, "0.005": 5, "0.0025": 6, "0.001": 5, "0.0001": 6}


class Rejected(Exception):
    """A 400, in the venue's words."""


@dataclass
class Rules:
    tick: Decimal = Decimal("0.01")
    least_shares: Decimal = Decimal(USUAL_MINIMUM)
    neg_risk: bool = False
    fee_exponent: int = 1

    def contract(self, asset: str) -> str:
        """Bits 40 to 103 of a Protocol V2 id are zero, as they are in any short simulated id."""
        if not int(asset) >> 40 & (2**64 - 1):
            return PROTOCOL_V2
        return NEG_RISK if self.neg_risk else CTF


@dataclass(frozen=True)
class Terms:
    """``offered`` is a purchase's dollars, or a sale's shares."""

    buying: bool
    offered: Decimal
    asked: Decimal

    @classmethod
    def of(cls, order: dict):
        amounts = (int(order[name]) * MICRO for name in ("makerAmount", "takerAmount"))
        return cls(order["side"] == "BUY", *amounts)

    @property
    def price(self) -> Decimal:
        return self.offered / self.asked if self.buying else self.asked / self.offered

    @property
    def limit(self) -> Decimal:
        """The worst price at which an order could rest and be matched with this one."""
        return self.price.quantize(FINEST_TICK, ROUND_DOWN)

    @property
    def shares(self) -> Decimal:
        return self.asked if self.buying else self.offered


def enforce(terms: Terms, rules: Rules, order_id: str):
    decimals = AMOUNT_DECIMALS[str(rules.tick)]
    if terms.offered % Decimal("0.01") or terms.asked % Decimal(10) ** -decimals:
        raise Rejected(
            "invalid amounts, the maker amount supports a max accuracy of 2 decimals, "
            f"taker amount a max of {decimals} decimals"
        )
    invalid = f"order {order_id} is invalid."
    if terms.limit % rules.tick or not rules.tick <= terms.limit <= 1 - rules.tick:
        raise Rejected(
            f"{invalid} Price ({terms.limit}) breaks minimum tick size rule: {rules.tick}"
        )
    if terms.buying and terms.offered < 1:
        raise Rejected(f"invalid amount for a marketable BUY order (${terms.offered}), min size: 1")
    # On-chain fills show $1 purchases under the usual minimum. Nothing shows any other exception.
    exempt = terms.buying and rules.least_shares <= USUAL_MINIMUM
    if terms.shares < rules.least_shares and not exempt:
        raise Rejected(
            f"{invalid} Size ({terms.shares}) lower than the minimum: {rules.least_shares}"
        )


def match(market: Market, asset: str, terms: Terms, amount: Decimal):
    """(price, shares) from each level within the limit, and how much of ``amount`` is left."""
    bids, asks = ([(Decimal(str(p)), Decimal(str(n))) for p, n in side] for side in market.book())
    if asset == market.assets[1]:
        bids, asks = ([(1 - price, size) for price, size in side] for side in (asks, bids))
    legs = []
    for price, size in asks if terms.buying else bids:
        if amount <= 0 or (price > terms.price if terms.buying else price < terms.price):
            break
        taken = min(amount, size * price if terms.buying else size)
        legs.append((price, (taken / price if terms.buying else taken).quantize(MICRO)))
        amount -= taken
    return legs, amount


def cash_change(buying: bool, legs, rate: Decimal, exponent: int) -> Decimal:
    worth = sum(price * shares for price, shares in legs).quantize(MICRO)
    fees = (shares * rate * (price * (1 - price)) ** exponent for price, shares in legs)
    fee = sum(one.quantize(Decimal("0.00001"), ROUND_DOWN) for one in fees)
    return (-worth if buying else worth) - fee
