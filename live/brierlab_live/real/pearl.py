"""Polymarket through Pearl Connect, whose signer holds the key. We only run its scripts.

Funds rest in Pearl's safe and visit its deposit wallet for one trade. What an order did is read
from the chain, never from a script's reply: one can fail after a fill, or succeed before it.
"""

import math
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from brierlab.core.clock import wall_clock
from brierlab.core.display import usd
from brierlab.gates.halt import is_halted
from brierlab.journal.real import Activity, Intent, Order, Outcome
from brierlab.venues.books import complement, make_book, walk
from brierlab.venues.registry import charged_fee, open_venue, venue_settings
from brierlab.venues.types import Query
from brierlab.workspace import Workspace
from brierlab_live.real.broker import (
    MICRO,
    BrokerSettings,
    Preview,
    Stop,
    TooSmall,
    WalletBroker,
    limit_on_tick,
    micro_units,
    refused,
    whole_cents,
)
from brierlab_live.real.pearl_connect import PearlConnect
from brierlab_live.real.pearl_replies import (
    Balances,
    Book,
    Holding,
    Indexed,
    Portfolio,
    Positions,
    Quote,
)
from brierlab_strategy.rule import fee_per_share

LIMIT_ORDER_SECONDS = 240
USUAL_LEAST_SHARES = 5.0
SMALLEST_ORDER_USD = 1.0
HIGHEST_FEE_RATE = 0.07
# A match reaches the chain a few seconds later.
CHAIN_WAITS_SECONDS: tuple[float, ...] = (0.0, 3.0, 5.0, 10.0)
REMEDY = (
    "In config/real.toml, raise max_bet_usd and max_event_usd to 5 and max_daily_usd to 6 or "
    "more, or trade through [polymarket] instead, which puts a limit on a $1 order."
)
_ORDER_ID = re.compile("0x[0-9a-fA-F]+")


class PearlSettings(BrokerSettings):
    """Without ``orders``, Pearl only pays mechs, and another broker can trade on Polymarket."""

    folder: str = ""
    orders: bool = True

    def why_off(self) -> str | None:
        if not self.folder:
            return "pearl.folder is empty"
        return None if self.orders else "pearl.orders is false"


