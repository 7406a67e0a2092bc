"""Freezing the record's past changes no figure, and a wrong clock loses no market.

long_record.json is what a simpler design gave for the same record: a plain row for every forecast,
added up afresh by each reader, and packs that were built whole in memory.
"""

import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import brierlab
from brierlab.journal.paper import RecordedSnapshot, Tick
from brierlab.packs import columns, gather, shelf, store
from brierlab.record import parts, posting, table
from brierlab.record.book import open_book
from brierlab.record.sharing import Sale
from brierlab.report import charts
from brierlab.report.public import Public
from brierlab.report.site import Site
from brierlab_strategy.records import Quote, Snapshot
from support.long_record import LongRecord, figures, refreshed
from support.pages import WALLET, Paper

TRUTH = json.loads(Path(__file__).with_name("long_record.json").read_text())
YEAR = timedelta(days=365)


def count(workspace, name):
    with open_book(workspace) as book:
        return book.query(f"SELECT count(*) FROM {name}")[0][0]


@pytest.mark.slow
def test_every_figure_and_pack_is_what_plain_rows_gave(workspace, monkeypatch):
    monkeypatch.setattr(posting, "PART_ROWS", 700)
    monkeypatch.setattr(table, "ROWS_AT_ONCE", 1500)
    for module in (gather, shelf, store):
        monkeypatch.setattr(module, "ROWS_AT_ONCE", 300)
    monkeypatch.setattr(columns, "_MOST_BATCHES", 3)
    thawed, thaw = [], parts.thaw
    monkeypatch.setattr(parts, "thaw", lambda *given: thawed.append(thaw(*given)))
    record = LongRecord(workspace)

    assert [refreshed(record, days) for days in (50, 40, 40)] == TRUTH["packs"]
    found = figures(workspace, record.now, table.settled_since_start)

    for name, truth in TRUTH["figures"].items():
        assert json.dumps(found[name]) == json.dumps(truth), name
    assert count(workspace, "parts") >= 3 and len(thawed) >= 10
    brierlab.load_pack("live-3", workspace=workspace).verify()


def test_a_score_reads_no_frozen_row(workspace, monkeypatch):
    monkeypatch.setattr(posting, "PART_ROWS", 2)
    paper = Paper(workspace)
    for market in "abcd":
        paper.forecast(market, 0.9)
        paper.resolve(market, 1.0)
    paper.now += timedelta(days=31)
    paper.forecast("e", 0.9)
    assert (count(workspace, "parts"), count(workspace, "forecasts")) == (2, 1)
    monkeypatch.setattr(table, "read_part", None)
    row = brierlab.live.score(workspace=workspace).views["genome"].iloc[0]
    assert row[["forecasts", "scored", "net_usd"]].tolist() == [5, 4, 4 * 9.75]


def tick(paper, missed=0):
    paper.write(Tick(mode="full", started_at=paper.now, seconds=1.0, champion="c", missed=missed))


@pytest.mark.parametrize("wrong_by", [YEAR, -YEAR])
@pytest.mark.parametrize("wrong_days", [1, 3])
def test_a_wrong_clock_leaves_in_play_just_what_was(workspace, monkeypatch, wrong_by, wrong_days):
    monkeypatch.setattr(posting, "PART_ROWS", 1)
    paper = Paper(workspace)
    paper.forecast("long settled", 0.5)
    paper.resolve("long settled", 1.0)
    paper.now += timedelta(days=20)
    for market in ("unbet", "disputed"):
        paper.forecast(market, 0.51)
    paper.resolve("disputed", 0.0)
    now = paper.now

    for day in range(wrong_days):
        paper.now = now + wrong_by + timedelta(days=day)
        tick(paper, missed=8760 * (wrong_by == YEAR and not day))
    paper.now = now
    tick(paper)

    with open_book(workspace) as book:
        assert book.keys_in_play() == ["polymarket:unbet", "polymarket:disputed"]
        assert [view.key for view in book.latest_views()] == book.keys_in_play()[::-1]
        assert book.state.missed_ticks == 0
    paper.resolve("unbet", 1.0)
    assert brierlab.live.score(workspace=workspace).views["genome"]["scored"].tolist() == [3]


def test_a_market_that_was_never_answered_is_shown_as_such(workspace):
    paper = Paper(workspace)
    paper.forecast("answered", 0.9, memo="Because.", category="politics")
    for market in ("answered", "silent"):
        seen = Snapshot("polymarket", market, paper.now, Quote(0.4), 0.0, market, question="Why?")
        paper.write(RecordedSnapshot(snapshot=seen, unanswered=True))
    paper.say("silent", "round", "A first thought.")
    paper.bets["silent"] = []

    said = brierlab.live.ask("Why?", "silent", workspace=workspace).text
    assert "priced at 40.0%, but no forecast was made" in said
    assert "1 market forecast" in brierlab.live.ask("How are we doing?", workspace=workspace).text
    sale = Sale(
        enabled=True, facilitator_url="http://127.0.0.1:1", pay_to=WALLET, prices_usd={"*": 1.0}
    )
    with open_book(workspace) as book:
        public = Public(workspace, book, sale)
        assert public.debates() == []  # its category is unknown, so it may yet go on sale
        assert [offer["has_memo"] for offer in public.catalogue()] == [True]

    paper.resolve("silent", 1.0)
    site = Site(workspace, served=True)
    assert all(site.page(name) for name in site.names())
    assert brierlab.live.score(workspace=workspace).to_dict()["forecasts"] == 1
    assert brierlab.live.retro(True, now=paper.now, workspace=workspace).settled == 0


def test_a_long_equity_curve_keeps_its_extremes():
    steps = np.random.default_rng(0).normal(size=50_000)
    total = pd.Series(steps.cumsum(), pd.date_range("2026", periods=len(steps), freq="10min"))
    top, under = charts.equity(total, "").axes
    drawn = top.lines[-1].get_ydata()
    assert len(drawn) < 10_000
    assert (drawn.min(), drawn.max(), drawn[-1]) == (total.min(), total.max(), total.iloc[-1])
    deepest = (total.clip(lower=0).cummax() - total).max()
    assert under.collections[0].get_paths()[0].vertices[:, 1].min() == -deepest
