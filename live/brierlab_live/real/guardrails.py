"""The checks before any spending. Each reads the config afresh and raises Stop to say no."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from brierlab.core.display import usd
from brierlab.gates.halt import is_halted
from brierlab.journal.real import Activity, Order, Outcome
from brierlab.record.real_book import RealBook, unknown_problem
from brierlab.venues.registry import fee_rounding_usd
from brierlab_live.real.broker import Broker, Preview, Stop, micro_units, whole_cents, within_limit
from brierlab_live.real.config import RealConfig, real_config
from brierlab_live.real.manifold import ManifoldBroker
from brierlab_live.real.mode import RealMode
from brierlab_strategy.rule import fee_per_share
from brierlab_strategy.schema import digest

# A price this far below the paper bet's means news that the forecast lacks, or another market.
SUSPICIOUS_DISCOUNT = 0.10
ROUNDING = 0.001


def permitted(real: RealMode) -> RealConfig:
    """The config, if anything at all may be sent."""
    if is_halted(real.workspace):
        raise Stop("The workspace is halted.")
    config = real_config(real.workspace)
    if not config.enabled:
        raise Stop("Real money is off in config/real.toml.")
    return config


def check_spend(
    real: RealMode, book: RealBook, intent_id: str, practice: bool = False
) -> RealConfig:
    """What orders, mechs and comments share."""
    config = permitted(real)
    if intent_id in book.spends:
        raise Stop("It was sent before, and nothing is sent twice.")
    if why := unknown_problem(book, practice):
        raise Stop(why)
    return config


def allowed_stake(
    config: RealConfig, book: RealBook, broker: Broker, order: Order, cash_usd: float, today: date
) -> float:
    """The order's stake, cut to every cap."""
    practice = broker.practice
    held, found = book.open_orders(practice), book.adopted_positions(practice)
    _check_slot(config, order, held, found)
    if (lost := book.lost_usd(today, practice)) >= config.max_daily_loss_usd:
        raise Stop(f"max_daily_loss_usd: {usd(lost)} was lost today.")
    # A practice exchange can list markets that the venue's public data lacks.
    if order.volume_usd is None and not practice:
        raise Stop("max_volume_share: the market's volume is unknown.")
    on_event = sum(other.stake_usd for other in held if other.event_id == order.event_id)
    here = [other for other in held if other.venue == order.venue]
    on_market = sum(other.stake_usd for other in here if other.market_id == order.market_id)
    for one in found:
        same = one.key == order.key or (one.venue, one.reference) == (order.venue, order.token_id)
        on_market += one.cost_usd * same
        on_event += one.cost_usd * (same or one.event_id == order.event_id)
    left_today = config.max_daily_usd - book.spent_usd(today, "order", "mech", practice=practice)
    bounds = {
        "The paper stake": order.stake_usd,
        "max_bet_usd": config.max_bet_usd,
        "max_daily_usd": (left_today - fee_rounding_usd(order.venue)) / (1.0 + order.fee_rate),
        "max_event_usd": config.max_event_usd - on_event,
        "max_bankroll_share": config.max_bankroll_share * cash_usd,
    }
    if order.volume_usd is not None:
        bounds["max_volume_share"] = config.max_volume_share * order.volume_usd - on_market
    tightest = min(bounds, key=bounds.__getitem__)
    stake = whole_cents(max(bounds[tightest], 0.0))
    if stake < broker.smallest_stake_usd:
        leapt = " The clock has leapt, so for two hours the caps stay on the day they were on."
        leapt *= tightest == "max_daily_usd" and book.timeline.leapt_to is not None
        least = usd(broker.smallest_stake_usd)
        raise Stop(f"{tightest} allows {usd(stake)}, and the smallest order is {least}.{leapt}")
    return stake


def _check_slot(
    config: RealConfig, order: Order, held: Sequence[Order], found: Sequence[Activity]
) -> None:
    """A position is one market's shares, on one side, so adding to one takes no slot."""
    if any(one.key == order.key and one.side != order.side for one in held):
        raise Stop("The other side of this market is still held, and both are never held at once.")
    if any(one.key == order.key and one.reference != order.token_id for one in found):
        raise Stop("live reconcile found shares of this market, which may be of the other side.")
    ours = {one.key for one in held}
    others = {one.key if one.market_id else one.reference for one in found} - ours
    taken = ours | others
    if len(taken) >= config.max_open and not taken & {order.key, order.token_id}:
        some = f", {len(others)} of them found at a broker by live reconcile" if others else ""
        raise Stop(f"max_open: {len(taken)} positions are open{some}.")


def check_order(
    real: RealMode, book: RealBook, broker: Broker, order: Order, cash_usd: float
) -> None:
    config = check_spend(real, book, order_id(order), broker.practice)
    today = book.today(real.clock())
    uncut = replace(order, stake_usd=math.ceil(order.stake_usd))
    if allowed_stake(config, book, broker, uncut, cash_usd, today) < order.stake_usd - 1e-9:
        raise Stop("A cap fell below the stake after the preview.")
    _check_slippage(config, order)


