"""A simulated paper record with everything that can befall a market, and every figure read from it.

It is written entry by entry, so that it does not move with the decision rule.
"""

import hashlib
import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import brierlab
from brierlab.journal import paper
from brierlab.journal.promotion import Promotion
from brierlab.record.book import open_book
from brierlab.record.lineup import lineup
from brierlab.record.sharing import Sale
from brierlab.report import charts, standings
from brierlab.report.public import Public
from brierlab.report.recall import Recall
from brierlab.workflows.reflection_brief import record_brief
from brierlab_live.trade import settlement
from brierlab_strategy.genome import raw
from brierlab_strategy.records import Book, Evidence, Level, Quote, Resolution, Snapshot

START = datetime(2026, 1, 1, tzinfo=UTC)
SKIPS = ("no_edge", "min_edge", "max_open", "cash")


class LongRecord:
    """Two ticks a day. ``second`` shadows ``first`` from day 30, and they change places on 60."""

    def __init__(self, workspace):
        self.workspace, self.rng, self.now = workspace, random.Random(0), START
        self.markets, self.results, self.bets, self.runners = [], {}, {}, {}
        self._promote("first", None)

    def run(self, days):
        for _ in range(2 * days):
            self.now += timedelta(hours=12)
            if self.now == START + timedelta(days=30):
                self.runners["second"] = "challenger"
            if self.now == START + timedelta(days=60):
                self._promote("second", "first")
            self._tick()
        return self

    def _promote(self, name, replaces):
        genome = raw("news").model_dump(mode="json")
        own = Promotion(
            id=name, name=name, at=self.now, genome=genome, recipes={}, basis="forced",
            replaces=replaces,
        )  # fmt: skip
        self.workspace.journal().append("promotion", vars(own))
        self.runners = {name: "champion"} | dict.fromkeys(
            self.runners.keys() - {name}, "challenger"
        )

    def _tick(self):
        rng, records = self.rng, []
        for market in self.markets:
            known = market.market_id in self.results
            # One market in fifty never resolves.
            if not market.market_id.endswith(("07", "57")) and rng.random() < (0.15, 0.002)[known]:
                records += self._resolve(market)
        due = [m for m in self.markets[-20:] if m.market_id not in self.results]
        marks = {f"{m.venue}:{m.market_id}": round(rng.uniform(0.1, 0.9), 2) for m in due}
        due = [market for market in due if rng.random() < 0.4] + [self._new() for _ in range(3)]
        old = rng.choice(self.markets)
        news = self.results.get(old.market_id)
        if news and self.now - news.resolved_at > timedelta(days=32) and rng.random() < 0.2:
            del self.results[old.market_id], self.bets[old.market_id][:]  # it is listed again
            due.append(old)
        for market in due:
            records += self._forecast(market)
        tick = paper.Tick(mode="full", started_at=self.now, seconds=1.0, champion="first")
        lines = [("marks", {"prices": marks}), *map(paper.line, [*records, tick])]
        self.workspace.journal("live").extend(lines, self.now)

    def _new(self):
        rng, name = self.rng, f"m{len(self.markets):04}"
        # A sibling may come long after the rest of its event has settled.
        among = self.markets[-(999 if rng.random() < 0.04 else 4) :]
        event = rng.choice(among).event_id if among and rng.random() < 0.3 else f"e-{name}"
        market = Snapshot(
            rng.choice(["kalshi", "polymarket"]), name, self.now, Quote(0.5), 0.0, event,
            rng.choice(["politics", "sports", "other"]), f"Will {name} happen, é?",
            rng.choice(["", "The usual rules.", f"Rules of {name}."]),
            deadline=self.now + timedelta(days=2),
        )  # fmt: skip
        self.markets.append(market)
        self.bets[name] = []
        return market

    def _resolve(self, market):
        rng, name = self.rng, market.market_id
        where = {"venue": market.venue, "market_id": name}
        if was := self.results.pop(name, None):
            bets = tuple(bet.id for bet in self.bets[name])
            yield paper.Correction(**where, was_status=was.status, was_payout=was.payout, bets=bets)
            if rng.random() < 0.3:
                return
        payout = rng.choices([0.0, 1.0, 0.5, None], [8, 8, 1, 1])[0]
        at = self.now - timedelta(hours=rng.choice([1, 5, 11, 20]))
        news = self.results[name] = Resolution("void" if payout is None else "resolved", payout, at)
        at = at if rng.random() < 0.9 else None
        yield paper.Resolved(**where, status=news.status, payout=payout, resolved_at=at)
        yield from (settlement(bet, news, self.now) for bet in self.bets[name])

    def _forecast(self, market):
        rng, price = self.rng, round(self.rng.uniform(0.1, 0.9), 2)
        quote = Quote(price, round(price - 0.01, 2), round(price + 0.01, 2))
        book = Book((Level(quote.bid, 50.0),), (Level(quote.ask, 50.0),))
        seen = replace(
            market, decided_at=self.now, quote=quote, book=book if rng.random() < 0.95 else None,
            evidence=(Evidence("web", "A page", self.now),) * (rng.random() < 0.3),
        )  # fmt: skip
        joined = {rng.choice(self.markets).event_id} - {market.event_id}
        said = paper.RecordedRollout(
            forecaster="news", probability=rng.random(), cost_usd=0.01, recorded_at=self.now,
            memo=rng.choice(["", "Because."]), recipe=rng.choice([{}, {}, {"model": "other"}]),
        )  # fmt: skip
        yield paper.RecordedSnapshot(
            snapshot=seen, rollouts=(said,), joined_events=tuple(joined) * (rng.random() < 0.008)
        )
        for genome, role in self.runners.items():
            # Outcomes are tosses of a coin, so it is wise in politics and foolish in sports.
            leaning = {"politics": rng.uniform(0.45, 0.55), "sports": rng.choice([0.03, 0.96])}
            leaning["other"] = rng.random()
            view = {
                **{name: getattr(seen, name) for name in ("venue", "market_id", "decided_at")},
                **{name: getattr(seen, name) for name in ("category", "event_id", "question")},
                "genome": genome, "role": role, "price": price, "research_usd": 0.01,
                "probability": rng.choice([price, *[leaning[seen.category]] * 2]),
            }  # fmt: skip
            abstention = paper.Abstention(reasons={"news": f"Unsure of {seen.market_id}."})
            if rng.random() < 0.5:
                abstention = replace(abstention, probability=0.7, if_yes_usd=1.5, if_no_usd=-2.0)
            skipped = rng.choice(SKIPS) if rng.random() < 0.85 else None
            yield paper.PaperForecast(
                **view, bought=("news",) * (rng.random() < 0.9), skipped=skipped,
                abstention=abstention if rng.random() < 0.1 else None,
            )  # fmt: skip
            if not skipped:
                bet = paper.PaperBet(
                    **view, id=f"{genome} {seen.market_id} {self.now}", side="yes", label="Yes",
                    ask=quote.ask, edge=0.1, stake_usd=5.0, shares=5 / quote.ask, fee_usd=0.05,
                    fee_rate=0.02, overhead_usd=0.0, max_event_usd=20.0, bound="kelly",
                )  # fmt: skip
                self.bets[seen.market_id].append(bet)
                yield bet


