"""How long the dashboard's pages take over a simulated year of hourly ticks."""

import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from brierlab.journal.paper import PaperBet, RecordedRollout, RecordedSnapshot, Resolved, Tick, line
from brierlab.journal.promotion import Promotion
from brierlab.record.state import Account
from brierlab.report.site import NAV, Site
from brierlab.workspace import Workspace
from brierlab_live.trade import AnsweredSnapshot, RunningGenome, at_quote, decide_tick, settlement
from brierlab_strategy.genome import raw
from brierlab_strategy.records import Answer, Quote, Resolution, Snapshot

DAYS, FORECASTS_A_TICK = 365, 10
START = datetime(2026, 1, 1, tzinfo=UTC)
RUNNER = RunningGenome(raw("news").id, "champion", raw("news"))


def tick(now, limits, rng):
    """New markets, which resolve at once."""
    cases, records = [], []
    for number in range(FORECASTS_A_TICK):
        name, chance = f"{now:%y-%j-%H}-{number}", rng.gauss(0.5, 0.03)
        snapshot = Snapshot("sim", name, now, Quote(0.5, 0.5, 0.5), 0.0, name, rules="rule " * 300)
        said = RecordedRollout(
            forecaster="news", probability=chance, cost_usd=0.01, recorded_at=now, memo="why " * 100
        )
        cases.append(AnsweredSnapshot(snapshot, {"news": Answer(chance, 0.01)}))
        records.append(RecordedSnapshot(snapshot=snapshot, rollouts=(said,)))
    made = decide_tick(Account(), RUNNER, cases, limits, at_quote)
    records += made
    for name in (case.snapshot.market_id for case in cases):
        news = Resolution("resolved", float(rng.random() < 0.5), now + timedelta(minutes=30))
        fields = {"status": news.status, "payout": news.payout, "resolved_at": news.resolved_at}
        records.append(Resolved(venue="sim", market_id=name, **fields))
        bets = (own for own in made if isinstance(own, PaperBet) and own.market_id == name)
        records += [settlement(bet, news, now) for bet in bets]
    return [*records, Tick(mode="full", started_at=now, seconds=1.0, champion=RUNNER.id)]


def timed(label, site, page):
    began = time.perf_counter()
    site.page(page)
    print(f"{label}: {time.perf_counter() - began:.2f} s")


def main(workspace):
    genome = RUNNER.genome.model_dump(mode="json")
    first = Promotion(id=RUNNER.id, name="sim", at=START, genome=genome, recipes={}, basis="first")
    workspace.journal().append("promotion", vars(first))
    journal, limits, rng = workspace.journal("live"), workspace.limits(), random.Random(0)
    for day in range(DAYS):
        hours = [START + timedelta(days=day, hours=hour) for hour in range(24)]
        journal.extend((line(own) for now in hours for own in tick(now, limits, rng)), hours[-1])
    print(f"{journal.head().seq:,} lines, {journal.head().offset / 1e6:,.0f} MB")
    timed("first page ever", Site(workspace, served=True), "index.html")
    timed("first page after a restart", site := Site(workspace, served=True), "index.html")
    journal.extend(map(line, tick(hours[-1] + timedelta(minutes=1, hours=1), limits, rng)))
    timed("overview after a tick", site, "index.html")
    for page in NAV:
        timed(page, site, page)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Workspace(Path(folder)))
