"""A wiki's pages as they stood at a past moment, fetched once and within Wikimedia's limits."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from pydantic import Field

from brierlab.core.http import Http, Outage, retry_after
from brierlab.core.secrets import storable_text
from brierlab.core.version import __version__
from brierlab.evidence.page_store import PageStore
from brierlab.evidence.ranking import indexed
from brierlab.evidence.source import Query, Uncertain
from brierlab.evidence.wikitext import Parsed
from brierlab.workspace import Workspace
from brierlab_strategy.schema import Model

# Raise it with any change to how pages are parsed, chosen or quoted.
VERSION = 1
PER_MINUTE, PER_MINUTE_WITHOUT_CONTACT = 200, 10
MINUTE_SECONDS = 61.0  # the server's minute and ours do not start together
PAGES_IN_MEMORY = 256
# Hidden revisions to step back over, and later moves to follow.
MAX_STEPS = 3
ASK_FOR_CONTACT = (
    "Wikipedia allows 10 requests a minute without a contact, and 200 with one. Put your email "
    "address in WIKIPEDIA_CONTACT, or in wikipedia_contact in config/research.toml"
)
_BUSY = ("maxlag", "ratelimited")


class WikipediaSettings(Model):
    wikipedia_url: str = Field("https://en.wikipedia.org", pattern=r"^https?://")
    wikipedia_contact: str = Field("", pattern=r"^[ -~]*$")
    wikipedia_per_minute: int | None = Field(None, ge=1)


@dataclass(frozen=True)
class Page:
    """``revision`` is 0, and there are no passages, if no such page could be read then."""

    saved_at: datetime
    revision: int
    parsed: Parsed

    @cached_property
    def index(self) -> list[str]:
        return [indexed(" ; ".join((p.topic, p.text, *p.links))) for p in self.parsed.passages]


class _Revision(NamedTuple):
    """No id means that the page had no revision yet; no text, that it is hidden."""

    id: int = 0
    saved_at: float = 0.0
    text: str | None = None


class Wiki:
    """Safe to share between threads. It sends one request at a time."""

    def __init__(self, url: str, contact: str, per_minute: int | None, store: Path) -> None:
        self._site = url.rstrip("/").removesuffix("/api.php").removesuffix("/w")
        self._api = "" if url.endswith("/api.php") else "/w/api.php"
        self.version = f"{VERSION} {self._site}"
        base_url = self._site if self._api else url
        self._http = Http("Wikipedia", base_url, per_second=1e6, attempts=1)
        about = f"{contact}; forecasting research" if contact else "forecasting research"
        self._headers = {"User-Agent": f"brierlab/{__version__} ({about})"}
        is_wikimedia = (urlsplit(url).hostname or "").endswith("wikipedia.org")
        self._is_slowed = is_wikimedia and not contact and not per_minute
        usual = PER_MINUTE_WITHOUT_CONTACT if self._is_slowed else PER_MINUTE
        self._sent: deque[float] = deque(maxlen=per_minute or usual)
        self._not_before, self._has_said = 0.0, False
        self._store_path = store
        self._pages: dict[tuple[str, datetime], Page] = {}
        self._sending, self._keeping = threading.Lock(), threading.Lock()
        self._loading = [threading.Lock() for _ in range(64)]

    def page(
        self, title: str, as_of: datetime, now: datetime, parse: Callable[[str], Parsed], ask: Query
    ) -> Page:
        """The page that had this title at ``as_of``. Raises `Outage`."""
        with self._loading[hash(title) % len(self._loading)]:
            page = self._pages.get((title, as_of)) or self._load(title, as_of, now, parse, ask)
            with self._keeping:
                self._pages.pop((title, as_of), None)
                self._pages[title, as_of] = page
                if len(self._pages) > PAGES_IN_MEMORY:
                    del self._pages[next(iter(self._pages))]
        return page

    def permalink(self, page: Page) -> str:
        return f"{self._site}/w/index.php?oldid={page.revision}"

    @cached_property
    def _store(self) -> PageStore:
        return PageStore(self._store_path)

    def _load(
        self, title: str, as_of: datetime, now: datetime, parse: Callable[[str], Parsed], ask: Query
    ) -> Page:
        name = f"{self.version} {title}"
        if not (stored := self._store.get(name, as_of.timestamp())):
            found = self._find(title, as_of, ask)
            # A revision stood from when it was saved until the moment asked about, so it answers
            # for any moment between. A title that has no page today never had one that we can read.
            until = min(as_of, now) if found else max(min(as_of, now), now - timedelta(hours=1))
            number, since, text = found or _Revision()
            known = self._store.get(name, since)
            if known and known[1] == number:
                parsed = known[2]
            else:
                parsed = parse(storable_text(text)) if text else Parsed()
            self._store.put(name, since, until.timestamp(), number, parsed)
            stored = since, number, parsed
        return Page(datetime.fromtimestamp(stored[0], UTC), *stored[1:])

    def _find(self, title: str, as_of: datetime, ask: Query) -> _Revision | None:
        found = self._revision(title, as_of, ask)
        for _ in range(MAX_STEPS):
            if found is None or found.text is not None:
                return found
            if found.id:
                as_of = datetime.fromtimestamp(found.saved_at - 1, UTC)
            elif title.startswith("Portal:") or not (title := self._moved_to(title, as_of, ask)):
                return found
            found = self._revision(title, as_of, ask) or _Revision()
        return found

    def _revision(self, title: str, as_of: datetime, ask: Query) -> _Revision | None:
        reply = self._query(
            ask, prop="revisions", titles=title, rvstart=_iso(as_of), rvdir="older", rvlimit=1,
            rvslots="main", rvprop="ids|timestamp|content",
        )  # fmt: skip
        try:
            if "interwiki" in reply:
                return None
            pages = reply["pages"]
            (page,) = pages.values() if isinstance(pages, dict) else pages
            if any(
                page.get(flag, False) is not False for flag in ("missing", "invalid", "special")
            ):
                return None
            found = _read_revision(page["revisions"][0]) if page.get("revisions") else _Revision()
        except AttributeError, KeyError, TypeError, ValueError:
            raise Uncertain("Wikipedia sent JSON that is not a page's revision.") from None
        if found.saved_at > as_of.timestamp():
            raise Uncertain("Wikipedia sent a later revision than was asked for.")
        return found

    def _moved_to(self, title: str, as_of: datetime, ask: Query) -> str:
        """A move takes a page's history with it, and a page's being gone would tell of the move."""
        try:
            reply = self._query(
                ask, list="logevents", letype="move", letitle=title, lestart=_iso(as_of),
                ledir="newer", lelimit=1,
            )  # fmt: skip
            return str(reply["logevents"][0]["params"]["target_title"])
        except Uncertain, LookupError, TypeError:
            return ""

    def _query(self, ask: Query, **params: Any) -> Any:
        params |= {"action": "query", "format": "json", "formatversion": 2, "maxlag": 5}
        with self._sending:
            self._wait_for_turn(ask)
            try:
                reply = self._http.request("GET", self._api, params=params, headers=self._headers)
                return _answer(self._http.json(reply), retry_after(reply))
            except Outage as error:
                self._not_before = time.monotonic() + error.retry_after
                if error.status == 429 and self._is_slowed:
                    raise Outage(ASK_FOR_CONTACT, 429, error.retry_after) from None
                raise

    def _wait_for_turn(self, ask: Query) -> None:
        if (paused := self._not_before - time.monotonic()) > 0:
            raise Outage("Wikipedia asked for a pause.", 429, paused)
        if len(self._sent) == self._sent.maxlen:
            if self._is_slowed and not self._has_said:
                self._has_said = True
                logging.getLogger(__name__).warning("%s.", ASK_FOR_CONTACT)
            ask.wait(self._sent[0] + MINUTE_SECONDS - time.monotonic())
        else:
            ask.wait(0)
        self._sent.append(time.monotonic())


def open_wiki(settings: WikipediaSettings, workspace: Workspace) -> Wiki:
    """One for all the sources and jobs of a process, since they share one allowance."""
    contact = settings.wikipedia_contact or os.environ.get("WIKIPEDIA_CONTACT", "")
    contact = quote(contact.strip(), safe=" :/@+;()%?=&")
    store = workspace.packs / ".wikipedia.sqlite"
    return _shared(settings.wikipedia_url, contact, settings.wikipedia_per_minute, store)


_shared = lru_cache(maxsize=2)(Wiki)


def _answer(body: Any, pause: float) -> Any:
    """The API reports its errors with status 200."""
    if isinstance(body, dict) and isinstance(body.get("query"), dict) and "error" not in body:
        return body["query"]
    error = body.get("error") if isinstance(body, dict) else None
    code = str(error.get("code"))[:80] if isinstance(error, dict) else "no result"
    message = f"Wikipedia answered {code!r}."
    if code in _BUSY:
        raise Outage(message, 429, pause)
    raise Outage(message, 503) if code.startswith("internal_api_error") else Uncertain(message)


def _read_revision(row: Any) -> _Revision:
    main = row["slots"]["main"] if "slots" in row else row
    text = main.get("content", main.get("*"))
    is_hidden = any(
        flag in place for flag in ("texthidden", "textmissing") for place in (row, main)
    )
    if not (is_hidden or isinstance(text, str)):
        raise TypeError("no text")
    saved_at = datetime.strptime(row["timestamp"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
    return _Revision(int(row["revid"]), saved_at, None if is_hidden else text)


def _iso(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
