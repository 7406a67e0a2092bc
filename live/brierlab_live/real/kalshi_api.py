"""Signed requests to one of Kalshi's two exchanges, and its refusals in plain words."""

import time
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, Literal
from urllib.parse import urlsplit

lazy import httpx2

from brierlab.core.http import Http, Outage, replies, sent_at
from brierlab.venues import wire
from brierlab.venues.kalshi import Kalshi, KalshiSettings
from brierlab.venues.settings import VenueSettings
from brierlab_live.real.broker import LOOPBACK, Stop, require_private, scrub
from brierlab_live.real.kalshi_key import FILE_VARIABLE, ID_VARIABLE, Key

Exchange = Literal["demo", "real"]

DEMO_DOMAIN = ".kalshi.co"
SIGNED_PER_SECOND = 10.0  # half of what the lowest tier of key may read
# Kalshi publishes no tolerance. Users report that it lies between 10 and 30 seconds.
CLOCK_SLACK_SECONDS = 5.0
FUND_THE_SHARD = "Move cash to this market's shard, under Exchange Indexes on Kalshi's site."
_REMEDIES = {
    "insufficient_balance": FUND_THE_SHARD,
    "insufficient_shard_balance": FUND_THE_SHARD,
    "invalid_order_size": "This market may take only whole contracts.",
    "permission_denied": "Make a key that may both read and trade.",
}


class Answered(Stop):
    """Kalshi replied with an error. ``code`` is its own name for that, if it gave one."""

    def __init__(self, message: str, status: int, code: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def exchange_url(settings: KalshiSettings, exchange: Exchange) -> str:
    """Where signed requests go. A rehearsal skips the gate, so "demo" must never mean real."""
    key, url = ("demo_url", settings.demo_url) if exchange == "demo" else ("url", settings.url)
    place, parts = f"kalshi.{key} in config/venues.toml", urlsplit(url)
    is_local, is_demo = parts.hostname in LOOPBACK, (parts.hostname or "").endswith(DEMO_DOMAIN)
    require_private(url, f"kalshi.{key}")
    if is_local:
        is_demo = url.rstrip("/") != settings.url.rstrip("/")
    if is_demo != (exchange == "demo"):
        raise Stop(f"{place} is not Kalshi's {exchange} exchange. Remove it, to use the default.")
    return url.rstrip("/")


@dataclass(eq=False, repr=False, kw_only=True)
class _SignedHttp(Http):
    key: Key

    def _exchange(self, method: str, url: str, *limits: Any, **parts: Any) -> httpx2.Response:
        # Each attempt is signed as it leaves: after a wait, the last one's time would be refused.
        parts["headers"] = self.key.headers(method, urlsplit(url).path)
        return super()._exchange(method, url, *limits, **parts)


class Api:
    """``public`` reads the same exchange's markets, which needs no key."""

    def __init__(self, venues: VenueSettings, exchange: Exchange, key: Key) -> None:
        own: KalshiSettings = venues.of("kalshi")
        url = exchange_url(own, exchange)
        self.name = "Kalshi's demo exchange" if exchange == "demo" else "Kalshi"
        self.public = Kalshi(
            venues.model_copy(update={"kalshi": own.model_copy(update={"url": url})})
        )
        plain = venues.http(self.name, url, max(own.per_second, SIGNED_PER_SECOND))
        self._http = _SignedHttp(**{f.name: getattr(plain, f.name) for f in fields(plain)}, key=key)
        self._exchange, self._most_pages = exchange, venues.max_pages

    def call(self, method: str, path: str, **parts: Any) -> Any:
        """Only a GET is ever tried again, and no redirect is followed."""
        with replies() as heard:
            try:
                return self._http.json(self._http.request(method, path, **parts))
            except Outage as error:
                # Its own words would quote the reply, which may quote the signature.
                if heard and heard[-1].status_code == error.status:
                    raise self._answered(heard[-1]) from None
                raise Stop(str(error)) from None

    def rows(self, path: str, key: str, id_field: str, **filters: Any) -> list[Any]:
        """Every page of one of the primary account's lists."""
        allowed = iter(range(self._most_pages))

        def feed(cursor: str | None) -> wire.Page:
            if next(allowed, None) is None:
                raise Stop(f"{self.name}'s {key} run past max_pages in config/venues.toml.")
            query = {**filters, "subaccount": 0, "limit": 1000, "cursor": cursor}
            reply = self.call("GET", path, params=query)
            return wire.Page(wire.rows_of(reply, key, self.name), reply.get("cursor"))

        return wire.all_rows(feed, id_field, self.name)

    def _answered(self, reply: httpx2.Response) -> Answered:
        status, (code, words) = reply.status_code, _error_in(reply)
        said = f"{self.name} answered {status}{words and f' ({words})'}."
        if status == 401:
            remedy = self._why_unknown(reply, code)
        elif status < 400:
            remedy = "The reply was unreadable." if status < 300 else "No redirect is followed."
        else:
            remedy = _REMEDIES.get(code, "")
        return Answered(f"{said} {remedy}".strip(), status, code)

    def _why_unknown(self, reply: httpx2.Response, code: str) -> str:
        theirs = sent_at(reply)
        ahead = time.time() - theirs.timestamp() if theirs else 0.0
        fix = "Kalshi refuses a signature made at the wrong time. Set the clock, and try again."
        if abs(ahead) > CLOCK_SLACK_SECONDS:
            how = f"{abs(ahead):,.0f} seconds {'fast' if ahead > 0 else 'slow'}"
            return f"The likely cause is this computer's clock, which is {how}: {fix}"
        if "timestamp" in code:
            return f"The likely cause is this computer's clock: {fix}"
        return (
            f"Check that {ID_VARIABLE} and {FILE_VARIABLE} are of one key, made on the "
            f"{self._exchange} exchange: the demo and the real one each have their own."
            f"{'' if theirs else ' A wrong clock has the same effect.'}"
        )


def _error_in(reply: httpx2.Response) -> tuple[str, str]:
    """Its code, and all its words, from any of the four shapes that Kalshi's errors take."""
    with suppress(*wire.MALFORMED):
        body = reply.json()
        error = body.get("error") or body
        if isinstance(error, str):
            error = {"message": error}
        code, message, details = (wire.prose(error.get(k)) for k in ("code", "message", "details"))
        words = (message or wire.prose(error.get("msg")) or code, details)
        return code, scrub(": ".join(filter(None, words)))
    return "", ""
