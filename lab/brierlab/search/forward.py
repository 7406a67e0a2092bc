"""The forward test's bets: before each window, a quick search of what had settled by then.

It is the search's own fit and its greedy ladders. It has no trials, seed or veto to vary, so the
same record always gives the same bets.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from brierlab.replay import engine
from brierlab.replay.frame import Frame
from brierlab.replay.settled import Settled
from brierlab.replay.windows import (
    Books,
    Window,
    books_of,
    endless,
    held_apart,
    lifted,
    make_windows,
)
from brierlab.search.beliefs import Beliefs, beliefs_of
from brierlab.search.fit import fit_reference
from brierlab.search.ladders import LadderProblem, pose
from brierlab.search.objective import JointObjective, ScoredGenes, best_kappa, best_sizing
from brierlab.search.scopes import NO_TERMS, Terms, shared_terms
from brierlab_strategy.genome import IDLE, Genes, Genome
from brierlab_strategy.rule import Caps

WINDOWS = 12
# The first window may read this many snapshots, without outcomes, to see how the forecasters lean.
FIRST_READING = 60
# λ, in capped bets to the bankroll. The cap then binds from an edge of about 5¢, so most stakes
# follow the edge: with equal stakes, the weakest bets would bring most of the luck.
TESTING_KELLY = 10.0
# The weight on variance when a ladder is chosen for the test, as a share of what that λ implies.
TESTING_CAUTION = 0.3
SIZING_ROWS = 4_000
# The exit, band and horizon are slow to search and to change, so a choice lasts so many windows.
TERMS_EVERY = 3


def forward_books(
    settled: Settled,
    since: int,
    start: Genome | None,
    caps: Caps,
    advance: Callable[[], None] = lambda: None,
) -> Books:
    """Walk through the events that begin from ``since``. A ``start`` competes in every window."""
    frame = settled.frame
    windows = make_windows(frame, settled.dated, settled.began_at >= since, WINDOWS)
    tested, sized, terms = [], [], NO_TERMS
    for number, window in enumerate(windows):
        genes, expected, beliefs = _tuned(frame, start, caps, window)
        if number % TERMS_EVERY == 1:
            terms = shared_terms(JointObjective(expected, caps), genes, beliefs)
        tested.append(genes)
        sized.append(_within_limits(expected, genes, terms, caps))
        advance()
    return books_of(frame, windows, tested, sized, caps)


def _tuned(
    frame: Frame, start: Genome | None, caps: Caps, window: Window
) -> tuple[list[Genes], Frame, Beliefs]:
    """Genes by category, staked for the test; and what to size them on for the limits."""
    now = np.searchsorted(frame.decided_at, frame.decided_at[window.at[0]], "right")
    seen = slice(max(int(now), FIRST_READING))
    past = frame.take(seen)
    fit = fit_reference(past, settled=window.settled[seen], hopeful=True, floor=False)
    best = {}
    for name, problem in pose(held_apart(past), fit, lifted(caps)).items():
        score = partial(_for_testing, problem, caps)
        options = [problem.best_greedy(score)]
        if start is not None and start.genes(name).trades:
            options.append(score(start.genes(name)))
        best[name] = max(options, key=lambda option: option.value).genes
    tested = [best.get(fit.groups[group], IDLE) for group in fit.group_of]
    # A first reading may reach past the present, to prices that are still to come.
    beliefs = beliefs_of(past, fit, window.settled[seen]) if now >= FIRST_READING else Beliefs(fit)
    return tested, beliefs.latest(past, SIZING_ROWS), beliefs


def _for_testing(problem: LadderProblem, caps: Caps, genes: Genes) -> ScoredGenes:
    kelly = min(TESTING_KELLY * caps.max_bet_usd / caps.bankroll_usd, 1.0)
    genes, frame = genes.model_copy(update={"min_edge": 0.0, "kelly": kelly}), problem.frame
    sizings = engine.sizing([endless(genes)] * len(frame.categories))

    def scored(variant: Genes) -> ScoredGenes:
        forecasts = engine.forecast(frame, variant, problem.caps)
        totals = engine.totals(frame, forecasts.offers, sizings, problem.caps)
        expected = float(totals["pnl_usd"][0] - forecasts.research_usd.sum())
        risk = TESTING_CAUTION * totals["variance"][0] / (2.0 * kelly * caps.bankroll_usd + 1e-9)
        return ScoredGenes(variant, round(expected - risk, 6), expected)

    return best_kappa(genes, scored)


def _within_limits(
    expected: Frame, genes: Sequence[Genes], terms: Terms, caps: Caps
) -> list[Genes]:
    """One θ and λ for all, since a scarce position has one price everywhere."""
    trading = np.flatnonzero([own.trades for own in genes])
    genes, shared = [terms.on(own) for own in genes], Genes(exit_edge=terms.exit_edge)
    offers = engine.forecast(expected, genes, caps).offers
    best = best_sizing(expected, offers, 0.0, shared, engine.sizing(genes), trading, caps).genes
    return [terms.on(own, min_edge=best.min_edge, kelly=best.kelly) for own in genes]