class PearlBroker(WalletBroker):
    name, venue = "pearl", "polymarket"
    settings_model = PearlSettings

    def __init__(self, workspace: Workspace, settings: PearlSettings) -> None:
        super().__init__(workspace, settings)
        self._pearl = PearlConnect(workspace, settings.folder)

    def cash_usd(self) -> float:
        self._pearl.check_signer()
        return sum(self._balances())

    def health(self) -> str:
        return f"The signer is healthy, with {usd(self.cash_usd())}."

    def checkup(self, largest_stake_usd: float) -> str | None:
        """Revisions differ: some have no ``quote``, and some list positions from a retired API."""
        self.statement(None, [])
        # Polymarket's own date, since the markets are chosen by their deadlines.
        venue = open_venue(self.workspace, self.venue)
        listings = venue.scan(Query(limit=20), venue.server_time() or wall_clock()).listings
        liquid = [one.asset_ids for one in listings if 0.05 < (one.price or 0) < 0.95]
        warnings = []
        if asset_ids := next(filter(None, liquid), None):
            try:
                self._quote(asset_ids[0], USUAL_LEAST_SHARES, funded=False)
            except Stop as error:
                raise Stop(
                    f"{error} No order goes without a quote: update Pearl Connect."
                ) from None
        else:
            warnings.append("Polymarket listed no market to try Pearl's quote on.")
        if largest_stake_usd < USUAL_LEAST_SHARES:
            warnings.append(
                f"Pearl puts a price limit only on orders of {USUAL_LEAST_SHARES:g} shares and $1, "
                f"so at {usd(largest_stake_usd)} a bet, any at a price over "
                f"{largest_stake_usd / USUAL_LEAST_SHARES:.2f} is refused, and some under. {REMEDY}"
            )
        return " ".join(warnings) or None

    def preview(self, order: Order) -> Preview:
        """Only Pearl's limit orders are sure to carry a price, so every order must make one."""
        token = order.token_id
        if not (token and token.isdecimal()):
            raise Stop("The market has no asset id to trade.")
        book = self._book(token)
        limit = limit_on_tick(order, book.tick_size)
        shares, holdings = _shares_for(order, limit), self._holdings([token])
        held, funded = sum(one.size for one in holdings), self._balances()[1]
        _require_minimum(order, shares, limit, book.min_order_size)
        seen = partial(Preview, limit_price=limit, shares=shares, least_shares=book.min_order_size)
        before = {"shares": held, "funded_usd": funded}
        if order.action == "sell":
            if shares > held + 1e-6:
                raise Stop(f"Pearl's wallets hold only {held:g} of these shares.")
            bids = make_book([(level.price, level.size) for level in book.bids], ())
            # Selling an asset takes the same bids as buying its opposite.
            opposite = walk(bids, "no", shares=shares).price
            if opposite is None:
                raise Stop("Nobody bids for these shares.")
            price = complement(opposite)
            staged = sum(one.size for one in holdings if one.location == "deposit_wallet")
            return seen(
                stake_usd=0.0, price=price, before=before | {"staged": staged},
                fee_usd=charged_fee(self.venue, shares, price, order.fee_rate),
            )  # fmt: skip
        stake = round(shares * limit, 6)
        most_usd = replace(order, stake_usd=stake).max_cost_usd
        short = max(micro_units(most_usd) - micro_units(funded), 0) / MICRO
        quote = self._quote(token, stake, funded=not short)
        return seen(
            stake_usd=stake, price=quote.fill_price, fee_usd=quote.estimated_fee_usd,
            top_up_usd=short, before=before,
        )  # fmt: skip

    def send_order(self, intent: Intent) -> Outcome | None:
        order, run = intent.order, self._pearl.run
        assert order is not None
        # Shares rest in the safe, and can be sold only from the deposit wallet.
        if order.action == "sell" and (lacking := order.shares - intent.before["staged"]) > 1e-6:
            run("funds", "return-position", token_id=order.token_id, shares=lacking)
            if is_halted(self.workspace):
                return refused(intent, "The workspace was halted before the sale.")
        reply = run(
            "trade", "limit", token_id=order.token_id, side=order.action, price=order.limit_price,
            size=order.shares, order_type="gtd", expires_in=LIMIT_ORDER_SECONDS,
        )  # fmt: skip
        for seconds in CHAIN_WAITS_SECONDS:
            time.sleep(seconds)
            if outcome := self.find(intent, settled=False):
                return outcome
        # Pearl has no order that fills now or not at all. Failing this, it expires by itself.
        if _ORDER_ID.fullmatch(name := str(reply.get("orderID") or reply.get("order_id"))):
            with suppress(Stop):
                run("trade", "cancel", id=name)
        return None

    def find(self, intent: Intent, settled: bool) -> Outcome | None:
        order = intent.order
        assert order is not None and order.token_id is not None
        gained = round(self.held_shares([order.token_id]) - intent.before["shares"], 6)
        shares = gained if order.action == "buy" else -gained
        # The rest of a limit order can fill until it expires.
        if not settled and not shares >= order.shares > 0:
            return None
        received = round(self._balances()[1] - intent.before["funded_usd"], 6)
        if shares > 0 and gained * received < 0:
            return Outcome(
                id=intent.id, filled=True, shares=shares, cost_usd=max(-received, 0.0),
                proceeds_usd=max(received, 0.0),
            )  # fmt: skip
        if gained == received == 0:
            return Outcome(id=intent.id, filled=False)
        raise Stop(
            f"The wallets changed by {gained:+g} shares and {received:+g} pUSD, "
            "which this order alone cannot explain."
        )

    def statement(self, since: datetime | None, held: Sequence[Activity]) -> list[Activity]:
        """The indexer lags, so it only suggests which assets to read from the chain."""
        listed = Portfolio.read(self._pearl.run("positions", "positions"), "Pearl's positions")
        indexed = {row.token_id: row for row in listed.positions}
        wanted = {one.reference for one in held}
        wanted |= {holding.token_id for holding in listed.onchain_check.held}
        wanted |= {row.token_id for row in listed.positions if not row.redeemable}
        shares = self._on_chain(filter(str.isdecimal, wanted))
        return [
            _holding(indexed.get(token) or Indexed(token_id=token), size)
            for token, size in shares.items()
            if size
        ]

    def held_shares(self, token_ids: Iterable[str]) -> float:
        return sum(self._on_chain(token_ids).values())

    def send_top_up(self, amount_usd: float) -> None:
        self._pearl.run("funds", "top-up", amount=amount_usd)

    def send_sweep(self) -> None:
        self._pearl.run("funds", "sweep")

    def send_redeem(self) -> None:
        self._pearl.run("redeem", "all")

    def _on_chain(self, token_ids: Iterable[str]) -> dict[str, float]:
        """The shares of each asset in the safe and the deposit wallet together."""
        shares = dict.fromkeys(sorted(token_ids), 0.0)
        for holding in self._holdings(list(shares)):
            shares[holding.token_id] += holding.size
        return shares

    def _holdings(self, token_ids: Sequence[str]) -> list[Holding]:
        if not token_ids:
            return []
        reply = self._pearl.run("positions", "positions", token_ids=",".join(token_ids))
        held = Positions.read(reply, "Pearl's on-chain check").onchain_check.held
        return [holding for holding in held if holding.token_id in token_ids]

    def _balances(self) -> tuple[float, float]:
        """The pUSD in the safe and in the deposit wallet."""
        balances = Balances.read(self._pearl.run("funds", "balances"), "Pearl's balances")
        if balances.deposit_wallet is None:
            raise Stop("Pearl has no deposit wallet. Run its deposit_wallet.py ensure.")
        return balances.safe.pusd, balances.deposit_wallet.pusd

    def _book(self, token_id: str) -> Book:
        venues = venue_settings(self.workspace)
        services = venues.of(self.venue)
        clob = venues.http(self.venue, services.clob_url, services.per_second)
        return Book.read(clob.get("/book", {"token_id": token_id}), "Polymarket's book")

    def _quote(self, token_id: str, stake_usd: float, funded: bool) -> Quote:
        reply = self._pearl.run("trade", "quote", token_id=token_id, usd=stake_usd)
        quote = Quote.read(reply, "Pearl's quote")
        if quote.token_id not in (None, token_id):
            raise Stop("Pearl's quote is for another asset.")
        # Until the top-up, every quote is blocked for want of funds.
        if quote.warning or (quote.blocked and funded):
            said = quote.warning or reply.get("blocked_reason") or "blocked"
            raise Stop(f"Pearl's quote warns: {self._pearl.scrub(str(said))}")
        if not abs(quote.estimated_shares * quote.fill_price - stake_usd) <= 0.01 * stake_usd:
            raise Stop(f"Pearl's quote is not for {usd(stake_usd)}.")
        return quote