def check_sale(real: RealMode, book: RealBook, order: Order) -> RealConfig:
    """A sale only takes risk off, so no cap on buying and no gate stands in its way."""
    purchases = [book.spends[name] for name in order.sells]
    config = check_spend(real, book, order_id(order), purchases[0].intent.practice)
    if order.shares > sum(p.kept_shares for p in purchases if p.status == "filled") + 1e-6:
        raise Stop("The journal holds fewer shares than that.")
    _check_slippage(config, order)
    return config


def _check_slippage(config: RealConfig, order: Order) -> None:
    # The paper price includes the fee, so this is looser than the check that set the limit.
    worse = order.limit_price - order.paper_price
    if (worse if order.action == "buy" else -worse) > config.max_slippage + 1e-9:
        raise Stop("max_slippage fell after the preview.")


def check_mech(real: RealMode, book: RealBook, intent_id: str, price_usd: float) -> RealConfig:
    config, today = check_spend(real, book, intent_id), book.today(real.clock())
    if not config.mech.enabled:
        raise Stop("Mechs are off in config/real.toml.")
    rooms = {
        "mech.max_request_usd": config.mech.max_request_usd,
        "mech.max_daily_usd": config.mech.max_daily_usd - book.spent_usd(today, "mech"),
        "max_daily_usd": config.max_daily_usd - book.spent_usd(today, "order", "mech"),
    }
    for name, room in rooms.items():
        if price_usd > room + 1e-9:
            raise Stop(f"{name} allows {usd(max(room, 0))}, and the mech asks {usd(price_usd)}.")
    return config


def check_comment(real: RealMode, book: RealBook, intent_id: str, price: float) -> RealConfig:
    config = check_spend(real, book, intent_id)
    most = config.of(ManifoldBroker).max_comments_per_day
    if book.spent_usd(book.today(real.clock()), "comment") + price > most * price:
        raise Stop(f"manifold.max_comments_per_day is {most}, which allows no more today.")
    return config


def previewed(broker: Broker, order: Order) -> tuple[Order, Preview]:
    """The order as the broker would send it. Stop unless that is the one we mean, or less of it."""
    seen = broker.preview(order)
    price, limit = seen.price, seen.limit_price
    final = replace(order, stake_usd=seen.stake_usd, shares=seen.shares, limit_price=limit)
    if not (0 < limit < 1 and within_limit(order, limit)):
        raise Stop(f"The preview's limit is {limit:g}, beyond ours of {order.limit_price:g}.")
    if not within_limit(final, price):
        beyond = "over" if order.action == "buy" else "under"
        raise Stop(f"The price is now {price:.4f}, {beyond} the limit of {limit:g}.")
    if order.action == "buy":
        _compare_purchase(order, seen)
    elif seen.stake_usd or not 0 < seen.shares <= order.shares + 1e-6:
        raise Stop(f"The preview sells {seen.shares:g} shares, not {order.shares:g}.")
    value_usd = max(seen.stake_usd, seen.shares * price)
    fee_usd = value_usd * order.fee_rate * (1.0 - price) + fee_rounding_usd(order.venue)
    if not 0 <= seen.fee_usd <= fee_usd + ROUNDING:
        raise Stop(f"The preview's fee is {usd(seen.fee_usd)}, not at most {usd(fee_usd)}.")
    return final, seen


def _compare_purchase(order: Order, seen: Preview) -> None:
    stake, price = seen.stake_usd, seen.price
    if not 0 < stake <= order.stake_usd + 1e-9:
        raise Stop(f"The preview stakes {usd(stake)}, not {usd(order.stake_usd)}.")
    if price < order.paper_price - SUSPICIOUS_DISCOUNT:
        raise Stop(f"The price is now {price:.4f}, far under the paper {order.paper_price:.4f}.")
    if not seen.shares * price / 1.01 <= stake <= seen.shares * seen.limit_price * 1.01:
        raise Stop(f"The preview's {seen.shares:g} shares at {price:.4f} are not {usd(stake)}.")


def breach(order: Order, outcome: Outcome) -> str | None:
    """How a fill went beyond its order, if it did."""
    if not outcome.filled or outcome.source != "broker":
        return None
    if micro_units(outcome.cost_usd) > micro_units(order.max_cost_usd + ROUNDING):
        return f"it cost {usd(outcome.cost_usd)}, over {usd(order.max_cost_usd)}"
    limit, shares = order.limit_price, outcome.shares
    allowed_usd = shares * (fee_per_share(limit, order.fee_rate) + ROUNDING)
    allowed_usd += fee_rounding_usd(order.venue)
    if order.action == "buy" and outcome.cost_usd > shares * limit + allowed_usd:
        return f"it filled above its limit of {limit:g}"
    if order.action == "sell" and outcome.proceeds_usd < shares * limit - allowed_usd:
        return f"it sold below its limit of {limit:g}"
    return None


def order_id(order: Order) -> str:
    """One paper sale can have a twin in each of two accounts, which then differ in ``sells``."""
    if order.action == "sell":
        again = [order.attempt] if order.attempt else []
        return f"sale-{digest([order.paper_id, order.sells[0], *again])[:16]}"
    return f"order-{digest(order.paper_id)[:16]}"
