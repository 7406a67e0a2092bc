"""What the journal says about a market, in plain sentences, and which market a question means."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from operator import attrgetter

from brierlab.core.display import counted, usd
from brierlab.journal.paper import split_key
from brierlab.record.book import PaperBook, PaperDecision, open_book
from brierlab.record.lineup import lineup
from brierlab.record.real_book import real_record
from brierlab.workspace import Workspace
from brierlab_strategy.errors import InputError, did_you_mean
from brierlab_strategy.records import Snapshot

MARKETS, BETS, SOURCES, LISTED_POSITIONS, MEMO_CHARACTERS = 3, 3, 3, 15, 600
_SKIPPED = {
    "no_edge": "neither side had an edge after the spread and fees",
    "min_edge": "the edge was under min_edge",
    "no_fresh_book": "the venue gave no fresh book",
    "held": "it already had a bet open on this market",
    "out_of_scope": "the market was outside its price band or its longest horizon",
    "kelly": "the Kelly stake was too small",
}
# Words of asking, which say nothing about which market is meant.
_ASKING = """a about after again all an and any are as at be been before bet bets bought but buy by
can cost could decide decision did didn do does doing for forecast from had happened has have hold
how i if in is it its lose lost made make market markets me more much my no not now of on one open
or our position positions price s should skip skipped so still sure t take tell than that the then
there these they think this to trade us was we went were what when where which who why will win with
won would yes you your"""


@dataclass(frozen=True)
class Recall:
    workspace: Workspace
    book: PaperBook

    def key_of(self, market: str) -> str:
        """The key of a market given as VENUE:ID, or by an id that only one venue has."""
        keys = [key for key in self._keys() if market in (key, split_key(key)[1])]
        if len(keys) != 1:
            found = counted(len(keys), "market") if keys else "no market"
            hint = did_you_mean(market, self.book.keys_in_play())
            raise InputError(
                f"The journal has {found} named {market!r}.{hint} "
                "Name one that was forecast, as VENUE:ID."
            )
        return keys[0]

    def meant_by(self, question: str) -> list[str]:
        """Markets named by id, else those that share its rarest words; held ones first."""
        tokens = {token.strip("?.,;:!'\"()") for token in question.split()}
        # A short number is more likely a year or a price than an id.
        ids = {token for token in tokens if len(token) > 4}
        if named := [key for key in self._keys() if key in tokens or split_key(key)[1] in ids]:
            return named[:MARKETS]
        asked, shared, recency, markets = words(question) - words(_ASKING), {}, {}, 0
        for key, text, latest in self.book.questions():
            markets += 1
            if found := asked & words(text):
                shared[key], recency[key] = found, latest
        uses = Counter(chain.from_iterable(shared.values()))
        scores = {
            key: math.fsum(math.log1p(markets / uses[word]) for word in found)
            for key, found in shared.items()
        }
        best, held = max(scores.values(), default=0.0), self.book.state.held()
        close = [key for key, score in scores.items() if score >= 0.8 * best]
        return sorted(close, key=lambda k: (-scores[k], k not in held, -recency[k]))[:MARKETS]

    def facts(self, key: str, private: bool) -> list[str]:
        """Only ``private`` facts have challengers, notes and real orders."""
        if (market := self.book.market(key)) is None:
            return ["I have made no forecast on this market."]
        lines, outcome = [f"{market.question} ({key})".strip()], market.resolution
        for recorded, made in groupby(self.book.decisions_on(key, BETS), attrgetter("snapshot")):
            for own in made:
                lines += _decision(own) if private or own.forecast.role == "champion" else []
            lines += _what_it_saw(recorded.snapshot) if private else []
        sales = [sale for sale in self.book.sales_on(key) if private or sale.role == "champion"]
        lines += (
            f"On {sale.decided_at:%F %H:%M} UTC the {sale.role} ({sale.genome}) {sale.in_words()}"
            for sale in sales[-BETS:]
        )
        if market.unanswered:
            lines.append(
                f"On {market.forecast_at:%F %H:%M} UTC it was priced at {market.price:.1%}, but no "
                "forecast was made, since a forecaster that the champion needed gave no answer."
            )
        if outcome.resolved_at:
            paid = "void" if outcome.payout is None else f"with YES paying {usd(outcome.payout)}"
            lines.append(f"It resolved {paid} on {outcome.resolved_at:%F}.")
        elif market.in_play:
            lines.append(f"It has not resolved; the last price seen was {market.mark:.1%}.")
        if private:
            real = real_record(workspace=self.workspace).book
            lines += (
                f"Real sale on {spend.at:%F}: {spend.status}."
                if spend.is_sale
                else f"Real order on {spend.at:%F}: {spend.status}, costing {usd(spend.cost_usd)}."
                for spend in real.orders()
                if spend.intent.key == key
            )
            refused = [refusal for refusal in real.recent_refusals if refusal.key == key]
            lines += (f"Real {one.purpose} refused: {one.reason}" for one in refused[-BETS:])
        return lines

    def overview(self) -> list[str]:
        """The champions' paper record. It is for the operator only."""
        champion, accounts = lineup(self.workspace).champion, self.book.state.accounts.values()
        held = [bet for own in accounts for bet in own.open.values() if bet.role == "champion"]
        held.sort(key=attrgetter("decided_at"))
        held_usd = {
            bet.id: self.book.position(bet)["stake_usd"] for bet in held[-LISTED_POSITIONS:]
        }
        settled, closed_early, net_usd = self.book.champions_ended()
        early = f" and {closed_early:,} closed early" * bool(closed_early)
        lines = [
            f"The champion is {champion.name}." if champion else "Nothing is promoted.",
            f"{counted(self.book.markets_forecast(), 'market')} forecast so far. "
            f"{counted(settled, 'paper bet')} settled{early}, for a net of {usd(net_usd, True)}; "
            f"{len(held):,} open.",
        ]
        return lines + [
            f"Open: {usd(held_usd[bet.id])} on {bet.label} at {bet.ask:.1%} in {bet.question} "
            f"({bet.key})"
            for bet in reversed(held[-LISTED_POSITIONS:])
        ]

    def _keys(self) -> Iterator[str]:
        return (key for key, _, _ in self.book.questions())