def figures(workspace, now, settled_since_start):
    """Sums are given in full, since their last digits depend on order. The rest are digests."""
    score = brierlab.live.score(workspace=workspace)
    sums = {name: view.to_dict("split", index=False) for name, view in score.views.items()}
    exact = {"rows": _unsold(score.rows).sort_index(axis=1).to_csv(), "reasons": score.reasons}
    for days in (0, 45):
        for weekly in (False, True):
            retro = brierlab.live.retro(weekly, now=now - timedelta(days), workspace=workspace)
            sums[f"retro {days} {weekly}"] = retro.sentences()
    with open_book(workspace) as book:
        running = lineup(workspace)
        own = standings.Standings(book, running.champion)
        sums["totals"] = [own.totals(genome) for genome in ("first", "second", "unknown")]
        sums |= _drawn(own)
        prices = {"prices_usd": {"politics": 1.0}, "pay_to": "0x" + "1" * 40}
        for sale in (Sale(), Sale(enabled=True, facilitator_url="http://127.0.0.1:1", **prices)):
            public = Public(workspace, book, sale)
            settles, count = public.settled_bets()
            lists = {
                "settled": [count, *(bet.id for bet in settles)],
                "csv": _unsold(public.bets_table()).to_csv(),
                "losses": [bet.id for bet in public.losses()],
                "blocked": [(row.key, row.decided_at) for row in public.blocked()],
                "catalogue": public.catalogue(),
                "memos": _memos(public.memos()),
                "mistakes": _memos(public.mistakes(own.worst_lines)),
            }
            exact |= {f"{name} {sale.enabled}": rows for name, rows in lists.items()}
        known, keys = Recall(workspace, book), [key for key, _, _ in book.questions()]
        exact["ask"] = [known.overview(), *(known.facts(key, True) for key in keys[::9])]
        exact["in play"] = book.keys_in_play()
        exact["settles on"] = [[bet.id for bet in book.settles_on(key)] for key in keys]
        exact["brief"] = record_brief(book, running)
        trial = settled_since_start(book, "second")
        exact["trial"] = [(event, paid, seen.snapshot.market_id) for event, paid, seen in trial]
    digests = {
        name: hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]
        for name, value in exact.items()
    }
    return json.loads(json.dumps(sums | digests), parse_float=lambda text: round(float(text), 9))


def _unsold(rows):
    """This record has no sales, and its digests were taken before there were columns for them."""
    sales = ["sold", "proceeds_usd", "sale_fee_usd"]
    assert not rows[sales].any(axis=None)
    return rows.drop(columns=sales)


def _memos(memos):
    return [(memo.forecast.key, memo.forecast.decided_at, memo.sources) for memo in memos]


def _drawn(own):
    """What the pages' charts are drawn from."""
    with (
        patch.object(charts, "equity") as equity,
        patch.object(charts, "reliability") as reliability,
        patch.object(charts, "categories") as categories,
        patch.object(standings, "pictures"),
    ):
        assert own.equity and own.calibration
    total, curves, table = (draw.call_args.args[0] for draw in (equity, reliability, categories))
    shown = ["category", "snapshots", "brier_delta", "brier_delta_low", "brier_delta_high"]
    return {
        "equity": [len(total), total.sum(), [(str(at), net) for at, net in total[::20].items()]],
        "curves": [
            c[["forecast", "outcome", "snapshots"]].values.tolist() for c in curves.values()
        ],
        "categories": table[shown].values.tolist(),
    }


def refreshed(record, days):
    """The hash and the counts of a pack that is made after that many more days."""
    pack = brierlab.refresh_pack(workspace=record.run(days).workspace)
    return [pack.hash, pack.size, pack.manifest["not_imported"], list(pack.forecasters)]
