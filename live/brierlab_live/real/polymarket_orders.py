"""Fitting an order to one Polymarket market's book and rules, and signing it."""

import math
from dataclasses import replace

lazy from polymarket import SignedOrder

from brierlab.core.display import usd
from brierlab.journal.real import Order
from brierlab.venues.books import complement, walk
from brierlab_live.real.broker import Preview, Stop, TooSmall, limit_on_tick, whole_cents
from brierlab_live.real.pearl import USUAL_LEAST_SHARES
from brierlab_live.real.polymarket_fills import fee_usd
from brierlab_live.real.polymarket_sdk import Account, Balance, Terms, order_hash
from brierlab_strategy.records import Book

SMALLEST_STAKE_CENTS = 100
NOT_APPROVED = (
    "The wallet has not approved Polymarket's exchange, and brierlab approves nothing. "
    "Enable trading on polymarket.com, as the wallet's owner."
)


def prepare(account: Account, order: Order) -> tuple[Preview, SignedOrder]:
    """What would be sent, and the order itself. It sends nothing."""
    asset = order.token_id
    if not (asset and asset.isdecimal()):
        raise Stop("The market has no asset id to trade.")
    terms = account.terms(asset)
    _check_fee(order, terms)
    order = replace(order, limit_price=limit_on_tick(order, terms.tick))
    held = account.balance(asset)
    if order.action == "buy":
        seen, signed = _purchase(account, order, asset, terms)
    else:
        seen, signed = _sale(account, order, asset, terms, held)
    before = {
        "order_hash": order_hash(signed, terms.contract), "signer": account.signer,
        "fee_rate": terms.fee_rate, "fee_exponent": terms.fee_exponent, "shares": held.amount,
    }  # fmt: skip
    return replace(seen, before=before), signed


def _check_fee(order: Order, terms: Terms) -> None:
    """The order's most cost allows for its own rate at exponent 1, at any price."""
    rate = terms.fee_rate * 0.25 ** (terms.fee_exponent - 1)
    if terms.fee_rate and not (terms.fee_exponent >= 1 and 0 < rate <= order.fee_rate + 1e-9):
        raise Stop(
            f"Polymarket's fee here, at rate {terms.fee_rate:g} and exponent "
            f"{terms.fee_exponent:g}, can be more than the {order.fee_rate:g} that was allowed for."
        )


def _purchase(
    account: Account, order: Order, asset: str, terms: Terms
) -> tuple[Preview, SignedOrder]:
    limit = order.limit_price
    within = Book((), tuple(ask for ask in terms.book.asks if ask.price <= limit))
    most_usd = whole_cents(walk(within, "yes", stake_usd=order.stake_usd).stake_usd)
    if not within.asks:
        now = f"{terms.book.asks[0].price:g}" if terms.book.asks else "missing"
        raise Stop(f"The price is now {now}, over the limit of {limit:g}.")
    if most_usd * 100 < SMALLEST_STAKE_CENTS:
        raise Stop(
            f"Only {usd(most_usd)} can be bought within the limit of {limit:g}, and Polymarket's "
            "smallest purchase is $1."
        )
    stake_usd, signed = _signable(account, asset, most_usd, limit)
    # The docs hold every order to the market's minimum, but the chain has $1 purchases under the
    # usual one. Nothing shows the same of a sale, or of a larger minimum.
    least = terms.least_shares if terms.least_shares > USUAL_LEAST_SHARES else 0.0
    if stake_usd / limit < least - 1e-9:
        raise Stop(
            f"This market's minimum order is {least:g} shares, or "
            f"{usd(math.ceil(round(least * limit * 100, 6)) / 100)}, and the stake is "
            f"{usd(stake_usd)}. To trade it, raise max_bet_usd and max_event_usd."
        )
    fill, cash = walk(within, "yes", stake_usd=stake_usd), account.balance()
    fee = fee_usd(fill.levels, terms.fee_rate, terms.fee_exponent)
    if cash.amount < stake_usd + fee:
        raise Stop(
            f"The wallet has {usd(cash.amount)}, and the order costs {usd(stake_usd + fee)}."
        )
    _check_allowance(cash, terms, stake_usd + fee)
    seen = Preview(
        stake_usd=stake_usd, limit_price=limit, price=stake_usd / fill.shares,
        shares=round(fill.shares, 6), fee_usd=fee, least_shares=least,
    )  # fmt: skip
    return seen, signed


def _signable(
    account: Account, asset: str, most_usd: float, limit: float
) -> tuple[float, SignedOrder]:
    """The limit is signed as dollars over shares, which a 0.1 tick rounds too coarsely for some
    stakes. One of any ten in a row divides exactly.
    """
    for cents in range(round(most_usd * 100), SMALLEST_STAKE_CENTS - 1, -1)[:10]:
        if signed := account.sign_purchase(asset, cents / 100, limit):
            return cents / 100, signed
    raise Stop(
        f"Polymarket's rounding cannot hold {usd(most_usd)} to a limit of {limit:g} on this "
        "market. To trade it, raise max_bet_usd to 1.1 or more."
    )


def _sale(
    account: Account, order: Order, asset: str, terms: Terms, held: Balance
) -> tuple[Preview, SignedOrder]:
    limit = order.limit_price
    shares, least = whole_cents(min(order.shares, held.amount)), max(terms.least_shares, 0.01)
    if shares < least:
        raise TooSmall(
            f"This market's minimum order is {least:g} shares, so {shares:g} cannot be sold. With "
            f"max_bet_usd and max_event_usd at {least:g} or more, a full stake can be."
        )
    within = Book(tuple(bid for bid in terms.book.bids if bid.price >= limit), ())
    if not within.bids:
        now = f"{terms.book.bids[0].price:g}" if terms.book.bids else "missing"
        raise Stop(f"The bid is now {now}, under the limit of {limit:g}.")
    shares = whole_cents(walk(within, "no", shares=shares).shares)
    if shares < least:
        raise Stop(
            f"Only {shares:g} shares can be sold within the limit of {limit:g}, and this market's "
            f"minimum order is {least:g}."
        )
    _check_allowance(held, terms, shares)
    # Selling a side takes the same levels as buying the other, and the fee is symmetric.
    fill = walk(within, "no", shares=shares)
    seen = Preview(
        stake_usd=0.0, limit_price=limit, price=complement(fill.stake_usd / shares), shares=shares,
        fee_usd=fee_usd(fill.levels, terms.fee_rate, terms.fee_exponent), least_shares=least,
    )  # fmt: skip
    return seen, account.sign_sale(asset, shares, limit)


def _check_allowance(balance: Balance, terms: Terms, needed: float) -> None:
    # A contract that the venue does not list is left for it to refuse.
    if balance.allowed.get(terms.contract, math.inf) < needed:
        raise Stop(NOT_APPROVED)
