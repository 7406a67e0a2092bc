"""The rule applied to one snapshot at a time, for callers that hold records, not arrays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from brierlab_strategy import rule
from brierlab_strategy.genome import Genes
from brierlab_strategy.limits import Limits
from brierlab_strategy.market import Market
from brierlab_strategy.records import Answer, Side, Snapshot


@dataclass(frozen=True, slots=True)
class Forecast:
    """``needs`` names the forecaster to ask next; until it is None, the climb is unfinished."""

    probability: float
    research_usd: float
    bought: tuple[str, ...]
    needs: str | None


@dataclass(frozen=True, slots=True)
class Exposure:
    """An account as the limits see it, just before one purchase and after the tick's sales.

    The counts are of markets. ``holding`` is this market's position in YES shares, negative for NO,
    and ``sold`` is how many shares of it this tick has sold.
    """

    cash_usd: float
    staked_usd: float = 0.0
    event_staked_usd: float = 0.0
    spent_today_usd: float = 0.0
    open_count: int = 0
    opened_this_tick: int = 0
    holding: float = 0.0
    sold: float = 0.0


@dataclass(frozen=True, slots=True)
class Bet:
    """A sized bet, or none (``side`` is None). ``bound`` is what set the stake or ruled it out."""

    side: Side | None
    ask: float | None
    edge: float
    stake_usd: float
    shares: float
    fee_usd: float
    bound: str


@dataclass(frozen=True, slots=True)
class Sale:
    """Shares of ``side`` to sell at ``bid``: for the exit, or to net against the other side."""

    side: Side
    bid: float
    edge: float
    shares: float
    fee_usd: float
    why: Literal["exit_edge", "netting"]


def market_terms(snapshot: Snapshot) -> Market:
    def minutes_to(moment: datetime | None) -> float | None:
        return None if moment is None else (moment - snapshot.decided_at).total_seconds() / 60.0

    quote = snapshot.quote
    values = (
        quote.price, quote.bid, quote.ask, quote.yes_depth_usd, quote.no_depth_usd,
        snapshot.fee_rate, snapshot.earlier_price,
        minutes_to(snapshot.deadline), minutes_to(snapshot.starts_at),
    )  # fmt: skip
    return Market(*(math.nan if value is None else value for value in values))


def forecast(
    genes: Genes, snapshot: Snapshot, answers: Mapping[str, Answer | None], limits: Limits
) -> Forecast:
    """Climb the ladder on the answers so far.

    A forecaster mapped to None cannot be asked and is skipped. One that is absent stops the climb
    and comes back as ``needs``: add its answer and call again.
    """
    names = [rung.forecaster for rung in genes.ladder]
    steps = [rung.step(column) for column, rung in enumerate(genes.ladder)]
    replies = [_reply(name, answers) for name in names]
    probability, cost, bought, _, needs = rule.climb(
        market_terms(snapshot), genes.terms(), genes.scope(), steps, replies, limits.caps()
    )
    paid = tuple(name for rung, name in enumerate(names) if bought >> rung & 1)
    return Forecast(probability, cost, paid, names[needs] if needs >= 0 else None)


def _reply(name: str, answers: Mapping[str, Answer | None]) -> rule.Reply:
    answer = answers.get(name)
    if answer is None:
        state = rule.NEVER_ASKED if name in answers else rule.NOT_YET
        return rule.Reply(math.nan, 0.0, state, False)
    if answer.probability is None:
        return rule.Reply(math.nan, answer.cost_usd, rule.FAILED, False)
    return rule.Reply(answer.probability, answer.cost_usd, rule.ANSWERED, answer.closer_look)


def offer(genes: Genes, snapshot: Snapshot, probability: float, limits: Limits) -> rule.Offer:
    """The better side. A tick sells, then sizes its offers by edge, and then by venue and id."""
    return rule.best_offer(market_terms(snapshot), probability, genes.scope(), limits.caps())


def sale(
    genes: Genes, snapshot: Snapshot, probability: float, holding: float, limits: Limits
) -> Sale | None:
    """What to sell of a position of ``holding`` YES shares, negative for NO."""
    side, caps = math.copysign(1.0, holding), limits.caps()
    bid = rule.best_bid(market_terms(snapshot), probability, side, caps)
    best = offer(genes, snapshot, probability, limits)
    shares = rule.shares_sold(abs(holding), side, bid, best, genes.sizing(), caps)
    if not shares:
        return None
    nets = rule.wants(best, genes.min_edge, genes.kelly)
    return Sale(
        "yes" if side > 0 else "no", bid.price, bid.edge, shares, shares * bid.fee,
        "netting" if nets else "exit_edge",
    )  # fmt: skip


def stake_bounds(genes: Genes, best: rule.Offer, account: Exposure, caps: rule.Caps) -> rule.Bounds:
    return rule.stake_bounds(
        best, genes.min_edge, genes.kelly, account.cash_usd, account.staked_usd,
        account.event_staked_usd, account.spent_today_usd, account.open_count,
        account.opened_this_tick, account.holding, account.sold, caps,
    )  # fmt: skip


def size(genes: Genes, best: rule.Offer, exposure: Exposure, limits: Limits) -> Bet:
    if best.side == 0:
        return Bet(None, None, 0.0, 0.0, 0.0, 0.0, "no_edge")
    caps = limits.caps()
    bounds = stake_bounds(genes, best, exposure, caps)
    stake = rule.stake_within(bounds, caps)
    bound = rule.BOUNDS[bounds.index(min(bounds))]
    if stake == 0:
        return Bet(None, best.ask, best.edge, 0.0, 0.0, 0.0, bound)
    side: Side = "yes" if best.side > 0 else "no"
    return Bet(side, best.ask, best.edge, stake, stake / best.ask, stake * best.fee_per_usd, bound)


def orders_left(exposure: Exposure, limits: Limits) -> dict[str, float]:
    """How many more orders each limit would allow on a market, however good its forecasts were."""
    caps, ideal = limits.caps(), rule.Offer(1.0, 0.5, 1.0, 0.0, 1.0, math.inf)
    bounds = dict(zip(rule.BOUNDS, stake_bounds(Genes(), ideal, exposure, caps), strict=True))

    def orders_in(usd: float) -> float:
        if min(usd + 1e-9, caps.max_bet_usd) < caps.min_bet_usd:
            return 0.0
        return usd if math.isinf(usd) else math.ceil(usd / caps.max_bet_usd - 1e-9)

    return {
        "max_open": max(caps.max_open - exposure.open_count, 0.0),
        "max_new_per_tick": max(caps.max_new_per_tick - exposure.opened_this_tick, 0.0),
        **{name: orders_in(bounds[name]) for name in ("cash", "max_daily_usd", "max_event_usd")},
    }


def can_enter(genes: Genes, snapshot: Snapshot, limits: Limits) -> bool:
    """Whether either side is within the genes' scope, and the limits on price and time."""
    market, scope, caps = market_terms(snapshot), genes.scope(), limits.caps()
    return any(rule.can_enter(market, side, scope, caps) for side in (1.0, -1.0))
