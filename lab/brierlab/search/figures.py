"""A champion's figures on opt and held-out, and what each category's change is worth."""

from dataclasses import asdict
from typing import Any

import numpy as np

from brierlab.core.arrays import Array
from brierlab.core.display import dollars
from brierlab.genomes import ladder_text, position_text
from brierlab.replay.engine import replay
from brierlab.replay.frame import Frame, covered
from brierlab.replay.scorecard import scorecard
from brierlab.search.tune import Search
from brierlab_strategy.genome import Genes, Genome


def figures(search: Search, start: Genome, champion: Genome) -> dict[str, Any]:
    assert search.held_out is not None

    def score(frame: Frame) -> dict[str, Any]:
        scored = frame.take(covered(frame, champion))
        return asdict(scorecard(replay(scored, champion, search.limits)))

    scores = {"opt": score(search.opt), "held_out": score(search.held_out)}
    steps = [
        {**vars(step), "genome": step.genome.id, "gain_usd": dollars(step.gain_usd)}
        for step in search.steps
    ]
    return {**scores, "changes": _changes(search, start, champion), "steps": steps}


def _changes(search: Search, start: Genome, champion: Genome) -> list[dict[str, Any]]:
    """By group of categories, gains over the start in dollars a snapshot."""

    def by_group(frame: Frame) -> tuple[Array, Array]:
        new, old = (replay(frame, genome, search.limits).net_usd for genome in (champion, start))
        group, size = search.group_of[frame.category], len(search.groups)
        count = np.bincount(group, minlength=size)
        return np.bincount(group, new - old, size) / np.maximum(count, 1), count

    assert search.held_out is not None
    (expected, snapshots), (held_out, _) = by_group(search.expected), by_group(search.held_out)
    return [
        {
            "category": name,
            "before": describe(start.genes(name)),
            "after": describe(champion.genes(name)),
            "changed": start.genes(name) != champion.genes(name),
            "opt_snapshots": int(snapshots[own]),
            "expected_gain_usd": dollars(expected[own]),
            "held_out_gain_usd": dollars(held_out[own]),
        }
        for own, name in enumerate(search.groups)
        if snapshots[own]
    ]


def describe(genes: Genes) -> str:
    if not genes.trades:
        return "no bets"
    how = "unblended" if genes.blend == "last" else "blended with the price"
    text = f"{ladder_text(genes)}, {how}, betting on edges from {genes.min_edge * 100:.3g}¢"
    return f"{text}; it {terms}" if (terms := position_text(genes)) else text
