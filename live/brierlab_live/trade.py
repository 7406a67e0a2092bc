"""One genome's decisions on one tick, and their settlement. Ticks and replays both run this."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from functools import cached_property

from brierlab.journal.paper import Abstention, PaperBet, PaperForecast, Role, Settle, View
from brierlab.journal.promotion import recipe_version
from brierlab.record.accounts import Account
from brierlab.venues.books import walk
from brierlab.venues.registry import charged_fee
from brierlab_strategy import decide
from brierlab_strategy.decide import Bet, Exposure, Forecast
from brierlab_strategy.genome import Genes, Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.lone_bet import LoneBet, lone_bet
from brierlab_strategy.records import Answer, Resolution, Snapshot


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

    If it is ``barred``, for that reason, it is forecast but not bet on.
    """

    snapshot: Snapshot
    answers: Mapping[str, Answer | None]
    volume_usd: float | None = None
    stale: bool = False
    barred: str | None = None


# Turns a sized bet into what was bought, with at most that much for stake and fee together.
Filler = Callable[[Snapshot, Bet, float], Bet]


def at_quote(snapshot: Snapshot, bet: Bet, room_usd: float) -> Bet:
    """The backtest's fill."""
    return bet


def through_book(snapshot: Snapshot, bet: Bet, room_usd: float) -> Bet:
    """Take the book's levels in turn, each with the fee that its venue would charge."""
    assert snapshot.book is not None and bet.side is not None
    fill = walk(snapshot.book, bet.side, stake_usd=bet.stake_usd)
    fee = sum(charged_fee(snapshot.venue, n, price, snapshot.fee_rate) for price, n in fill.levels)
    # The stake was sized on an unrounded fee at an average price, so it can be a hair too large.
    if (excess := bet.stake_usd + fee - room_usd) > 1e-9:
        smaller = math.floor((bet.stake_usd - excess) * 100) / 100
        return through_book(snapshot, replace(bet, stake_usd=max(smaller, 0.0)), room_usd)
    return replace(bet, ask=fill.price, shares=fill.shares, fee_usd=round(fee, 9))


def decide_tick(
    account: Account,
    runner: RunningGenome,
    cases: Sequence[AnsweredSnapshot],
    limits: Limits,
    fill_with: Filler,
    opened: int = 0,
) -> list[PaperForecast | PaperBet]:
    """Forecast every case and bet, largest edge first. The account is updated as it goes.

    ``opened`` counts the bets that the tick has placed already.
    """
    ranked = []
    for case in sorted(cases, key=lambda case: (case.snapshot.venue, case.snapshot.market_id)):
        snapshot, genes = case.snapshot, runner.genome.genes(case.snapshot.category)
        answers = {rung.forecaster: case.answers.get(rung.forecaster) for rung in genes.ladder}
        climbed = decide.forecast(genes, snapshot, answers, limits)
        ranked.append(
            (decide.offer(genes, snapshot, climbed.probability, limits), case, genes, climbed)
        )
    ranked.sort(key=lambda item: -item[0].edge)  # stable, so ties stay in order of market
    records: list[PaperForecast | PaperBet] = []
    bets_before = account.bets - opened
    for offer, case, genes, climbed in ranked:
        bet = Bet(None, None, 0.0, 0.0, 0.0, 0.0, "no_fresh_book" if case.stale else "no_edge")
        if offer.side and not case.stale:
            snapshot, opened = case.snapshot, account.bets - bets_before
            exposure = exposure_of(account, snapshot.event_id, snapshot.decided_at, limits, opened)
            bet = decide.size(genes, offer, exposure, limits)
            if bet.side and case.barred:
                bet = Bet(None, bet.ask, bet.edge, 0.0, 0.0, 0.0, case.barred)
            if bet.side:
                today = limits.caps().max_daily_usd - exposure.spent_today_usd
                bet = fill_with(case.snapshot, bet, max(min(exposure.cash_usd, today), 0.0))
        placed = bet.stake_usd >= limits.min_bet_usd
        skipped = None if placed else bet.bound
        abstention = _abstention(genes, case, climbed, limits)
        forecast = _paper_forecast(runner, case.snapshot, climbed, skipped, abstention)
        records.append(forecast)
        account.note_forecast(vars(forecast))
        if placed:
            records.append(paper := _paper_bet(account, runner, forecast, case, bet, limits))
            account.note_bet(paper)
    return records


def settlement(bet: PaperBet, resolution: Resolution, now: datetime) -> Settle:
    assert resolution.status != "pending"
    paid = bet.stake_usd
    if resolution.status == "resolved":
        assert resolution.payout is not None
        paid = bet.shares * (resolution.payout if bet.side == "yes" else 1.0 - resolution.payout)
    return Settle(
        **vars(bet),
        status=resolution.status,
        payout=resolution.payout,
        paid_usd=paid,
        net_usd=paid - bet.stake_usd - bet.fee_usd - bet.research_usd,
        resolved_at=resolution.resolved_at,
        settled_at=now,
    )


def exposure_of(
    account: Account, event_id: str | None, now: datetime, limits: Limits, opened: int = 0
) -> Exposure:
    siblings = (bet for bet in account.open.values() if bet.event_id == event_id)
    return Exposure(
        cash_usd=limits.bankroll_usd + account.flow_usd,
        staked_usd=account.staked_usd,
        event_staked_usd=sum(bet.stake_usd for bet in siblings),
        spent_today_usd=account.spent_on(now.date()),
        open_count=len(account.open),
        opened_this_tick=opened,
    )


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
    copied = ("venue", "market_id", "decided_at", "category", "event_id", "question")
    return PaperForecast(
        **{name: getattr(snapshot, name) for name in copied},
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
        id=f"{forecast.genome}:{forecast.key}:{forecast.decided_at.isoformat()}",
        label=snapshot.labels[bet.side == "no"],
        fee_rate=snapshot.fee_rate,
        overhead_usd=account.overhead_usd(snapshot.venue, snapshot.category),
        max_event_usd=limits.max_event_usd,
        deadline=snapshot.deadline,
        volume_usd=case.volume_usd,
        lineage=runner.lineage,
        has_broker=snapshot.venue in runner.brokered,
    )
