"""Gene importance: what a genome loses when one gene at a time is switched off."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from brierlab.core.display import Result, counted, dollars, usd
from brierlab.genomes import GenomeLike
from brierlab.packs.pack import PackLike
from brierlab.replay.engine import UncachedError, replay
from brierlab.stats.intervals import event_mean
from brierlab.stats.simultaneous import rank
from brierlab.studies.backtest import Backtest, backtest_in_detail
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_strategy.features import FEATURES
from brierlab_strategy.genome import IDLE, OFF, OPTIONAL_GENES, Genes, Genome

# Each gene's value where it does nothing. λ has none, so it takes its default.
NEUTRAL = {
    "min_edge": 0.0,
    "kelly": Genes().kelly,
    "cost_multiple": 0.0,
    **dict.fromkeys(FEATURES, 0.0),
    "escalate_gap": 0.0,
    "keep": 1.0,
    "offset": 0.0,
    "stretch": 1.0,
}
_COLUMNS = ["gene", "instead", "worth_usd", "brier_gain", "research_usd"]


class Importance(Result):
    """``genes`` has the genome's figures less those with a gene changed to ``instead``.

    Rows run from the most valuable. Intervals are paired by event, and all hold at once at 95%.
    A worth that is ``exact`` owes nothing to the outcomes, and has no interval.
    """

    subject: Backtest
    genes: pd.DataFrame
    uncached: tuple[str, ...]

    rows_in = "genes"
    shown = [*_COLUMNS[:3], "worth_low_usd", "worth_high_usd", *_COLUMNS[3:]]

    def to_dict(self) -> dict[str, Any]:
        genes = self.genes.to_dict("records")
        return {**self.subject.heading(), "genes": genes, "uncached": self.uncached}

    def sentences(self) -> list[str]:
        genes, label = self.genes, self.subject.label
        lines = [f"No gene changes any result of {label}."]
        if len(genes):
            exact = genes["worth_usd"].where(genes["exact"])
            helps = genes["gene"][genes["worth_low_usd"].fillna(exact) > 0]
            hurts = genes["gene"][genes["worth_high_usd"].fillna(exact) < 0]
            net = usd(self.subject.ledger.net_usd.sum(), True)
            lines = [
                f"{label}, nets {net}. {counted(len(genes), 'gene')} had an effect when switched "
                "off alone; worth_usd is the net that was lost, so the rows do not add up.",
                f"Clearly worth having: {', '.join(helps) or 'none'}.",
                *[f"Clearly costing money: {', '.join(hurts)}."] * bool(len(hurts)),
            ]
        if self.uncached:
            lines.append(f"Not measured, for lack of cached rollouts: {', '.join(self.uncached)}.")
        return lines + self.subject.caveats()


def importance(
    genome: GenomeLike,
    pack: PackLike,
    split: str = "held-out",
    *,
    unseal: bool = False,
    workspace: WorkspaceLike = None,
) -> Importance:
    """Switch off each gene in every category at once, then each forecaster and each category."""
    subject = backtest_in_detail(
        genome, pack, split, unseal, "importance", open_workspace(workspace)
    )
    whole, rows, terms, uncached = subject.ledger, [], [], []
    limits = subject.workspace.limits()
    for gene, instead, variant in _variants(subject):
        if variant == subject.genome.genome:
            continue
        try:
            without = replay(whole.frame, variant, limits)
        except UncachedError:
            uncached.append(gene)
            continue
        lost, new, old = whole.net_usd - without.net_usd, whole.forecasts, without.forecasts
        if lost.any() or not np.array_equal(new.probability, old.probability):
            brier = event_mean(without.brier - whole.brier, whole.frame.event).mean
            research = dollars((new.research_usd - old.research_usd).sum())
            rows.append((gene, instead, dollars(lost.sum()), brier, research))
            terms.append((lost, whole.yes_shares - without.yes_shares))
    genes = pd.DataFrame(rows, columns=_COLUMNS)
    ranking = rank(whole.frame.price, whole.frame.event, terms) if terms else None
    margin, genes["exact"] = (ranking.margin, ranking.exact) if ranking else (np.nan, False)
    genes.insert(3, "worth_low_usd", genes["worth_usd"] - margin)
    genes.insert(4, "worth_high_usd", genes["worth_usd"] + margin)
    genes = genes.sort_values("worth_usd", ascending=False, kind="stable", ignore_index=True)
    return Importance(subject, genes, tuple(uncached))


def _variants(subject: Backtest) -> Iterator[tuple[str, str, Genome]]:
    genome, frame = subject.genome.genome, subject.ledger.frame
    for gene, value in NEUTRAL.items():
        yield gene, f"{value:g}", genome.mapped(partial(_set, gene=gene, value=value))
    for gene in ("squash", "junk_gap"):
        yield gene, "none", genome.mapped(partial(_set, gene=gene, value=None))
    for gene in OPTIONAL_GENES:
        yield gene, OFF, genome.mapped(partial(_set, gene=gene, value=None))
    yield "blend", "last", genome.mapped(partial(_set, gene="blend", value="last"))
    for name in genome.forecasters:
        yield f"rung {name}", "dropped", genome.mapped(partial(_dropped, forecaster=name))
    for code in np.unique(frame.category):
        name = frame.categories[code]
        yield f"category {name}", "idle", genome.child(categories={**genome.categories, name: IDLE})


def _set(genes: Genes, gene: str, value: object) -> Genes:
    data = genes.model_dump()
    for table in (data, data["stat"], *data["ladder"]):
        if gene in table:
            table[gene] = value
    return Genes.model_validate(data)


def _dropped(genes: Genes, forecaster: str) -> Genes:
    ladder = tuple(rung for rung in genes.ladder if rung.forecaster != forecaster)
    return genes.model_copy(update={"ladder": ladder})
