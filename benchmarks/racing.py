"""Racing against filling the whole grid, on simulated recipes: python benchmarks/racing.py [SEEDS]

Filling the grid buys every recipe on every split and takes the best log score, net of cost, on all
of opt. Racing's cost includes filling its winner. A pick's value is its true gain over the price,
net of its cost, in dollars a snapshot, measured on 30,000 fresh markets with known chances.

A second table has worlds in which the best recipe alone is not the best to buy. Each is raced
plainly (pooled, against the price alone) and as `optimize` does it, and a pick is valued beside
the forecaster in hand, in the categories where it was filled.
"""

import sys
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit

from brierlab.packs.replies import no_replies
from brierlab.replay.frame import Frame
from brierlab.replay.kernel import MARKET
from brierlab.search.racing import WON, Race
from brierlab.search.racing_score import USD_PER_NAT
from brierlab_strategy.rule import ANSWERED

STAKE_USD = 10.0
# Two models, then effort, price shown and stage: about the spread of the bundled grid.
COSTS_USD = np.outer([1, 8], [0.001, 0.001, 0.003, 0.003, 0.008, 0.008, 0.02, 0.02]).ravel()
# How closely skill follows cost, and how much of a recipe's error all the recipes share.
WORLDS = {
    "dearer is better": (0.8, 0.3),
    "cost says nothing": (0.0, 0.3),
    "shared errors": (0.5, 0.7),
}


# The number of categories, and whether the user already has a forecaster.
HARDER = {
    "good in 1 of 5": (5, False),
    "good in 1 of 10": (10, False),
    "none good, 10": (10, False),
    "none good, 30": (30, False),
    "good in all 10": (10, False),
    "copies, one new": (1, True),
    "copies only": (1, True),
    "a cheaper copy": (1, True),
}
OWNED_USD = 0.008


def recipes(rng, follows_cost):
    """Each recipe's insight into what the price misses, and its noise, both in log-odds."""
    dearness = np.log(COSTS_USD)
    dearness = (dearness - dearness.mean()) / dearness.std()
    own = np.sqrt(1 - follows_cost**2) * rng.standard_normal((2, len(COSTS_USD)))
    insight, steadiness = follows_cost * dearness + own
    return expit(1.2 * insight), 0.8 * np.exp(-0.25 * steadiness)


def markets(rng, count, insight, noise, shared, costs_usd=COSTS_USD):
    """A frame with every recipe's answers, rounded and sometimes junk, and the true chances."""
    price = np.clip(expit(1.1 * rng.standard_normal(count)), 0.02, 0.98)
    missed = 0.7 * rng.standard_normal(count)
    truth = expit(1.08 * logit(price) + missed)
    errors = np.sqrt(shared) * rng.standard_normal((count, 1))
    errors = errors + np.sqrt(1 - shared) * rng.standard_normal((count, len(insight)))
    answers = expit(logit(price)[:, None] + missed[:, None] * insight + errors * noise)
    answers = np.where(rng.random(answers.shape) < 0.03, rng.random(answers.shape), answers)
    replies = no_replies(answers.size, ANSWERED).reshape(answers.shape)
    replies["probability"], replies["cost_usd"] = answers.round(2), costs_usd
    table = np.full(count, np.nan, MARKET)
    table["price"] = price
    rows, payout = np.arange(count), (rng.random(count) < truth).astype(float)
    names = tuple(f"recipe-{j}" for j in range(len(insight)))
    zeros = np.zeros(count, np.int32)
    return Frame(
        rows, table, rows, rows, rows, rows, zeros, payout, replies, ("all",), names
    ), truth


def harder_markets(rng, count, world, good):
    """As `markets`. The price misses two things; ``good`` is the recipe to find, if any is."""
    size, owned = HARDER[world]
    frame, _ = markets(rng, count, np.zeros(len(COSTS_USD) + 1), 0.8, 0.3, [*COSTS_USD, OWNED_USD])
    category, level = rng.integers(size, size=count, dtype=np.int32), logit(frame.price)
    first, second = 0.7 * rng.standard_normal(count), 0.5 * owned * rng.standard_normal(count)
    answers, costs = frame.replies["probability"], frame.replies["cost_usd"]

    def knowing(missed):
        return expit(level + missed + 0.4 * rng.standard_normal(count)).round(2)

    if world.startswith("good in 1"):
        first = np.where(category == 0, 2 * first, first)  # a small, neglected corner
        answers[:, good] = np.where(category == 0, knowing(first), answers[:, good])
    elif world == "good in all 10":
        answers[:, good] = knowing(first)
    elif owned:
        answers[:, -1] = knowing(first)
        copies = np.flatnonzero(COSTS_USD >= OWNED_USD)[:4]
        answers[:, copies] = answers[:, -1:]
        if world == "copies, one new":
            answers[:, good] = knowing(second)
        elif world == "a cheaper copy":
            answers[:, good], costs[:, -1] = answers[:, -1], 0.1
            costs[:, copies] = 0.1
    truth = expit(level + first + second)
    names = (*frame.forecasters[:-1], *["owned"] * owned)
    return replace(
        frame, replies=frame.replies[:, : len(names)], forecasters=names, category=category,
        categories=tuple(map(str, range(size))), payout=(rng.random(count) < truth).astype(float),
    ), truth  # fmt: skip


