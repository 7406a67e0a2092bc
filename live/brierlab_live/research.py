"""Spend a tick's model budget: exploration's share, then each genome's climbs."""

from dataclasses import dataclass
from typing import Any

from brierlab.journal.promotion import recipe_version
from brierlab.research.ask import Researcher
from brierlab.research.calls import OverBudget
from brierlab.research.rollouts import Rollout
from brierlab_live.answers import Asked, TickAnswers
from brierlab_live.climbing import UNANSWERED, Climbs
from brierlab_live.context import TickContext, budgeted
from brierlab_live.demand import RETRY, Demand
from brierlab_live.exploration import Exploration, lottery
from brierlab_live.scan import Candidate
from brierlab_live.shared_events import holdings_by_shared_event
from brierlab_strategy.errors import InputError
from brierlab_strategy.genome import raw
from brierlab_strategy.recipe import Recipe

# Exploration has this share of the budget first, and afterwards whatever the genomes leave.
EXPLORE_BUDGET = 0.25
MOST_EXPLORED_AT_ONCE = 32


def research(
    context: TickContext, demands: list[Demand], exploring: Exploration, candidates: list[Candidate]
) -> tuple[TickAnswers, list[Climbs]]:
    """The answers, and what became of each genome's climbs. The champion's are paid for first."""
    answered, settings, champion = TickAnswers(), context.settings, demands[0].runner.genome
    climbs = [_climbs(context, demand, answered, candidates) for demand in demands]
    daily_usd = settings.daily_model_usd
    most_usd = daily_usd * settings.tick_budget_share
    if not candidates or not exploring.rungs:
        return answered, climbs

    def stream(event: dict[str, Any]) -> None:
        context.journal.append("research", event, context.clock())

    drawn = [one for one in candidates if exploring.draws(one.key, one.snapshot.decided_at)]
    drawn.sort(key=lambda one: lottery(one.key, one.snapshot.decided_at))
    with budgeted(context.workspace, daily_usd, most_usd, context.clock, stream) as researcher:
        job = _Job(context, researcher, answered)
        job.explore(exploring, drawn, EXPLORE_BUDGET)
        for own in climbs:
            if own.demand.runner.on_trial:
                own.follow(climbs[0])
            job.climb(own)
        job.explore(exploring, drawn, 1.0)
        for message, problem in researcher.problems.items():
            if not isinstance(problem, OverBudget):
                context.outage("models", "research", message)
        answered.spent_usd = researcher.spent_usd
    for one in drawn:
        if not answered.has(one.key) and not champion.genes(one.snapshot.category).trades:
            climbs[0].left_out[one.key] = UNANSWERED
    context.funnel["explored"] = len(answered.explored)
    for asked in answered.asked.values():
        for (name, _), (rollout, _) in asked.items():
            context.funnel[f"asked {name}" if rollout else f"unanswered {name}"] += 1
            if rollout and rollout.answer.probability is None:
                context.funnel[f"{'abstained' if rollout.answer.abstain else 'failed'} {name}"] += 1
    return answered, climbs


def _climbs(
    context: TickContext, demand: Demand, answered: TickAnswers, candidates: list[Candidate]
) -> Climbs:
    """A market that a limit bars is still forecast if its answers are bought for another reason."""
    retried = {one.key: RETRY for one in candidates if demand.had_its_turn(one.why)}
    own = [candidate for candidate in candidates if candidate.key not in retried]
    holdings = holdings_by_shared_event(context.book, demand.runner, candidates)
    return Climbs(demand, answered, context.limits, holdings, own, left_out=retried)


@dataclass(frozen=True)
class _Job:
    context: TickContext
    researcher: Researcher
    answered: TickAnswers

    def climb(self, climbs: Climbs) -> None:
        recipes = climbs.demand.runner.genome.recipes
        while wave := climbs.next_wave():
            for name in dict.fromkeys(needs for needs, _ in wave):
                self.ask(name, recipes[name], [one for needs, one in wave if needs == name])

    def explore(self, exploring: Exploration, drawn: list[Candidate], share: float) -> None:
        """Give a random few every rung, so later packs are not only what the screen liked."""
        researcher, answered = self.researcher, self.answered
        waiting, size = [one for one in drawn if one.key not in answered.explored], 1
        enough_usd = researcher.spent_usd + share * researcher.left_usd
        while waiting and researcher.spent_usd <= enough_usd:
            group, waiting, before_usd = waiting[:size], waiting[size:], researcher.spent_usd
            for name, recipe in exploring.rungs:
                self.ask(name, recipe, group)
                # Else the rungs that do answer would be bought again at every retry.
                group = [one for one in group if one.why != RETRY or answered.has(one.key)]
            answered.explored.update(one.key for one in group if answered.has(one.key))
            each_usd = (researcher.spent_usd - before_usd) / size or 1e-9
            size = int(
                min(max((enough_usd - researcher.spent_usd) / each_usd, 1), MOST_EXPLORED_AT_ONCE)
            )

    def ask(self, name: str, recipe: Recipe | None, candidates: list[Candidate]) -> None:
        """Without a recipe, the name means what ``config/research.toml`` now says."""
        version = recipe_version(recipe) if recipe else ""
        wanted = [c for c in candidates if (name, version) not in self.answered.asked[c.key]]
        rollouts: list[Rollout | None] = [None] * len(wanted)
        problems = self.researcher.problems
        try:
            if wanted:
                genome = raw(name, recipe)
                rollouts = self.researcher.ask(name, genome, [c.snapshot for c in wanted])
        except InputError as error:
            self.context.outage("models", f"asking {name}", str(error))
        now = self.context.clock()
        is_spent = any(isinstance(problem, OverBudget) for problem in problems.values())
        for candidate, rollout in zip(wanted, rollouts, strict=True):
            self.answered.asked[candidate.key][name, version] = Asked(rollout, now)
            if is_spent and not rollout:
                self.answered.unaffordable.add(candidate.key)
