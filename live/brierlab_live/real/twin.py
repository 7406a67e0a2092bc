"""What a tick under ``--real`` calls.

    with real_mode(workspace, clock) as real:   # InputError unless config/real.toml turns it on
        ...settle on paper...;  settle_twins(real)
        ...research (paid forecasters answer only inside this block), fill on paper...
        lines = place_twins(real, bets, assets)

Neither function raises for a broker's trouble: each returns sentences and journals the details.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from brierlab.core.display import counted
from brierlab.journal.paper import PaperBet, PaperSale
from brierlab.journal.real import Order
from brierlab.record.book import open_book, paper_state
from brierlab.record.lineup import lineup
from brierlab.record.real_book import money
from brierlab.record.spends import Spend
from brierlab.venues.registry import open_venue
from brierlab_live.real import guardrails, spend
from brierlab_live.real.broker import Stop, WalletBroker, problem, whole_cents
from brierlab_live.real.config import BROKERS_BY_NAME
from brierlab_live.real.mode import RealMode
from brierlab_live.real.reconcile import ask_brokers, describe
from brierlab_strategy.records import Resolution
from brierlab_strategy.rule import fee_per_share

OLDEST_PAPER_BET = timedelta(minutes=10)

# Polymarket's YES and NO asset ids, by market key.
Assets = Mapping[str, tuple[str, str] | None]


def settle_twins(real: RealMode) -> list[str]:
    """Reconcile, settle each real position whose paper bet has settled, sweep and redeem."""
    return [*ask_brokers(real), *_follow_paper(real), *_tidy(real)]


def place_twins(real: RealMode, bets: Sequence[PaperBet], assets: Assets) -> list[str]:
    """Give each bet a real twin if its category is unlocked and every guardrail allows it."""
    # Read at every tick, so that the first order does not wait for months of journal.
    gate, lines = real.gate(), []
    earned = [bet for bet in bets if gate.state(bet.venue, bet.line, bet.category) == "unlocked"]
    if earned:
        lines += [*ask_brokers(real), *(_place(real, bet, assets) for bet in earned), *_tidy(real)]
    if rest := len(bets) - len(earned):
        lines.append(f"No real twin for {counted(rest, 'bet')} in categories not unlocked.")
    return lines


def sell_twins(real: RealMode, sales: Sequence[PaperSale]) -> list[str]:
    """Sell the same fraction of each sale's real twins. Call it before `place_twins`."""
    return []


def _place(real: RealMode, bet: PaperBet, assets: Assets) -> str:
    try:
        order = _order(real, bet, assets.get(bet.key))
        outcome = spend.place_order(real, order)
    except Exception as error:  # any error at all means no order
        real.refuse("order", bet, bet.question, problem(error))
        return f"No real twin on {bet.key}. {problem(error)}"
    with real.locked() as book:
        sent = book.spends[guardrails.order_id(order)]
    if outcome is None:
        return f"The result of {sent.intent.id} on {bet.key} is unknown. {sent.problem}"
    return describe(sent.intent, outcome)


def _order(real: RealMode, bet: PaperBet, asset_ids: tuple[str, str] | None) -> Order:
    """The twin of a bet that the journal holds, before the caps cut its stake."""
    config, champion = guardrails.permitted(real), lineup(real.workspace).champion
    if champion is None or (champion.id, champion.line) != (bet.genome, bet.line):
        raise Stop("Only the champion's bets get real twins.")
    if paper_state(real.workspace).account(bet.genome).open.get(bet.id) != bet:
        raise Stop("The live journal has no such open paper bet.")
    if abs(real.clock() - bet.decided_at) > OLDEST_PAPER_BET:
        raise Stop("The paper bet is more than ten minutes old.")
    dearest = min(bet.ask + config.max_slippage, real.workspace.limits().max_price)
    min_edge = champion.named().genome.genes(bet.category).min_edge
    return Order(
        venue=bet.venue, market_id=bet.market_id, paper_id=bet.id, genome=bet.genome,
        category=bet.category, event_id=bet.event_id, question=bet.question, side=bet.side,
        token_id=asset_ids[bet.side == "no"] if asset_ids else None, stake_usd=bet.stake_usd,
        limit_price=_limit_price(bet, min_edge, dearest),
        paper_price=(bet.stake_usd + bet.fee_usd) / bet.shares,
        fee_rate=bet.fee_rate, volume_usd=bet.volume_usd,
    )  # fmt: skip


def _limit_price(bet: PaperBet, min_edge: float, dearest: float) -> float:
    """The highest price in whole cents, up to ``dearest``, that leaves the genome its edge."""
    chance = bet.probability if bet.side == "yes" else 1.0 - bet.probability
    for cents in range(round(whole_cents(dearest) * 100), 0, -1):
        price = cents / 100
        if chance - price - fee_per_share(price, bet.fee_rate) >= min_edge - 1e-9:
            return price
    raise Stop("No price in whole cents leaves an edge.")


def _follow_paper(real: RealMode) -> Iterator[str]:
    """Settle as the paper bet did, and reopen when a correction reopened it.

    If the live journal has lost the paper bet, the venue is asked instead.
    """
    with real.locked() as book, open_book(real.workspace) as paper:
        open_bets = {id_ for account in paper.state.accounts.values() for id_ in account.open}
        for one in book.orders():
            assert one.intent.order is not None
            twin, paid = one.intent.order.paper_id, one.paid_usd
            if one.status not in ("filled", "settled"):
                continue
            if twin in open_bets:
                paid = None
            elif settle := paper.settle_of(twin):
                paid = _paid_usd(one, Resolution(settle.status, settle.payout, settle.resolved_at))
            elif paid is None:
                paid = _paid_usd(one, _asked_of_venue(real, one))
            if paid != one.paid_usd:
                real.record("payout", {"id": one.intent.id, "paid_usd": paid})
                news = "is open again" if paid is None else f"paid {money(one.intent.venue, paid)}"
                yield f"{one.intent.id} on {one.intent.key} {news}."


def _asked_of_venue(real: RealMode, position: Spend) -> Resolution | None:
    market_id = position.intent.market_id
    with suppress(Exception):  # the tick reports a venue that is down, and the next one asks again
        return open_venue(real.workspace, position.intent.venue).resolutions([market_id])[market_id]
    return None


def _paid_usd(position: Spend, result: Resolution | None) -> float | None:
    order, outcome = position.intent.order, position.outcome
    assert order is not None and outcome is not None
    if result is None or result.status == "pending":
        return None
    if result.payout is None:
        return min(position.cost_usd, order.stake_usd)
    return round(outcome.shares * (result.payout if order.side == "yes" else 1 - result.payout), 6)


def _tidy(real: RealMode) -> Iterator[str]:
    for broker in BROKERS_BY_NAME.values():
        try:
            if issubclass(broker, WalletBroker):
                spend.tidy_wallets(real, broker.venue)
        except Exception as error:  # the funds are still ours, and the next tick tries again
            owner = broker.name.capitalize()
            yield f"{owner}'s wallets were not swept or redeemed. {problem(error)}"