def _holding(row: Indexed, shares: float) -> Activity:
    """At the most that it can have cost: Pearl gives no fee, and no price until it is indexed."""
    price = row.avg_price if row.avg_price and 0 < row.avg_price < 1 else 1.0
    return Activity(
        venue=PearlBroker.venue, market_id="", reference=row.token_id, title=row.title or "",
        shares=round(shares, 6), open=not row.redeemable,
        cost_usd=round(shares * (price + fee_per_share(price, HIGHEST_FEE_RATE)), 6),
    )  # fmt: skip


def _shares_for(order: Order, limit: float) -> float:
    """In hundredths, rounded down: the shares to sell, or that the stake buys at the limit."""
    if order.action == "sell":
        return whole_cents(order.shares)
    return whole_cents(micro_units(order.stake_usd) * MICRO // micro_units(limit) / MICRO)


def _require_minimum(order: Order, shares: float, limit: float, least_shares: float) -> None:
    if order.action == "sell" and shares < least_shares:
        raise TooSmall(
            f"Pearl puts a price limit only on sales of {least_shares:g} shares or more here, and "
            f"these are {shares:g}."
        )
    # The $1 is asked only of purchases.
    least_shares = max(least_shares, math.ceil(round(100 * SMALLEST_ORDER_USD / limit, 6)) / 100)
    if order.action == "buy" and shares < least_shares:
        needed = usd(math.ceil(round(100 * least_shares * limit, 6)) / 100)
        raise Stop(
            f"Pearl puts a price limit only on orders of {needed} or more here ({least_shares:g} "
            f"shares at {limit:g}), and this one is {usd(order.stake_usd)}. {REMEDY}"
        )
