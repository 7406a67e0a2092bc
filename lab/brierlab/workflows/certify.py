"""The forward test of a run: which events may judge it, its look, its verdict and its refit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brierlab.core.display import counted, dollars
from brierlab.gates.decide import decide
from brierlab.gates.exposure import HAND_MADE, SHOWN, Exposure, exposure
from brierlab.gates.field import choices, judged_in, note_field
from brierlab.gates.improvement import against_start, is_cheaper
from brierlab.gates.judge import FRESH_EVENTS
from brierlab.gates.looks import Look, look_number, note_tests
from brierlab.gates.verdict import Reason, Verdict
from brierlab.packs.markets import markets_at
from brierlab.packs.pack import Pack
from brierlab.replay.engine import replay
from brierlab.replay.frame import fully_cached
from brierlab.replay.gambles import gamble
from brierlab.replay.settled import Settled
from brierlab.replay.windows import Books, fixed_books
from brierlab.search.forward import forward_books
from brierlab.search.inputs import Inputs, refitted
from brierlab.search.workers import Mapper
from brierlab.stats.power import look_alpha
from brierlab.workspace import Workspace
from brierlab_strategy.genome import MARKET, Genome
from brierlab_strategy.schema import digest

# Part of what names a look. Raise it when the same record would give other bets to test.
FORWARD_TEST = 2


@dataclass(frozen=True)
class Terms:
    """What the journal had to say when a run was made. With its inputs, they fix its verdict."""

    exposure: Exposure
    look: Look
    start_look: int


def agree_terms(workspace: Workspace, pack: Pack, settled: Settled, inputs: Inputs) -> Terms:
    """Spend the look. No bet depends on the seed or the trials, so a rerun is the same one."""
    seen = exposure(workspace, pack, settled, inputs.start, inputs.recipes)
    rows, began = settled.frame.rows, settled.began_at
    exhausted = not (began >= seen.since).any()
    test = digest(
        [
            FORWARD_TEST,
            sorted(inputs.forecasters.values()),
            seen.since,
            seen.hand_made and inputs.start.id,
        ]
    )[:12]
    number = note_tests(
        workspace, pack, markets_at(pack, rows[(began >= seen.since) | exhausted]), {test}
    )
    start_look = number
    if seen.start_since > seen.since:
        start_look = look_number(
            workspace, pack, markets_at(pack, rows[began >= seen.start_since]), test
        )
    field = note_field(workspace, pack, settled.frame)
    tested = sum(own.verified for own in judged_in(settled.frame))
    look = Look(
        number,
        exhausted and seen.why == SHOWN,
        exhausted and seen.why != SHOWN,
        choices(tested, field),
    )
    return Terms(seen, look, start_look)


def certify(
    whole: Settled,
    inputs: Inputs,
    terms: Terms,
    mapper: Mapper = map,
    advance: Callable[[], None] = lambda: None,
) -> tuple[Verdict, Genome]:
    """The verdict, and the refit. Nothing is read or written, so `reproduce` can call it too."""
    verdict, (settled, _) = forward_verdict(whole, inputs, terms, advance), whole.without_backfill()
    refit = refitted(settled.frame, inputs, verdict.beats_market, mapper)
    if refit.id == MARKET.id != inputs.start.id and not terms.look.tuned:
        # The test's book is hopeful by design. What would be promoted is to stop, so judge that.
        caps, everywhere = inputs.limits.caps(), np.arange(len(settled.frame))
        idle = fixed_books(settled.frame, everywhere, MARKET, caps)
        alpha, since = look_alpha(terms.start_look), terms.exposure.start_since
        verdict = replace(verdict, **against_start(settled, idle, inputs.start, since, caps, alpha))
    elif verdict.improved and not _delivers(refit, verdict, settled, inputs):
        verdict = replace(verdict, improved_by=None)
    return verdict, refit


def forward_verdict(
    whole: Settled, inputs: Inputs, terms: Terms, advance: Callable[[], None] = lambda: None
) -> Verdict:
    (settled, backfilled), seen = whole.without_backfill(), terms.exposure
    unseen = settled.began_at >= seen.since
    reasons, notes = [], []
    if not unseen.any():
        remedy = "run it with --start market" if seen.why == HAND_MADE else FRESH_EVENTS
        reasons.append(Reason(f"no event is left to test on, since {seen.why}", remedy))
    elif not unseen.all():
        notes.append(f"Only the latest events were tested, since {seen.why}.")
    if backfilled:
        notes.append(
            f"Left out of the test: {counted(backfilled, 'forecast')} not recorded by decided_at, "
            "which may have been made with hindsight."
        )
    books = walk(settled, inputs, seen, advance)
    verdict = decide(
        settled, books, terms.look, inputs.start, inputs.limits.caps(), reasons=reasons,
        notes=notes, start_since=seen.start_since, start_look=terms.start_look,
    )  # fmt: skip
    return replace(verdict, windows=_window_totals(books))


def walk(
    settled: Settled, inputs: Inputs, seen: Exposure, advance: Callable[[], None] = lambda: None
) -> Books:
    """With no unseen event left, the figures are still worked out, on all of them."""
    since = seen.since if (settled.began_at >= seen.since).any() else 0
    start = inputs.start if seen.hand_made else None
    return forward_books(settled, since, start, inputs.limits.caps(), advance)


def _delivers(refit: Genome, verdict: Verdict, settled: Settled, inputs: Inputs) -> bool:
    """Whether the genome that would be promoted can be the improvement that the test found."""
    if verdict.improved_by == "net" or refit.id == inputs.start.id:
        return refit.id != inputs.start.id
    # A rollout that has not been made is not one that the refit would do without.
    frame = settled.frame
    frame = frame.take(fully_cached(frame, refit) & fully_cached(frame, inputs.start))
    new, old = (replay(frame, own, inputs.limits) for own in (refit, inputs.start))
    return is_cheaper(new.forecasts.research_usd.sum(), old.forecasts.research_usd.sum())


def _window_totals(books: Books) -> list[dict[str, Any]]:
    tested, totals, first = books.tested, [], 0
    for window in books.windows:
        at = slice(first, first := first + len(window.at))
        begins, ends = (
            tested.frame.decided_at[at][[0, -1]].astype("datetime64[us]").astype("datetime64[m]")
        )
        totals.append(
            {
                "begins": f"{begins}Z",
                "ends": f"{ends}Z",
                "snapshots": len(window.at),
                "bets": int(np.count_nonzero(tested.stake_usd[at])),
                "net_usd": dollars(tested.bet_net_usd[at].sum()),
                "deviation_usd": dollars(gamble(tested, at).deviation_usd),
                "limited_net_usd": dollars(books.limited.bet_net_usd[at].sum()),
            }
        )
    return totals
