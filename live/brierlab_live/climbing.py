"""One genome's climbs in a tick: which answer to buy next, and when no order could follow one."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from brierlab.journal.paper import PaperBet, PaperForecast
from brierlab_live.answers import TickAnswers
from brierlab_live.demand import FREED_BY_SALES, NO_ENTRY, SHADOWING, Demand, exhausted
from brierlab_live.fills import AT_QUOTE
from brierlab_live.positions import Holdings, exposure_of
from brierlab_live.scan import Candidate
from brierlab_live.trade import HELD, AnsweredSnapshot, decide_tick
from brierlab_strategy import decide
from brierlab_strategy.limits import Limits

# Each answer in a wave holds one of the orders left, so that none arrives to find them gone. Where
# a forecaster's answers seldom lead to a bet, each holds this many times its chance of doing so.
CAUTION = 4.0
UNANSWERED = "unanswered"


@dataclass
class Climbs:
    """``holdings`` are as the finished climbs would leave them, with the bets ``placed``.

    ``barred`` says why a market may not be bet on, and ``left_out`` why it is not forecast at all.
    """

    demand: Demand
    answered: TickAnswers
    limits: Limits
    holdings: Holdings
    climbing: list[Candidate]
    barred: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    placed: set[str] = field(default_factory=set)
    asked: Counter[str] = field(default_factory=Counter)
    led_to_bets: Counter[str] = field(default_factory=Counter)

    def next_wave(self) -> list[tuple[str, Candidate]]:
        """The answers to ask for now: any that are free, else those that could lead to an exit.

        Then come the largest divergences' next, and last the held markets that have no exit.
        """
        waiting = self._advance()
        if self.demand.runner.on_trial:
            return waiting
        if free := [(needs, one) for needs, one in waiting if needs in self.demand.free]:
            return free
        # No limit stands in a sale's way.
        selling = {own[1].key: own for own in waiting if self.demand.could_sell(own[1].snapshot)}
        exits = [(needs, one) for needs, one in selling.values() if self._exits(one)]
        buying = [(needs, one) for needs, one in waiting if one.key not in selling]
        wave = exits or self._with_room(buying, bool(selling)) or list(selling.values())
        self.asked.update(needs for needs, _ in wave)
        return wave

    def _with_room(
        self, waiting: list[tuple[str, Candidate]], may_sell: bool
    ) -> list[tuple[str, Candidate]]:
        """As many as there are orders left for. Those with none are given up."""
        wave: list[tuple[str, Candidate]] = []
        taken, in_event = 0.0, defaultdict[str, float](float)
        for needs, one in waiting:
            left, event = self._orders_left(one), one.snapshot.event_id
            share = min(CAUTION * (self.led_to_bets[needs] + 1) / (self.asked[needs] or 1), 1.0)
            if why := self._shut(one) or exhausted(left):
                if not (may_sell and why in FREED_BY_SALES):  # else it waits to see
                    self._give_up(one, why)
            elif in_event[event] + share <= left.pop("max_event_usd"):
                if (taken := taken + share) > min(left.values()):
                    break
                wave.append((needs, one))
                in_event[event] += share
        return wave

    def follow(self, champion: Climbs) -> None:
        """Leave out whatever the champion did."""
        self.left_out |= dict.fromkeys(champion.left_out, SHADOWING)
        self.climbing = [one for one in self.climbing if one.key not in self.left_out]

    def case(self, one: Candidate) -> AnsweredSnapshot:
        runner, snapshot = self.demand.runner, one.snapshot
        answers = self.answered.answers(runner, one.key)
        given = {name: answer for name, answer in answers.items() if answer}
        climb = decide.forecast(
            runner.genome.genes(snapshot.category), snapshot, given, self.limits
        )
        return AnsweredSnapshot(
            snapshot, answers, one.listing.volume_usd, barred=self.barred.get(one.key),
            unfinished=climb.needs is not None,
        )  # fmt: skip

    @property
    def _opened(self) -> int:
        """A market that was flipped counts, and one that was added to does not."""
        bets = self.holdings.account.open.values()
        kept = {bet.key for bet in bets if bet.id not in self.placed}
        return len({bet.key for bet in bets} - kept)

    def _exits(self, one: Candidate) -> bool:
        return self.demand.exits(one.key, one.snapshot.category)

    def _shut(self, one: Candidate) -> str | None:
        """Why it could not be bought with any amount of room."""
        genes = self.demand.runner.genome.genes(one.snapshot.category)
        if one.key in self.demand.inherited:
            return HELD
        return None if decide.can_enter(genes, one.snapshot, self.limits) else NO_ENTRY

    def _advance(self) -> list[tuple[str, Candidate]]:
        """Trade on the climbs that have finished. Returns the rest, each with the rung it needs."""
        runner, done, waiting = self.demand.runner, [], []
        for one in self.climbing:
            snapshot, answers = one.snapshot, self.answered.answers(runner, one.key)
            so_far = self._so_far(one)
            if so_far.needs is not None:
                heard = [answer.probability for n in so_far.bought if (answer := answers[n])]
                last = next((p for p in reversed(heard) if p is not None), snapshot.quote.price)
                # Adding to a position comes last, and what another genome has asked about first.
                rank = one.key in self.demand.holds, -abs(last - snapshot.quote.price)
                waiting.append(((*rank, not self.answered.has(one.key)), so_far.needs, one))
            elif not so_far.bought and self._went_without(one):
                # A trial has to be told how often its edit went without.
                (self.barred if runner.on_trial else self.left_out)[one.key] = UNANSWERED
            else:
                done.append(self.case(one))
        for made in decide_tick(self.holdings, runner, done, self.limits, AT_QUOTE, self._opened):
            if isinstance(made, PaperForecast) and not made.skipped:
                self.led_to_bets.update(made.bought)
            elif type(made) is PaperBet:
                self.placed.add(made.id)
        waiting.sort(key=lambda item: item[0])
        self.climbing = [one for _, _, one in waiting]
        return [(needs, one) for _, needs, one in waiting]

    def _so_far(self, one: Candidate) -> decide.Forecast:
        runner = self.demand.runner
        genes, answers = (
            runner.genome.genes(one.snapshot.category),
            self.answered.answers(runner, one.key),
        )
        return decide.forecast(genes, one.snapshot, answers, self.limits)

    def _went_without(self, one: Candidate) -> bool:
        """Whether its climb wanted an answer, as opposed to finding none worth its cost."""
        genes = self.demand.runner.genome.genes(one.snapshot.category)
        return decide.forecast(genes, one.snapshot, {}, self.limits).needs is not None

    def _orders_left(self, one: Candidate) -> dict[str, float]:
        event, now = one.snapshot.event_id, one.snapshot.decided_at
        exposure = exposure_of(self.holdings.account, event, now, self.limits, self._opened)
        return self.demand.binding(one.key, decide.orders_left(exposure, self.limits))

    def _give_up(self, one: Candidate, why: str) -> None:
        """What has been said of it so far is recorded, but half a climb is not bet on."""
        (self.barred if self._so_far(one).bought else self.left_out)[one.key] = why
        self.climbing = [other for other in self.climbing if other is not one]
