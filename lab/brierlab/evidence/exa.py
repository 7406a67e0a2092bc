"""Exa's snapshot search: pages as stored by the decision, but ranked with what is known today."""

import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from pydantic import Field

from brierlab.core.clock import in_utc
from brierlab.core.http import Http, Refused
from brierlab.evidence.source import Query, Uncertain
from brierlab.workspace import Workspace
from brierlab_strategy.records import Evidence
from brierlab_strategy.schema import Model

KEY = "EXA_API_KEY"
MAX_RESULTS, TEXT_CHARS = 5, 1_200
WINDOW = timedelta(days=150)


class ExaSettings(Model):
    exa_url: str = Field("https://api.exa.ai", pattern=r"^https?://")
    exa_max_usd: float = Field(0.02, gt=0)


class Exa:
    name: ClassVar[str] = "exa"
    settings_model: ClassVar[type[Model]] = ExaSettings
    sealed = False
    empty_is_final = True  # or it raises
    at_once = 8
    first_wait_seconds = 1.0

    def __init__(self, settings: ExaSettings, workspace: Workspace) -> None:
        self._key = os.environ.get(KEY, "").strip()
        self._http = Http(
            "Exa", settings.exa_url, per_second=5, timeout_seconds=60, secrets=[self._key]
        )
        self.max_cost_usd, self.version = settings.exa_max_usd, settings.exa_url

    def search(self, query: Query, until: datetime, now: datetime) -> list[Evidence]:
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise Refused(f"Exa needs your key in {KEY}.", 401)
        body = {
            "query": query.text[:1_000],
            "type": "auto",
            "numResults": MAX_RESULTS,
            "excludeDomains": list(query.excluded_sites),
            "contents": {
                "text": {"maxCharacters": TEXT_CHARS},
                "snapshotAsOf": f"{until.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
            },
        }
        sent = self._http.request("POST", "/search", json=body, headers={"x-api-key": self._key})
        reply = self._http.json(sent)
        if not (isinstance(reply, dict) and isinstance(results := reply.get("results"), list)):
            raise Uncertain("Exa sent JSON that is not a list of results.", 200)
        if isinstance(cost := reply.get("costDollars"), dict):
            query.charge(cost.get("total", 0))
        found = [item for row in results if (item := _stored_by(until, row, now))]
        if results and not found:
            raise Uncertain("Exa sent no page that it had stored by the decision.", 200)
        if not found and now - until > WINDOW:
            raise Uncertain("Exa found nothing, and its snapshots reach back only 5 months.", 200)
        return [item for item in found if not query.excludes(item.url)][:MAX_RESULTS]


def _stored_by(until: datetime, row: Any, now: datetime) -> Evidence | None:
    """A page without the time of its snapshot may be today's."""
    try:
        stored_at = _moment(row.get("snapshotAt") or row["snapshot_at"])
        title, text = str(row.get("title") or ""), str(row.get("text") or "")[:TEXT_CHARS]
        item = Evidence(Exa.name, title, now, text, str(row["url"]), stored_at)
    except AttributeError, KeyError, TypeError, ValueError:
        return None
    if stored_at > until:
        return None
    try:
        return replace(item, published_at=min(_moment(row["publishedDate"]), stored_at))
    except KeyError, TypeError, ValueError:
        return item


def _moment(text: str) -> datetime:
    return in_utc(datetime.fromisoformat(text))
