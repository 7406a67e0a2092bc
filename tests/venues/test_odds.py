import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from brierlab import InputError
from brierlab.core.http import Outage
from brierlab.research.ask import Researcher
from brierlab.venues import odds
from brierlab.venues.odds_match import Game, fair_chance, yes_team
from brierlab_strategy.genome import raw
from brierlab_strategy.records import Answer, Quote, Snapshot
from support.venues import HANG_UP, Reply

HOUR = timedelta(hours=1)
NOW = datetime(2026, 9, 30, 12, tzinfo=UTC)
METS, JAYS, YES_NO = "New York Mets", "Toronto Blue Jays", ("Yes", "No")
GAME = Game("g", "baseball_mlb", NOW + 6 * HOUR, (METS, JAYS))
KEY = "not-a-real-key"


def market(question="Mets vs. Blue Jays", labels=("Mets", "Blue Jays"), now=NOW, **fields):
    fields = {"question": question, "labels": labels, "starts_at": now + 6 * HOUR} | fields
    return Snapshot("polymarket", question + labels[0], now, Quote(0.5), 0.05, "e", **fields)


def row(game, *books):
    def bookmaker(prices):
        names = (*game.teams, "Draw")
        outcomes = [{"name": name, "price": p} for name, p in zip(names, prices, strict=False)]
        return {"markets": [{"key": "h2h", "outcomes": outcomes[::-1]}]}

    return {
        "id": game.id,
        "sport_key": game.sport,
        "commence_time": game.starts_at.isoformat(),
        "home_team": game.teams[0],
        "away_team": game.teams[1],
        "bookmakers": [bookmaker(prices) for prices in books],
    }


@pytest.fixture
def board(venues, workspace, monkeypatch):
    """The games on offer. Odds of 1.6 and 2.4 are 60% and 40% once the margin is out."""
    games = [GAME]
    table = {"url": venues.url("odds"), "sports": ["baseball_mlb"], "per_second": 1e6}
    venues.configure(workspace, odds=table | {"monthly_credits": 2, "usd_per_credit": 0.0015})
    venues.route("GET", "/odds/.*", lambda request: [row(game, (1.6, 2.4)) for game in games])
    workspace.journal_dir.mkdir()
    monkeypatch.setenv("ODDS_API_KEY", KEY)
    return games


def restarted(workspace):
    odds._shared.cache_clear()
    return odds.open_bookmakers(workspace)


def paid_requests(venues):
    return sum(request.path.endswith("/odds") for request in venues.requests)


@pytest.mark.parametrize(
    ("question", "labels", "team"),
    [
        ("Mets vs. Blue Jays", ("Mets", "Blue Jays"), METS),
        ("Mets vs. Blue Jays", (JAYS, METS), JAYS),
        ("Will the Blue Jays beat the Mets?", YES_NO, JAYS),
        ("Will New York Mets win on 2026-09-30?", YES_NO, METS),
        ("New York M vs Toronto baseball game Winner?", ("Toronto", "Not Toronto"), JAYS),
        ("Will Toronto win the New York vs Toronto Pro Baseball game?", YES_NO, JAYS),
        ("Mets vs. Blue Jays", YES_NO, None),
        ("New York vs Toronto Winner?", ("Toronto", "Not Toronto"), None),
        ("Will Toronto win the New York vs Toronto Pro Basketball game?", YES_NO, None),
        ("New York Y vs Toronto baseball game Winner?", ("Toronto", "Not Toronto"), None),
        ("Will the Mets beat the Blue Jays?", ("Blue Jays", "Mets"), None),
        ("Spread: Mets (-1.5)", ("Mets", "Blue Jays"), None),
        ("Mets vs. Blue Jays: O/U 8.5", ("Over", "Under"), None),
        ("Mets vs. Blue Jays: 1H Moneyline", ("Mets", "Blue Jays"), None),
        ("Will the Mets not beat the Blue Jays?", YES_NO, None),
        ("Will the New York Mets win the World Series?", YES_NO, None),
        ("Yankees vs. Blue Jays", ("Blue Jays", "Yankees"), None),
        ("", YES_NO, None),
    ],
)
def test_only_the_games_winner_is_matched_and_by_label(question, labels, team):
    assert yes_team(market(question, labels), GAME) == team


def test_tomorrows_game_between_the_same_teams_is_another_game():
    assert yes_team(market(starts_at=NOW + 30 * HOUR), GAME) is None
    assert yes_team(market(starts_at=None, deadline=NOW + 10 * HOUR), GAME) == METS
    assert yes_team(market(starts_at=None, deadline=NOW + 34 * HOUR), GAME) is None


