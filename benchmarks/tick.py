"""A 300-market tick and `live status`, on an empty journal and after a year. Simulated markets.

    python benchmarks/tick.py

The venue answers in this process, and its own time is subtracted; HTTP parsing is counted.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import httpx2

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from brierlab.core.checkpoint import decode
from brierlab.journal.paper import PaperBet, PaperForecast, RecordedSnapshot, Resolved, Tick, line
from brierlab.workspace import Workspace
from brierlab_live.trade import settlement
from brierlab_strategy.records import Resolution
from support.paper_loop import PaperLoop, ladder
from support.venues import FakeVenues, Reply, Request

MARKETS, BETS_A_DAY, DAYS_OPEN = 300, 4, 14


def timed_tick(loop):
    """Seconds for a tick over 300 markets not seen before."""
    venues, serving = loop.venues, []
    venues.markets = {
        f"gone{n}": replace(m, venue="") for n, m in enumerate(venues.markets.values())
    }
    for number in range(MARKETS):
        venues.add(rules=f"hint={0.3 + number / 1000:.3f}")

    def serve(request):
        began, query = time.thread_time(), request.url.params
        query = {name: query.get_list(name) for name in query}
        reply = venues._answer(
            Request(request.method, request.url.path, query, {}, request.content)
        )
        status, body, _ = reply if isinstance(reply, Reply) else Reply(200, reply)
        content = json.dumps(body)
        serving.append(time.thread_time() - began)
        return httpx2.Response(status, content=content)

    client = httpx2.Client(transport=httpx2.MockTransport(serve))
    with patch("brierlab.core.http._client", lambda: client):
        began = time.perf_counter()
        assert loop.tick().tick.forecasts == MARKETS
        return time.perf_counter() - began - sum(serving)


def write_history(loop, days):
    """Hourly ticks that took 300 new markets a day, each of which resolved two weeks later."""
    kinds = {"snapshot": RecordedSnapshot, "forecast": PaperForecast, "bet": PaperBet, "tick": Tick}
    seen, locked, bet, tick = (decode(kind, loop.entries(name)[0]) for name, kind in kinds.items())
    journal, bets = loop.workspace.journal("live"), {}
    for day in range(days):
        now, records = loop.venues.now + timedelta(days=day), []
        ids = [str(10**6 + day * MARKETS + number) for number in range(MARKETS)]
        for number, id_ in enumerate(ids):
            own = {"market_id": id_, "event_id": id_, "decided_at": now}
            snapshot = replace(seen.snapshot, **own, deadline=now + timedelta(days=DAYS_OPEN))
            records += [replace(seen, snapshot=snapshot), replace(locked, **own)]
            if number < BETS_A_DAY:
                records.append(bets.setdefault(id_, replace(bet, **own, id=id_)))
            if day >= DAYS_OPEN:
                old, outcome = (
                    str(int(id_) - DAYS_OPEN * MARKETS),
                    Resolution("resolved", day % 2, now),
                )
                fields = {"status": "resolved", "payout": outcome.payout, "resolved_at": now}
                records.append(Resolved(venue=bet.venue, market_id=old, **fields))
                records += [settlement(bets.pop(old), outcome, now)] if old in bets else []
        records += [replace(tick, started_at=now + timedelta(hours=hour)) for hour in range(24)]
        marks = ("marks", {"prices": {f"{bet.venue}:{id_}": 0.4 for id_ in ids[:100]}})
        journal.extend([*map(line, records), *[marks] * 24], now)
    loop.venues.now += timedelta(days=days)


def seconds(*arguments, cwd):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=cwd, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return min(times)


def report(label, loop):
    timed_tick(loop)  # pays for imports, or for the checkpoints that hourly ticks would have kept
    tick = min(timed_tick(loop) for _ in range(3))
    status = seconds("-m", "brierlab", "live", "status", cwd=loop.workspace.root)
    size = loop.workspace.journal("live").path.stat().st_size / 1e6
    print(f"{label} ({size:,.0f} MB): tick {tick:.2f} s, live status {status:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    days = parser.parse_args().days
    with tempfile.TemporaryDirectory() as folder, FakeVenues() as venues:
        loop = PaperLoop(Workspace(Path(folder)), venues)
        loop.promote(ladder("hint"))
        report("New journal", loop)
        write_history(loop, days)
        report(f"After {days} days", loop)
        print(f"python -c 'import numpy': {seconds('-c', 'import numpy', cwd=folder):.2f} s")


if __name__ == "__main__":
    main()
