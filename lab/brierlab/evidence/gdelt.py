"""Headlines from GDELT's DOC API, which allows one request in five seconds and often refuses."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from pydantic import Field

from brierlab.core.http import Http, Outage
from brierlab.evidence.source import Query, Uncertain
from brierlab.evidence.words import LONG_FORMS, Subject
from brierlab.workspace import Workspace
from brierlab_strategy.records import Evidence
from brierlab_strategy.schema import Model

LOOKBACK = timedelta(days=14)
MAX_ARTICLES = 12
# It is documented both as reaching back to 2017 and as holding three months.
SURE_COVERAGE = timedelta(days=90)
MAX_TERMS, SHORTEST_WORD = 5, 3


class GdeltSettings(Model):
    gdelt_url: str = Field("https://api.gdeltproject.org", pattern=r"^https?://")
    gdelt_interval_seconds: float = Field(5.0, ge=0, le=3_600)


class Gdelt:
    name: ClassVar[str] = "gdelt"
    settings_model: ClassVar[type[Model]] = GdeltSettings
    sealed = False

    def __init__(self, settings: GdeltSettings, workspace: Workspace) -> None:
        per_second = 1 / max(settings.gdelt_interval_seconds, 0.001)
        self._http = Http("GDELT", settings.gdelt_url, per_second=per_second, attempts=1)
        self.first_wait_seconds = settings.gdelt_interval_seconds

    def search(self, query: Query, until: datetime, now: datetime) -> list[Evidence]:
        """Articles first seen in the fortnight before ``until``. Raises `Outage`."""
        if not (words := _search_terms(query.subject)):
            return []
        params = {
            "query": " ".join([*words, "sourcelang:english"]),
            "mode": "artlist",
            "format": "json",
            "sort": "hybridrel",
            "maxrecords": 4 * MAX_ARTICLES,
            "startdatetime": f"{(until - LOOKBACK).astimezone(UTC):%Y%m%d%H%M%S}",
            "enddatetime": f"{until.astimezone(UTC):%Y%m%d%H%M%S}",
        }
        reply = self._http.request("GET", "/api/v2/doc/doc", params=params)
        # Its errors can come as text with status 200.
        if reply.text.lstrip().startswith("Please limit requests"):
            raise Outage("GDELT asks for fewer requests.", 429)
        articles = _articles(self._http.json(reply), now)
        # The service is not trusted to keep to the window, and syndicated copies add nothing.
        by_title = {a.title: a for a in articles if a.published_at and a.published_at <= until}
        if not by_title and (articles or now - until > SURE_COVERAGE):
            raise Uncertain("GDELT gave nothing from before the decision, which may be too old.")
        return list(by_title.values())[:MAX_ARTICLES]


def _search_terms(subject: Subject) -> list[str]:
    """An article must have them all. GDELT refuses a short word, unless it is in a phrase."""
    numbers = [number for number in subject.numbers if len(number) >= SHORTEST_WORD]
    others = [word for word in subject.others if len(word) >= SHORTEST_WORD]
    found = []
    for part in (*subject.names, *numbers, *others):
        words = " ".join(re.findall(r"[^\W_]+", part))
        if len(words) < SHORTEST_WORD:
            long_form = LONG_FORMS.get(part, "").lower()
            found.append(f'("the {words}" OR "{long_form}")' if long_form else f'"the {words}"')
        else:
            found.append(f'"{words.lower()}"' if " " in words else words.lower())
    return list(dict.fromkeys(found))[:MAX_TERMS]


def _articles(body: Any, now: datetime) -> list[Evidence]:
    try:
        return [
            Evidence(
                "gdelt",
                str(article["title"]),
                now,
                url=str(article["url"]),
                published_at=datetime.strptime(article["seendate"], "%Y%m%dT%H%M%S%z"),
            )
            for article in body.get("articles", [])
        ]
    except AttributeError, KeyError, TypeError, ValueError:
        raise Uncertain("GDELT sent JSON that is not a list of articles.") from None
