"""What a tick under ``--real`` calls.

    with real_mode(workspace, clock) as real:   # InputError unless config/real.toml turns it on
        ...settle on paper...;  settle_twins(real)
        ...research (paid forecasters answer only inside this block), sell and fill on paper...
        lines = sell_twins(real) + place_twins(real, bets, assets)

None of them raises for a broker's trouble: each returns sentences and journals the details.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from brierlab.core.display import counted
from brierlab.journal.paper import PaperBet, PaperSale
from brierlab.journal.real import Order
from brierlab.record.book import open_book, paper_state
from brierlab.record.lineup import lineup
from brierlab.record.real_book import RealBook
from brierlab.record.spends import Spend
from brierlab.record.unsold import Unsold, unsold
from brierlab_live.real import guardrails, spend
from brierlab_live.real.broker import Stop, TooSmall, WalletBroker, problem
from brierlab_live.real.config import BROKERS_BY_NAME
from brierlab_live.real.mode import RealMode
from brierlab_live.real.payouts import record_payouts
from brierlab_live.real.reconcile import ask_brokers, describe
from brierlab_strategy.rule import fee_per_share

OLDEST_PAPER_BET = timedelta(minutes=10)
# A sale that has been sent this often is then sent only so often, however fast ticks come.
QUICK_ATTEMPTS, SLOW_ATTEMPTS = 3, timedelta(minutes=55)
# Limits are chosen in tenths of a cent. The broker moves them onto the market's own tick.
PRICES = [mills / 1000 for mills in range(1, 1000)]

# Polymarket's YES and NO asset ids, by market key.
Assets = Mapping[str, tuple[str, str] | None]


def settle_twins(real: RealMode) -> list[str]:
    """Reconcile, settle each real position whose market has ended, sweep and redeem."""
    lines = [*ask_brokers(real), *record_payouts(real), *_tidy(real)]
    with real.locked() as book:
        return lines + [wallet.sentence() for wallet in book.wallets.values() if wallet.stuck]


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


def sell_twins(real: RealMode) -> list[str]:
    """Sell down each twin that holds more than its paper bet does. Call it before `place_twins`.

    The journals decide, so whatever stopped a sale at one tick, the next takes it up.
    """
    with real.locked() as book:
        if not _due(real, book):
            return []
        lines = ask_brokers(real)  # which may find that an earlier attempt did sell
        lines += (_sell(real, book, owed) for owed in _due(real, book))
    return [*lines, *_tidy(real)]


def _due(real: RealMode, book: RealBook) -> list[Unsold]:
    now = real.clock()
    with open_book(real.workspace) as paper:
        owed = [one for one in unsold(book, paper) if one.is_due(now)]

    def is_resting(sent: Sequence[Spend]) -> bool:
        return len(sent) >= QUICK_ATTEMPTS and now - sent[-1].at < SLOW_ATTEMPTS

    return [one for one in owed if not is_resting(_attempts(book, one))]


def _attempts(book: RealBook, owed: Unsold) -> list[Spend]:
    name = owed.sale.id, owed.twins[0].intent.ledger
    return [one for one in book.every_order() if (one.order.paper_id, one.intent.ledger) == name]


def _sell(real: RealMode, book: RealBook, owed: Unsold) -> str:
    sale = owed.sale
    try:
        order = _sale_order(real, owed, attempt=len(_attempts(book, owed)))
        spend.sell(real, order)
    except Exception as error:  # any error at all means no order
        why, lasting = problem(error), isinstance(error, TooSmall)
        if lasting or not _was_refused_alike(owed, why):
            sells = tuple(one.intent.id for one in owed.twins)
            real.refuse(
                "order", sale, sale.question, why, paper_id=sale.id, sells=sells, lasting=lasting
            )
        fate = f"Ticks try again until {owed.until:%F %H:%M} UTC."
        fate = "It is held to settlement." if lasting else fate
        return f"The real twin on {sale.key} was not sold. {fate} {why}"
    return _result(real, order)


def _was_refused_alike(owed: Unsold, why: str) -> bool:
    """A reason is the same one whatever prices and ids it quotes."""

    def gist(reason: str) -> str:
        return re.sub(r"\S*\d\S*", "", reason)

    earlier = (one for twin in owed.twins for one in twin.sale_refusals)
    return any((one.paper_id, gist(one.reason)) == (owed.sale.id, gist(why)) for one in earlier)


def _place(real: RealMode, bet: PaperBet, assets: Assets) -> str:
    try:
        order = _order(real, bet, assets.get(bet.key))
        spend.place_order(real, order)
    except Exception as error:  # any error at all means no order
        real.refuse("order", bet, bet.question, problem(error))
        return f"No real twin on {bet.key}. {problem(error)}"
    return _result(real, order)


def _result(real: RealMode, order: Order) -> str:
    with real.locked() as book:
        sent = book.spends[guardrails.order_id(order)]
        if sent.outcome is None:
            return f"The result of {sent.intent.id} on {order.key} is unknown. {sent.problem}"
        return describe(book, sent)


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
    leaving_edge = [p for p in PRICES if p <= dearest + 1e-9 and _edge(bet, p) >= min_edge - 1e-9]
    if not leaving_edge:
        raise Stop("No price leaves an edge.")
    return Order(
        venue=bet.venue, market_id=bet.market_id, paper_id=bet.id, genome=bet.genome,
        category=bet.category, event_id=bet.event_id, question=bet.question, side=bet.side,
        token_id=asset_ids[bet.side == "no"] if asset_ids else None, stake_usd=bet.stake_usd,
        limit_price=leaving_edge[-1],
        paper_price=(bet.stake_usd + bet.fee_usd) / bet.shares,
        fee_rate=bet.fee_rate, volume_usd=bet.volume_usd,
    )  # fmt: skip


def _sale_order(real: RealMode, owed: Unsold, attempt: int) -> Order:
    sale, twins = owed.sale, owed.twins
    cheapest, least = sale.bid - guardrails.permitted(real).max_slippage, sale.least_edge
    leaving_edge = [p for p in PRICES if p >= cheapest - 1e-9 and _edge(sale, p) >= least - 1e-9]
    if not leaving_edge:
        raise Stop("No price leaves an edge.")
    return replace(
        twins[0].order, action="sell", paper_id=sale.id,
        sells=tuple(one.intent.id for one in twins), stake_usd=0.0, attempt=attempt,
        shares=owed.shares, limit_price=leaving_edge[0],
        paper_price=(sale.proceeds_usd - sale.fee_usd) / sale.shares, fee_rate=sale.fee_rate,
    )  # fmt: skip


def _edge(paper: PaperBet | PaperSale, price: float) -> float:
    """What the forecast expects a share to gain by trading at this price, after the fee."""
    chance = paper.probability if paper.side == "yes" else 1.0 - paper.probability
    gain = chance - price if isinstance(paper, PaperBet) else price - chance
    return gain - fee_per_share(price, paper.fee_rate)


def _tidy(real: RealMode) -> Iterator[str]:
    with real.locked() as book:
        owners = [wallet.owner for wallet in book.wallets.values()]
    for owner in owners:
        kind = BROKERS_BY_NAME.get(owner.broker)
        try:
            if kind and issubclass(kind, WalletBroker):
                spend.tidy_wallets(real, owner)
        except Exception as error:  # the funds are still ours, and the next tick tries again
            name = owner.broker.capitalize()
            yield f"{name}'s wallets were not swept or redeemed. {problem(error)}"
