"""Bookmakers' odds from The Odds API, as a function forecaster for live ticks."""

import calendar
import functools
import math
import os
from datetime import UTC, datetime, timedelta
from typing import Any

from filelock import FileLock

from brierlab.core.http import Outage, Refused
from brierlab.venues import wire
from brierlab.venues.odds_match import Game, fair_chance, yes_team
from brierlab.venues.registry import venue_settings
from brierlab.venues.settings import OddsService, VenueSettings
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError
from brierlab_strategy.records import LIVE_WINDOW, Answer, Snapshot

KEY_VARIABLE = "ODDS_API_KEY"
NAME = "The Odds API"


def forecast(snapshot: Snapshot, *, workspace: WorkspaceLike = None) -> Answer:
    # This function's source keys the cached rollouts: editing it orphans them.
    return open_bookmakers(workspace).answer(snapshot, datetime.now(UTC))


class Bookmakers:
    """Fixtures are free, so credits go only on a sport in which some market has found its game."""

    def __init__(
        self, home: Workspace, settings: VenueSettings, odds: OddsService, key: str
    ) -> None:
        self._home, self._odds, self._key = home, odds, key
        self._http = settings.http(NAME, odds.url, odds.per_second, secret=key)
        self._replies: dict[str, tuple[datetime, list[Any] | Outage]] = {}
        self._credits_used = 0

    def answer(self, snapshot: Snapshot, now: datetime) -> Answer:
        """No probability unless exactly one game fits. Raises if it could not look."""
        if now - snapshot.decided_at > LIVE_WINDOW:
            raise InputError("today's odds say nothing of a past decision, so this runs only live")
        matches = [
            (game, team)
            for sport in dict.fromkeys(self._odds.sports)
            for game in wire.readable(self._rows(sport, "events", now), Game.read)[0]
            if (team := yes_team(snapshot, game))
        ]
        if len(matches) != 1 or matches[0][0].starts_at <= now:
            return Answer(None)
        (game, team), before = matches[0], self._credits_used
        chances, _ = wire.readable(
            self._rows(game.sport, "odds", now),
            lambda row: fair_chance(row, game, team) if row["id"] == game.id else None,
        )
        cost_usd = (self._credits_used - before) * self._odds.usd_per_credit
        return Answer(chances[0] if chances else None, cost_usd)

    def _rows(self, sport: str, route: str, now: datetime) -> list[Any]:
        """A failure is kept as long as a reply, or each market in a tick would pay to repeat it."""
        path, kept_for = f"/sports/{sport}/{route}", timedelta(minutes=self._odds.max_age_minutes)
        if path not in self._replies or now - self._replies[path][0] > kept_for:
            try:
                reply = self._buy(path, now) if route == "odds" else self._fixtures(path)
                self._replies[path] = now, wire.rows_of(reply, None, NAME)
            except Outage as error:
                self._replies[path] = now, error
        rows = self._replies[path][1]
        if isinstance(rows, Outage):
            raise rows.with_traceback(None)
        return rows

    def _fixtures(self, path: str) -> Any:
        return self._http.get(path, {"apiKey": self._key})

    def _buy(self, path: str, now: datetime) -> Any:
        """Credits are journalled first, so a kill or a lost reply leaves them spent."""
        price, journal = len(self._odds.regions), self._home.journal("odds")

        def record(credits: int) -> None:
            if credits:
                journal.append("credits", {"month": f"{now:%Y-%m}", "credits": credits}, now)
                self._credits_used += credits

        with FileLock(self._home.journal_dir / ".odds-credits.lock"):
            spent, allowed = credits_spent(self._home, now), self._allowance(now)
            if spent + price > allowed:
                raise InputError(
                    f"{spent} of this month's {self._odds.monthly_credits} odds credits are "
                    "spent, which is their share up to today; see monthly_credits in "
                    "config/venues.toml"
                )
            record(price)
        query = {"apiKey": self._key, "regions": ",".join(self._odds.regions), "markets": "h2h"}
        try:
            reply = self._http.request("GET", path, params=query, retry=False)
        except Refused:
            record(-price)
            raise
        charged = reply.headers.get("x-requests-last", "")
        record(int(charged) - price if charged.isdecimal() else 0)
        return self._http.json(reply)

    def _allowance(self, now: datetime) -> int:
        """Credits are released day by day, or hourly ticks would use them up in the first week."""
        days = calendar.monthrange(now.year, now.month)[1]
        return math.ceil(self._odds.monthly_credits * now.day / days)


def credits_spent(workspace: Workspace, now: datetime) -> int:
    """In the calendar month of ``now``."""
    entries = workspace.journal("odds").read(["credits"])
    return sum(each.data["credits"] for each in entries if each.data["month"] == f"{now:%Y-%m}")


def open_bookmakers(workspace: WorkspaceLike = None) -> Bookmakers:
    home, key = open_workspace(workspace), os.environ.get(KEY_VARIABLE, "").strip()
    if not key:
        raise InputError(f"bookmakers' odds are off; set {KEY_VARIABLE} to turn them on")
    if not home.journal_dir.is_dir():
        raise InputError(f"{home.root} has no journal to count credits in; run from the workspace")
    settings = venue_settings(home)
    if settings.odds is None:
        raise InputError("config/venues.toml has no [odds] table; add one with url and sports")
    return _shared(home, settings, settings.odds, key)


# One for all the markets of a tick, so that they share its replies.
_shared = functools.lru_cache(maxsize=1)(Bookmakers)
