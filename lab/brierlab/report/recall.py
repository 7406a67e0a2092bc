"""What the journal says about a market, in plain sentences, and which market a question means."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import ClassVar

from brierlab.core.checkpoint import decode, derive
from brierlab.core.display import counted, usd
from brierlab.core.log import START, Cursor, JournalEntry
from brierlab.journal.paper import (
    PaperBet,
    PaperForecast,
    RecordedSnapshot,
    Settle,
    market_key,
    split_key,
)
from brierlab.report.board import Record, read_record
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.schema import did_you_mean

MARKETS, BETS, SOURCES, LISTED_POSITIONS, MEMO_CHARACTERS = 3, 3, 3, 15, 600
_SKIPPED = {
    "no_edge": "neither side had an edge after the spread and fees",
    "min_edge": "the edge was under min_edge",
    "no_fresh_book": "the venue gave no fresh book",
    "kelly": "the Kelly stake was too small",
}
# Words of asking, which say nothing about which market is meant.
_ASKING = """a about after again all an and any are as at be been before bet bets bought but buy by
can cost could decide decision did didn do does doing for forecast from had happened has have hold
how i if in is it its lose lost made make market markets me more much my no not now of on one open
or our position positions price s should skip skipped so still sure t take tell than that the then
there these they think this to trade us was we went were what when where which who why will win with
won would yes you your"""


@dataclass
class Known:
    """Where to start reading for the latest decision, and for those that led to a bet."""

    question: str
    latest: Cursor
    with_bets: list[Cursor] = field(default_factory=list)


@dataclass
class Index:
    """Markets, the most recently forecast last. Memos are long, so they stay in the journal."""

    VERSION: ClassVar[int] = 1
    KINDS: ClassVar[tuple[str, ...]] = ("snapshot", "bet", "tick")

    cursor: Cursor = START
    previous: Cursor = START
    markets: dict[str, Known] = field(default_factory=dict)

    def apply(self, entry: JournalEntry) -> None:
        if entry.kind == "snapshot":
            seen = entry.data["snapshot"]
            key = market_key(seen["venue"], seen["market_id"])
            bets = self.markets.pop(key).with_bets if key in self.markets else []
            self.markets[key] = Known(seen["question"], self.previous, bets)
        elif entry.kind == "bet":
            known = self.markets[market_key(entry.data["venue"], entry.data["market_id"])]
            known.with_bets = list(dict.fromkeys([*known.with_bets, known.latest]))[-BETS:]
        self.previous = entry.cursor


@dataclass(frozen=True)
class Recall:
    record: Record
    markets: dict[str, Known]

    def key_of(self, market: str) -> str:
        """The key of a market given as VENUE:ID, or by an id that only one venue has."""
        keys = [key for key in self.markets if market in (key, split_key(key)[1])]
        if len(keys) != 1:
            found = counted(len(keys), "market") if keys else "no market"
            raise InputError(
                f"The journal has {found} named {market!r}."
                f"{did_you_mean(market, self.markets)} Name one that was forecast, as VENUE:ID."
            )
        return keys[0]

    def meant_by(self, question: str) -> list[str]:
        """Markets named by id, else those that share its rarest words; held ones first."""
        tokens = {token.strip("?.,;:!'\"()") for token in question.split()}
        # A short number is more likely a year or a price than an id.
        ids = {token for token in tokens if len(token) > 4}
        if named := [key for key in self.markets if key in tokens or split_key(key)[1] in ids]:
            return named[:MARKETS]
        asked = words(question) - words(_ASKING)
        shared = {key: asked & words(known.question) for key, known in self.markets.items()}
        uses = Counter(chain.from_iterable(shared.values()))
        scores = {
            key: math.fsum(math.log1p(len(shared) / uses[word]) for word in found)
            for key, found in reversed(shared.items())
            if found
        }
        best, held = max(scores.values(), default=0.0), self.record.board.paper.held()
        close = [key for key, score in scores.items() if score >= 0.8 * best]
        return sorted(close, key=lambda key: (-scores[key], key not in held))[:MARKETS]

    def facts(self, key: str, private: bool) -> list[str]:
        """Only ``private`` facts have challengers, notes and real orders."""
        known, board = self.markets[key], self.record.board
        lines = [f"{known.question} ({key})".strip()]
        for start in dict.fromkeys([*known.with_bets, known.latest]):
            lines += self._decision(key, start, private)
        if (market := board.markets.get(key)) and market.resolved_at:
            paid = "void" if market.payout is None else f"with YES paying {usd(market.payout)}"
            lines.append(f"It resolved {paid} on {market.resolved_at:%F}.")
        elif tracked := board.paper.markets.get(key):
            lines.append(f"It has not resolved; the last price seen was {tracked.mark:.1%}.")
        if private:
            real = self.record.real
            lines += (
                f"Real order on {spend.at:%F}: {spend.status}, costing {usd(spend.cost_usd)}."
                for spend in real.orders()
                if spend.intent.key == key
            )
            refused = [refusal for refusal in real.recent_refusals if refusal.key == key]
            lines += (f"Real {one.purpose} refused: {one.reason}" for one in refused[-BETS:])
        return lines

    def overview(self) -> list[str]:
        """The champions' paper record. It is for the operator only."""
        champion, bets = self.record.lab.lineup.champion, self.record.board.bets
        held = [bet for bet in bets.open.values() if bet.role == "champion"]
        done = [bet for bet in bets.settled.values() if bet.role == "champion"]
        lines = [
            f"The champion is {champion.name}." if champion else "Nothing is promoted.",
            f"{counted(len(self.markets), 'market')} forecast so far. "
            f"{counted(len(done), 'paper bet')} settled, for a net of "
            f"{usd(sum(bet.net_usd for bet in done), True)}; {len(held):,} open.",
        ]
        return lines + [
            f"Open: {usd(bet.stake_usd)} on {bet.label} at {bet.ask:.1%} in {bet.question} "
            f"({bet.key})"
            for bet in reversed(held[-LISTED_POSITIONS:])
        ]

    def _decision(self, key: str, start: Cursor, private: bool) -> list[str]:
        """A tick writes its snapshots, then each genome's forecasts and bets, at one time."""
        entries = self.record.workspace.journal("live").read(("snapshot", "forecast", "bet"), start)
        first = next(entries)
        seen, lines = decode(RecordedSnapshot, first.data), []
        for entry in entries:
            if entry.at != first.at:
                break
            data = entry.data
            if entry.kind == "snapshot" or market_key(data["venue"], data["market_id"]) != key:
                continue
            if datetime.fromisoformat(data["decided_at"]) != seen.snapshot.decided_at:
                break
            if entry.kind == "forecast" and (private or data["role"] == "champion"):
                lines += _forecast(decode(PaperForecast, data), seen)
            elif private or data["role"] == "champion":
                bet = decode(PaperBet, data)
                lines.append(_bet(bet, self.record.board.bets.settled.get(bet.id)))
        if private:
            read = [item for item in seen.snapshot.evidence if "comment" not in item.source]
            lines += (f"  It had read: {item.title} {item.url}".rstrip() for item in read[:SOURCES])
            lines += (f"  In front of it: {note}" for note in seen.snapshot.notes)
        return lines


