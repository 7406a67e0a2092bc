"""A verdict: what was found, in figures and in words."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from brierlab.core.display import Result, cents, counted, interval_text, usd
from brierlab.gates.doubts import BestLevel
from brierlab.gates.looks import Look
from brierlab.replay.scorecard import Scorecard, stored_scorecard
from brierlab.stats.power import look_alpha

EDGE, NO_EDGE, UNDECIDED, WITHHELD = "edge", "no_edge", "undecided", "withheld"


@dataclass(frozen=True)
class Reason:
    """Why no p-value could be enough, and what would change that."""

    why: str
    remedy: str


@dataclass(frozen=True)
class OpenQuestion:
    """The edge a share, and the share of snapshots bet, that `power` needs ``events`` to show."""

    edge: float
    bet_share: float
    events: int


class Verdict(Result):
    """``champion`` scores the book that was tested, and ``limited`` the same forecasts within all
    the operator's limits. ``challenger`` and ``start`` are on events that the start has not seen.

    ``improved_by`` is "net" or "cost". ``ruled_out`` is in dollars a share. ``windows`` is empty
    where one fixed genome was judged on transfer.
    """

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
    challenger: Scorecard
    limited: Scorecard
    remedies: tuple[str, ...] = ()
    faded: bool = False
    ruled_out: float | None = None
    too_dear: bool = False
    question: OpenQuestion | None = None
    best_level: BestLevel | None = None
    break_even_spread: float | None = None
    start_look: int = 1
    windows: list[dict[str, Any]] = field(default_factory=list)
    notes: tuple[str, ...] = ()

    @property
    def improved(self) -> bool:
        return self.improved_by is not None

    @property
    def evidence_events(self) -> int:
        return self.champion.events

    @property
    def conclusion(self) -> str:
        if self.beats_market or self.withheld:
            return EDGE if self.beats_market else WITHHELD
        return UNDECIDED if self.ruled_out is None else NO_EDGE

    def to_dict(self) -> dict[str, Any]:
        derived = {
            name: getattr(self, name) for name in ("improved", "conclusion", "evidence_events")
        }
        return {**asdict(self), **derived, "alpha": self.look.alpha}

    def sentences(self) -> list[str]:
        return [self.answer(), *self.evidence(), *self.against_start(), self.next_step()]

    def answer(self) -> str:
        if self.beats_market:
            return "Edge: the strategy beats the market, by more than luck explains."
        if self.withheld:
            return f"Verdict withheld: {'; and '.join(self.withheld)}."
        if self.too_dear:
            return (
                "No edge: whatever the forecasts know, they cost more than bets of the size that "
                "your limits allow can be expected to win."
            )
        if self.ruled_out is not None:
            return (
                f"No edge: across these markets, an edge above {cents(max(self.ruled_out, 0.001))} "
                "a share after costs is ruled out."
            )
        if self.faded:
            return (
                "Undecided: the strategy made money beyond luck, but not in the last third of the "
                "record, so the edge may have ended."
            )
        if self.p_value <= self.look.alpha:
            return (
                "Undecided: the strategy made money beyond luck, but forecast worse than the price."
            )
        if self.p_value <= look_alpha(1):
            return (
                "Undecided: the profit would pass as a first and only test, but earlier tries on "
                "these events have made the bar stricter."
            )
        return "Undecided: there are too few settled events to tell an edge from luck."

    def evidence(self) -> list[str]:
        score, limited = self.champion, self.limited
        events = counted(score.events, "settled event" if self.windows else "transfer event")
        how = (
            "Replayed in date order, and tuned only on what had already settled, a strategy"
            if self.windows
            else "The genome"
        )
        if not score.bets:
            return [f"{how} placed no bets in {events}.", *self.notes]
        costs = "fees" if score.unpriced_rollouts else "fees and research"
        lines = [
            f"{how} netted {usd(score.net_usd, True)}"
            f"{interval_text(score.net_low_usd, score.net_high_usd, usd)} after {costs}, from "
            f"{counted(score.bets, 'bet')} in {events}.{self._odds() * (score.net_usd > 0)}"
        ]
        if limited.net_usd != score.net_usd and not self.withheld and score.net_usd > 0:
            lines.append(
                "Within your limits on cash and open positions, which that test ignores, "
                f"{'and staked for the most profit, ' * bool(self.windows)}it would have netted "
                f"{usd(limited.net_usd, True)} from {counted(limited.bets, 'bet')}."
            )
        if self.beats_market and self.best_level:
            lines.append(
                f"The profit does not rest on one price: without the markets priced "
                f"{self.best_level.text}, where it made most, it is "
                f"{usd(self.best_level.rest_usd, True)}."
                if self.best_level.rest_usd > 0
                else f"All of the profit is from markets quoted at {self.best_level.text}."
            )
        if self.break_even_spread is not None:
            lines.append(
                "Some prices came without bid and ask. The profit is gone if their true spread was "
                f"{cents(self.break_even_spread)} or more; or "
                f"{cents(self.break_even_spread / 2)}, if they are last trades and not mids."
            )
        if self.independent_events < score.events:
            lines.append(
                "Markets that settle together also won and lost together, so they were tested as "
                f"{counted(self.independent_events, 'event')}. Give event_id to say which are one."
            )
        return [*lines, *score.unpriced_sentences(), *self.notes]

    def _odds(self) -> str:
        look, dearer = self.look, []
        if look.number > 1:
            dearer.append(f"this is test number {look.number} on these events")
        if look.choices > 1:
            dearer.append(
                f"its forecasters are one of {look.choices:,} possible picks from those seen"
            )
        because = f", since {' and '.join(dearer)}" * bool(dearer)
        luck = f"{100 * self.p_value:.2g}%" if self.p_value >= 1e-6 else "under 0.0001%"
        bar = f"{100 * look.alpha:.2g}%{because}"
        return f" Luck alone does as well {luck} of the time; the bar is {bar}."

    def against_start(self) -> list[str]:
        new, old = self.challenger, self.start
        events = counted(old.events, "event")
        if not old.events:
            return [
                "The starting genome may have seen all these events, so none can show a gain on it."
            ]
        if not (old.bets or old.research_usd):
            return []
        if self.improved_by == "net":
            return [
                f"It netted {usd(new.net_usd - old.net_usd)} more than the starting genome in "
                f"{events}, which is an improvement beyond luck."
            ]
        if self.improved_by == "cost":
            return [
                f"It improved on the starting genome in cost: in {events}, research fell from "
                f"{usd(old.research_usd)} to {usd(new.research_usd)}, and profit and "
                "accuracy were no worse."
            ]
        return [f"It has not been shown to improve on the starting genome, in {events}."]

    def next_step(self, promote: str = "it") -> str:
        if self.beats_market:
            return f"Next: trade it on paper, with `brierlab promote {promote}`."
        if self.withheld:
            return f"Next: {'; and '.join(dict.fromkeys(self.remedies)) or 'run optimize again'}."
        if self.too_dear:
            return "Next: try a cheaper forecaster, or a higher max_bet_usd in config/limits.toml."
        if self.ruled_out is not None:
            return "Next: keep money out of it, and try another forecaster or other markets."
        if self.more_events is None:
            return "Next: collect more settled events, and run it again."
        size = f"an edge of {cents(self.question.edge)} a share" if self.question else "an edge"
        return (
            f"Next: collect about {counted(self.more_events, 'more event')}, and run it again on "
            f"the whole record. If there is {size}, that will show it four times in five."
        )


def stored_verdict(stored: Mapping[str, Any]) -> Verdict:
    """From a run's manifest. The first format had one book, on transfer, and fewer fields."""
    fields = {name: stored[name] for name in Verdict.__dataclass_fields__ if name in stored}
    for name in ("champion", "start", "challenger", "limited"):
        fields[name] = stored_scorecard(stored.get(name, stored["champion"]))
    for name, kind in (("look", Look), ("question", OpenQuestion), ("best_level", BestLevel)):
        fields[name] = fields.get(name) and kind(**fields[name])
    fields.update({name: tuple(fields.get(name, ())) for name in ("withheld", "remedies", "notes")})
    return Verdict(**fields)
