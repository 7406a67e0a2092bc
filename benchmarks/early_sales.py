"""How often the luck test is fooled when positions close early, on exactly fair moving prices.

    python benchmarks/early_sales.py

There is no spread, fee or research cost, so every strategy's expected net is zero.
"""

import tempfile

import numpy as np
from scipy.special import expit, logit

import brierlab
from brierlab import simulate
from brierlab.core.arrays import positions
from brierlab.replay.engine import replay
from brierlab.replay.frame import split_frame
from brierlab.replay.gambles import gamble, gamble_beyond
from brierlab_strategy.genome import raw
from brierlab_strategy.limits import Limits

ALPHA = 0.025
ROOMY = Limits(bankroll_usd=1e6, max_open=10**6, max_new_per_tick=10**6)
# Each gives its forecast from the price, the market's first price and fresh noise; then its genes.
STRATEGIES = {
    "Takes profits, adds to losses": (
        lambda price, first, noise: expit(logit(first) + 0.5), {"exit_edge": 0.0},
    ),
    "Cuts losses, rides gains": (
        lambda price, first, noise: expit(2 * logit(price) - logit(first) + 0.3),
        {"exit_edge": 0.0},
    ),
    "Flips on noise": (lambda price, first, noise: expit(logit(price) + noise), {}),
    "Sells at the next snapshot": (
        lambda price, first, noise: np.where(price == first, expit(logit(price) + 1), price + 1e-6),
        {"exit_edge": -0.01},
    ),
    "Buys longshots, sells on a doubling": (
        lambda price, first, noise: np.minimum(2 * first, 0.99),
        {"exit_edge": 0.0, "max_price": 0.15},
    ),
    "Sells longshots, takes small profits": (
        lambda price, first, noise: first / 2, {"exit_edge": 0.0, "min_price": 0.85},
    ),
}  # fmt: skip


def fair_frame(events, seed=0):
    silent = (simulate.Forecaster("it", 0.0, 0.0),)
    table = simulate.slow_world(
        events, seed=seed, edge={"all": 0.0}, forecasters=silent, news=0.9, days_open=(8, 40),
        spread=0.0, fee_rate=0.0,
    ).table  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        pack = brierlab.import_pack(table, "fair", simulated=True, workspace=folder)
        return split_frame(pack, "all", {"it": pack.replies("it")})


def passes(frame, strategy, events):
    """By book of that many events: if it passes alone, and as a gain over having no exit."""
    forecast, genes = STRATEGIES[strategy]
    noise = np.random.default_rng(1).standard_normal(len(frame))
    frame.replies["probability"][:, 0] = forecast(frame.price, frame.price[frame.position], noise)
    genome = raw("it").with_genes({"min_edge": 0.02, **genes})
    sells, holds = (
        replay(frame, own, ROOMY) for own in (genome, genome.with_genes({"exit_edge": None}))
    )
    assert sells.closed.any()
    book, passed = frame.event // events, []
    for at in positions(book, book.max() + 1)[:-1]:
        ours, theirs = sells.take(at), holds.take(at)
        passed.append(
            [own.p_value() <= ALPHA for own in (gamble(ours), gamble_beyond(ours, theirs))]
        )
    return np.array(passed)


def main():
    frames = [fair_frame(95_000, seed) for seed in range(5)]
    for strategy in STRATEGIES:
        for events in (30, 300):
            passed = np.vstack([passes(frame, strategy, events) for frame in frames])
            alone, beside = passed.mean(axis=0)
            print(f"{strategy}, {len(passed):,} books of {events}: {alone:.1%} and {beside:.1%}")


if __name__ == "__main__":
    main()
