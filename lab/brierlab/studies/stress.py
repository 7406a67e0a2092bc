"""Stress: does a genome's profit survive worse terms, and the loss of its best events?"""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from brierlab.core.display import Result, counted, usd
from brierlab.genomes import GenomeLike
from brierlab.packs.pack import PackLike
from brierlab.prepare import GenomeOnPack
from brierlab.replay.engine import Ledger
from brierlab.replay.frame import Frame
from brierlab.replay.scorecard import scorecard
from brierlab.studies.backtest import Backtest, backtest_in_detail
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_strategy.schema import Model, parse

_NET = ["net_usd", "net_low_usd", "net_high_usd"]


class Shock(Model):
    """``spread`` and ``fee_rate`` are added, ``tokens`` multiplies, and ``events`` are removed."""

    spread: float = Field(0.0, ge=0, le=1)
    fee_rate: float = Field(0.0, ge=0, le=1)
    tokens: float = Field(1.0, ge=1, le=1e6)
    events: int = Field(0, ge=0)


class Stress(Result):
    """``scenarios`` has a scorecard for each ``scenario``: first as recorded, last all at once."""

    subject: Backtest
    scenarios: pd.DataFrame

    rows_in = "scenarios"
    shown = ["scenario", "bets", "fees_usd", "research_usd", *_NET]

    @property
    def survives(self) -> bool:
        """Whether the net stays above zero in every scenario."""
        return bool((self.scenarios["net_usd"] > 0).all())

    def to_dict(self) -> dict[str, Any]:
        scenarios = self.scenarios.to_dict("records")
        return {**self.subject.heading(), "survives": self.survives, "scenarios": scenarios}

    def sentences(self) -> list[str]:
        base, *singles, together = self.scenarios.to_dict("records")
        lead = f"{self.subject.label}, nets {usd(base['net_usd'], True)} as recorded"
        if base["net_usd"] <= 0:
            return [f"{lead}, so it has no profit to lose.", *self.subject.caveats()]
        worst = min(singles, key=lambda row: row["net_usd"])
        fatal = "; ".join(row["scenario"] for row in singles if row["net_usd"] <= 0)
        lasting = "It stays in profit." if self.survives else "No one stress alone ends its profit."
        return [
            f"{lead} and {usd(together['net_usd'], True)} under every stress at once.",
            f"Its profit is gone with any one of: {fatal}." if fatal else lasting,
            f"The worst single stress, {worst['scenario']}, leaves {usd(worst['net_usd'], True)}.",
            *self.subject.caveats(),
        ]


def stress(
    genome: GenomeLike,
    pack: PackLike,
    split: str = "held-out",
    *,
    spread: float = 0.02,
    fee_rate: float = 0.03,
    tokens: float = 3.0,
    events: int = 5,
    unseal: bool = False,
    workspace: WorkspaceLike = None,
) -> Stress:
    """Replay the unchanged genome under each stress, and under all of them.

    It sees the worse quotes and fees, and may bet less. It does not see the dearer tokens, as the
    costs that κ weighs are frozen in it.
    """
    workspace = open_workspace(workspace)
    given = {"spread": spread, "fee_rate": fee_rate, "tokens": tokens, "events": events}
    every = parse(Shock, given, "stress")
    subject = backtest_in_detail(genome, pack, split, unseal, "stress", workspace)
    shocks = {
        "as recorded": Shock(),
        f"spreads {spread * 100:g}¢ wider": Shock(spread=every.spread),
        f"fee rate {fee_rate:g} higher": Shock(fee_rate=every.fee_rate),
        f"tokens {tokens:g} times as dear": Shock(tokens=every.tokens),
        f"best {counted(events, 'event')} removed": Shock(events=every.events),
        "all at once": every,
    }
    ready = GenomeOnPack(workspace, subject.pack, subject.genome.genome)
    scenarios = pd.DataFrame(
        {"scenario": name, **asdict(scorecard(_shocked(ready, subject.ledger.frame, shock)))}
        for name, shock in shocks.items()
    )
    return Stress(subject, scenarios)


def _shocked(ready: GenomeOnPack, frame: Frame, shock: Shock) -> Ledger:
    frame = _on_worse_terms(frame, shock, ready.workspace.limits().min_price)
    ledger = ready.replay(frame)
    nets = np.bincount(frame.event, ledger.net_usd)
    best = np.argsort(-nets, kind="stable")[: min(shock.events, np.count_nonzero(nets > 0))]
    return ready.replay(frame.take(~np.isin(frame.event, best))) if len(best) else ledger


def _on_worse_terms(frame: Frame, shock: Shock, min_price: float) -> Frame:
    markets, replies = frame.markets.copy(), frame.replies.copy()
    # A side that was too cheap to enter must not be let in by a worse quote.
    markets["ask"][markets["ask"] < min_price - 1e-9] = np.nan
    markets["bid"][1.0 - markets["bid"] < min_price - 1e-9] = np.nan
    markets["bid"] -= shock.spread / 2
    markets["ask"] += shock.spread / 2
    markets["fee_rate"] += shock.fee_rate
    replies["cost_usd"] *= shock.tokens
    return replace(frame, markets=markets, replies=replies)
