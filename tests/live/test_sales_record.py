"""Every reader of the record agrees with cash that is worked out here, once positions close."""

import io
from datetime import timedelta
from unittest.mock import patch

import pandas as pd
import pytest

import brierlab
from brierlab.core.display import usd
from brierlab.record import posting
from brierlab.record.book import open_book
from brierlab.report import charts, standings
from brierlab.report.recall import recall
from brierlab.report.site import Site
from support.paper_loop import ladder

RESEARCH_USD = 0.01


def fee(shares, price):
    return shares * 0.05 * price * (1 - price)


def fetched(shares, bid):
    return shares * bid - fee(shares, bid)


def test_status_score_retro_ask_sql_and_pages_agree_with_cash(loop, venues, monkeypatch):
    monkeypatch.setattr(posting, "PART_ROWS", 1)
    workspace = loop.workspace
    loop.settings(daily_model_usd=1.0, repeat_hours=1000.0)
    loop.promote(ladder("paid", exit_edge=0.0))
    ends = venues.now + timedelta(days=12)
    sold, part, lost = (venues.add(price=0.39, rules="hint=0.7", deadline=ends) for _ in range(3))
    loop.tick()
    outlay = 10 + fee(25, 0.4)
    venues.move(sold, 0.73)
    venues.move(part, 0.8, [(0.8, 10)], [(0.82, 100)])
    venues.resolve(lost, 0.0)
    loop.tick()

    def check(cash, realised, today, ended):
        assert loop.status().accounts[0]["cash_usd"] == pytest.approx(1000 + cash)
        score = brierlab.live.score(workspace=workspace)
        assert score.views["genome"]["net_usd"].sum() == pytest.approx(realised)
        assert score.rows["net_usd"].sum() == pytest.approx(realised)
        retro = brierlab.live.retro(now=venues.now + timedelta(minutes=1), workspace=workspace)
        assert retro.net_usd == pytest.approx(today)
        flows = """SELECT sum(CASE kind
            WHEN 'bet' THEN -(data->>'stake_usd')::DOUBLE - (data->>'fee_usd')::DOUBLE
            WHEN 'sale' THEN (data->>'proceeds_usd')::DOUBLE - (data->>'fee_usd')::DOUBLE
            WHEN 'settle' THEN (data->>'paid_usd')::DOUBLE END) FROM journal"""
        assert brierlab.sql(flows, workspace=workspace).frame.iat[0, 0] == pytest.approx(cash)
        site = Site(workspace, served=False)
        with patch.object(charts, "equity") as equity, patch.object(standings, "pictures"):
            assert usd(realised, signed=True) in site.page("index.html")
        assert equity.call_args.args[0].iloc[-1] == pytest.approx(realised)
        listed = pd.read_csv(io.StringIO(site.page("bets.csv")))
        assert listed["net_usd"].sum() == pytest.approx(ended)
        return site.page("positions.html")

    # Two markets are still pending: one is sold, and the other in part.
    cash, cost = fetched(25, 0.72) + fetched(10, 0.8) - 3 * outlay, outlay + RESEARCH_USD
    ended = fetched(25, 0.72) - 2 * cost
    realised = ended + fetched(10, 0.8) - 0.4 * cost
    page = check(cash, realised, realised, ended)
    assert "Sold at 72¢" in page and "40% sold earlier" in page and "void" not in page
    (account,) = loop.status().accounts
    assert account["fees_usd"] == pytest.approx(3 * fee(25, 0.4) + fee(25, 0.72) + fee(10, 0.8))
    assert account["net_usd"] == pytest.approx(cash + 15 * 0.81 - 5 * RESEARCH_USD)
    assert "1 open, 1 settled, 1 closed early" in repr(loop.status())
    with recall(workspace) as known:
        overview, facts = known.overview(), known.facts(f"polymarket:{sold.id}", True)
    assert f"1 closed early, for a net of {usd(realised, True)}; 1 open" in overview[1]
    assert overview[2].startswith("Open: $6.00")
    assert f"closed early for a net of {usd(fetched(25, 0.72) - cost, True)}" in str(facts)
    assert "sold all of its Yes on paper at 72.0%, for $18.00 less a fee of $0.25" in str(facts)

    loop.tick(48)
    venues.resolve(sold, 0.0)
    venues.resolve(part, 1.0)
    loop.tick()
    cash += 15
    total, ended = cash - 5 * RESEARCH_USD, cash - 3 * RESEARCH_USD
    check(cash, total, total - realised, ended)

    loop.tick(72)
    with open_book(workspace) as book:
        assert book.query("SELECT count(*) FROM forecasts") == [(0,)]  # all are frozen
    check(cash, total, 0.0, ended)
