"""The arena: a comparison ranked by net or Brier, with the ties marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from brierlab.core.display import Result, counted, usd
from brierlab.gates.looks import SEALED_SPLITS
from brierlab.genomes import GenomeLike
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.replay.scorecard import unpriced_notes
from brierlab.studies.compare import compare_on_all, field_notes
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError

MEASURES = {
    "net": ["net_usd", "net_low_usd", "net_high_usd", "brier_delta"],
    "brier": ["brier_delta", "brier_delta_low", "brier_delta_high", "net_usd"],
}
_NAMED = 6


@dataclass(frozen=True, repr=False)
class Arena(Result):
    """``scores`` is a scorecard for each genome, best first, with ``rank`` and ``tied_with_best``.

    Its intervals are by event, and hold for all the genomes at once 95% of the time.
    """

    pack: Pack
    split: str
    by: str
    scores: pd.DataFrame
    skipped: dict[str, str]

    def to_pandas(self) -> pd.DataFrame:
        return self.scores

    def table(self) -> pd.DataFrame:
        sparse = ["coverage"] if (self.scores["coverage"] < 1).any() else []
        shown = ["rank", "genome", "tied_with_best", *MEASURES[self.by], "bets", *sparse]
        return self.scores[shown]

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.pack.heading(),
            "split": self.split,
            "by": self.by,
            "best": self.scores["genome"].iloc[0],
            "genomes": self.scores.to_dict("records"),
            "skipped": self.skipped,
        }

    def sentences(self) -> list[str]:
        best, *rest = self.scores.to_dict("records")
        tied = [row["genome"] for row in rest if row["tied_with_best"]]
        names = ", ".join(tied[:_NAMED]) + f" and {len(tied) - _NAMED} more" * (len(tied) > _NAMED)
        lead = (
            f"nets the most, {usd(best['net_usd'], True)}"
            if self.by == "net"
            else f"has the best Brier, {best['brier_delta']:+.4f} against the price's"
        )
        lines = [
            f"Of {counted(len(self.scores), 'genome')} on {counted(best['events'], 'event')} of "
            f"{self.pack.label}, split {self.split}, {best['genome']} {lead}.",
            f"It cannot be told apart from {names}." if tied else "No other could be the best.",
            "The intervals hold for all the genomes at once, 95% of the time.",
            "Each genome not seen before counted as a look at transfer."
            if self.split in SEALED_SPLITS
            else "If a genome was tuned on this pack, it has seen this split, which flatters it.",
        ]
        lines += unpriced_notes(self.scores["unpriced_rollouts"].sum())
        return lines + field_notes(self.scores, self.skipped)


def arena(
    genomes: Sequence[GenomeLike] | None = None,
    pack: PackLike | None = None,
    split: str = "held-out",
    *,
    by: str = "net",
    workspace: WorkspaceLike = None,
) -> Arena:
    """Rank genomes by ``net`` or ``brier``.

    With none named, it ranks ``market``, all under ``genomes/`` and every ``raw:`` forecaster.
    """
    workspace = open_workspace(workspace)
    if by not in MEASURES:
        raise InputError(f"Cannot rank by {by!r}. Use net or brier.")
    if pack is None:
        raise InputError('Name a pack, as in arena(pack="NAME").')
    pack = load_pack(pack, workspace=workspace)
    named = [genomes] if isinstance(genomes, str) else genomes
    comparison = compare_on_all(workspace, pack, named, split)
    scores, rankings = comparison.standings()
    scores = scores.assign(tied_with_best=rankings[by].could_be_best)
    scores.insert(0, "rank", pd.Series(rankings[by].total).rank(method="min", ascending=False))
    scores = scores.astype({"rank": int}).sort_values("rank", kind="stable", ignore_index=True)
    return Arena(pack, split, by, scores, comparison.skipped)
