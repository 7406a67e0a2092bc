"""A champion's figures on opt and held-out, and what each category's change is worth."""

from dataclasses import asdict
from typing import Any

import numpy as np

from brierlab.core.display import dollars
from brierlab.genomes import ladder_text
from brierlab.replay.engine import replay
from brierlab.replay.frame import covered
from brierlab.replay.scorecard import scorecard
from brierlab.search.tune import Search
from brierlab_strategy.genome import Genes, Genome


def figures(search: Search, start: Genome, champion: Genome) -> dict[str, Any]:
    scores = {
        name: asdict(
            scorecard(replay(frame.take(covered(frame, champion)), champion, search.limits))
        )
        for name, frame in (("opt", search.opt), ("held_out", search.held_out))
    }
    steps = [
        {
            "generation": step.generation,
            "category": step.category,
            "genome": step.genome.id,
            "gain_usd": dollars(step.gain_usd),
            "rejected": step.rejected,
        }
        for step in search.steps
    ]
    return {**scores, "changes": _changes(search, start, champion), "steps": steps}


def _changes(search: Search, start: Genome, champion: Genome) -> list[dict[str, Any]]:
    """By group of categories, gains over the start in dollars a snapshot."""
    gains = {}
    for name, frame in (("expected", search.expected), ("held_out", search.held_out)):
        new, old = (replay(frame, genome, search.limits).net_usd for genome in (champion, start))
        group, size = search.group_of[frame.category], len(search.groups)
        count = np.bincount(group, minlength=size)
        gains[name] = np.bincount(group, new - old, size) / np.maximum(count, 1), count
    return [
        {
            "category": name,
            "before": describe(start.genes(name)),
            "after": describe(champion.genes(name)),
            "changed": start.genes(name) != champion.genes(name),
            "opt_snapshots": int(gains["expected"][1][own]),
            "expected_gain_usd": dollars(gains["expected"][0][own]),
            "held_out_gain_usd": dollars(gains["held_out"][0][own]),
        }
        for own, name in enumerate(search.groups)
        if gains["expected"][1][own]
    ]


def describe(genes: Genes) -> str:
    if not genes.trades:
        return "no bets"
    how = "unblended" if genes.blend == "last" else "blended with the price"
    return f"{ladder_text(genes)}, {how}, betting on edges from {genes.min_edge * 100:.3g}¢"
