"""Counting looks at transfer events, so that trying again is never free.

A look is tied to markets and how they resolved, not to a pack's name or hash or a seed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brierlab.core.files import staged
from brierlab.core.log import JournalEntry
from brierlab.packs.pack import Pack
from brierlab.stats.power import look_alpha
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import MARKET, Genome
from brierlab_strategy.schema import digest

SEALED_SPLITS = ("transfer", "all")
UNSEALED = "This unseals the transfer events: no verdict on them can say beats_market from now on."

# Shared ids whose outcomes agree less often than this belong to different markets.
SAME_MARKETS = 0.9
_ALWAYS_MARKED = {"bias", "slope", "momentum", "time_left"}


@dataclass(frozen=True)
class Look:
    number: int
    unsealed: bool
    tuned: bool = False  # some of the genes were fitted to these very events, in another pack

    @property
    def alpha(self) -> float:
        return look_alpha(self.number)


def note_look(workspace: Workspace, pack: Pack, genomes: Sequence[Genome]) -> Look:
    """Record that these genomes' transfer totals are about to be seen, unless they have been."""
    journal, markets = workspace.journal(), _markets(pack, "transfer")
    ids = sorted({genome.id for genome in genomes} - {MARKET.id})
    setting = digest([pack.hash, workspace.limits().model_dump()])
    with journal.lock():
        history = _touching(workspace, journal.read({"look", "unsealed"}), markets)
        tuned = bool(_touching(workspace, _fits(workspace, pack, genomes), markets))
        looks = [entry.data for entry in history if entry.kind == "look"]
        unsealed = len(looks) < len(history)
        seen = {
            genome: look["number"]
            for look in reversed(looks)
            if look["setting"] == setting
            for genome in look["genomes"]
        }
        if ids and all(genome in seen for genome in ids):
            return Look(max(seen[genome] for genome in ids), unsealed, tuned)
        # Each genome not seen before is one more chance to be lucky.
        fresh = [genome for genome in ids if genome not in seen]
        number = max((look["number"] for look in looks), default=0) + max(len(fresh), 1)
        if fresh and len(markets):
            look = {"pack": pack.name, "genomes": fresh, "setting": setting, "number": number}
            journal.append("look", {**look, "markets": _store(workspace, markets)})
    return Look(number, unsealed, tuned)


def unseal(workspace: Workspace, pack: Pack, reason: str) -> None:
    """Record that transfer's rows or categories are about to be shown."""
    journal, markets = workspace.journal(), _markets(pack, "transfer")
    if not len(markets):
        return
    with journal.lock():
        stored = _store(workspace, markets)
        if all(entry.data["markets"] != stored for entry in journal.read({"unsealed"})):
            journal.append("unsealed", {"pack": pack.name, "markets": stored, "reason": reason})


def note_tuning(workspace: Workspace, pack: Pack, genome: Genome) -> None:
    """Record that a genome was fitted to this pack's opt and held-out markets."""
    if genes := _fitted_genes(genome):
        journal = workspace.journal()
        stored = _store(workspace, _markets(pack, "opt", "held-out"), f"tuned-{pack.hash[:16]}")
        entry = {"pack_hash": pack.hash, "genes": sorted(genes), "markets": stored}
        with journal.lock():
            if all(known.data != entry for known in journal.read({"tuned"})):
                journal.append("tuned", entry)


def _fitted_genes(genome: Genome) -> set[str]:
    """A mark for each category's blend that survives resizing it or moving it to another genome."""
    marks = set()
    for genes in genome.tables:
        if genes.trades and genes.blend == "logit":
            # A feature added since must not change the marks that are already in journals.
            unused = {name for name, weight in genes.stat if not weight} - _ALWAYS_MARKED
            blend = genes.model_dump(include={"stat", "ladder"}, exclude={"stat": unused})
            marks.add(digest(blend)[:12])
    return marks


def _fits(workspace: Workspace, pack: Pack, genomes: Sequence[Genome]) -> list[JournalEntry]:
    """The tunings on other packs that any of these genomes' genes came from."""
    genes = set().union(*map(_fitted_genes, genomes))
    return [
        entry
        for entry in workspace.journal().read({"tuned"})
        if entry.data["pack_hash"] != pack.hash and genes & set(entry.data["genes"])
    ]


def _markets(pack: Pack, *splits: str) -> pd.DataFrame:
    rows = np.concatenate([pack.rows(split) for split in splits])
    return pack.columns("market_id", "payout").iloc[rows].drop_duplicates(ignore_index=True)


def _store(workspace: Workspace, markets: pd.DataFrame, name: str | None = None) -> str:
    name = name or digest(markets.to_numpy().tolist())[:16]
    path = workspace.journal_dir / "looks" / f"{name}.parquet"
    if not path.exists():
        with staged(path) as draft:
            markets.to_parquet(draft)
    return name


def _touching(
    workspace: Workspace, found: Iterable[JournalEntry], markets: pd.DataFrame
) -> list[JournalEntry]:
    """Those of the entries that concern any of these markets."""
    entries, touched = list(found), set()
    for name in {entry.data["markets"] for entry in entries}:
        path = workspace.journal_dir / "looks" / f"{name}.parquet"
        try:
            seen = pd.read_parquet(path)
        except (OSError, ValueError):
            raise InputError(f"{path} is missing or damaged. Restore it to count looks.") from None
        # Two venues may use one id, so an id agrees if any of its payouts does.
        shared = markets.merge(seen, on="market_id")
        agreeing = shared["market_id"][shared["payout_x"] == shared["payout_y"]]
        if len(shared) and agreeing.nunique() >= SAME_MARKETS * shared["market_id"].nunique():
            touched.add(name)
    return [entry for entry in entries if entry.data["markets"] in touched]


def require_consent(split: str, consent: bool) -> None:
    if split in SEALED_SPLITS and not consent:
        raise InputError(
            "That would show transfer in detail, which unseals its events: no verdict on them "
            "could say beats_market again. To accept that, add --unseal (in Python, unseal=True)."
        )
