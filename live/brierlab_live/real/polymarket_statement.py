"""A Polymarket wallet's own record, for the audit.

It goes by asset and not by order, because a key sees only its own trades: neither the owner's,
nor those of the session key before it. Holdings and settlements are the whole wallet's.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from polymarket import Position

from brierlab.core.clock import wall_clock
from brierlab.journal.real import Activity
from brierlab.venues.polymarket import Polymarket
from brierlab.venues.registry import venue_settings
from brierlab.workspace import Workspace
from brierlab_live.real.pearl import HIGHEST_FEE_RATE
from brierlab_live.real.polymarket_fills import SLACK_SHARES, traded
from brierlab_live.real.polymarket_sdk import Account

# Far longer than the indexer takes to list what was bought.
RECENT = timedelta(days=1)
# Twice the most positions that can be open.
MOST_SETTLEMENTS = 100


def statement(account: Account, workspace: Workspace, held: Sequence[Activity]) -> list[Activity]:
    positions = account.positions()
    return [*_holdings(account, positions, held), *_settlements(account, positions, workspace)]


def _holdings(
    account: Account, positions: Sequence[Position], held: Sequence[Activity]
) -> list[Activity]:
    """The indexer lags, so it and the latest fills only suggest which balances to read."""
    indexed = {str(row.asset_id): row for row in positions}
    bought = defaultdict(list)
    for trade in account.trades(since=wall_clock() - RECENT):
        if (trade.side, trade.trader_side) == ("BUY", "TAKER"):
            bought[str(trade.asset_id)].append(trade)
    ours = {one.reference: one.market_id for one in held if one.reference.isdecimal()}
    ended = {asset for asset, row in indexed.items() if row.redeemable}
    lines = []
    for asset in sorted(ours.keys() | (indexed.keys() | bought.keys()) - ended):
        shares, row = account.balance(asset).amount, indexed.get(asset)
        if shares <= (0 if asset in ours else SLACK_SHARES):
            continue
        fills = traded(bought[asset], HIGHEST_FEE_RATE, 1)
        if row and row.current_size:
            price = float(row.total_cost_usdc / row.current_size)
        else:  # the most that each share can have cost
            price = (fills.worth_usd + fills.fee_usd) / fills.shares if fills.shares else 1.0
        lines.append(
            Activity(
                venue=Polymarket.name, market_id=ours.get(asset, ""), reference=asset,
                title=(row and row.title) or "", shares=shares, cost_usd=round(shares * price, 6),
                open=asset not in ended,
            )
        )  # fmt: skip
    return lines


def _settlements(
    account: Account, positions: Sequence[Position], workspace: Workspace
) -> list[Activity]:
    """What each market has paid into the wallet, once nothing of it waits to be claimed."""
    waiting = {row.condition_id.lower() for row in positions if row.current_value}
    paid = defaultdict(list)
    for row in sorted(account.redemptions(), key=lambda row: row.timestamp, reverse=True):
        paid[row.condition_id.lower()].append(row)
    latest = [condition for condition in paid if condition not in waiting][:MOST_SETTLEMENTS]
    market_ids = Polymarket(venue_settings(workspace)).ended_market_ids(latest)
    return [
        Activity(
            venue=Polymarket.name, market_id=market_ids.get(condition, ""), reference=condition,
            title=paid[condition][0].title or "", at=paid[condition][0].timestamp, settlement=True,
            proceeds_usd=float(sum(row.amount for row in paid[condition])),
        )
        for condition in latest
    ]  # fmt: skip