def test_the_margin_is_taken_out_and_unsound_books_are_ignored():
    books = (1.6, 2.4), (1.9, 1.9), (1.2, 4.8), (1.01, 1.01), (0, 2), (2, 4, 4)
    assert fair_chance(row(GAME, *books), GAME, METS) == pytest.approx(0.6)
    assert fair_chance(row(GAME), GAME, METS) is None


def test_a_draw_counts_against_yes():
    game = replace(GAME, sport="soccer_epl", teams=("Arsenal", "Chelsea"))
    assert yes_team(market("Will Chelsea FC win on 2026-09-30?", YES_NO), game) == "Chelsea"
    assert yes_team(market("Arsenal vs. Chelsea", game.teams), game) is None
    assert fair_chance(row(game, (1.9, 3.8, 3.8)), game, "Chelsea") == pytest.approx(0.25)


def test_recorded_odds_parse(shared_data):
    first = json.loads((shared_data / "venues/odds-api/odds_mlb.json").read_text())[0]
    game = Game.read(first)
    mets, pirates = (fair_chance(first, game, team) for team in (METS, "Pittsburgh Pirates"))
    # FanDuel's 2.22 and 1.76 give 0.442.
    assert mets == pytest.approx(0.442, abs=0.015) and mets + pirates == pytest.approx(1)


def test_one_credit_serves_a_ticks_markets_and_is_charged_once(board, venues, workspace):
    bookmakers = restarted(workspace)
    assert bookmakers.answer(market("Will it rain?", YES_NO), NOW) == Answer(None)
    assert paid_requests(venues) == 0
    assert bookmakers.answer(market(), NOW) == Answer(pytest.approx(0.6), 0.0015)
    assert bookmakers.answer(market(labels=(JAYS, METS)), NOW) == Answer(pytest.approx(0.4), 0.0)
    assert paid_requests(venues) == odds.credits_spent(workspace, NOW) == 1
    later = NOW + HOUR
    assert bookmakers.answer(replace(market(), decided_at=later), later).cost_usd == 0.0015


def test_two_games_that_fit_or_one_under_way_give_no_answer(board, workspace):
    started = replace(market(), decided_at=NOW + 7 * HOUR)
    assert restarted(workspace).answer(started, started.decided_at) == Answer(None)
    board.append(replace(GAME, id="twin", starts_at=GAME.starts_at + HOUR))
    assert restarted(workspace).answer(market(), NOW) == Answer(None)


def test_credits_last_across_restarts_and_return_day_by_day(board, venues, workspace):
    def ask(now):
        board[:] = [replace(GAME, starts_at=now + 6 * HOUR)]
        return restarted(workspace).answer(market(now=now), now)

    for now, allowed in ((NOW, 2), (NOW + 24 * HOUR, 1)):
        for _ in range(allowed):
            assert ask(now).probability
        with pytest.raises(InputError, match="monthly_credits"):
            ask(now)
    assert paid_requests(venues) == 3


@pytest.mark.parametrize(("reply", "spent"), [(HANG_UP, 1), (Reply(401, f"bad key {KEY}"), 0)])
def test_a_failure_is_paid_once_at_most_and_hides_the_key(board, venues, workspace, reply, spent):
    venues.route("GET", "/odds/.*/odds", lambda request: reply)
    bookmakers = restarted(workspace)
    for _ in range(3):
        with pytest.raises(Outage) as caught:
            bookmakers.answer(market(), NOW)
        assert KEY not in str(caught.value)
    assert (paid_requests(venues), odds.credits_spent(workspace, NOW)) == (1, spent)


def test_on_the_ladder_it_answers_only_live_and_with_a_key(board, venues, workspace, monkeypatch):
    now = datetime.now(UTC)
    board[:] = [replace(GAME, starts_at=now + 6 * HOUR)]
    binding = '[bindings]\nodds = "brierlab.venues.odds:forecast"\n'
    (workspace.root / "config/research.toml").write_text(binding)
    monkeypatch.chdir(workspace.root)
    genome = raw("odds")
    with Researcher(workspace, 1.0) as researcher:
        assert researcher.ask("odds", genome, [market(now=now - 48 * HOUR)]) == [None]
        monkeypatch.delenv("ODDS_API_KEY")
        assert researcher.ask("odds", genome, [market(now=now)]) == [None]
        assert not venues.requests
        monkeypatch.setenv("ODDS_API_KEY", KEY)
        (rollout,) = researcher.ask("odds", genome, [market(now=now)])
        assert rollout.answer == Answer(pytest.approx(0.6), pytest.approx(0.0015))
        assert researcher.spent_usd == pytest.approx(0.0015)
