"""The paper book: every reader agrees with a plain tally, however the book was built."""

import random
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import apsw
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import brierlab
from brierlab.core.log import Journal
from brierlab.record import book_file, table
from brierlab.record.book import open_book
from brierlab.record.posting import Poster
from brierlab.report.site import Site
from support.pages import Paper


@pytest.fixture
def paper(workspace):
    return Paper(workspace)


@pytest.fixture
def truth(paper):
    """Sixty markets in twenty events, a third of them corrected. Each one's final payout."""
    rng, rows = random.Random(0), []
    for number in range(60):
        market, event, probability = f"m{number}", f"e{number % 20}", rng.choice([0.1, 0.3, 0.8])
        paper.forecast(market, probability, event_id=event, category=rng.choice(["a", "b"]))
        payouts = rng.choices([0.0, 1.0, 0.5, None], [4, 4, 1, 1], k=rng.choice([1, 1, 2]))
        for again, payout in enumerate(payouts):
            if again:
                paper.correct(market)
            paper.resolve(market, payout)
        if pending := rng.random() < 0.1:
            paper.correct(market)
        rows.append((market, event, probability, payout, pending))
    return pd.DataFrame(rows, columns=["market", "event", "probability", "payout", "pending"])


def book_path(workspace):
    return workspace.journal_dir / ".checkpoints" / "live.book"


def figures(workspace):
    status = brierlab.live.status(workspace=workspace).accounts
    return status, repr(brierlab.live.score(workspace=workspace))


@pytest.mark.parametrize("rows_at_once", [4, 1000])
def test_score_status_and_pages_agree_with_a_plain_tally(
    workspace, truth, monkeypatch, rows_at_once
):
    monkeypatch.setattr(table, "ROWS_AT_ONCE", rows_at_once)
    monkeypatch.setattr(book_file, "LINES_AT_ONCE", 7)
    done = truth[~truth["pending"]]
    won = done["payout"].where(done["probability"] > 0.5, 1 - done["payout"])
    net = (20 * won - 10).sum() - 0.25 * len(done)  # a void market's NaN adds nothing
    scored = done[done["payout"].isin([0, 1])]
    delta = (scored["probability"] - scored["payout"]) ** 2 - 0.25
    residuals = (delta - delta.mean()).groupby(scored["event"]).sum()
    error = np.sqrt((residuals**2).sum() * len(residuals) / (len(residuals) - 1)) / len(delta)
    low, high = stats.t.interval(0.95, len(residuals) - 1, delta.mean(), error)

    score = brierlab.live.score(workspace=workspace)
    row = score.views["genome"].iloc[0]
    (account,) = brierlab.live.status(workspace=workspace).accounts
    page = Site(workspace, served=True).page("index.html")

    assert row[["scored", "net_usd", "brier_delta", "se"]].tolist() == pytest.approx(
        [len(scored), net, delta.mean(), error]
    )
    assert f"{low:+.4f} to {high:+.4f}" in repr(score) and f"{low:+.4f} to {high:+.4f}" in page
    assert (account["open"], account["settled"]) == (truth["pending"].sum(), len(done))
    assert account["net_usd"] == pytest.approx(net - 0.25 * truth["pending"].sum())
    assert score.rows["market_id"].tolist() == truth["market"].tolist()


def test_it_is_read_in_small_frames_that_split_no_event(workspace, truth, monkeypatch):
    monkeypatch.setattr(table, "ROWS_AT_ONCE", 4)
    with open_book(workspace) as book:
        frames = list(table.forecast_rows(book))
    assert max(map(len, frames)) == 6 and sum(map(len, frames)) == 60
    assert sum(rows["event"].nunique() for rows in frames) == 20


def test_only_new_lines_are_read(workspace, paper, truth, monkeypatch):
    figures(workspace)
    posted, post = [], Poster.post
    monkeypatch.setattr(Poster, "post", lambda self, e: posted.append(e.kind) or post(self, e))
    paper.forecast("new", 0.9)
    figures(workspace)
    assert posted == ["snapshot", "forecast", "bet", "tick"]

    read = Journal.read
    monkeypatch.setattr(
        Journal,
        "read",
        lambda self, *a, **k: (
            read(self, *a, **k)
            if k or self.path.stem != "live"
            else pytest.fail("the whole journal was read")
        ),
    )
    brierlab.live.retro(True, now=paper.now, workspace=workspace)
    brierlab.live.ask("What about m17?", workspace=workspace)
    brierlab.publish(workspace.root / "site", workspace=workspace)


