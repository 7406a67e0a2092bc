"""Explain: why a genome did what it did on one market."""

import math
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from brierlab.core.display import Result, counted, usd
from brierlab.gates import looks
from brierlab.gates.looks import UNSEALED, require_consent
from brierlab.genomes import GenomeLike, load_genome
from brierlab.packs.pack import Pack, PackLike, load_pack
from brierlab.prepare import on_pack
from brierlab.replay.engine import Ledger
from brierlab.replay.frame import frame_of
from brierlab.studies import decisions
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_strategy import rule
from brierlab_strategy.decide import Exposure
from brierlab_strategy.errors import InputError, did_you_mean

_BOUND_WORDS = {
    "min_edge": "the genome's min_edge",
    "max_open": "the limit on open positions",
    "max_new_per_tick": "the limit on new bets in a tick",
    "max_bet_usd": "the limit on one bet",
    "max_event_usd": "the limit on one event",
    "max_daily_usd": "the daily limit",
    "cash": "the cash left",
    "depth": "the book's depth",
    "kelly": "the genome's Kelly fraction",
}


@dataclass(frozen=True)
class Decision:
    """``split`` is "" for a snapshot in none, which is sized against an empty account.

    ``base`` is the price after the stat rung. ``offer`` is the side with an edge, bet or not, and
    ``bound`` is what set its stake or ruled it out. ``edge`` is a share's, after the fee.
    """

    venue: str
    decided_at: datetime
    split: str
    category: str
    price: float
    base: float
    rungs: list[decisions.RungTrace]
    probability: float
    held: decisions.Holding | None
    open_sides: list[str]
    closed_sides: dict[str, str]
    offer: str | None
    ask: float
    edge: float
    min_edge: float
    account: Exposure
    allowed_usd: dict[str, float]
    bound: str | None
    stake_usd: float
    fee_usd: float
    research_usd: float
    outcome: float
    net_usd: float

    def sentences(self) -> list[str]:
        place = f"split {self.split}" if self.split else "in no split, so with an empty account"
        lines = []
        if self.base != self.price:
            lines.append(f"The stat rung moves the price to {self.base:.1%}.")
        for rung in self.rungs:
            cost = "an unknown cost" if math.isnan(rung.cost_usd) else usd(rung.cost_usd)
            said = (
                f" It said {rung.answer:.1%}, which moves the forecast to {rung.probability:.1%}."
            )
            lines.append(
                f"{rung.forecaster}: bought for {cost}.{said}"
                if not math.isnan(rung.answer)
                else f"{rung.forecaster}: {rung.why}{f', for {cost}' * rung.bought}."
            )
        lines += [self.held.sentence()] if self.held else []
        lines += self._sizing()
        if not math.isnan(self.outcome):
            net = usd(self.net_usd, True)
            sold = self.held and self.held.sold
            tail = ", counting the sale by what it gained over holding on" if sold else ""
            lines.append(f"YES paid {self.outcome:g}, for a net of {net}{tail}.")
        head = (
            f"{self.decided_at:%Y-%m-%d %H:%M} UTC ({self.venue}, {self.category}, {place}): "
            f"price {self.price:.1%}, forecast {self.probability:.1%}."
        )
        return [head, *(f"  {line}" for line in lines)]

    def _sizing(self) -> list[str]:
        if self.offer is None or self.bound is None:
            if self.probability == self.price:
                return ["No bet: the forecast is the price."]
            return [
                "No bet: no side that could be entered has an edge after fees.",
                *(
                    f"{s.upper()} is closed to entry: {why}."
                    for s, why in self.closed_sides.items()
                ),
            ]
        side, words, allowed = self.offer.upper(), _BOUND_WORDS[self.bound], self.allowed_usd
        edge = (
            f"{side} at {self.ask * 100:.3g}¢ has an edge of {self.edge * 100:.2f}¢ a share after "
            f"fees, against a min_edge of {self.min_edge * 100:.3g}¢."
        )
        if self.stake_usd:
            verdict = f"Bet {usd(self.stake_usd)} on {side}, set by {words} ({self.bound})."
        elif self.bound == "min_edge":
            return [edge, "No bet: the edge is under min_edge."]
        else:
            verdict = (
                f"No bet: {words} ({self.bound}) allows {usd(max(allowed[self.bound], 0.0))}, "
                "which is under the smallest order."
            )
        stakes = ", ".join(f"{name} {usd(most)}" for name, most in allowed.items() if most < np.inf)
        return [
            edge,
            verdict,
            f"With {counted(self.account.open_count, 'position')} open, the largest stakes allowed "
            f"were: {stakes}.",
        ]


