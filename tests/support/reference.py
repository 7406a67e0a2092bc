"""An independent, slow and plain statement of the rule and the replay, to hold the kernel to."""

import math
from collections import defaultdict

import pandas as pd
from scipy.stats import norm


def log_odds(p):
    p = min(max(p, 0.01), 0.99)
    return math.log(p / (1 - p))


def moved(price, shift):
    return 1 / (1 + (1 - price) / price * math.exp(-shift)) if shift else price


def asks(market):
    return {"yes": market["ask"], "no": 1 - market["bid"]}


def in_band(ask, genes):
    band = genes.min_price or 0, genes.max_price or 1
    return band == (0, 1) or band[0] <= round(ask, 9) <= band[1]


def near(market, genes):
    return genes.max_days is None or market["minutes_left"] <= genes.max_days * 1440


def sides(market, limits):
    """(name, ask, ask with fee) for each side that the limits allow."""
    if market["minutes_left"] < limits.min_minutes_left:
        return []
    return [
        (name, ask, ask + market["fee_rate"] * ask * (1 - ask))
        for name, ask in asks(market).items()
        if limits.min_price <= round(ask, 9) <= limits.max_price
    ]


def worth(market, p, reach, limits):
    width, total = reach * p * (1 - p), 0.0
    for name, ask, cost in sides(market, limits) if width else []:
        edge = (p if name == "yes" else 1 - p) - cost
        upside = edge * norm.cdf(edge / width) + width * norm.pdf(edge / width)
        total += limits.max_bet_usd / ask * (upside - max(edge, 0))
    return total


def believe(market, answers, genes, limits):
    price, days = market["price"], max(market["minutes_left"], 0) / 1440
    level = log_odds(price)
    base = genes.stat.bias + genes.stat.slope * level
    if not math.isnan(market["earlier_price"]):
        base += genes.stat.momentum * math.tanh(level - log_odds(market["earlier_price"]))
    if not math.isnan(days):
        base += genes.stat.time_left * level * (days - 7) / (days + 7)
    p = last = moved(price, base)
    lean = spent = 0.0
    could_order = near(market, genes) and (
        genes.exit_edge is not None or any(in_band(ask, genes) for ask in asks(market).values())
    )
    for rung in genes.ladder if could_order else []:
        if round(abs(last - price), 9) < rung.escalate_gap:
            break
        if worth(market, p, rung.reach, limits) < genes.cost_multiple * rung.mean_cost_usd - 1e-15:
            break
        answer, cost = answers.get(rung.forecaster, (math.nan, 0.0))
        spent += cost
        if math.isnan(answer):
            continue
        gap = log_odds(answer) - rung.offset - rung.stretch * level
        signal = rung.squash * math.tanh(gap / rung.squash) if rung.squash else gap
        signal /= 1 + (gap / rung.junk_gap) ** 6 if rung.junk_gap else 1
        last, lean = answer, rung.keep * lean + rung.weight * signal
        p = answer if genes.blend == "last" else moved(price, base + lean)
    return p, spent


def sell(lots, market, p, wanted, genes, limits):
    """Take shares off a market's lots. Returns them, their cash, and its gain over holding on."""
    side = lots[0]["side"]
    other = "no" if side == "yes" else "yes"
    bid = 1 - asks(market)[other]
    if wanted == side or p == market["price"] or not 0 < bid < 1:
        return 0.0, 0.0, 0.0
    if market["minutes_left"] < limits.min_minutes_left:
        return 0.0, 0.0, 0.0
    fetches = bid - market["fee_rate"] * bid * (1 - bid)
    gain = fetches - (p if side == "yes" else 1 - p)
    if wanted != other and (genes.exit_edge is None or gain < genes.exit_edge):
        return 0.0, 0.0, 0.0
    held = sold = sum(lot["shares"] for lot in lots)
    if (depth := market[f"{other}_depth_usd"]) < held * (1 - bid) - 1e-7:
        sold = depth / (1 - bid) if depth >= limits.min_bet_usd else 0.0
    for lot in lots:
        lot["shares"] *= 1 - sold / held
        lot["stake"] *= 1 - sold / held
    return sold, sold * fetches, sold * (fetches - lots[0]["each"])