def log_score(frame, outcome, *columns):
    """Of a logistic fit of the price and those forecasters, in dollars a snapshot."""
    level = logit(frame.price)
    answers = np.clip(frame.replies["probability"][:, list(columns)], 0.01, 0.99)
    gaps = np.tanh((logit(answers) - level[:, None]) / 2)
    design, weights, shift = np.column_stack([np.ones_like(level), level, gaps]), 0.0, level
    for _ in range(4):
        chance = expit(shift)
        curvature = (design.T * (chance * (1 - chance))) @ design
        weights = weights + np.linalg.lstsq(curvature, design.T @ (outcome - chance))[0]
        shift = level + design @ weights
    return USD_PER_NAT * STAKE_USD * np.mean(outcome * shift - np.logaddexp(0, shift))


def values(frame, outcome):
    """Each recipe's log-score gain in a logistic fit with the price, in dollars, less cost."""
    gains = [log_score(frame, outcome, j) for j in range(len(frame.forecasters))]
    return np.array(gains) - log_score(frame, outcome) - COSTS_USD


def added_value(frame, truth, pick, categories):
    """What a pick adds where it is filled: in each category, the best use of it and the owned."""
    owned = [j for j, name in enumerate(frame.forecasters) if name == "owned"]
    total = 0.0
    for code, name in enumerate(frame.categories):
        if name in categories or not categories:
            at = frame.category == code
            part, costs = frame.take(at), frame.replies["cost_usd"][0]
            nets = [
                log_score(part, truth[at], *used) - costs[used].sum()
                for used in (owned, [pick], [*owned, pick])
            ]
            total += at.mean() * max(max(nets[1:]) - nets[0], 0.0)
    return total


@dataclass
class SimulatedTrack:
    frame: Frame
    budget_usd: float = np.inf
    bought: np.ndarray = field(init=False)

    def __post_init__(self):
        self.bought = np.zeros(self.frame.replies.shape, bool)

    @property
    def spent_usd(self):
        return float(self.frame.replies["cost_usd"][self.bought].sum())

    @property
    def left_usd(self):
        return self.budget_usd - self.spent_usd

    def needs_usd(self, name, rows):
        column = self.frame.forecasters.index(name)
        return float(self.frame.replies["cost_usd"][rows, column] @ ~self.bought[rows, column])

    def buy(self, name, rows):
        column = self.frame.forecasters.index(name)
        self.bought[rows, column] = True
        return self.frame.replies[rows, column]


def trial(world, snapshots, seed, fresh=30_000):
    """The value of the average recipe, the best, the grid's pick and racing's; racing's cost."""
    rng, (follows_cost, shared) = np.random.default_rng(seed), WORLDS[world]
    skills = recipes(rng, follows_cost)
    frame, _ = markets(rng, snapshots, *skills, shared)
    true = values(*markets(rng, fresh, *skills, shared))
    opt, track = frame.take(slice(snapshots // 2)), SimulatedTrack(frame)
    seen = values(opt, opt.payout)
    entrants = Race(track, opt, frame.rows, STAKE_USD, seed).run(frame.forecasters)
    raced = sum(true[j] for j, entrant in enumerate(entrants) if entrant.fate == WON)
    filled = true[seen.argmax()] if seen.max() > 0 else 0.0
    return true.mean(), true.max(), filled, raced, track.spent_usd / (COSTS_USD.sum() * snapshots)


def harder_trial(world, snapshots, seed, plainly, fresh=30_000):
    """Whether the good recipe won, whether another did, whether the winner was filled in only some
    categories, what it adds, and the race's cost."""
    rng = np.random.default_rng(seed)
    good = int(rng.integers(4))
    (frame, _), names = harder_markets(rng, snapshots, world, good), len(COSTS_USD)
    opt, track = frame.take(slice(snapshots // 2)), SimulatedTrack(frame)
    if plainly:
        opt = replace(opt, replies=opt.replies[:, :0], forecasters=())
    race = Race(
        track, opt, frame.rows, STAKE_USD, seed, category=None if plainly else frame.category
    )
    won = [(j, own) for j, own in enumerate(race.run(frame.forecasters[:names])) if own.fate == WON]
    share = track.spent_usd / (COSTS_USD.sum() * snapshots)
    if not won:
        return False, False, False, 0.0, share
    pick, where = won[0][0], won[0][1].categories
    right = pick == good and not world.startswith(("none", "copies only"))
    value = added_value(*harder_markets(rng, fresh, world, good), pick, where)
    return right, not right, bool(where), value, share


def harder_worlds(seeds):
    print("\nworld            snapshots  racing   found  false  narrowed   adds  cost")
    for world in HARDER:
        for snapshots in (600, 2_000):
            for plainly in (True, False):
                trials = [harder_trial(world, snapshots, seed, plainly) for seed in range(seeds)]
                found, false, narrowed, value, share = np.mean(trials, axis=0)
                print(
                    f"{world:16} {snapshots:9,}  {'plain' if plainly else 'full':6} {found:7.0%} "
                    f"{false:6.0%} {narrowed:9.0%} {value:6.3f} {share:5.0%}",
                    flush=True,
                )


def main(seeds=30):
    print("world              snapshots  average   best   grid  racing  racing − grid  cost (most)")
    for world in WORLDS:
        for snapshots in (2_000, 8_000):
            trials = [trial(world, snapshots, seed) for seed in range(seeds)]
            average, best, grid, raced, share = np.transpose(trials)
            error = (raced - grid).std(ddof=1) / np.sqrt(seeds)
            print(
                f"{world:18} {snapshots:9,} {average.mean():8.3f} {best.mean():6.3f} "
                f"{grid.mean():6.3f} {raced.mean():7.3f} {(raced - grid).mean():+7.3f} "
                f"±{error:.3f} {share.mean():5.0%} ({share.max():.0%})",
                flush=True,
            )
    harder_worlds(seeds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