def test_a_market_listed_again_long_after_it_resolved_keeps_its_old_bet(workspace, paper):
    paper.forecast("a", 0.9)
    paper.resolve("a", 1.0)
    paper.now += timedelta(days=40)
    paper.forecast("other", 0.5)
    paper.forecast("a", 0.9)
    with open_book(workspace) as book:
        assert book.market("polymarket:a").resolution.status == "pending"
        assert book.settles_on("polymarket:a") == []
    paper.resolve("a", 1.0)
    assert brierlab.live.score(workspace=workspace).rows["net_usd"].sum() == 2 * 9.75


@pytest.mark.parametrize("where", [0.0, 0.3, 0.6, 0.9])
def test_a_damaged_book_is_built_again(workspace, truth, where):
    before = figures(workspace)
    content = bytearray(book_path(workspace).read_bytes())
    start = int(len(content) * where) // 4096 * 4096
    content[start : start + 8192] = b"\xff" * 8192
    book_path(workspace).write_bytes(content)
    assert figures(workspace) == before


@pytest.mark.slow
def test_no_flipped_bit_in_the_book_changes_a_figure(workspace, truth):
    before, intact = figures(workspace), book_path(workspace).read_bytes()
    used = [at for at, byte in enumerate(intact) if byte]
    rng = random.Random(0)
    for at in [*range(16, 24), *rng.sample(used, 30)]:  # the header's layout, then anywhere
        content = bytearray(intact)
        content[at] ^= 1 << rng.randrange(8)
        book_path(workspace).write_bytes(content)
        assert figures(workspace) == before, at


def test_a_journal_restored_from_a_backup_takes_the_book_back(workspace, paper):
    paper.forecast("a", 0.9)
    before = figures(workspace)
    backup = {path: path.read_bytes() for path in workspace.journal_dir.glob("live.*")}
    paper.resolve("a", 0.0)
    assert figures(workspace) != before
    for path, content in backup.items():
        path.write_bytes(content)
    assert figures(workspace) == before


def test_a_book_that_cannot_be_written_costs_only_speed(workspace, paper, truth, monkeypatch):
    figures(workspace)
    paper.forecast("new", 0.9)
    monkeypatch.setattr(book_file, "WAIT_SECONDS", 0.01)
    with closing(apsw.Connection(str(book_path(workspace)))) as stuck:
        stuck.execute("BEGIN IMMEDIATE")
        blocked = figures(workspace)
    assert blocked == figures(workspace)

    book_path(workspace).unlink()
    book_path(workspace).mkdir()
    assert blocked == figures(workspace)


def test_an_open_book_holds_still_and_delays_no_writer(workspace, paper, monkeypatch):
    monkeypatch.setattr(book_file, "WAIT_SECONDS", 0.0)
    paper.forecast("a", 0.9)
    with open_book(workspace) as reader:
        paper.resolve("a", 1.0)
        with open_book(workspace) as writer:
            assert len(list(writer.settles())) == 1
        assert list(reader.settles()) == []
    monkeypatch.setattr(Poster, "post", None)  # the writer's work is in the shared file
    assert figures(workspace)[0][0]["settled"] == 1


def test_processes_that_build_it_at_once_post_each_line_once(workspace, truth):
    code = (
        "import brierlab; from brierlab.record import book_file; book_file.LINES_AT_ONCE = 3;"
        "print(brierlab.live.status().accounts)"
    )
    runs = [
        subprocess.Popen([sys.executable, "-c", code], cwd=workspace.root, stdout=subprocess.PIPE)
        for _ in range(4)
    ]
    said = {run.communicate()[0].decode().strip() for run in runs}
    assert said == {str(figures(workspace)[0])}
    assert len(brierlab.live.score(workspace=workspace).rows) == 60