class Explanation(Result):
    """``sealed`` counts the snapshots that were not shown, as transfer holds their event."""

    genome: str
    pack: Pack
    market_id: str
    question: str
    decisions: tuple[Decision, ...]
    sealed: int
    unsealed: bool

    def to_pandas(self) -> pd.DataFrame:
        """One row a snapshot."""
        rows = pd.DataFrame(
            {**vars(one), "sold_shares": one.account.sold} for one in self.decisions
        )
        return rows.drop(
            columns=["rungs", "held", "open_sides", "closed_sides", "account", "allowed_usd"]
        )

    def to_dict(self) -> dict[str, Any]:
        shown = [asdict(decision) for decision in self.decisions]
        return {**vars(self), "pack": self.pack.name, "decisions": shown}

    def sentences(self) -> list[str]:
        lines = [f"{self.genome} on {self.market_id} in {self.pack.label}. {self.question}"]
        lines += [line for decision in self.decisions for line in decision.sentences()]
        if len(self.decisions) > 1 and math.isfinite(net := sum(d.net_usd for d in self.decisions)):
            lines.append(f"These snapshots net {usd(net, True)} in all.")
        if self.sealed:
            lines.append(
                f"Not shown without --unseal: {counted(self.sealed, 'transfer snapshot')}."
            )
        if self.unsealed:
            lines.append(UNSEALED)
        return lines


def explain(
    genome: GenomeLike,
    market: str,
    pack: PackLike,
    *,
    unseal: bool = False,
    workspace: WorkspaceLike = None,
) -> Explanation:
    """Each snapshot of a market, as the backtest of that snapshot's own split decided it."""
    workspace = open_workspace(workspace)
    named, pack = load_genome(genome, workspace=workspace), load_pack(pack, workspace=workspace)
    table = pack.columns("market_id", "venue", "decided_at", "split", "question", "event")
    found = table[table["market_id"] == str(market)]
    if found.empty:
        hint = did_you_mean(str(market), table["market_id"].head(5_000).tolist())
        raise InputError(
            f"{pack.name} has no market {market!r}.{hint} "
            f"`brierlab backtest market --pack {pack.name} --rows FILE.csv` lists some."
        )
    # A snapshot in no split, such as an early resolver, would tell how its event went.
    secret = found["event"].isin(table["event"][table["split"] == "transfer"])
    shown, unsealed = (found, bool(secret.any())) if unseal else (found[~secret], False)
    if shown.empty:
        require_consent("transfer", unseal)

    ready, caps, explained = on_pack(workspace, pack, named.genome), workspace.limits().caps(), []
    frames = {split: ready.frame(split) for split in set(shown["split"]) - {""}}
    ledgers = {split: ready.replay(own.take(ready.cached(own))) for split, own in frames.items()}
    for row, labels in zip(shown.index, shown.to_dict("records"), strict=True):
        ledger = ledgers.get(labels["split"])
        if ledger is None or row not in ledger.frame.rows:
            ledger = ready.replay(frame_of(pack, np.array([row]), ready.replies))
        at = int(np.searchsorted(ledger.frame.rows, row))
        explained.append(_decision(ledger, at, caps, labels))
    if unsealed:
        looks.unseal(workspace, pack, f"explanation of {market}")
    question = found["question"].fillna("").iloc[0]
    sealed = len(found) - len(shown)
    return Explanation(named.name, pack, str(market), question, tuple(explained), sealed, unsealed)


def _decision(ledger: Ledger, at: int, caps: rule.Caps, labels: dict[Any, Any]) -> Decision:
    frame, offer = ledger.frame, decisions.offer_at(ledger, at)
    base, rungs = decisions.climb_of(ledger, at, caps)
    account = decisions.account_before(ledger, at, caps)
    closed = decisions.closed_sides(ledger, at, caps)
    return Decision(
        venue=labels["venue"],
        decided_at=labels["decided_at"].to_pydatetime(),
        split=labels["split"],
        category=frame.categories[frame.category[at]],
        price=float(frame.price[at]),
        base=base,
        rungs=rungs,
        probability=float(ledger.forecasts.probability[at]),
        held=decisions.holding_at(ledger, at, account, caps),
        open_sides=[side for side in ("yes", "no") if side not in closed],
        closed_sides=closed,
        offer={1.0: "yes", -1.0: "no"}.get(offer.side),
        ask=offer.ask,
        edge=offer.edge,
        min_edge=ledger.genes[frame.category[at]].min_edge,
        account=account,
        allowed_usd=decisions.allowed_stakes(ledger, at, account, caps),
        bound=rule.BOUNDS[ledger.bound[at]] if offer.side else None,
        stake_usd=float(ledger.stake_usd[at]),
        fee_usd=float(ledger.fee_usd[at]),
        research_usd=float(ledger.forecasts.research_usd[at]),
        outcome=float(frame.payout[at]),
        net_usd=float(ledger.net_usd[at]),
    )
