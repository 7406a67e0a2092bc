"""``live doctor --rehearse``: a first contact with a broker that risks nothing."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from brierlab.core.display import Result
from brierlab.journal.paper import split_key
from brierlab.journal.real import Order, Outcome
from brierlab.record.real_book import RECONCILE, money
from brierlab.venues.books import walk
from brierlab.venues.registry import known_venue, open_venue, scheduled_rate
from brierlab_live.real import guardrails, spend
from brierlab_live.real.broker import Broker, Preview, Stop, problem
from brierlab_live.real.comparison import titled
from brierlab_live.real.config import open_broker
from brierlab_live.real.mode import RealMode
from brierlab_live.real.reconcile import describe
from brierlab_strategy.errors import InputError
from brierlab_strategy.rule import fee_per_share

# Limits for previews that only ask a practice exchange its price.
ANY_ASK, ANY_BID = 0.99, 0.01


class Rehearsal(Result):
    """``previewed`` is the order that would be sent. ``sent`` is empty on any real account."""

    lines: tuple[str, ...]
    previewed: dict[str, Any] | None
    sent: tuple[dict[str, Any], ...]
    problem: str | None

    @property
    def failed(self) -> bool:
        return self.problem is not None

    def to_dict(self) -> dict[str, Any]:
        return {"ok": not self.failed, **vars(self)}

    def sentences(self) -> list[str]:
        return [*self.lines, *[f"The rehearsal stopped. {self.problem}"] * self.failed]


@dataclass
class _Progress:
    lines: list[str] = field(default_factory=list)
    previewed: dict[str, Any] | None = None
    sent: list[dict[str, Any]] = field(default_factory=list)


def rehearsal(real: RealMode, market: str) -> Rehearsal:
    venue, market_id = split_key(market)
    if not market_id:
        raise InputError(f"--rehearse takes a market as VENUE:ID, not {market!r}.")
    venue, done, stopped = known_venue(venue), _Progress(), None
    try:
        _rehearse(real, venue, market_id, done)
    except Exception as error:  # finding what goes wrong is what it is for
        stopped = problem(error)
    return Rehearsal(tuple(done.lines), done.previewed, tuple(done.sent), stopped)


def _rehearse(real: RealMode, venue: str, market_id: str, done: _Progress) -> None:
    config = guardrails.permitted(real)
    broker = open_broker(real.workspace, config, venue)
    order = _purchase(real, broker, market_id, config.max_bet_usd, config.max_slippage)
    with real.locked() as book:
        cash, today = broker.cash_usd(), book.today(real.clock())
        stake = guardrails.allowed_stake(config, book, broker, order, cash, today)
    final, seen = guardrails.previewed(broker, replace(order, stake_usd=stake))
    terms = ("side", "shares", "stake_usd", "limit_price")
    done.previewed = vars(broker.owner) | {name: getattr(final, name) for name in terms}
    done.previewed |= {"market_id": market_id, "price": seen.price, "fee_usd": seen.fee_usd}
    done.lines.append(
        f"{titled(broker.owner)} would buy {seen.shares:.2f} YES on {order.key} at about "
        f"{seen.price:.3f}, with a limit of {seen.limit_price:g}: at most "
        f"{money(venue, seen.stake_usd)}, and a fee of about {money(venue, seen.fee_usd)}."
    )
    if not broker.practice:
        done.lines.append("Nothing was sent: only a practice account places a rehearsal's order.")
        return
    order = replace(order, stake_usd=_smallest_stake(broker, seen))
    bought = _noted(real, order, spend.place_order(real, order, rehearsal=True), done)
    sale = replace(
        order, action="sell", sells=(bought.id,), stake_usd=0.0, shares=bought.shares,
        limit_price=ANY_BID,
    )  # fmt: skip
    try:
        sale = _at_price(sale, broker.preview(sale).price, config.max_slippage)
        sold = _noted(real, sale, spend.sell(real, sale), done)
        if sold.shares < bought.shares - 1e-6:
            raise Stop("Only some were sold.")
    except Exception as error:
        raise Stop(f"{problem(error)} Any practice shares left are held to settlement.") from None
    done.lines.append("The order was placed and closed, with practice money.")


def _purchase(
    real: RealMode, broker: Broker, market_id: str, stake_usd: float, slippage: float
) -> Order:
    """A purchase of YES at the going price, as a paper bet there would ask for."""
    client, now = open_venue(real.workspace, broker.venue), real.clock()
    listing = client.lookup([market_id]).get(market_id)
    with real.locked() as book:
        name = f"rehearsal {book.intents} {now.isoformat()}"
    order = Order(
        venue=broker.venue, market_id=market_id, paper_id=name, genome="", category="",
        event_id=market_id, question="", side="yes", token_id=None, stake_usd=stake_usd,
        limit_price=ANY_ASK, paper_price=ANY_ASK, volume_usd=None,
        fee_rate=scheduled_rate(broker.venue, "", now),
    )  # fmt: skip
    if listing:
        order = replace(
            order, event_id=listing.event_id, question=listing.question, fee_rate=listing.fee_rate,
            token_id=listing.asset_ids[0] if listing.asset_ids else None,
        )  # fmt: skip
    if broker.practice:  # its exchange has prices and volumes, and may have markets, of its own
        return _at_price(order, broker.preview(order).price, slippage)
    if listing is None or not listing.is_open:
        raise Stop(f"{order.key} is not an open market. Check its id.")
    offers = client.books([listing]).get(market_id)
    if not (ask := offers and walk(offers, "yes", stake_usd=stake_usd).price):
        raise Stop(f"Nobody offers YES on {order.key}. Try a busier market.")
    return _at_price(replace(order, volume_usd=listing.volume_usd), ask, slippage)


def _at_price(order: Order, price: float, slippage: float) -> Order:
    sign = 1 if order.action == "buy" else -1
    limit = min(max(round(price + sign * slippage, 6), ANY_BID), ANY_ASK)
    paper_price = price + sign * fee_per_share(price, order.fee_rate)
    return replace(order, limit_price=limit, paper_price=paper_price)


def _smallest_stake(broker: Broker, seen: Preview) -> float:
    least_usd = math.ceil(round(100 * (seen.least_shares or 1.0) * seen.limit_price, 6)) / 100
    return max(least_usd, broker.smallest_stake_usd)


def _noted(real: RealMode, order: Order, outcome: Outcome | None, done: _Progress) -> Outcome:
    with real.locked() as book:
        sent = book.spends[guardrails.order_id(order)]
    done.sent.append(sent.beside_paper())
    if outcome is None:
        raise Stop(f"The result of {sent.intent.id} is unknown. {sent.problem} {RECONCILE}")
    if not outcome.filled:
        raise Stop(describe(book, sent))
    done.lines.append(describe(book, sent))
    return outcome
