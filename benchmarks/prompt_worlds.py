"""A simulated model whose skill depends on the phrases in its prompt, and a writer that adds them.

It stands in for a model so that the truth is known. It tests how rewrites are selected, and says
nothing of how well any real model writes them.
"""

import zlib
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.special import expit, logit

from brierlab.packs.replies import no_replies
from brierlab.replay.frame import Frame
from brierlab.replay.kernel import MARKET
from brierlab.search.evolution import Evolution
from brierlab.search.evolution_brief import REWRITES
from brierlab.search.racing_score import USD_PER_NAT
from brierlab.stats.information import lean_of
from brierlab_strategy.rule import ANSWERED

STAKE_USD = 10.0
CALL_USD, PHRASE_USD = 0.002, 0.0001
FACTS = 6
# Of the 32 phrases that the writer knows, the first six help and the next six harm.
PHRASES = 32
TRUTH_SNAPSHOTS = 20_000

# What a helpful phrase does. A harmful one does the opposite, or adds an error.
GAINS = (
    "steadier", "more insight", "new facts", "less bias", "a new signal", "a mix",
    "a mix, same noise",
)  # fmt: skip
# No phrase adds anything in these, though all but the first change the answers.
NO_GAINS = ("idle phrases", "knows nothing", "only hedges", "shared bias grows")


@dataclass
class World:
    kind: str
    snapshots: int
    seed: int

    def __post_init__(self):
        rng = np.random.default_rng([self.seed, self.snapshots])
        self.price = np.clip(expit(1.1 * rng.standard_normal(self.snapshots)), 0.02, 0.98)
        self.facts = rng.standard_normal((self.snapshots, FACTS)) * 0.8 / np.sqrt(FACTS)
        self.biases = rng.standard_normal((self.snapshots, 2 * FACTS))
        self.truth = expit(1.1 * logit(self.price) + self.facts.sum(axis=1))
        self.payout = (rng.random(self.snapshots) < self.truth).astype(float)

    def answers(self, prompt):
        """To every snapshot: rounded, and junk 2% of the time. A prompt is a set of phrases."""
        insight, bias = np.full(FACTS, 0.4), np.repeat([0.15, 0.0], FACTS)
        noise, boldness = 0.5, 1.0
        if self.kind == "less bias":
            bias[:FACTS], noise = 0.3, 0.3
        if self.kind == "knows nothing":
            insight[:] = 0.0
        if self.kind == "a new signal":
            insight[1:], bias[:], noise = 0.0, 0.0, 0.1
        for phrase in (own for own in prompt if own < 2 * FACTS):
            own, helps, kind = phrase % FACTS, phrase < FACTS, self.kind
            kind = GAINS[own % 4] if kind.startswith("a mix") else kind
            if kind in ("steadier", "knows nothing"):
                noise *= 0.75 if helps else 1.3
            elif kind == "more insight":
                insight += 0.1 if helps else -0.1
            elif kind == "new facts" and helps:
                insight[own] += 0.6
            elif kind == "less bias" and helps:
                bias[own] = 0.0
            elif kind in ("new facts", "less bias"):
                bias[phrase] = 0.3
            elif kind == "a new signal" and own < 2:
                # Two phrases bring what no other prompt has, and two an error of the same size.
                (insight if helps else bias)[1 + 2 * own : 3 + 2 * own] = 0.8 if helps else 0.25
            elif kind == "only hedges":
                boldness *= 0.8 if helps else 1.0
            elif kind == "shared bias grows" and helps:
                bias[:FACTS] *= 1.3
        key = 0 if self.kind.endswith("same noise") else zlib.crc32(bytes(sorted(prompt)))
        rng = np.random.default_rng([self.seed, key])
        gap = (
            self.facts @ insight + self.biases @ bias + noise * rng.standard_normal(self.snapshots)
        )
        junk = rng.random(self.snapshots) < 0.02
        gap = np.where(junk, 2.0 * rng.standard_normal(self.snapshots), gap)
        return expit(logit(self.price) + boldness * gap).round(2).clip(0.01, 0.99)

    def replies(self, prompt, rows):
        replies = no_replies(len(rows), ANSWERED)
        replies["probability"], replies["cost_usd"] = self.answers(prompt)[rows], cost_usd(prompt)
        return replies

    def frame(self, rows):
        table = np.full(len(rows), np.nan, MARKET)
        table["price"] = self.price[rows]
        zeros, replies = np.zeros(len(rows), np.int32), np.empty((len(rows), 0))
        return Frame(
            rows, table, rows, rows, rows, rows, zeros, self.payout[rows], replies, ("all",), ()
        )


def true_gain_usd(kind, prompt):
    """Over the empty prompt, a snapshot, on fresh markets with known chances."""
    return _net_usd(kind, prompt) - _net_usd(kind, frozenset())


@cache
def _net_usd(kind, prompt):
    world = World(kind, TRUTH_SNAPSHOTS, 0)
    price, truth = world.price, world.truth
    lean = lean_of(world.answers(prompt), price, truth, np.arange(TRUTH_SNAPSHOTS)).values
    nats = max(lean @ (truth - price), 0.0) ** 2 / (lean**2 @ (price * (1 - price))) / 2
    return USD_PER_NAT * STAKE_USD * nats / TRUTH_SNAPSHOTS - cost_usd(prompt)


def cost_usd(prompt):
    return CALL_USD + PHRASE_USD * len(prompt)


def rewritten(prompt, rng):
    """The prompt with one phrase, drawn blindly, put in or taken out."""
    return prompt ^ {int(rng.integers(PHRASES))}


@dataclass
class Bench:
    """A world as an evolution's track and writer. Its budget is in model calls, and each rewrite
    counts as one. A prompt's name is its phrases."""

    world: World
    left_usd: float
    asked: dict = field(default_factory=dict)
    edits: dict = field(default_factory=dict)

    def __post_init__(self):
        self.rng = np.random.default_rng(self.world.seed)

    def needs_usd(self, name, rows):
        asked = self.asked.setdefault(name, np.zeros(self.world.snapshots, bool))
        return np.count_nonzero(~asked[rows])

    def buy(self, name, rows):
        self.left_usd -= self.needs_usd(name, rows)
        self.asked[name][rows] = True
        return self.world.replies(phrases_of(name), rows)

    def rewrites(self, parent, evolution):
        if not evolution.can_spare(REWRITES):
            return None
        self.left_usd -= REWRITES
        old = phrases_of(parent)
        children = [rewritten(old, self.rng) for _ in range(REWRITES)]
        for new in children:
            self.edits.setdefault(name_of(new), (new - old, old - new))
        return [(name_of(new), "") for new in children]

    def graft(self, donor, onto):
        added, removed = self.edits[donor]
        return name_of((phrases_of(onto) | added) - removed)


def name_of(prompt):
    return " ".join(["prompt", *map(str, sorted(prompt))])


def phrases_of(name):
    return frozenset(map(int, name.split()[1:]))


def evolved(world, calls, generations=100):
    """The conclusion of an evolution on half of the world, checked on the next quarter."""
    bench, rows = Bench(world, calls), np.arange(world.snapshots)
    opt, held_out, _ = map(world.frame, np.split(rows, [len(rows) // 2, len(rows) * 3 // 4]))
    evolution = Evolution(bench, bench, name_of([]), opt, held_out, STAKE_USD, world.seed)
    for _ in evolution.run(generations):
        pass
    end = evolution.conclude(lambda name: 1)
    assert bench.left_usd >= 0
    return end
