"""Moving a whole genome's thresholds: up to save slots, or down to bet often enough."""

import operator
from collections.abc import Callable, Iterator
from functools import partial

from brierlab_strategy.genome import Genes, Genome


def with_threshold(genes: Genes, change: Callable[[float], float]) -> Genes:
    same = not genes.trades or change(genes.min_edge) == genes.min_edge
    return (
        genes if same else genes.model_copy(update={"min_edge": round(change(genes.min_edge), 4)})
    )


def with_thresholds(genome: Genome, change: Callable[[float], float]) -> Genome:
    """A child with θ changed wherever it trades; the genome itself if that changes nothing."""
    new = genome.mapped(partial(with_threshold, change=change))
    return genome if new == genome else genome.child(default=new.default, categories=new.categories)


def eased(genome: Genome) -> Iterator[Genome]:
    """The genome, then children with ever lower θ."""
    for scale in (1.0, 0.8, 0.6, 0.4, 0.2, 0.0):
        yield with_thresholds(genome, partial(operator.mul, scale))


def widened(genome: Genome) -> Iterator[Genome]:
    """Children without the price bands, the horizons, or both; none that is the same."""
    band, horizon, seen = ("min_price", "max_price"), ("max_days",), {genome.id}
    for genes in (band, horizon, band + horizon):
        if (child := genome.with_genes(dict.fromkeys(genes))).id not in seen:
            seen.add(child.id)
            yield child