def replay(table, genome, limits):
    """One row a snapshot, by (market_id, decided_at), from a table in the table format."""
    ticks, answers = defaultdict(dict), defaultdict(dict)
    for row in table.to_dict("records"):
        left = row["deadline"] - row["decided_at"]
        row["minutes_left"] = math.nan if pd.isna(left) else left.total_seconds() / 60
        ticks[row["decided_at"]][row["market_id"]] = row
        key = row["market_id"], row["decided_at"]
        answers[key][row["forecaster"]] = row["probability"], row["cost_usd"]

    cash, lots, spent_on, rows = limits.bankroll_usd, [], defaultdict(float), {}
    for now in sorted(ticks):
        cash += sum(lot["shares"] * lot["each"] for lot in lots if lot["until"] <= now)
        lots = [lot for lot in lots if lot["until"] > now]
        wanted = []
        for name, market in ticks[now].items():
            genes = genome.genes(market["category"])
            p, spent = believe(market, answers[name, now], genes, limits)
            row = {"probability": p, "stake_usd": 0.0, "closed_shares": 0.0, "net_usd": -spent}
            rows[name, now], chosen = row, None
            for side, ask, cost in sides(market, limits) if p != market["price"] else []:
                edge = (p if side == "yes" else 1 - p) - cost
                allowed = near(market, genes) and in_band(ask, genes) and genes.kelly
                if edge > 0 and edge >= genes.min_edge and allowed:
                    wanted.append((-edge, name, chosen := side, ask, cost, genes.kelly))
            if own := [lot for lot in lots if lot["market"] == name]:
                sold, fetched, gained = sell(own, market, p, chosen, genes, limits)
                cash += fetched
                row["closed_shares"], row["net_usd"] = sold, gained - spent
                if sold:  # written as a purchase of the other side
                    row["stake_usd"] = (
                        sold * asks(market)["no" if own[0]["side"] == "yes" else "yes"]
                    )
        lots = [lot for lot in lots if lot["shares"]]
        opened = 0
        for minus_edge, name, side, ask, cost, kelly in sorted(wanted):
            held = {lot["market"]: lot["side"] for lot in lots}
            full = len(held) >= limits.max_open or opened >= limits.max_new_per_tick
            if held.get(name, side) != side or (full and name not in held):
                continue
            market, row = ticks[now][name], rows[name, now]
            days = market["minutes_left"] / 1440 if market["minutes_left"] > 0 else 0
            equity = cash + sum(lot["stake"] for lot in lots)
            outlay = min(
                kelly * equity * -minus_edge / (1 - cost) * 180 / (180 + days),
                cash,
                (limits.max_daily_usd or math.inf) - spent_on[now.date()],
            )
            in_event = sum(lot["stake"] for lot in lots if lot["event"] == market["event_id"])
            stake = min(outlay * ask / cost, limits.max_bet_usd, limits.max_event_usd - in_event)
            if not math.isnan(depth := market[f"{side}_depth_usd"]):
                stake = min(stake, depth - row["stake_usd"])
            stake = math.floor(stake * 100 + 1e-6) / 100
            if stake < limits.min_bet_usd:
                continue
            shares, each = (
                stake / ask,
                market["outcome"] if side == "yes" else 1 - market["outcome"],
            )
            cash -= shares * cost
            spent_on[now.date()] += shares * cost
            opened += name not in held
            lot = {"market": name, "event": market["event_id"], "until": market["resolved_at"]}
            lots.append(lot | {"side": side, "stake": stake, "shares": shares, "each": each})
            row["stake_usd"] += stake
            row["net_usd"] += shares * (each - cost)
    return pd.DataFrame.from_dict(rows, orient="index")
