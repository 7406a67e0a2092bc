"""Many genomes replayed on one split: on all of it, or on the snapshots that they share."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from brierlab.gates.looks import note_look
from brierlab.genomes import GenomeLike, NamedGenome, load_genome
from brierlab.packs.pack import Pack
from brierlab.replay.backtest import SEALED_SPLITS
from brierlab.replay.engine import Ledger, replay
from brierlab.replay.frame import Frame
from brierlab.replay.prepare import (
    covered,
    prepare_genome,
    pricing_misses,
    replies_for,
    require_snapshots,
    split_frame,
)
from brierlab.stats.scorecard import brier_delta, scorecard
from brierlab.studies.simultaneous import Ranking, rank
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import Genome


@dataclass(frozen=True)
class Contender:
    name: str
    genome: Genome
    ledger: Ledger

    def figures(self) -> dict[str, Any]:
        """``coverage`` is the share of snapshots that ``backtest`` would score it on."""
        coverage = float(covered(self.ledger.frame, self.genome).mean())
        score = asdict(scorecard(self.ledger))
        return {"genome": self.name, "id": self.genome.id, "coverage": coverage, **score}


def enter(
    workspace: Workspace, pack: Pack, genomes: Sequence[GenomeLike] | None, split: str
) -> tuple[list[Contender], dict[str, str]]:
    """The entrants, and why any of the default ones could not run. A named one must run.

    Sparse forecasters may share no snapshot at all, so each genome faces the whole split and
    stays at the price where its forecasters were never asked.
    """
    require_snapshots(pack, split, pack.rows(split) >= 0)
    if isinstance(genomes, str):
        genomes = [genomes]
    saved = sorted(workspace.genomes.glob("*.toml"))
    everyone: list[GenomeLike] = ["market", *saved, *(f"raw:{name}" for name in pack.forecasters)]
    entrants: dict[str, Contender] = {}
    skipped = {}
    for given in genomes or everyone:
        try:
            named = load_genome(given, workspace=workspace)
            ready, frame = _prepared(workspace, pack, named, split)
            if not covered(frame, ready).any():
                raise InputError(f"{named.name} was asked about no snapshot of the {split} split.")
            entrant = Contender(named.name, ready, _replayed(workspace, pack, ready, frame))
        except InputError as error:
            if genomes or given == "market":
                raise
            skipped[getattr(given, "stem", str(given))] = str(error)
            continue
        # Of two names for one genome, a chosen name says more than its id.
        if ready.id not in entrants or entrants[ready.id].name == named.id:
            entrants[ready.id] = entrant
    if split in SEALED_SPLITS:
        note_look(workspace, pack, [entrant.genome for entrant in entrants.values()])
    return list(entrants.values()), skipped


def shared_ledgers(
    workspace: Workspace, pack: Pack, genomes: Sequence[NamedGenome], split: str
) -> tuple[list[Ledger], int]:
    """Each genome's ledger on the snapshots that all of them cover, and how many were left out."""
    field = [_prepared(workspace, pack, named, split) for named in genomes]
    keep = np.logical_and.reduce([covered(frame, genome) for genome, frame in field])
    require_snapshots(pack, split, keep)
    ledgers = [_replayed(workspace, pack, genome, frame.take(keep)) for genome, frame in field]
    if split in SEALED_SPLITS:
        note_look(workspace, pack, [genome for genome, _ in field])
    return ledgers, int((~keep).sum())


def _prepared(
    workspace: Workspace, pack: Pack, named: NamedGenome, split: str
) -> tuple[Genome, Frame]:
    genome = prepare_genome(workspace, pack, named.genome)
    return genome, split_frame(pack, split, replies_for(workspace, pack, genome))


def _replayed(workspace: Workspace, pack: Pack, genome: Genome, frame: Frame) -> Ledger:
    with pricing_misses(workspace, pack, genome):
        return replay(frame, genome, workspace.limits())


def standings(entrants: Sequence[Contender]) -> tuple[pd.DataFrame, dict[str, Ranking]]:
    """Scorecards whose intervals hold for all at once, and the rankings by net and by brier."""
    ledgers = [entrant.ledger for entrant in entrants]
    frame = ledgers[0].frame
    weight = frame.binary / max(frame.binary.sum(), 1)
    gains = [-np.nan_to_num(brier_delta(own)) * weight for own in ledgers]
    slopes = [2.0 * (own.forecasts.probability - frame.price) * weight for own in ledgers]
    brier = rank(frame, list(zip(gains, slopes, strict=True)))
    net = rank(frame, [(own.net_usd, own.shares * own.side) for own in ledgers])
    scores = pd.DataFrame(entrant.figures() for entrant in entrants)
    scores = scores.assign(
        net_low_usd=scores["net_usd"] - net.margin,
        net_high_usd=scores["net_usd"] + net.margin,
        brier_delta_low=scores["brier_delta"] - brier.margin,
        brier_delta_high=scores["brier_delta"] + brier.margin,
    )
    return scores, {"net": net, "brier": brier}


def field_notes(scores: pd.DataFrame, skipped: dict[str, str]) -> list[str]:
    """What a reader of a table of entrants' figures must know."""
    reasons = {name: why.partition(". ")[0].rstrip(".") for name, why in skipped.items()}
    lines = [
        f"Left out {name}: {why.removeprefix(f'{name} was ')}." for name, why in reasons.items()
    ]
    if (scores["coverage"] < 1).any():
        lines.append("Where a forecaster was never asked, it counts as the price and does not bet.")
    return lines
