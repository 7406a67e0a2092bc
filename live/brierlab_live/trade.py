"""One genome's decisions on one tick, and their settlement. Ticks and replays both run this."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from brierlab.journal.paper import (
    UNSOLD,
    Abstention,
    PaperBet,
    PaperForecast,
    PaperSale,
    Role,
    Settle,
    Sold,
    View,
    market_key,
)
from brierlab.journal.promotion import recipe_version
from brierlab.record.accounts import Account
from brierlab_live.fills import Fills, left_by_sale, other_side
from brierlab_live.positions import Holdings, Position, ended, exposure_of, holding_of
from brierlab_strategy import decide, rule
from brierlab_strategy.decide import Bet, Forecast
from brierlab_strategy.genome import Genes, Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.lone_bet import LoneBet, lone_bet
from brierlab_strategy.records import Answer, Resolution, Side, Snapshot

HELD, OUT_OF_SCOPE = "held", "out_of_scope"
_OF_SNAPSHOT = ("venue", "market_id", "decided_at", "category", "event_id", "question")
Decided = PaperSale | Settle | PaperForecast | PaperBet


@dataclass(frozen=True)
class RunningGenome:
    """A genome on the paper track. ``id`` is the one it was promoted under."""

    id: str
    role: Role
    genome: Genome
    lineage: str = ""
    brokered: Collection[str] = ()  # the venues on which its bets could get real twins
    on_trial: bool = False  # it is compared with the champion, so it answers what that does

    @cached_property
    def versions(self) -> dict[str, str]:
        """Which recipe each forecaster's name stands for."""
        return {name: recipe_version(recipe) for name, recipe in self.genome.recipes.items()}


@dataclass(frozen=True)
class AnsweredSnapshot:
    """A snapshot with the answers to hand. A rung that has none is skipped.

    If it is ``barred``, for that reason, it is forecast but not bet on. Nothing is sold on one that
    is ``unfinished``, whose climb went without an answer that it wanted.
    """

    snapshot: Snapshot
    answers: Mapping[str, Answer | None]
    volume_usd: float | None = None
    stale: bool = False
    barred: str | None = None
    unfinished: bool = False

    @property
    def key(self) -> str:
        return market_key(self.snapshot.venue, self.snapshot.market_id)


class _Opinion(NamedTuple):
    case: AnsweredSnapshot
    genes: Genes
    climbed: Forecast
    offer: rule.Offer


def decide_tick(
    holdings: Holdings,
    runner: RunningGenome,
    cases: Sequence[AnsweredSnapshot],
    limits: Limits,
    fills: Fills,
    opened: int = 0,
) -> list[Decided]:
    """Forecast every case, sell, and then buy, largest edge first. The holdings are updated.

    ``opened`` counts the markets that the tick has entered already.
    """
    opinions = []
    for case in sorted(cases, key=lambda case: (case.snapshot.venue, case.snapshot.market_id)):
        snapshot, genes = case.snapshot, runner.genome.genes(case.snapshot.category)
        answers = {rung.forecaster: case.answers.get(rung.forecaster) for rung in genes.ladder}
        climbed = decide.forecast(genes, snapshot, answers, limits)
        offer = decide.offer(genes, snapshot, climbed.probability, limits)
        opinions.append(_Opinion(case, genes, climbed, offer))
    tick = _Trading(holdings, runner, limits, fills, opened)
    for_sale = holdings.for_sale(runner.role)
    for opinion in opinions:
        if not (opinion.case.stale or opinion.case.unfinished):
            for position in for_sale.get(opinion.case.key, ()):
                tick.sell(opinion, position)
    opinions.sort(key=lambda own: -own.offer.edge)  # stable, so ties stay in order of market
    for opinion in opinions:
        tick.buy(opinion)
    return tick.records


class _Trading:
    """One genome's orders in a tick, as they are made."""

    def __init__(
        self, holdings: Holdings, runner: RunningGenome, limits: Limits, fills: Fills, opened: int
    ) -> None:
        self.holdings, self.runner, self.limits, self.fills = holdings, runner, limits, fills
        self.opened = opened
        self.records: list[Decided] = []
        # The shares that sales have taken from each market's offers of a side.
        self.taken: dict[tuple[str, Side], float] = {}

    def sell(self, opinion: _Opinion, position: Position) -> None:
        case, genes, chance = opinion.case, opinion.genes, opinion.climbed.probability
        snapshot, least_edge = case.snapshot, genes.sizing().exit_edge
        if not (sale := decide.sale(genes, snapshot, chance, position.holding, self.limits)):
            return
        if sale.why == "netting":
            least_edge = min(least_edge, genes.min_edge)
        if not (sale := self.fills.sell(snapshot, sale, chance, least_edge)):
            return
        whole = sale.shares >= position.shares - 1e-6
        if not whole and sale.shares * (1.0 - sale.bid) < self.limits.min_bet_usd - 1e-9:
            return
        paper = PaperSale(
            **{name: getattr(snapshot, name) for name in _OF_SNAPSHOT},
            **asdict(sale),
            id=f"{_order_id(self.runner.id, case)}:sell-{sale.side}",
            genome=self.runner.id,
            role=self.runner.role,
            probability=chance,
            label=snapshot.labels[sale.side == "no"],
            bets=position.bets,
            fraction=1.0 if whole else sale.shares / position.shares,
            least_edge=least_edge,
            proceeds_usd=sale.shares * sale.bid,
            fee_rate=snapshot.fee_rate,
        )
        self.records += [paper, *self.holdings.note_sale(paper)]
        self.taken[case.key, other_side(sale.side)] = sale.shares

    def buy(self, opinion: _Opinion) -> None:
        case, genes, climbed, _ = opinion
        account, bet = self.holdings.account, self._fill(opinion)
        placed = bet.stake_usd >= self.limits.min_bet_usd
        skipped = None if placed else bet.bound
        abstention = _abstention(genes, case, climbed, self.limits)
        forecast = _paper_forecast(self.runner, case.snapshot, climbed, skipped, abstention)
        self.records.append(forecast)
        account.note_forecast(vars(forecast))
        if placed:
            self.opened += case.key not in account.markets()
            paper = _paper_bet(account, self.runner, forecast, case, bet, self.limits)
            self.records.append(paper)
            account.note_bet(paper)

    def _fill(self, opinion: _Opinion) -> Bet:
        (case, genes, climbed, offer), account = opinion, self.holdings.account
        snapshot, limits = case.snapshot, self.limits
        if case.stale:
            return _no_bet("no_fresh_book")
        if not offer.side:
            allowed = in_scope(genes, snapshot, climbed.probability - snapshot.quote.price)
            return _no_bet("no_edge" if allowed else OUT_OF_SCOPE)
        side: Side = "yes" if offer.side > 0 else "no"
        exposure = replace(
            exposure_of(account, snapshot.event_id, snapshot.decided_at, limits, self.opened),
            holding=holding_of(account, case.key, offer.side),
            sold=self.taken.get((case.key, side), 0.0),
        )
        bet = decide.size(genes, offer, exposure, limits)
        if bet.bound == "depth" and exposure.holding * offer.side < 0 and not exposure.sold:
            return _no_bet(HELD)
        if not bet.side:
            return bet
        # What an earlier champion of the line still holds is not bought twice, nor bet against.
        if why := case.barred or HELD * (case.key in self.holdings.inherited.markets()):
            return _no_bet(why)
        if exposure.sold:
            chance = climbed.probability
            snapshot = left_by_sale(snapshot, side, exposure.sold, chance, genes.min_edge)
        today = limits.caps().max_daily_usd - exposure.spent_today_usd
        return self.fills.buy(snapshot, bet, max(min(exposure.cash_usd, today), 0.0))