@contextmanager
def recall(workspace: Workspace) -> Iterator[Recall]:
    with open_book(workspace) as book:
        yield Recall(workspace, book)


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _decision(decision: PaperDecision) -> list[str]:
    recorded, own, bet, settle = decision
    lines = [
        f"On {own.decided_at:%F %H:%M} UTC the {own.role} ({own.genome}) gave "
        f"{recorded.snapshot.labels[0]} {own.probability:.1%} against a price of {own.price:.1%}, "
        f"for {usd(own.research_usd)} of research."
    ]
    if own.role == "champion":
        for answer in recorded.answers(own.bought):
            said = "failed" if answer.probability is None else f"said {answer.probability:.1%}"
            said = "gave no forecast" if answer.abstain else said
            memo = " ".join(answer.memo.split())[:MEMO_CHARACTERS]
            lines.append(f"  {answer.forecaster} {said}{': ' + memo if memo else '.'}")
    if own.skipped:
        why = _SKIPPED.get(own.skipped, f"the limit {own.skipped} left no room")
        lines.append(f"  It did not bet: {why}.")
    if bet:
        fate = "It is open."
        if settle:
            how = "was closed early" if settle.status == "sold" else "settled"
            fate = f"It {how} for a net of {usd(settle.net_usd, True)}."
        lines.append(
            f"  It bet {usd(bet.stake_usd)} on paper on {bet.label} at {bet.ask:.1%}, with an edge "
            f"of {100 * bet.edge:.1f} points and a fee of {usd(bet.fee_usd)}; {bet.bound} set the "
            f"size. {fate}"
        )
    return lines


def _what_it_saw(snapshot: Snapshot) -> list[str]:
    read = [item for item in snapshot.evidence if not item.is_comment][:SOURCES]
    lines = [f"  It had read: {item.title} {item.url}".rstrip() for item in read]
    return lines + [f"  In front of it: {note}" for note in snapshot.notes]
