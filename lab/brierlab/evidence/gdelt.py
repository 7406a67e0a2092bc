"""Headlines from GDELT's DOC API, which allows one request in five seconds and often refuses."""

import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from pydantic import Field

from brierlab.core.http import Http, Outage
from brierlab.core.secrets import storable_text
from brierlab.workspace import Workspace
from brierlab_strategy.records import Evidence
from brierlab_strategy.schema import Model

LOOKBACK = timedelta(days=14)
MAX_ARTICLES = 12
FAILURES_TO_OPEN = 3
OPEN_SECONDS = 300.0


class GdeltSettings(Model):
    gdelt_url: str = Field("https://api.gdeltproject.org", pattern=r"^https?://")
    gdelt_interval_seconds: float = Field(5.0, ge=0)


class Gdelt:
    """After three failures in a row, searches fail at once for five minutes."""

    name: ClassVar[str] = "gdelt"
    settings_model: ClassVar[type[Model]] = GdeltSettings

    def __init__(self, settings: GdeltSettings, workspace: Workspace) -> None:
        per_second = 1 / max(settings.gdelt_interval_seconds, 0.001)
        self._http = Http("GDELT", settings.gdelt_url, per_second=per_second, attempts=1)
        self._lock = threading.Lock()
        self._failures = 0
        self._open_until = 0.0

    def search(self, words: Sequence[str], until: datetime, now: datetime) -> list[Evidence]:
        """Articles first seen in the fortnight before ``until``. Raises `Outage`."""
        query = {
            "query": " ".join([*words, "sourcelang:english"]),
            "mode": "artlist",
            "format": "json",
            "sort": "hybridrel",
            "maxrecords": 4 * MAX_ARTICLES,
            "startdatetime": f"{(until - LOOKBACK).astimezone(UTC):%Y%m%d%H%M%S}",
            "enddatetime": f"{until.astimezone(UTC):%Y%m%d%H%M%S}",
        }
        with self._lock:
            if time.monotonic() < self._open_until:
                raise Outage("GDELT keeps failing, and is left alone for five minutes.")
            try:
                # A query error comes as text with status 200, which `get` raises as an outage.
                articles = _articles(self._http.get("/api/v2/doc/doc", query), now)
            except Outage:
                self._failures += 1
                if self._failures >= FAILURES_TO_OPEN:
                    self._open_until = time.monotonic() + OPEN_SECONDS
                raise
            self._failures = 0
        # The service is not trusted to keep to the window, and syndicated copies add nothing.
        by_title = {a.title: a for a in articles if a.published_at and a.published_at <= until}
        return list(by_title.values())[:MAX_ARTICLES]


def _articles(body: Any, now: datetime) -> list[Evidence]:
    try:
        return [
            Evidence(
                "gdelt",
                storable_text(article["title"]),
                now,
                url=storable_text(article["url"]),
                published_at=datetime.strptime(article["seendate"], "%Y%m%dT%H%M%S%z"),
            )
            for article in body.get("articles", [])
        ]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Outage("GDELT sent JSON that is not a list of articles.") from None
