"""What a tick under ``--real`` calls.

    with real_mode(workspace, clock) as real:   # InputError unless config/real.toml turns it on
        ...settle on paper...;  settle_twins(real)
        ...research (paid forecasters answer only inside this block), sell and fill on paper...
        lines = sell_twins(real, sales) + place_twins(real, bets, assets)

None of them raises for a broker's trouble: each returns sentences and journals the details.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from brierlab.core.display import counted
from brierlab.journal.paper import PaperBet, PaperSale
from brierlab.journal.real import Order, Outcome
from brierlab.record.book import paper_state
from brierlab.record.lineup import lineup
from brierlab.record.spends import Spend
from brierlab_live.real import guardrails, spend
from brierlab_live.real.broker import Stop, WalletBroker, problem
from brierlab_live.real.config import BROKERS_BY_NAME
from brierlab_live.real.mode import RealMode
from brierlab_live.real.payouts import record_payouts
from brierlab_live.real.reconcile import ask_brokers, describe
from brierlab_strategy.rule import fee_per_share

OLDEST_PAPER_BET = timedelta(minutes=10)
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


def sell_twins(real: RealMode, sales: Sequence[PaperSale]) -> list[str]:
    """Sell the same fraction of each sale's real twins. Call it before `place_twins`."""
    twinned = [sale for sale in sales if _twins_of(real, sale)]
    if not twinned:
        return []
    lines = ask_brokers(real)
    for sale in twinned:
        for twins in _twins_of(real, sale):
            order = partial(_sale_order, real, sale, twins)
            lines.append(_send(real, sale, order, spend.sell, "The real twin was not sold"))
    return [*lines, *_tidy(real)]


def _place(real: RealMode, bet: PaperBet, assets: Assets) -> str:
    order = partial(_order, real, bet, assets.get(bet.key))
    return _send(real, bet, order, spend.place_order, "No real twin")


def _send(
    real: RealMode,
    paper: PaperBet | PaperSale,
    make_order: Callable[[], Order],
    send: Callable[[RealMode, Order], Outcome | None],
    failure: str,
) -> str:
    try:
        order = make_order()
        outcome = send(real, order)
    except Exception as error:  # any error at all means no order
        real.refuse("order", paper, paper.question, problem(error))
        return f"{failure} on {paper.key}. {problem(error)}"
    with real.locked() as book:
        sent = book.spends[guardrails.order_id(order)]
    if outcome is None:
        return f"The result of {sent.intent.id} on {paper.key} is unknown. {sent.problem}"
    return describe(sent.intent, outcome)


def _order(real: RealMode, bet: PaperBet, asset_ids: tuple[str, str] | None) -> Order:
    """The twin of a bet that the journal holds, before the caps cut its stake."""
    config, champion = guardrails.permitted(real), lineup(real.workspace).champion
    if champion is None or (champion.id, champion.line) != (bet.genome, bet.line):
        raise Stop("Only the champion's bets get real twins.")
    if paper_state(real.workspace).account(bet.genome).open.get(bet.id) != bet:
        raise Stop("The live journal has no such open paper bet.")
    _require_fresh(real, bet)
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


def _twins_of(real: RealMode, sale: PaperSale) -> list[list[Spend]]:
    """The purchases behind a paper sale that are held, or may be, account by account."""
    accounts: dict[str, list[Spend]] = {}
    with real.locked() as book:
        for one in book.every_order():
            ours = one.order.paper_id in sale.bets and one.intent.key == sale.key
            if ours and not one.is_sale and one.status in ("filled", "unknown"):
                accounts.setdefault(one.intent.ledger, []).append(one)
    return list(accounts.values())


def _sale_order(real: RealMode, sale: PaperSale, twins: Sequence[Spend]) -> Order:
    _require_fresh(real, sale)
    cheapest, least = sale.bid - guardrails.permitted(real).max_slippage, sale.least_edge
    leaving_edge = [p for p in PRICES if p >= cheapest - 1e-9 and _edge(sale, p) >= least - 1e-9]
    if not leaving_edge:
        raise Stop("No price leaves an edge.")
    return replace(
        twins[0].order, action="sell", paper_id=sale.id,
        sells=tuple(one.intent.id for one in twins), stake_usd=0.0,
        shares=sale.fraction * sum(one.kept_shares for one in twins), limit_price=leaving_edge[0],
        paper_price=(sale.proceeds_usd - sale.fee_usd) / sale.shares, fee_rate=sale.fee_rate,
    )  # fmt: skip


def _edge(paper: PaperBet | PaperSale, price: float) -> float:
    """What the forecast expects a share to gain by trading at this price, after the fee."""
    chance = paper.probability if paper.side == "yes" else 1.0 - paper.probability
    gain = chance - price if isinstance(paper, PaperBet) else price - chance
    return gain - fee_per_share(price, paper.fee_rate)


def _require_fresh(real: RealMode, paper: PaperBet | PaperSale) -> None:
    if abs(real.clock() - paper.decided_at) > OLDEST_PAPER_BET:
        what = "bet" if isinstance(paper, PaperBet) else "sale"
        raise Stop(f"The paper {what} is more than ten minutes old.")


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
