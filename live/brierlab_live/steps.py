"""The steps of a tick: settle, choose markets, research them, and decide on fresh books."""

import time
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from brierlab.journal.paper import (
    Line,
    Mode,
    PaperBet,
    PaperForecast,
    PaperSale,
    RecordedSnapshot,
    Role,
    Tick,
    line,
)
from brierlab.journal.promotion import Promotion
from brierlab.record.lineup import lineup
from brierlab.workspace import Workspace
from brierlab_live.answers import TickAnswers
from brierlab_live.climbing import UNANSWERED, Climbs
from brierlab_live.context import TickContext
from brierlab_live.demand import RETRY, SETTINGS, by_setting, demand_of
from brierlab_live.exploration import exploration
from brierlab_live.fills import THROUGH_BOOK
from brierlab_live.real import twin
from brierlab_live.real.config import BROKERS
from brierlab_live.real.mode import RealMode
from brierlab_live.research import research
from brierlab_live.scan import Candidate, choose, requoted, with_context
from brierlab_live.settle import settle
from brierlab_live.shared_events import holdings_by_shared_event, with_shared_events
from brierlab_live.trade import Decided, RunningGenome, decide_tick
from brierlab_strategy.genome import MARKET


class Done(NamedTuple):
    """``tick`` is not yet journalled. ``placed`` and ``sold`` have every genome's orders."""

    tick: Tick
    placed: list[PaperBet]
    sold: list[PaperSale]
    real: list[str]


def take_steps(context: TickContext, mode: Mode, money: RealMode | None) -> Done:
    began, started_at, runners = time.monotonic(), context.clock(), _runners(context.workspace)
    scheduled = mode != "early"
    missed = scheduled * context.book.state.missed_by(started_at, context.settings.tick_minutes)
    settled = settle(context) if scheduled else 0
    real = twin.settle_twins(money) if money and scheduled else []

    demands = [
        demand_of(context.workspace, runner, context.book.state, context.limits, context.clock())
        for runner in runners
    ]
    exploring = exploration(context.workspace, context.settings, runners, started_at)
    candidates, marks, passed_over = choose(context, mode, demands, exploring)
    if marks and scheduled:
        context.record([("marks", {"prices": marks})])
    candidates = with_context(context, with_shared_events(context.book, candidates))
    answered, climbs = research(context, demands, exploring, candidates)
    without = climbs[0].left_out
    candidates = requoted(context, [one for one in candidates if _is_kept(one, answered, climbs)])
    decided = _decide(context, climbs, candidates, answered)
    placed = [record for record in decided if type(record) is PaperBet]
    sold = [record for record in decided if isinstance(record, PaperSale)]
    forecasts = [r for r in decided if isinstance(r, PaperForecast) and r.role == "champion"]
    context.funnel.update(passed_over + Counter(without.values()), screened=len(forecasts))
    stopped = [*without.values(), *(forecast.skipped for forecast in forecasts)]
    turned_away = Counter(by_setting(stopped))
    for limit, setting in SETTINGS.items():  # no more could have been taken than fit a tick
        turned_away[setting] += min(passed_over[limit], context.settings.max_markets)
    turned_away["daily_model_usd"] = len(answered.unaffordable)
    own = [bet for bet in placed if bet.role == "champion"]
    own_sales = [sale for sale in sold if sale.role == "champion"]
    if money:
        real += twin.sell_twins(money)
        real += twin.place_twins(money, own, {c.key: c.listing.asset_ids for c in candidates})

    record = Tick(
        mode=mode,
        started_at=started_at,
        seconds=round(time.monotonic() - began, 3),
        champion=runners[0].id,
        challengers=tuple(runner.id for runner in runners[1:]),
        funnel=dict(+context.funnel),
        forecasts=len(forecasts),
        bets=len(own),
        sales=len(own_sales),
        settled=settled,
        outages=len(context.outages),
        spent_usd=answered.spent_usd,
        missed=missed,
        turned_away=dict(+turned_away),
    )
    return Done(record, placed, sold, real)


def _runners(workspace: Workspace) -> list[RunningGenome]:
    """The champion first. With none, the market stands in, so that snapshots are still taken."""

    def runner(promotion: Promotion, role: Role) -> RunningGenome:
        on_trial = role == "challenger" and promotion.replaces is not None
        genome = promotion.pinned()
        return RunningGenome(promotion.id, role, genome, promotion.line, BROKERS, on_trial)

    running = lineup(workspace)
    champion = RunningGenome(MARKET.id, "champion", MARKET)
    if running.champion:
        champion = runner(running.champion, "champion")
    others = (p for p in running.challengers.values() if p.id != champion.id)
    return [champion, *(runner(promotion, "challenger") for promotion in others)]


def _is_kept(one: Candidate, answered: TickAnswers, climbs: list[Climbs]) -> bool:
    """A market that goes unanswered has its snapshot taken once, and not at every retry."""
    is_forecast = any(one.key not in own.left_out for own in climbs)
    is_news = climbs[0].left_out.get(one.key) == UNANSWERED and one.why != RETRY
    return is_forecast or is_news or answered.has(one.key)


def _decide(
    context: TickContext, climbs: list[Climbs], candidates: list[Candidate], answered: TickAnswers
) -> list[Decided]:
    """Snapshots, sales, forecasts and bets are one write: a kill leaves all of them or none."""
    lines: list[Line] = []
    for candidate in candidates:
        key, snapshot = candidate.key, candidate.snapshot
        reasons = [own.left_out.get(key) for own in climbs]
        seen = RecordedSnapshot(
            snapshot=replace(snapshot, evidence=answered.evidence(snapshot)),
            rollouts=answered.recorded(key),
            why=candidate.why,
            explored=key in answered.explored,
            joined_events=candidate.joined_events,
            volume_usd=candidate.listing.volume_usd,
            unanswered=reasons[0] == UNANSWERED or all(reasons),
        )
        lines.append(line(seen))
        context.funnel["no_fresh_book"] += snapshot.book is None
    decided: list[Decided] = []
    for own in climbs:
        runner = own.demand.runner
        cases = [
            replace(own.case(one), stale=not one.snapshot.book)
            for one in candidates
            if one.key not in own.left_out
        ]
        holdings = holdings_by_shared_event(context.book, runner, candidates)
        decided += decide_tick(holdings, runner, cases, context.limits, THROUGH_BOOK)
    context.record([*lines, *map(line, decided)])
    return decided
