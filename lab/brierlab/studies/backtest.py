"""Backtest: one genome on one split."""

import sys
from dataclasses import asdict, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from brierlab.core.display import Result
from brierlab.gates.looks import SEALED_SPLITS, UNSEALED, note_look, require_consent, unseal
from brierlab.genomes import GenomeLike, NamedGenome, load_genome
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.prepare import GenomeOnPack, on_pack
from brierlab.record.recorded_abstentions import pack_abstentions
from brierlab.replay.engine import Ledger
from brierlab.replay.scorecard import OVERALL, Scorecard, by_category, scorecard, unpriced_notes
from brierlab.research.chosen import RacedRows
from brierlab.research.gaps import Gap, stored_gaps, uncached_sentences
from brierlab.stats.accuracy import calibration
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import did_you_mean
from brierlab_strategy.rule import FAILED

_SHOWN = ["category", "snapshots", "brier", "brier_delta", "bets", "research_usd", "net_usd"]


class Backtest(Result):
    """Totals are in ``score``. On a split that holds transfer, any finer view unseals it.

    ``uncached`` snapshots were left out for want of a rollout, and ``partial`` says whose.
    """

    genome: NamedGenome
    pack: Pack
    split: str
    score: Scorecard
    not_asked: int
    workspace: Workspace
    _ledger: Ledger
    _shown: set[str] = field(default_factory=set)
    uncached: int = 0
    partial: tuple[Gap, ...] = ()
    abstained: int = 0
    flattered: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.genome.name} on {self.pack.label}, split {self.split}"

    def heading(self) -> dict[str, Any]:
        return {"genome": self.genome.id, **self.pack.heading(), "split": self.split}

    def caveats(self) -> list[str]:
        """For a study that has read the ledger."""
        unsealed = [UNSEALED] * (self.split in SEALED_SPLITS)
        partial = uncached_sentences(self.uncached, self.partial)
        return [*partial, *self.flattered, *unpriced_notes(self.score.unpriced_rollouts), *unsealed]

    @property
    def sealed(self) -> bool:
        """Whether only totals have been shown of a split that holds transfer events."""
        return self.split in SEALED_SPLITS and not self._shown

    def unseal(self) -> None:
        """Give up ``beats_market`` on the transfer events in return for seeing them in detail."""
        if self.sealed:
            unseal(self.workspace, self.pack, f"backtest of {self.genome.name} in detail")
            self._shown.add("ledger")
            print(UNSEALED, file=sys.stderr)

    @property
    def ledger(self) -> Ledger:
        self.unseal()
        return self._ledger

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One line a snapshot. net = shares × payout of the side − stake − fee − research.

        Selling a side is written as buying the other. Of such a line's shares, ``closed_shares``
        ended a position, and any more are a new bet.
        """
        ledger = self.ledger
        names = self.pack.columns("market_id", "decided_at", "venue", "event_id", "category")
        rows = names.iloc[ledger.frame.rows].reset_index(drop=True)
        return rows.assign(
            price=ledger.frame.price,
            probability=ledger.forecasts.probability,
            side=pd.Categorical.from_codes(
                ledger.side.astype(int) + 1, pd.Index(["no", "", "yes"])
            ),
            stake_usd=ledger.cost_usd,
            shares=ledger.shares,
            fee_usd=ledger.fee_usd,
            research_usd=ledger.forecasts.research_usd,
            outcome=ledger.frame.payout,
            net_usd=ledger.net_usd + 0.0,
            closed_shares=ledger.closed,
        ).astype({"side": "str"})

    @cached_property
    def categories(self) -> pd.DataFrame:
        """A scorecard for each category."""
        return by_category(self.ledger)

    @property
    def calibration(self) -> pd.DataFrame:
        return calibration(self.ledger.forecasts.probability, self.ledger.frame.payout)

    def to_pandas(self) -> pd.DataFrame:
        overall = pd.DataFrame([{"category": OVERALL, **asdict(self.score)}])
        return overall if self.sealed else pd.concat([overall, self.categories], ignore_index=True)

    def table(self) -> pd.DataFrame | None:
        return None if self.sealed else self.to_pandas()[_SHOWN]

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.heading(),
            **asdict(self.score),
            "failed_rollouts": self.score.failed_rollouts - self.abstained,
            "abstained": self.abstained,
            "not_asked": self.not_asked,
            "uncached": self.uncached,
            "partial": stored_gaps(self.partial),
            "before_research_costs": self.score.unpriced_rollouts > 0,
            "break_even_usd": self.score.break_even_usd,
            "categories": None if self.sealed else self.categories.to_dict("records"),
        }

    def sentences(self) -> list[str]:
        score = self.score
        lines = [f"{self.label}: {score.size_text}.", *score.findings()]
        lines += [*uncached_sentences(self.uncached, self.partial), *self.flattered]
        notes = {
            "snapshots left out because the forecaster was never asked": self.not_asked,
            "rungs skipped because the forecaster was never asked": score.skipped_rollouts,
            "failed rollouts, which still cost": score.failed_rollouts - self.abstained,
            "abstentions, which still cost": self.abstained,
            "fractional payouts, paid but left out of Brier": score.fractional,
        }
        lines += [f"Counted: {count:,} {what}." for what, count in notes.items() if count]
        known = self._ledger.frame.categories
        lines += [
            f"The genome's category {name!r} is not in this pack.{did_you_mean(name, known)}"
            for name in self.genome.genome.categories
            if name not in known
        ]
        if self.sealed:
            lines.append("Only totals are shown, as transfer is sealed; this counted as a look.")
        return lines


def backtest(
    genome: GenomeLike, pack: PackLike, split: str = "held-out", *, workspace: WorkspaceLike = None
) -> Backtest:
    """Replay a genome on a split, offline, with every limit applied."""
    workspace = open_workspace(workspace)
    named, pack = load_genome(genome, workspace=workspace), load_pack(pack, workspace=workspace)
    ready = on_pack(workspace, pack, named.genome)
    result = _backtest(named, ready, split)
    if split in SEALED_SPLITS:
        note_look(workspace, pack, [ready.look_id(split)])
    return result


def _backtest(named: NamedGenome, ready: GenomeOnPack, split: str) -> Backtest:
    frame, uncached = ready.scored(split)
    ledger, not_asked = ready.replay(frame), len(ready.pack.rows(split)) - len(frame) - uncached
    recipes = ready.genome.recipes
    return Backtest(
        named, ready.pack, split, scorecard(ledger), not_asked, ready.workspace, ledger,
        uncached=uncached, partial=tuple(ready.gaps(split, uncached)),
        abstained=_abstained(ready, ledger),
        flattered=tuple(RacedRows(ready.workspace, ready.pack).caveats(recipes, frame.rows)),
    )  # fmt: skip


def _abstained(ready: GenomeOnPack, ledger: Ledger) -> int:
    """The kernel treats an abstention as it does a failure."""
    frame, recipes = ledger.frame, ready.genome.recipes
    silent = ledger.used & (frame.replies["state"] == FAILED)
    scores = (
        pack_abstentions(ready.workspace, ready.pack, name, recipes.get(name), frame.rows[own])
        for name, own in zip(frame.forecasters, silent.T, strict=True)
        if own.any()
    )
    return sum(score.abstained for score in scores if score)


def backtest_in_detail(
    genome: GenomeLike, pack: PackLike, split: str, consent: bool, study: str, home: Workspace
) -> Backtest:
    """For a study of its ledger, with the genome as prepared. It unseals, but is no look."""
    named, pack = load_genome(genome, workspace=home), load_pack(pack, workspace=home)
    require_consent(split, consent)
    ready = on_pack(home, pack, named.genome)
    result = _backtest(NamedGenome(named.name, ready.genome), ready, split)
    if split in SEALED_SPLITS:
        unseal(home, pack, f"{study} of {named.name}")
    return replace(result, _shown={"ledger"})