def in_scope(genes: Genes, snapshot: Snapshot, lean: float = 0.0) -> bool:
    """Whether the genes' band and horizon allow the side that ``lean`` favours, or else either."""
    market, scope = decide.market_terms(snapshot), genes.scope()
    return any(rule.in_scope(market, side, scope) for side in (1.0, -1.0) if side * lean >= 0)


def settlement(bet: PaperBet, resolution: Resolution, now: datetime, sold: Sold = UNSOLD) -> Settle:
    """It pays for what is still held."""
    assert resolution.status != "pending"
    paid = bet.stake_usd
    if resolution.status == "resolved":
        assert resolution.payout is not None
        paid = bet.shares * (resolution.payout if bet.side == "yes" else 1.0 - resolution.payout)
    outcome = resolution.payout, resolution.resolved_at
    return ended(bet, sold, resolution.status, paid * sold.held, now, *outcome)


def _no_bet(why: str) -> Bet:
    return Bet(None, None, 0.0, 0.0, 0.0, 0.0, why)


def _order_id(genome: str, case: AnsweredSnapshot) -> str:
    return f"{genome}:{case.key}:{case.snapshot.decided_at.isoformat()}"


def _abstention(
    genes: Genes, case: AnsweredSnapshot, climbed: Forecast, limits: Limits
) -> Abstention | None:
    """What the same ladder would have made of the guesses. Nothing more is asked for it."""
    silent = {n: own for n in climbed.bought if (own := case.answers[n]) and own.abstain}
    if not silent:
        return None
    reasons = {name: answer.abstain for name, answer in silent.items()}
    if all(answer.guess is None for answer in silent.values()):
        return Abstention(reasons=reasons)
    answers = {rung.forecaster: case.answers.get(rung.forecaster) for rung in genes.ladder}
    answers |= {name: Answer(own.guess, own.cost_usd) for name, own in silent.items()}
    otherwise = decide.forecast(genes, case.snapshot, answers, limits).probability
    made, forgone = (
        LoneBet() if case.stale else lone_bet(genes, case.snapshot, chance, limits)
        for chance in (climbed.probability, otherwise)
    )
    if_no_usd = made.if_no_usd - forgone.if_no_usd
    if_yes_usd = if_no_usd + made.yes_shares - forgone.yes_shares
    return Abstention(
        reasons=reasons, probability=otherwise, if_yes_usd=if_yes_usd, if_no_usd=if_no_usd
    )


def _paper_forecast(
    runner: RunningGenome,
    snapshot: Snapshot,
    forecast: Forecast,
    skipped: str | None,
    abstention: Abstention | None,
) -> PaperForecast:
    return PaperForecast(
        **{name: getattr(snapshot, name) for name in _OF_SNAPSHOT},
        genome=runner.id,
        role=runner.role,
        price=snapshot.quote.price,
        probability=forecast.probability,
        bought=forecast.bought,
        research_usd=forecast.research_usd,
        skipped=skipped,
        abstention=abstention,
    )


def _paper_bet(
    account: Account, runner: RunningGenome, forecast: PaperForecast, case: AnsweredSnapshot,
    bet: Bet, limits: Limits,
) -> PaperBet:  # fmt: skip
    snapshot = case.snapshot
    return PaperBet(
        **{field.name: getattr(forecast, field.name) for field in fields(View)},
        **asdict(bet),
        id=_order_id(runner.id, case),
        label=snapshot.labels[bet.side == "no"],
        fee_rate=snapshot.fee_rate,
        overhead_usd=account.overhead_usd(snapshot.venue, snapshot.category),
        max_event_usd=limits.max_event_usd,
        deadline=snapshot.deadline,
        volume_usd=case.volume_usd,
        lineage=runner.lineage,
        has_broker=snapshot.venue in runner.brokered,
    )
