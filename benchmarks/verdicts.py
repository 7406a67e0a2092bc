"""How often verdicts err on simulated packs: python benchmarks/verdicts.py [PACKS]

Since optimize seldom bets where there is no edge, the verdict also judges gamblers that always do,
beside the usual practice: a one-sided 5% t-test on the same bets.
"""

import sys
import tempfile
from dataclasses import replace

import numpy as np
from scipy.stats import ttest_1samp

import brierlab
from brierlab import simulate
from brierlab.gates.looks import Look
from brierlab.gates.verdict import decide
from brierlab.replay.engine import replay
from brierlab_strategy.genome import MARKET, Genes, Genome, Rung, Stat
from worlds import LIMITS, frames

FREE = (simulate.Forecaster("a", 0.0, 0.3), simulate.Forecaster("b", 0.0, 0.6))
# With no spread, fee or research cost, every bet is exactly fair: the hardest case for a test.
FAIR = {"edge": simulate.NO_EDGE, "forecasters": FREE, "spread": 0.0002, "fee_rate": 0.0}
NO_EDGE = {
    "independent": FAIR,
    "siblings": {**FAIR, "siblings": 5},
    "longshots": {**FAIR, "longshots": True},
}
WORTH_60_CENTS = {name: edge * 0.68 for name, edge in simulate.EDGE.items()}


def gambler(kind, seed=0):
    """A genome that bets whatever the evidence: it sells longshots, or follows noise."""
    if kind == "longshots":
        return Genome(default=Genes(min_edge=0, kelly=1, stat=Stat(bias=-0.1 - 0.01 * seed)))
    rung = Rung(forecaster="ab"[seed % 2], weight=0.1 * (-1) ** (seed // 2), offset=0.03 * seed)
    return Genome(default=Genes(min_edge=0, kelly=1, ladder=(rung,)))


def optimize_fooled(kind, snapshots, seed, runs=1):
    """Whether any of that many runs, each with a new seed and pack name, says beats_market."""
    table = simulate.world(snapshots, seed=seed, **NO_EDGE[kind]).table
    with tempfile.TemporaryDirectory() as folder:
        packs = [brierlab.import_pack(table, f"try{n}", workspace=folder) for n in range(runs)]
        return any(
            brierlab.optimize(pack, seed=n, workspace=folder).beats_market
            for n, pack in enumerate(packs)
        )


def gambler_fooled(kind, snapshots, count, looks=1):
    """The shares of packs in which the verdict, and a t-test, certify any of ``looks`` gamblers."""
    size, fooled = snapshots // 4, np.zeros((count, 2), bool)
    ((frame, _),) = frames(simulate.world(size * count, seed=looks, **NO_EDGE[kind]), "all")
    for pack in range(count):
        transfer = frame.take(slice(pack * size, (pack + 1) * size))
        idle = replay(transfer, MARKET, LIMITS)
        for look in range(looks):
            ledger = replay(transfer, gambler(kind, look), LIMITS)
            if ledger.net_usd.sum() > 0:
                t_test = ttest_1samp(ledger.net_usd, 0, alternative="greater").pvalue < 0.05
                fooled[pack] |= [decide(ledger, idle, Look(look + 1, False)).beats_market, t_test]
    return fooled.mean(axis=0)


def finds_edge(seed):
    world = simulate.world(10_000, seed=seed, edge=WORTH_60_CENTS)
    with tempfile.TemporaryDirectory() as folder:
        brierlab.import_pack(world.table, "pack", workspace=folder)
        run = brierlab.optimize("pack", workspace=folder)
        result = brierlab.backtest(run.champion, "pack", "held-out", workspace=folder)
        truth = world.truth[result.rows["market_id"]].to_numpy()
    return run.beats_market, replace(
        result.ledger, frame=result.ledger.frame.with_payout(truth)
    ).net_usd.mean()


def drops_useless_research(seed):
    table = simulate.world(6_000, seed=seed, edge=simulate.NO_EDGE).table
    with tempfile.TemporaryDirectory() as folder:
        brierlab.import_pack(table, "pack", workspace=folder)
        verdict = brierlab.optimize("pack", start="raw:dear", workspace=folder).verdict
    new, old = verdict.champion, verdict.start
    return verdict.improved and new.research_usd <= old.research_usd / 10 and new.brier <= old.brier


def main(packs=60):
    print("False beats_market   snapshots  runs  optimize (packs)  gambler  t-test (of 400)")
    cases = [(size, 1, packs) for size in (400, 2_000, 10_000)] + [(1_000, 20, packs // 4)]
    for kind in NO_EDGE:
        for size, runs, count in cases:
            ours = np.mean([optimize_fooled(kind, size, seed, runs) for seed in range(count)])
            verdict, t_test = gambler_fooled(kind, size, 400, runs)
            print(
                f"{kind:20} {size:9,} {runs:5} {ours:9.1%} {count:7} {verdict:8.1%} {t_test:7.1%}",
                flush=True,
            )
    found, worth = np.mean([finds_edge(seed) for seed in range(packs)], axis=0)
    print(f"An edge worth ${worth:.2f} a snapshot is certified in {found:.0%} of {packs} packs.")
    cut = np.mean([drops_useless_research(seed) for seed in range(packs // 2)])
    print(f"Useless research is cut tenfold, and called improved, in {cut:.0%} of {packs // 2}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
