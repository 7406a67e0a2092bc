"""The checks before any spending. Each reads the config afresh and raises Stop to say no."""

from datetime import date

from brierlab.core.display import usd
from brierlab.gates.halt import is_halted
from brierlab.journal.real import Order, Outcome
from brierlab.record.real_book import RealBook, unknown_problem
from brierlab.venues.registry import fee_rounding_usd
from brierlab_live.real.broker import Broker, Preview, Stop, micro_units, whole_cents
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


def check_spend(real: RealMode, book: RealBook, intent_id: str) -> RealConfig:
    """What orders, mechs and comments share."""
    config = permitted(real)
    if intent_id in book.spends:
        raise Stop("It was sent before, and nothing is sent twice.")
    if why := unknown_problem(book):
        raise Stop(why)
    return config


def allowed_stake(
    config: RealConfig, book: RealBook, broker: Broker, order: Order, cash_usd: float, today: date
) -> float:
    """The order's stake, cut to every cap."""
    held, found = book.open_orders(), book.adopted_positions()
    if len(held) + len(found) >= config.max_open:
        some = f", {len(found)} of them found at a broker by live reconcile" if found else ""
        raise Stop(f"max_open: {len(held) + len(found)} positions are open{some}.")
    if (lost := book.lost_usd(today)) >= config.max_daily_loss_usd:
        raise Stop(f"max_daily_loss_usd: {usd(lost)} was lost today.")
    if order.volume_usd is None:
        raise Stop("max_volume_share: the market's volume is unknown.")
    on_event = sum(other.stake_usd for other in held if other.event_id == order.event_id)
    here = [other for other in held if other.venue == order.venue]
    on_market = sum(other.stake_usd for other in here if other.market_id == order.market_id)
    for one in found:
        same = one.key == order.key or (one.venue, one.reference) == (order.venue, order.token_id)
        on_market += one.cost_usd * same
        on_event += one.cost_usd * (same or one.event_id == order.event_id)
    left_today = config.max_daily_usd - book.spent_usd(today, "order", "mech")
    bounds = {
        "The paper stake": order.stake_usd,
        "max_bet_usd": config.max_bet_usd,
        "max_daily_usd": (left_today - fee_rounding_usd(order.venue)) / (1.0 + order.fee_rate),
        "max_event_usd": config.max_event_usd - on_event,
        "max_bankroll_share": config.max_bankroll_share * cash_usd,
        "max_volume_share": config.max_volume_share * order.volume_usd - on_market,
    }
    tightest = min(bounds, key=bounds.__getitem__)
    stake = whole_cents(max(bounds[tightest], 0.0))
    if stake < broker.smallest_stake_usd:
        leapt = " The clock has leapt, so for two hours the caps stay on the day they were on."
        leapt *= tightest == "max_daily_usd" and book.timeline.leapt_to is not None
        least = usd(broker.smallest_stake_usd)
        raise Stop(f"{tightest} allows {usd(stake)}, and the smallest order is {least}.{leapt}")
    return stake


def check_order(
    real: RealMode, book: RealBook, broker: Broker, order: Order, cash_usd: float
) -> None:
    config = check_spend(real, book, order_id(order))
    if (
        allowed_stake(config, book, broker, order, cash_usd, book.today(real.clock()))
        < order.stake_usd
    ):
        raise Stop("A cap fell below the stake after the preview.")
    # The paper price includes the fee, so this is looser than the check that set the limit.
    if order.limit_price > order.paper_price + config.max_slippage + 1e-9:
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


def compare(order: Order, preview: Preview) -> None:
    """Stop unless the preview is the order that we mean, or a trimmed one."""
    stake, price = preview.stake_usd, preview.price
    if not 0 < stake <= order.stake_usd:
        raise Stop(f"The preview stakes {usd(stake)}, not {usd(order.stake_usd)}.")
    if not 0 < (limit := preview.limit_price) <= order.limit_price + 1e-9:
        raise Stop(f"The preview's limit is {limit:g}, not at most {order.limit_price:g}.")
    if price > limit + 1e-9:
        raise Stop(f"The price is now {price:.4f}, over the limit of {limit:g}.")
    if price < order.paper_price - SUSPICIOUS_DISCOUNT:
        raise Stop(f"The price is now {price:.4f}, far under the paper {order.paper_price:.4f}.")
    if not preview.shares * price / 1.01 <= stake <= preview.shares * limit * 1.01:
        raise Stop(f"The preview's {preview.shares:g} shares at {price:.4f} are not {usd(stake)}.")
    fee_usd = stake * order.fee_rate * (1.0 - price) + fee_rounding_usd(order.venue)
    if not 0 <= preview.fee_usd <= fee_usd + ROUNDING:
        raise Stop(f"The preview's fee is {usd(preview.fee_usd)}, not at most {usd(fee_usd)}.")


def breach(order: Order, outcome: Outcome) -> str | None:
    """How a fill went beyond its order, if it did."""
    if not outcome.filled or outcome.source != "broker":
        return None
    if micro_units(outcome.cost_usd) > micro_units(order.max_cost_usd + ROUNDING):
        return f"it cost {usd(outcome.cost_usd)}, over {usd(order.max_cost_usd)}"
    dearest = order.limit_price + fee_per_share(order.limit_price, order.fee_rate)
    if outcome.cost_usd > outcome.shares * (dearest + ROUNDING) + fee_rounding_usd(order.venue):
        return f"it filled above its limit of {order.limit_price:.2f}"
    return None


def order_id(order: Order) -> str:
    return f"order-{digest(order.paper_id)[:16]}"