def recall(workspace: Workspace) -> Recall:
    markets = derive(workspace.journal("live"), Index).markets
    record = read_record(workspace)
    record.refresh()
    return Recall(record, markets)


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _forecast(own: PaperForecast, seen: RecordedSnapshot) -> list[str]:
    lines = [
        f"On {own.decided_at:%F %H:%M} UTC the {own.role} ({own.genome}) gave "
        f"{seen.snapshot.labels[0]} {own.probability:.1%} against a price of {own.price:.1%}, "
        f"for {usd(own.research_usd)} of research."
    ]
    if own.role == "champion":
        # Where two genomes' recipes share a name, the champion's was asked first.
        answers = {answer.forecaster: answer for answer in reversed(seen.rollouts)}
        for answer in (answers[name] for name in own.bought if name in answers):
            said = "failed" if answer.probability is None else f"said {answer.probability:.1%}"
            memo = " ".join(answer.memo.split())[:MEMO_CHARACTERS]
            lines.append(f"  {answer.forecaster} {said}{': ' + memo if memo else '.'}")
    if own.skipped:
        why = _SKIPPED.get(own.skipped, f"the limit {own.skipped} left no room")
        lines.append(f"  It did not bet: {why}.")
    return lines


def _bet(bet: PaperBet, settle: Settle | None) -> str:
    fate = f"It settled for a net of {usd(settle.net_usd, True)}." if settle else "It is open."
    return (
        f"  It bet {usd(bet.stake_usd)} on paper on {bet.label} at {bet.ask:.1%}, with an edge of "
        f"{100 * bet.edge:.1f} points and a fee of {usd(bet.fee_usd)}; {bet.bound} set the size. "
        f"{fate}"
    )
