"""Reading a long live record: seconds and peak memory of whole processes. Simulated markets.

    python benchmarks/book.py [--days 90] [--markets 300] [--workspace DIR]

Every hourly tick forecasts that many markets. Each is forecast daily for a week, then resolves.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from brierlab.journal.paper import RecordedRollout, RecordedSnapshot, Resolved, Tick, line
from brierlab.journal.promotion import Promotion
from brierlab.record.accounts import Account
from brierlab.workspace import Workspace
from brierlab_live.trade import AnsweredSnapshot, RunningGenome, at_quote, decide_tick, settlement
from brierlab_strategy.genome import raw
from brierlab_strategy.records import Answer, Quote, Resolution, Snapshot

DAYS_OPEN = 7
RUNNER = RunningGenome(raw("news").id, "champion", raw("news"))
PAGE = "from brierlab.report.site import Site; from brierlab.workspace import open_workspace as w; "
READERS = {
    "live status, building the book": ["-m", "brierlab", "live", "status"],
    "live status": ["-m", "brierlab", "live", "status"],
    "live score": ["-m", "brierlab", "live", "score"],
    "live retro": ["-m", "brierlab", "live", "retro"],
    "live retro --weekly": ["-m", "brierlab", "live", "retro", "--weekly"],
    "live ask": ["-m", "brierlab", "live", "ask", "why 3-5-7?"],
    "overview page": ["-c", PAGE + "Site(w(), True).page('index.html')"],
    "positions page": ["-c", PAGE + "Site(w(), True).page('positions.html')"],
    "memos page": ["-c", PAGE + "Site(w(), True).page('memos.html')"],
}


def write_record(workspace, days, markets):
    start, rng = datetime.now(UTC) - timedelta(days=days), random.Random(0)
    genome = RUNNER.genome.model_dump(mode="json")
    first = Promotion(id=RUNNER.id, name="sim", at=start, genome=genome, recipes={}, basis="first")
    workspace.journal().append("promotion", vars(first))
    journal, limits, account = workspace.journal("live"), workspace.limits(), Account()
    for hour in range(24 * days):
        now, (week, day) = start + timedelta(hours=hour), divmod(hour // 24, DAYS_OPEN)
        records, cases = [], []
        for number in range(markets):
            if week and not day:
                records += resolved(f"{week - 1}-{hour % 24}-{number}", now, account, rng)
            name, chance = f"{week}-{hour % 24}-{number}", rng.gauss(0.5, 0.03)
            words = {"question": f"Will {name} happen?", "rules": "rule " * 300}
            quote, category = Quote(0.5, 0.5, 0.5), f"category {number % 8}"
            snapshot = Snapshot("sim", name, now, quote, 0.0, name, category, **words)
            said = RecordedRollout(
                forecaster="news",
                probability=chance,
                cost_usd=0.01,
                recorded_at=now,
                memo="why " * 100,
            )
            cases.append(AnsweredSnapshot(snapshot, {"news": Answer(chance, 0.01)}))
            records.append(RecordedSnapshot(snapshot=snapshot, rollouts=(said,)))
        records += decide_tick(account, RUNNER, cases, limits, at_quote)
        records.append(Tick(mode="full", started_at=now, seconds=1.0, champion=RUNNER.id))
        marks = {"prices": {f"sim:{week}-{(hour - 1) % 24}-{n}": 0.51 for n in range(markets)}}
        journal.extend([("marks", marks), *map(line, records)], now)


def resolved(name, now, account, rng):
    news = Resolution("resolved", float(rng.random() < 0.5), now)
    yield Resolved(
        venue="sim", market_id=name, status="resolved", payout=news.payout, resolved_at=now
    )
    for bet in [bet for bet in account.open.values() if bet.market_id == name]:
        account.note_settle(settle := settlement(bet, news, now))
        yield settle


def measure(folder):
    for label, arguments in READERS.items():
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, label
        print(
            f"{label}: {time.perf_counter() - began:.2f} s, {usage.ru_maxrss / 1e3:,.0f} MB",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--markets", type=int, default=300)
    parser.add_argument("--workspace", type=Path, help="Keep the record here, or reuse it.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(given.workspace or Path(scratch))
        if not workspace.journal("live").head().seq:
            write_record(workspace, given.days, given.markets)
        measure(workspace.root)
        head = workspace.journal("live").head()
        book_mb = (workspace.journal_dir / ".checkpoints/live.book").stat().st_size / 1e6
        print(f"{head.seq:,} lines, {head.offset / 1e6:,.0f} MB; book {book_mb:,.0f} MB")


if __name__ == "__main__":
    main()
