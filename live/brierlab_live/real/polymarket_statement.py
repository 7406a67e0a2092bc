"""A Polymarket wallet's own record, for the audit.

It goes by asset and not by order, because a key sees only its own trades: neither the owner's,
nor those of the session key before it. Holdings and settlements are the whole wallet's.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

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


def holdings(account: Account, held: Sequence[Activity]) -> list[Activity]:
    """The indexer lags, so it and the latest fills only suggest which balances to read."""
    indexed = {str(row.asset_id): row for row in account.positions()}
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


def settlements(account: Account, workspace: Workspace, since: datetime | None) -> list[Activity]:
    """What each market has paid into the wallet. Winnings that wait to be claimed have no line."""
    paid = defaultdict(list)
    for row in account.redemptions(since):
        paid[row.condition_id.lower()].append(row)
    market_ids = Polymarket(venue_settings(workspace)).ended_market_ids(list(paid))
    return [
        Activity(
            venue=Polymarket.name, market_id=market_ids.get(condition, ""), reference=condition,
            title=rows[0].title or "", at=max(row.timestamp for row in rows), settlement=True,
            proceeds_usd=float(sum(row.amount for row in rows)),
        )
        for condition, rows in paid.items()
    ]  # fmt: skip
