"""Walk-forward: the whole tuning procedure, refitted on the past and scored on the next window."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Unpack

import pandas as pd

from brierlab.core.display import Result, counted, dollars, how_often, usd
from brierlab.gates.improvement import brier_change, improved_by
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.prepare import GenomeOnPack
from brierlab.replay.engine import Ledger, replay
from brierlab.replay.gambles import gamble
from brierlab.replay.scorecard import scorecard
from brierlab.stats.luck import luck_p_value, pooled
from brierlab.stats.power import ERROR_BUDGET
from brierlab.studies.folds import FEWEST_PAST_EVENTS, Fold, make_folds
from brierlab.studies.procedure import Procedure, SearchOptions, caveats, procedure_of, run_jobs
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import MARKET, Genome

MOST_FOLDS = 100
_SHOWN = [
    "epoch", "begins", "past_snapshots", "purged", "snapshots", "bets", "brier_delta",
    "research_usd", "net_usd", "last_window_net_usd",
]  # fmt: skip


@dataclass(frozen=True)
class Gain:
    """The refitted genomes less one fixed genome, over the same windows.

    ``improved_by`` is "net", "cost" or None, and is None whenever Brier did not hold.
    """

    net_usd: float
    p_value: float
    research_usd: float
    brier: float
    brier_held: bool
    improved_by: str | None

    def sentence(self, lead: str) -> str:
        reading = f"improved in {self.improved_by}" if self.improved_by else "showed no improvement"
        return (
            f"{lead} {reading}: net {usd(self.net_usd, True)}, research "
            f"{usd(self.research_usd, True)}, Brier {self.brier:+.4f}, which "
            f"{'held' if self.brier_held else 'is worse'}."
        )


class WalkForward(Result):
    """``epochs`` has a scorecard for each window, and ``genomes`` the champion that traded it.

    Windows differ in how much they offer, so the ``last_window_`` columns score every epoch's
    genome on the same, final window: they are the epoch curve.
    """

    pack: Pack
    start: Genome
    genomes: tuple[Genome, ...]
    epochs: pd.DataFrame
    over_market: Gain
    over_start: Gain
    over_first_epoch: Gain | None

    rows_in = "epochs"

    def table(self) -> pd.DataFrame:
        return self.epochs[_SHOWN].assign(begins=self.epochs["begins"].dt.date)

    def to_dict(self) -> dict[str, Any]:
        first = self.over_first_epoch
        return {
            **self.pack.heading(),
            "folds": len(self.epochs),
            "snapshots": int(self.epochs["snapshots"].sum()),
            "bets": int(self.epochs["bets"].sum()),
            "net_usd": self.over_market.net_usd,
            "research_usd": self.over_market.research_usd,
            "brier_delta": self.over_market.brier,
            "p_value": self.over_market.p_value,
            "over_start": asdict(self.over_start),
            "over_first_epoch": None if first is None else asdict(first),
            "epochs": self.epochs.to_dict("records"),
        }

    def sentences(self) -> list[str]:
        total, bets = self.over_market, int(self.epochs["bets"].sum())
        luck = f" Luck alone does as well {how_often(total.p_value)} of the time."
        outcome = (
            f"netted {usd(total.net_usd, True)} from {counted(bets, 'bet')}, with a Brier "
            f"{total.brier:+.4f} against the price's.{luck * (total.net_usd > 0)}"
        )
        lines = [
            f"Tuned afresh on the past before each of {counted(len(self.epochs), 'window')} of "
            f"{self.pack.label}, the search {outcome if bets else 'never chose to bet.'}"
        ]
        if self.start.id != MARKET.id:
            lines.append(self.over_start.sentence("Against the starting genome, tuning"))
        if self.over_first_epoch is not None and bets:
            lead = "Against keeping the first epoch's genome, later epochs"
            lines.append(self.over_first_epoch.sentence(lead))
        return [
            *lines,
            "Events still unsettled when a window began were purged from its past. Transfer was "
            "not used, and this is not a verdict.",
            *caveats(self.start, self.epochs["unpriced_rollouts"].sum()),
        ]


def walk_forward(
    pack: PackLike,
    *,
    folds: int = 5,
    scheduler: str | None = None,
    workspace: WorkspaceLike = None,
    **search: Unpack[SearchOptions],
) -> WalkForward:
    """What tuning before each of up to ``folds`` windows would have made in them.

    ``search`` takes ``start``, ``seed``, ``trials``, ``tolerance`` and ``forecasters``, as
    ``optimize`` does. It starts from ``market`` even when a genome is promoted, as that genome may
    have seen the windows. Each window has a fresh bankroll.
    """
    workspace = open_workspace(workspace)
    pack = load_pack(pack, workspace=workspace)
    if not 1 <= folds <= MOST_FOLDS:
        raise InputError(f"folds: give a number from 1 to {MOST_FOLDS}, not {folds}.")
    procedure = procedure_of(workspace, pack, **search)
    frame, limits = procedure.frame, procedure.limits
    dated = pack.columns("resolved_at", "deadline").notna().any(axis=1).to_numpy()
    cut = make_folds(frame, dated[frame.rows], folds)
    if not cut:
        raise InputError(
            f"{pack.name} cannot be walked forward: outside transfer, no event begins after "
            f"{FEWEST_PAST_EVENTS} others have settled. It needs a longer history, with "
            "resolved_at or deadline. `brierlab null-test` needs neither."
        )
    with GenomeOnPack(workspace, pack, procedure.start).pricing_misses():
        genomes = run_jobs("Refitting", partial(_refit, procedure), cut, scheduler)
        windows = [frame.take(fold.window) for fold in cut]
        ledgers = [replay(*pair, limits) for pair in zip(windows, genomes, strict=True)]
        market, begun, first = (
            [replay(window, fixed, limits) for window in windows]
            for fixed in (MARKET, procedure.start, genomes[0])
        )
        lasts = [replay(windows[-1], genome, limits) for genome in genomes]
    epochs = pd.DataFrame(
        {"epoch": at + 1, "genome": genomes[at].id, **_epoch(cut[at], ledgers[at], lasts[at])}
        for at in range(len(cut))
    )
    return WalkForward(
        pack, procedure.start, tuple(genomes), epochs, _gain(ledgers, market),
        _gain(ledgers, begun), _gain(ledgers[1:], first[1:]) if len(cut) > 1 else None,
    )  # fmt: skip


def _refit(procedure: Procedure, fold: Fold) -> Genome:
    return procedure.champion(procedure.frame.take(fold.opt), procedure.frame.take(fold.held_out))


def _epoch(fold: Fold, ledger: Ledger, last: Ledger) -> dict[str, Any]:
    curve = asdict(scorecard(last))
    shown = ("net_usd", "net_low_usd", "net_high_usd", "research_usd", "brier_delta")
    return {
        "begins": pd.Timestamp(ledger.frame.decided_at[0], unit="us", tz="UTC"),
        "past_snapshots": len(fold.opt) + len(fold.held_out),
        "purged": fold.purged,
        **asdict(scorecard(ledger)),
        **{f"last_window_{name}": curve[name] for name in shown},
    }


def _gain(new: Sequence[Ledger], old: Sequence[Ledger]) -> Gain:
    pairs = list(zip(new, old, strict=True))
    net = sum(a.net_usd.sum() - b.net_usd.sum() for a, b in pairs)
    research = sum((a.forecasts.research_usd - b.forecasts.research_usd).sum() for a, b in pairs)
    idle = not any(ledger.net_usd.any() for ledger in old)
    p_value = luck_p_value(pooled([gamble(a, None if idle else b) for a, b in pairs]), ERROR_BUDGET)
    how = improved_by(pairs, p_value <= ERROR_BUDGET)
    return Gain(dollars(net), p_value, dollars(research), *brier_change(pairs), how)
