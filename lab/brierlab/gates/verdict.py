"""The verdict gate: one look at the sealed transfer split, reported as totals."""

import math
from dataclasses import asdict
from typing import Any

from brierlab.core.display import Result, counted, usd
from brierlab.gates.improvement import improved_by
from brierlab.gates.looks import Look, note_look, note_tuning
from brierlab.genomes import GenomeLike, load_genome
from brierlab.packs.pack import PackLike, load_pack
from brierlab.packs.replies import SEALED
from brierlab.prepare import on_pack
from brierlab.replay.engine import Ledger
from brierlab.replay.gambles import gamble, independent_events, regrouped
from brierlab.replay.scorecard import Scorecard, scorecard
from brierlab.stats.luck import luck_p_value, one_share_each
from brierlab.stats.power import events_needed
from brierlab.workspace import WorkspaceLike, open_workspace
from brierlab_strategy.genome import MARKET

# The edge that "how many more events" is worked out for when none was seen, per share.
MODEST_EDGE = 0.03


class Verdict(Result):
    """``improved_by`` is "net" or "cost". ``withheld`` says why no p-value could be enough."""

    beats_market: bool
    improved_by: str | None
    withheld: tuple[str, ...]
    p_value: float
    improved_p_value: float
    look: Look
    more_events: int | None
    independent_events: int
    champion: Scorecard
    start: Scorecard

    @property
    def improved(self) -> bool:
        return self.improved_by is not None

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "improved": self.improved, "alpha": self.look.alpha}

    def sentences(self) -> list[str]:
        lines = self._against_market()
        if self.more_events is not None:
            edge = "this size" if self.champion.net_usd > 0 else f"{MODEST_EDGE * 100:.0f}¢ a share"
            lines.append(
                f"About {counted(self.more_events, 'more event')} would settle whether there is "
                f"an edge of {edge}."
            )
        return [*lines, *self.champion.unpriced_sentences(), self._against_start()]

    def _against_market(self) -> list[str]:
        score = self.champion
        if not score.bets:
            return ["It does not beat the market: it placed no bets on the sealed transfer split."]
        answer = "beats" if self.beats_market else "has not been shown to beat"
        luck = f"{self.p_value:.2%}"
        if self.p_value < self.look.alpha / 20:  # the simulation is too short to say how much less
            luck = f"under {self.look.alpha / 20:.2%}"
        odds = (
            f"Luck alone does as well {luck} of the time, and look {self.look.number} at these "
            f"events needs {self.look.alpha:.2%} or less."
        )
        lines = [
            f"It {answer} the market. On {counted(score.events, 'transfer event')} it netted "
            f"{usd(score.net_usd, True)} from {counted(score.bets, 'bet')}, with a Brier "
            f"{score.brier_delta:+.4f} against the price's." + (f" {odds}" * (score.net_usd > 0))
        ]
        if self.independent_events < score.events:
            lines.append(
                "Markets that settle together also won and lost together, so they were tested as "
                f"{counted(self.independent_events, 'event')}. Give event_id to say which are one."
            )
        if self.p_value <= self.look.alpha and score.brier_delta > 0:
            lines.append("Its forecasts scored worse than the price, so the profit is not enough.")
        lines += [f"beats_market is withheld: {reason}." for reason in self.withheld]
        return lines

    def _against_start(self) -> str:
        new, old = self.champion, self.start
        if self.improved_by == "net":
            gain = usd(new.net_usd - old.net_usd)
            return f"It improved on the starting genome in net, by {gain}, and its Brier held."
        if self.improved_by == "cost":
            return (
                f"It improved on the starting genome in cost: research fell from "
                f"{usd(old.research_usd)} to {usd(new.research_usd)}, and net and Brier held."
            )
        return "It has not been shown to improve on the starting genome."


def decide(champion: Ledger, start: Ledger, look: Look, split_by_time: bool = True) -> Verdict:
    """Judge two ledgers of the same transfer frame."""
    new, old = scorecard(champion), scorecard(start)
    event = independent_events(champion)
    champion, start = regrouped(champion, event), regrouped(start, event)
    bets = gamble(champion)
    p_value = luck_p_value(bets, look.alpha)
    doubtful = int((champion.used & (champion.frame.replies["provenance"] > SEALED)).sum())
    reasons = {
        "the pack has too few events or dates to be split by time": not split_by_time,
        "the rows or categories of these events have been shown": look.unsealed,
        "some of its genes were tuned on these events, in another pack": look.tuned,
        f"{counted(doubtful, 'forecast')} may have been made with knowledge of the outcome "
        "(recorded_at is missing or later than decided_at)": doubtful > 0,
    }
    withheld = tuple(reason for reason, applies in reasons.items() if applies)
    beats = p_value <= look.alpha and new.brier_delta <= 0 and not withheld

    idle_start = not old.bets and not old.research_usd
    better = p_value if idle_start else luck_p_value(gamble(champion, start), look.alpha)
    how = improved_by([(champion, start)], better <= look.alpha)

    more = None if beats else _more_events(champion, new)
    return Verdict(
        beats, how, withheld, p_value, better, look, more, champion.frame.events, new, old
    )


def _more_events(ledger: Ledger, score: Scorecard) -> int | None:
    """Fresh events to show the edge seen; or, with none seen, to rule out a modest one."""
    frame = ledger.frame
    if score.net_usd > 0:
        edge, bets = score.net_usd, gamble(ledger)
    else:
        edge, bets = MODEST_EDGE * len(frame), one_share_each(frame.price, frame.event)
    deviation = bets.deviation_usd() / math.sqrt(frame.events)
    return events_needed(edge / frame.events, deviation) or None


def judge(
    workspace: WorkspaceLike,
    pack: PackLike,
    champion: GenomeLike,
    start: GenomeLike = "market",
    run: str | None = None,
) -> Verdict:
    """Spend a look on a champion, against the market and against ``start``, and journal it."""
    workspace = open_workspace(workspace)
    pack = load_pack(pack, workspace=workspace)
    given = [load_genome(genome, workspace=workspace).genome for genome in (champion, start)]
    ready = [on_pack(workspace, pack, genome) for genome in given]
    new, old = (own.genome for own in ready)
    new_ledger, old_ledger = (own.replay(own.frame("transfer")) for own in ready)
    if run is not None:
        note_tuning(workspace, pack, new)
    look = note_look(workspace, pack, [old if new.id == MARKET.id else new])
    verdict = decide(new_ledger, old_ledger, look, pack.split_method == "time")
    entry = {
        "champion": given[0].id,
        "start": given[1].id,
        "pack": pack.name,
        "run": run,
        "look": look.number,
        "improved": verdict.improved,
        "beats_market": verdict.beats_market,
    }
    journal = workspace.journal()
    with journal.lock():
        if all(known.data != entry for known in journal.read({"verdict"})):
            journal.append("verdict", entry)
    return verdict
