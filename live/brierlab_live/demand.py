"""Whether a running genome has any use for a market: a ladder for it, and room for an order."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from brierlab.journal.paper import market_key
from brierlab.record.accounts import PaperState
from brierlab.research.pricing import is_free
from brierlab.workspace import Workspace
from brierlab_live.positions import Position, exposure_of, holdings_of
from brierlab_live.trade import HELD, OUT_OF_SCOPE, RunningGenome, in_scope
from brierlab_strategy import decide, rule
from brierlab_strategy.limits import Limits
from brierlab_strategy.records import Snapshot

NO_LADDER, NO_ENTRY, RETRY, SHADOWING = "no_ladder", "no_entry", "retry", "shadowing"
# The setting behind each bound on a stake that the operator could raise.
SETTINGS = {
    **{name: name for name in ("max_open", "max_new_per_tick", "max_event_usd", "max_daily_usd")},
    "cash": "bankroll_usd",
}
SLOTS = ("max_open", "max_new_per_tick")
FREED_BY_SALES = ("max_open", "max_event_usd", "cash")


@dataclass(frozen=True)
class Demand:
    """One genome at the start of a tick. Its ``free`` forecasters cost nothing to ask.

    It ``holds`` some markets, and has ``inherited`` others from earlier champions of its line.
    """

    runner: RunningGenome
    limits: Limits
    free: frozenset[str]
    holds: frozenset[str]
    inherited: frozenset[str]
    for_sale: dict[str, list[Position]]
    orders_left: dict[str, float]

    def passes_over(self, snapshot: Snapshot, why: str) -> str | None:
        """Why it would do nothing with a market that is due, if that is already plain."""
        genome, key = self.runner.genome, market_key(snapshot.venue, snapshot.market_id)
        if self.had_its_turn(why):
            return RETRY
        if self.runner.on_trial:
            return SHADOWING
        if self.could_sell(snapshot):
            return None
        genes = genome.genes(snapshot.category)
        if not genes.trades:
            # One that bets nowhere is there to have snapshots taken.
            return NO_LADDER if genome.trades else None
        if not in_scope(genes, snapshot):
            return OUT_OF_SCOPE
        if not genes.ladder or genes.ladder[0].forecaster in self.free:
            return None
        return HELD if key in self.inherited else exhausted(self.binding(key, self.orders_left))

    def had_its_turn(self, why: str) -> bool:
        """A retry is for the champion: the others were asked when it went without."""
        return why == RETRY and self.runner.role != "champion"

    def could_sell(self, snapshot: Snapshot) -> bool:
        """Whether the worst forecast for a position in this market would have it sold."""
        positions = self.for_sale.get(market_key(snapshot.venue, snapshot.market_id), ())
        genes = self.runner.genome.genes(snapshot.category)
        return any(
            rule.within_horizon(decide.market_terms(snapshot), genes.scope())
            and decide.sale(genes, snapshot, float(own.side == "no"), own.holding, self.limits)
            for own in positions
        )

    def exits(self, key: str, category: str) -> bool:
        """Whether it holds the market with an exit, which only a new forecast can take."""
        genes = self.runner.genome.genes(category)
        return key in self.for_sale and genes.scope().exits and not self.runner.on_trial

    def binding(self, key: str, orders_left: dict[str, float]) -> dict[str, float]:
        """Adding to a position takes no slot."""
        return _without(orders_left, SLOTS * (key in self.holds))

    def revisiting(self, keys: Iterable[str]) -> Demand:
        """If it holds one of these, a sale may make room, so other markets are worth listing."""
        if self.for_sale.keys().isdisjoint(self.holds.intersection(keys)):
            return self
        return replace(self, orders_left=_without(self.orders_left, FREED_BY_SALES))


def demand_of(
    workspace: Workspace, runner: RunningGenome, state: PaperState, limits: Limits, now: datetime
) -> Demand:
    holdings = holdings_of(state, runner.id, runner.role, runner.lineage)
    recipes = runner.genome.recipes
    return Demand(
        runner,
        limits,
        free=frozenset(name for name, recipe in recipes.items() if is_free(workspace, recipe)),
        holds=frozenset(holdings.account.markets()),
        inherited=frozenset(holdings.inherited.markets()),
        for_sale=holdings.for_sale(runner.role),
        orders_left=decide.orders_left(exposure_of(holdings.account, None, now, limits), limits),
    )


def _without(orders_left: dict[str, float], limits: tuple[str, ...]) -> dict[str, float]:
    return {limit: left for limit, left in orders_left.items() if limit not in limits}


def exhausted(orders_left: dict[str, float]) -> str | None:
    return next((limit for limit, left in orders_left.items() if not left), None)


def by_setting(reasons: Iterable[str | None]) -> list[str]:
    """Those of the reasons that are limits, each as the setting that would lift it."""
    return [SETTINGS[reason] for reason in reasons if reason in SETTINGS]
