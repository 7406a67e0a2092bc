"""How the simulated Polymarket account is written on the wire."""

import hashlib

STRANGER = "0x" + "5a" * 20


def market(listed, rules, rate):
    tokens = [{"t": t, "o": o} for t, o in zip(listed.assets, listed.labels, strict=True)]
    row = {"t": tokens, "mts": float(rules.tick), "mos": float(rules.least_shares)}
    row |= {"nr": True} if rules.neg_risk else {}
    return row | ({"fd": {"r": rate, "e": rules.fee_exponent, "to": True}} if rate else {})


def order(body, order_id, listed, terms, now):
    signed = body["order"]
    return {
        "id": order_id, "status": "ORDER_STATUS_LIVE", "owner": body["owner"],
        "maker_address": signed["maker"], "market": listed.condition_id,
        "asset_id": signed["tokenId"], "side": signed["side"], "original_size": str(terms.shares),
        "size_matched": "0", "price": str(terms.limit), "expiration": "0", "created_at": now,
        "outcome": listed.labels[listed.assets.index(signed["tokenId"])],
        "order_type": body["orderType"], "associate_trades": [],
    }  # fmt: skip


def trade(taker, listed, legs, status, now):
    """Its own price is the taker's limit, and every other maker trades the opposite outcome."""
    shared = ("market", "asset_id", "side", "price", "outcome", "owner", "maker_address")
    own = listed.assets.index(taker["asset_id"])
    opposite = "SELL" if taker["side"] == "BUY" else "BUY"
    makers = [
        {
            "order_id": f"0x{index:064x}", "owner": "a-stranger", "maker_address": STRANGER,
            "asset_id": listed.assets[own ^ index % 2], "outcome": listed.labels[own ^ index % 2],
            "side": taker["side"] if index % 2 else opposite, "matched_amount": str(shares),
            "price": str(1 - price if index % 2 else price), "fee_rate_bps": "",
        }
        for index, (price, shares) in enumerate(legs)
    ]  # fmt: skip
    return {name: taker[name] for name in shared} | {
        "id": f"trade-{taker['id'][2:12]}", "taker_order_id": taker["id"], "trader_side": "TAKER",
        "size": str(sum(shares for _, shares in legs)), "status": f"TRADE_STATUS_{status}",
        "fee_rate_bps": "0", "bucket_index": 0, "match_time": str(now), "last_update": str(now),
        "transaction_hash": _hash(taker["id"]), "maker_orders": makers,
    }  # fmt: skip


def position(wallet, listed, asset, shares):
    """The Data API cuts a size to four decimals."""
    size, yes = int(shares * 10_000) / 10_000, asset == listed.assets[0]
    now = listed.payout if listed.resolved else listed.price
    now, paid = (price if yes else 1 - price for price in (now, listed.history[0][1]))
    unused = ("entry_fees_usdc", "realized_pnl", "unrealized_pnl", "total_pnl", "percent_pnl")
    return dict.fromkeys((*unused, "percent_realized_pnl"), 0) | {
        "proxy_wallet": wallet, "token_id": asset, "condition_id": listed.condition_id,
        "current_size": size, "total_size": size, "avg_price": paid, "entry_cost_usdc": size * paid,
        "total_cost_usdc": size * paid, "current_price": now, "current_value": size * now,
        "status": "REDEEMABLE" if listed.resolved else "OPEN", "redeemable": listed.resolved,
        "mergeable": False, "negative_risk": False, "archived": False, "verified": False,
        "title": listed.question,
    }  # fmt: skip


def redemption(wallet, listed, asset, paid, now):
    return {
        "type": "REDEEM", "proxy_wallet": wallet, "condition_id": listed.condition_id,
        "token_id": asset, "usdc_size": float(paid), "timestamp": now, "title": listed.question,
        "transaction_hash": _hash(asset),
    }  # fmt: skip


def _hash(text):
    return f"0x{hashlib.sha256(text.encode()).hexdigest()}"
