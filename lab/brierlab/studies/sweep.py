"""Sweep: a grid of genes around one genome, on opt."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from brierlab.core.arrays import Array
from brierlab.core.display import Result, counted, usd
from brierlab.genomes import GenomeLike, NamedGenome, check_categories, load_genome
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.prepare import on_pack
from brierlab.replay import engine
from brierlab.replay.frame import Frame
from brierlab.research.gaps import Gap, stored_gaps, uncached_sentences
from brierlab.stats.accuracy import brier_delta, squared_error
from brierlab.stats.intervals import known_mean
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import OFF, SIZING_GENES, Genome, raw, split_gene
from brierlab_strategy.limits import Limits
from brierlab_strategy.rule import ANSWERED, FAILED

MAX_GENOMES = 1_000_000


class Sweep(Result):
    """``results`` has a column for each gene and a row for each genome. NaN is "off"."""

    genome: NamedGenome
    pack: Pack
    genes: tuple[str, ...]
    results: pd.DataFrame
    before_research_costs: bool
    snapshots: int
    uncached: int
    partial: tuple[Gap, ...]

    rows_in = "results"

    @property
    def best_genes(self) -> dict[str, float | None]:
        """None for a gene that is best switched off."""
        best = self.results.iloc[int(self.results["net_usd"].argmax())]
        return {gene: _or_off(best[gene]) for gene in self.genes}

    @property
    def best(self) -> NamedGenome:
        """The genome with the highest net on opt, which flatters it: check it on held-out."""
        child = self.genome.genome.with_genes(self.best_genes)
        return NamedGenome(child.id, child, workspace=self.genome.workspace)

    def table(self) -> pd.DataFrame:
        return self.results.nlargest(5, "net_usd")

    def to_dict(self) -> dict[str, Any]:
        return {
            "genomes": len(self.results),
            "pack": self.pack.name,
            "split": "opt",
            "snapshots": self.snapshots,
            "uncached": self.uncached,
            "partial": stored_gaps(self.partial),
            "best": {**self.best_genes, "net_usd": float(self.results["net_usd"].max())},
            "before_research_costs": self.before_research_costs,
        }

    def sentences(self) -> list[str]:
        best = {gene: OFF if v is None else f"{v:.4g}" for gene, v in self.best_genes.items()}
        genes = ", ".join(f"{gene} = {value}" for gene, value in best.items())
        costs = " before research costs" if self.before_research_costs else ""
        return [
            f"Swept {counted(len(self.results), 'genome')} on the opt split of {self.pack.label}.",
            f"The best, {genes}, nets {usd(self.results['net_usd'].max(), True)}{costs}. "
            "The best of many is partly luck: check it on held-out, or run optimize.",
            *uncached_sentences(self.uncached, self.partial),
        ]


def sweep(
    genome: GenomeLike,
    pack: PackLike,
    grid: Mapping[str, str | Sequence[float | str | None] | Array],
    *,
    workspace: WorkspaceLike = None,
) -> Sweep:
    """Score every combination of the genes in ``grid``, exactly as ``backtest`` would on opt.

    A key is ``min_edge`` for every category or ``sports.min_edge`` for one. A value is a list of
    numbers, ``"LO:HI:COUNT"``, or ``"LO:HI:COUNT:log"`` for equal ratios. ``"off"`` may be among
    them, as in ``"off,-0.05:0.05:11"``. Bands whose ends are the wrong way round are left out.
    """
    workspace = open_workspace(workspace)
    named, pack = load_genome(genome, workspace=workspace), load_pack(pack, workspace=workspace)
    axes = {gene: _axis(gene, values) for gene, values in grid.items()}
    if not 0 < math.prod(map(len, axes.values())) <= MAX_GENOMES or not axes:
        raise InputError(f"A grid needs at least one gene and at most {MAX_GENOMES:,} genomes.")
    sweeps_kappa = any(split_gene(gene)[1] == "cost_multiple" for gene in axes)
    ready = on_pack(workspace, pack, named.genome, costs=sweeps_kappa)
    frame, uncached = ready.scored("opt")
    check_categories(axes, ready.genome, frame.categories, pack.name)
    for gene, values in axes.items():
        for extreme in (np.fmin.reduce(values), np.fmax.reduce(values), values.min()):
            raw("any").with_genes({gene: _or_off(extreme)})
    try:
        results = sweep_frame(frame, ready.genome, axes, workspace.limits())
    except engine.UncachedError as miss:  # some of the grid climbs further than the genome
        frame, uncached = ready.scored("opt", miss)
        results = sweep_frame(frame, ready.genome, axes, workspace.limits())
    unpriced = np.isin(frame.replies["state"], (ANSWERED, FAILED)) & ~frame.replies["cost_known"]
    named = NamedGenome(named.name, ready.genome, named.path, workspace)
    part = len(frame), uncached, tuple(ready.gaps("opt", uncached))
    return Sweep(named, pack, tuple(axes), results, bool(unpriced.any()), *part)


def _or_off(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _axis(gene: str, values: str | Sequence[float | str | None] | Array) -> Array:
    try:
        if isinstance(values, str):
            return np.concatenate([_part(part.strip()) for part in values.split(",")])
        if isinstance(values, range) and values[MAX_GENOMES:]:
            raise ValueError
        listed = np.array(values, object).ravel()
        return np.array([None if value == OFF else value for value in listed], float)
    except ValueError, KeyError, TypeError:
        raise InputError(
            f"Cannot read the grid {gene}={values}. Write GENE=LO:HI:COUNT, such as "
            f"min_edge=0:0.2:21, with COUNT from 1 to {MAX_GENOMES:,}; or a list, such as "
            "exit_edge=off,0,-0.02."
        ) from None


def _part(text: str) -> Array:
    if text == OFF:
        return np.array([np.nan])
    low, high, count, *scale = text.split(":") if ":" in text else (text, text, "1")
    spaced: Any = {"": np.linspace, "log": np.geomspace}[":".join(scale)]
    if not (0 < int(count) <= MAX_GENOMES and math.isfinite(float(low) + float(high))):
        raise ValueError
    # Short decimals, so that a row's genes copied into a genome give that row's score.
    return np.array([float(f"{x:.12g}") for x in spaced(float(low), float(high), int(count))])


def sweep_frame(
    frame: Frame, genome: Genome, axes: Mapping[str, Array], limits: Limits
) -> pd.DataFrame:
    """Forecasts are made once for each setting of the other genes, and sizings run in bulk."""
    caps = limits.caps()
    # Outside a band, research is bought only for the sake of an exit, which then shapes forecasts.
    banded = any(own.min_price or own.max_price for own in genome.tables) or any(
        split_gene(gene)[1] in ("min_price", "max_price") for gene in axes
    )
    in_bulk = set(SIZING_GENES) - ({"exit_edge"} if banded else set())
    sizing = [gene for gene in axes if split_gene(gene)[1] in in_bulk]
    others = [gene for gene in axes if gene not in sizing]
    sizings = np.array(list(itertools.product(*(axes[gene] for gene in sizing))))
    parts = []
    for setting in itertools.product(*(axes[gene] for gene in others)):
        chosen = dict(zip(others, setting, strict=True))
        try:
            changed = genome.with_genes({gene: _or_off(value) for gene, value in chosen.items()})
        except InputError as error:  # each value is valid alone, so this is an empty band
            refusal = error
            continue
        genes = engine.genes_by_category(frame, changed)
        forecasts = engine.forecast(frame, genes, caps)
        blocks = np.repeat(engine.sizing(genes), len(sizings), axis=2)
        for column in sorted(range(len(sizing)), key=lambda at: bool(split_gene(sizing[at])[0])):
            category, gene = split_gene(sizing[column])
            where = [category in (None, own) for own in frame.categories]
            blocks[SIZING_GENES.index(gene), where] = np.nan_to_num(sizings[:, column], nan=np.inf)
        totals = engine.totals(frame, forecasts.offers, blocks, caps, with_risk=False)
        research, said = forecasts.research_usd.sum(), forecasts.probability
        figures = {
            "net_usd": (totals["pnl_usd"] - research).round(6),
            "bets": totals["bets"].astype(int),
            "sales": totals["sales"].astype(int),
            "fees_usd": totals["fees_usd"].round(6),
            "research_usd": round(research, 6),
            "brier": known_mean(squared_error(said, frame.payout)),
            "brier_delta": known_mean(brier_delta(said, frame.price, frame.payout)),
        }
        parts.append(pd.DataFrame(chosen | dict(zip(sizing, sizings.T, strict=True)) | figures))
    if not parts:
        raise refusal
    return pd.concat(parts, ignore_index=True)[[*axes, *figures]]
