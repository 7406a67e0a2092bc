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


def sides(market, limits):
    """(name, ask, ask with fee) for each side that may be entered."""
    if market["minutes_left"] < limits.min_minutes_left:
        return []
    asks = [("yes", market["ask"]), ("no", 1 - market["bid"])]
    return [
        (name, ask, ask + market["fee_rate"] * ask * (1 - ask))
        for name, ask in asks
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
    for rung in genes.ladder:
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


def replay(table, genome, limits):
    """One row a snapshot, by (market_id, decided_at), from a table in the table format."""
    ticks, answers = defaultdict(dict), defaultdict(dict)
    for row in table.to_dict("records"):
        left = row["deadline"] - row["decided_at"]
        row["minutes_left"] = math.nan if pd.isna(left) else left.total_seconds() / 60
        ticks[row["decided_at"]][row["market_id"]] = row
        key = row["market_id"], row["decided_at"]
        answers[key][row["forecaster"]] = row["probability"], row["cost_usd"]

    cash, positions, spent_on, rows = limits.bankroll_usd, [], defaultdict(float), {}
    for now in sorted(ticks):
        cash += sum(held["pays"] for held in positions if held["until"] <= now)
        positions = [held for held in positions if held["until"] > now]
        wanted = []
        for name, market in ticks[now].items():
            genes = genome.genes(market["category"])
            p, spent = believe(market, answers[name, now], genes, limits)
            rows[name, now] = {"probability": p, "stake_usd": 0.0, "net_usd": -spent}
            for side, ask, cost in sides(market, limits) if p != market["price"] else []:
                edge = (p if side == "yes" else 1 - p) - cost
                if edge > 0 and edge >= genes.min_edge:
                    wanted.append((-edge, name, side, ask, cost, genes.kelly))
        opened = 0
        for minus_edge, name, side, ask, cost, kelly in sorted(wanted):
            if len(positions) >= limits.max_open or opened >= limits.max_new_per_tick:
                break
            market = ticks[now][name]
            days = market["minutes_left"] / 1440 if market["minutes_left"] > 0 else 0
            equity = cash + sum(held["stake"] for held in positions)
            outlay = min(
                kelly * equity * -minus_edge / (1 - cost) * 180 / (180 + days),
                cash,
                (limits.max_daily_usd or math.inf) - spent_on[now.date()],
            )
            in_event = sum(h["stake"] for h in positions if h["event"] == market["event_id"])
            stake = min(outlay * ask / cost, limits.max_bet_usd, limits.max_event_usd - in_event)
            if not math.isnan(depth := market[f"{side}_depth_usd"]):
                stake = min(stake, depth)
            stake = math.floor(stake * 100 + 1e-6) / 100
            if stake < limits.min_bet_usd:
                continue
            shares = stake / ask
            pays = shares * (market["outcome"] if side == "yes" else 1 - market["outcome"])
            cash -= shares * cost
            spent_on[now.date()] += shares * cost
            opened += 1
            until = market["resolved_at"]
            positions.append(
                {"stake": stake, "pays": pays, "event": market["event_id"], "until": until}
            )
            rows[name, now]["stake_usd"] = stake
            rows[name, now]["net_usd"] += pays - shares * cost
    return pd.DataFrame.from_dict(rows, orient="index")
