"""The keep-best loop. It sees only the frames that it is given, and so cannot reach transfer.

Each generation extends the study of every leading group of categories, and offers its best genes
to the keep gate. The other groups take their greedy ladders, and are offered together.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile

import numpy as np

from brierlab.gates.keep import participates, veto
from brierlab.replay import engine
from brierlab.replay.frame import Frame
from brierlab.search import study
from brierlab.search.beliefs import beliefs_of
from brierlab.search.easing import eased, widened, with_threshold, with_thresholds
from brierlab.search.fit import DEFAULT, fit_reference
from brierlab.search.ladders import LadderProblem, pose
from brierlab.search.objective import MIN_EDGES, JointObjective, ScoredGenes, Worth
from brierlab.search.scopes import NO_TERMS, Terms, better_terms, is_crowded, shared_terms
from brierlab.search.study import SearchSettings, Trial
from brierlab.search.workers import Mapper
from brierlab_strategy.genome import IDLE, MARKET, Genes, Genome
from brierlab_strategy.limits import Limits
from brierlab_strategy.recipe import Recipe

EVERY, OTHERS = "(all)", "(smaller categories)"
# Expected net is free of outcome noise, so the latest snapshots measure it well.
JOINT_ROWS = 15_000
# The most groups that are studied and sized one by one. Each costs replays of all the others.
LEADING_GROUPS = 12
# A group trades only for this much a snapshot, as a share of the capped stake.
WORTH_TRADING = 0.001
# How many sets of forecasters a group offers at once, and the most rounds of `_rebalance`.
SHORTLIST, REBALANCES = 3, 2


@dataclass(frozen=True)
class SearchStep:
    """A proposal and its fate. ``gain_usd`` is expected net a snapshot, across all categories."""

    generation: int
    category: str
    genome: Genome
    gain_usd: float
    rejected: str | None = None


@dataclass
class Search:
    """One tuning in progress: the reference fit, the studies and the incumbent.

    With no ``held_out`` nothing vetoes. ``certified`` says that the forward test found an edge, so
    the fit need not doubt that there is one.
    """

    opt: Frame
    held_out: Frame | None
    incumbent: Genome
    limits: Limits
    settings: SearchSettings = field(default_factory=SearchSettings)
    recipes: Mapping[str, Recipe] = field(default_factory=dict)
    certified: bool = False
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    steps: list[SearchStep] = field(default_factory=list)
    generation: int = 0

    def __post_init__(self) -> None:
        self.caps = self.limits.caps()
        reference = fit_reference(self.opt, self.settings.seed, floor=not self.certified)
        self.beliefs = beliefs_of(self.opt, reference)
        self.fit = self.beliefs.fit
        self.groups, self.group_of = self.fit.groups, self.fit.group_of
        self.expected = self.opt.with_payout(self.fit.probability)
        promise = np.bincount(
            self.group_of[self.opt.category],
            (self.fit.probability - self.opt.price) ** 2,
            len(self.groups),
        )
        leading = np.sort(np.argsort(-promise.round(9), kind="stable")[:LEADING_GROUPS])
        self._leading = [self.groups[own] for own in leading]
        # A checkpoint may hold more trials than this search would have run; these are its own.
        self._used_trials: dict[str, list[Trial]] = {}
        # The terms that have been kept since a group's study began, which its proposals then take.
        self._terms: dict[str, Terms] = {}
        self._vetoed: set[tuple[str, frozenset[str]]] = set()

    @cached_property
    def joint(self) -> JointObjective:
        return JointObjective(self.beliefs.latest(self.opt, JOINT_ROWS), self.caps)

    @cached_property
    def problems(self) -> dict[str, LadderProblem]:
        """On the terms that suit each group's best forecaster. No trial depends on the start."""
        plain = pose(self.opt, self.fit, self.caps)
        first = {name: problem.first_rung() for name, problem in plain.items()}
        genes = [first.get(self.groups[group], IDLE) for group in self.group_of]
        terms = shared_terms(self.joint, genes, self.beliefs)
        return plain if terms == NO_TERMS else pose(self.opt, self.fit, self.caps, terms)

    def generations(self, mapper: Mapper = map) -> Iterator[int]:
        """Run generations until every study has stalled or used its trials, pausing after each.

        Trials already in ``trials`` are reused. ``mapper`` may run the studies elsewhere.
        """
        settings, hopeless = self.settings, not self.fit.weights.any()
        if hopeless and self.incumbent.id == MARKET.id:
            return
        searching = [] if hopeless else [name for name in self._leading if name in self.problems]
        while searching or not self.generation:
            self.generation += 1
            until = min(self.generation * settings.breadth, settings.trials)
            jobs = [(self.problems[name], self.trials.get(name, [])) for name in searching]
            advance = partial(_advance, until=until, settings=settings)
            self.trials.update(zip(searching, mapper(advance, jobs), strict=True))
            for name in self._leading if self.generation == 1 else searching:
                before = _best_value(self._used_trials.get(name, []))
                self._used_trials[name] = self.trials.get(name, [])[:until]
                if self.generation == 1 or _best_value(self._used_trials[name]) > before:
                    self._propose(name, self._used_trials[name])
            if self.generation == 1:
                self._propose_others()
            searching = self._still_promising(searching) if until < settings.trials else []
            if not searching:
                # Once held-out has refused some terms, variations of them get no second try.
                allowed = self._propose_terms(EVERY, self.groups)
                self._rebalance()
                for name in self._leading:
                    allowed = allowed and self._propose_terms(name, [name])
            yield self.generation

    def champion(self, certified: bool = False) -> Genome:
        """The incumbent if it meets the participation floor, eased if need be; or market.

        The floor keeps out flukes, so an edge that is ``certified`` may be as rare as it likes.
        """
        if self.incumbent.id == MARKET.id:
            return MARKET

        def first_to_pass(genome: Genome) -> Genome | None:
            paying = takewhile(lambda own: self.worth(own).value > 0, eased(genome))
            replayed = partial(engine.replay, self.opt, limits=self.limits)
            return next((own for own in paying if certified or participates(replayed(own))), None)

        if (plain := first_to_pass(self.incumbent)) == self.incumbent:
            return plain
        passing = filter(None, [plain, *map(first_to_pass, widened(self.incumbent))])
        return max(passing, key=lambda genome: self.worth(genome).value, default=MARKET)

    def worth(self, genome: Genome) -> Worth:
        """Over the latest JOINT_ROWS snapshots of opt."""
        return self.joint.worth(engine.genes_by_category(self.opt, genome))

    def consider(self, proposal: Genome, category: str) -> SearchStep:
        """Put a whole genome through the gates: better in expectation on opt, and not vetoed."""
        new, old = self.worth(proposal), self.worth(self.incumbent)
        reason = None if new.value > old.value else "its expected net on opt is no better"
        return self._put_to_held_out(
            proposal, category, new.expected_usd - old.expected_usd, reason
        )

    def _put_to_held_out(
        self, proposal: Genome, category: str, gain: float, reason: str | None
    ) -> SearchStep:
        """Record the step, and keep it unless there is a ``reason`` or held-out finds one."""
        if reason is None and self.held_out is not None:
            new, old = (
                engine.replay(self.held_out, genome, self.limits)
                for genome in (proposal, self.incumbent)
            )
            differs = np.array([a != b for a, b in zip(new.genes, old.genes, strict=True)])
            reason = veto(new, old, differs[self.held_out.category], self.settings.tolerance)
        step = SearchStep(self.generation, category, proposal, gain / len(self.joint.frame), reason)
        self.steps.append(step)
        if reason is None:
            self.incumbent = proposal
        return step

    def _propose_terms(self, label: str, names: Sequence[str]) -> bool:
        """Offer those groups one exit, horizon and band. False if it is refused."""
        trading = {name: own for name in names if (own := self.incumbent.genes(name)).trades}
        categories = np.flatnonzero(np.isin(self.groups, list(trading))[self.group_of])
        genes = engine.genes_by_category(self.opt, self.incumbent)
        if (best := better_terms(self.joint, genes, categories, self.beliefs)) is None:
            return True
        proposal = self._with_genes({name: best.on(own) for name, own in trading.items()})
        if self.consider(proposal, label).rejected:
            return False
        self._terms.update(dict.fromkeys(names, best.terms))
        return True

    def _rebalance(self) -> None:
        """Where groups compete for open positions, let each answer to the others' final genes."""
        crowded = is_crowded(engine.replay(self.joint.frame, self.incumbent, self.limits))
        for _ in range(REBALANCES if crowded or self._terms else 0):
            before = self.incumbent
            # A scarce position has one price everywhere, which groups moving alone find slowly.
            raised = (with_thresholds(before, partial(max, floor)) for floor in MIN_EDGES)
            best = max(raised, key=lambda genome: self.worth(genome).value)
            if self.worth(best).value > self.worth(before).value:
                self.consider(best, EVERY)
            for name, trials in self._used_trials.items():
                self._propose(name, trials)
            self._propose_others()
            if self.incumbent is before:
                return

    def _still_promising(self, searching: list[str]) -> list[str]:
        """The studies to go on with: the more of the total one holds, the longer it may stall."""
        sizes = np.bincount(self.group_of[self.opt.category], minlength=len(self.groups))
        used, breadth = self._used_trials, self.settings.breadth
        worth = {
            name: _best_value(own) * sizes[self.groups.index(name)] for name, own in used.items()
        }
        total = sum(worth.values()) or 1.0
        return [
            n
            for n in searching
            if not study.should_stop(used[n], worth[n] / total, breadth, len(self.opt.forecasters))
        ]

    def _propose(self, name: str, trials: Sequence[Trial]) -> None:
        """Offer a group's best genes, sized against what the other groups take of the limits."""
        categories = np.flatnonzero(self.group_of == self.groups.index(name))
        others = engine.genes_by_category(self.opt, self._with_genes({name: IDLE}))
        idle, current = ScoredGenes(IDLE, *self.joint.worth(others)), self.worth(self.incumbent)
        snapshots = sum(len(self.joint.rows[category]) for category in categories)
        floor = idle.value + WORTH_TRADING * self.caps.max_bet_usd * snapshots
        sized = (self.joint.size(own, categories, others) for own in self._shortlist(name, trials))
        options = [idle, *(option for option in sized if option.value > floor)]

        # Ties and near-ties go to the incumbent, unless it trades for less than it is worth.
        margin = study.PROGRESS * (current.value - idle.value)
        to_beat = current.value + margin if current.value > floor else -np.inf
        for option in sorted(options, key=lambda scored: -scored.value):
            if option.value <= to_beat or option.genes == self.incumbent.genes(name):
                return
            if (attempt := (name, _forecasters_of(option.genes))) in self._vetoed:
                continue
            proposal = self._with_genes({name: option.genes})
            gain = option.expected_usd - current.expected_usd
            if not self._put_to_held_out(proposal, name, gain, None).rejected:
                return
            self._vetoed.add(attempt)

    def _propose_others(self) -> None:
        """Offer the greedy genes of every group that has no study, at their best common floor."""
        if not self._others:
            return
        floors = (
            self._with_genes(
                {
                    name: with_threshold(self._on_terms(name, genes), partial(max, floor))
                    for name, genes in self._others.items()
                }
            )
            for floor in MIN_EDGES[::2]
        )
        best = max(floors, key=lambda genome: self.worth(genome).value)
        if self.worth(best).value > self.worth(self.incumbent).value:
            self.consider(best, OTHERS)

    @cached_property
    def _others(self) -> dict[str, Genes]:
        """Those groups' genes, less any that held-out refuses on the group's own snapshots."""
        found = {}
        members = self.fit.members(self.held_out) if self.held_out is not None else None
        for own, name in enumerate(self.groups):
            if name in self._leading or (problem := self.problems.get(name)) is None:
                continue
            best = problem.best_greedy(problem.score)
            worth_it = best.value > WORTH_TRADING * self.caps.max_bet_usd * len(problem.frame)
            found[name] = best.genes if worth_it else IDLE
            if worth_it and self.held_out is not None and members is not None:
                frame = self.held_out.take(members[own])
                frame = replace(frame, category=0 * frame.category, categories=(name,))
                new, old = (
                    engine.replay_genes(frame, [genes], self.caps)
                    for genes in (best.genes, self.incumbent.genes(name))
                )
                if veto(new, old, np.ones(len(frame), bool), self.settings.tolerance):
                    del found[name]
        return found

    def _shortlist(self, name: str, trials: Sequence[Trial]) -> list[Genes]:
        """The best trial of each of the best few sets of forecasters."""
        best: dict[frozenset[str], Genes] = {}
        for trial in sorted(trials, key=lambda trial: -trial.value):
            if trial.value <= 0 or len(best) == SHORTLIST:
                break
            genes = study.genes_of(self.problems[name], trial)
            best.setdefault(_forecasters_of(genes), self._on_terms(name, genes))
        return list(best.values())

    def _on_terms(self, name: str, genes: Genes) -> Genes:
        return self._terms[name].on(genes) if name in self._terms else genes

    def _with_genes(self, genes: Mapping[str, Genes]) -> Genome:
        """The incumbent with some groups' genes replaced, and every other group's unchanged."""
        old, recipes = self.incumbent, {**self.incumbent.recipes, **self.recipes}
        if DEFAULT not in genes:
            return old.child(categories={**old.categories, **genes}, recipes=recipes)
        own = {group: genes.get(group, old.genes(group)) for group in self.groups[:-1]}
        unseen = {k: v for k, v in old.categories.items() if k not in self.opt.categories}
        return old.child(default=genes[DEFAULT], categories={**unseen, **own}, recipes=recipes)


def tune(
    opt: Frame, held_out: Frame | None, start: Genome, limits: Limits, settings: SearchSettings
) -> Genome:
    """The champion of a whole search, with nothing saved on the way."""
    search = Search(opt, held_out, start, limits, settings)
    for _ in search.generations():
        pass
    return search.champion()


def _best_value(trials: Sequence[Trial]) -> float:
    return max([0.0, *(trial.value for trial in trials)])


def _forecasters_of(genes: Genes) -> frozenset[str]:
    """Once held-out vetoes these in a group, small variations do not get to try again."""
    price_only = [""] if genes.trades and not genes.ladder else []
    return frozenset([*price_only, *(rung.forecaster for rung in genes.ladder)])


def _advance(
    job: tuple[LadderProblem, list[Trial]], until: int, settings: SearchSettings
) -> list[Trial]:
    return study.extend(*job, until, settings)
